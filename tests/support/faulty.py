"""Running faultserver.py."""

import json
import urllib.request

from tests.support.processes import start_python


class FaultServer:
    def __init__(self, root, *flags):
        self._arguments = ["tests/support/faultserver.py", root, *flags]
        self._port = 0
        self.start()

    def start(self, *flags):
        """After close() it comes back at the same address."""
        self.process = start_python(*self._arguments, *flags, "--port", self._port)
        self._port = int(self.process.stdout.readline())
        self.url = f"http://127.0.0.1:{self._port}"

    def stats(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}/_stats") as reply:
            return json.load(reply)

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
