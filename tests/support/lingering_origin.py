"""A far origin that lingers over the end of each reply, so that it can see pipelined requests."""

import contextlib
import re
import select
import socketserver
import threading
import time

LATENCY_SECONDS = 0.02
LINGERING_BYTES = 10


class Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError):
            while (request := self.request.recv(8192).decode()) and self.answer(request):
                pass

    def answer(self, request):
        """Returns whether the connection goes on."""
        origin = self.server
        name, first, last = re.search(r"GET /(\S+).*bytes=(\d+)-(\d+)", request, re.DOTALL).groups()
        data = (origin.folder / name).read_bytes()
        body = data[int(first) : int(last) + 1]
        closes = "Connection: close\r\n" if origin.habit == "says it closes" else ""
        head = (
            f"HTTP/1.1 206 Partial Content\r\nContent-Length: {len(body)}\r\n{closes}"
            f"Content-Range: bytes {first}-{int(first) + len(body) - 1}/{len(data)}\r\n\r\n"
        )
        held = LINGERING_BYTES if len(body) > 20_000 else 1
        with origin.working():
            time.sleep(LATENCY_SECONDS)
            self.request.sendall(head.encode() + body[:-held])
            is_followed = False
            for at in range(-held, -1):
                is_followed = is_followed or self.awaits_request()
                self.request.sendall(body[at : at + 1])
        if is_followed:
            origin.pipelined.append(name)
        if is_followed and origin.habit == "drops":
            self.request.recv(8192)
        if is_followed and origin.habit == "breaks":
            return False
        self.request.sendall(body[-1:])
        return not closes and not (is_followed and origin.habit == "closes")

    def awaits_request(self):
        return bool(select.select([self.request], [], [], LATENCY_SECONDS / 2)[0])


class LingeringOrigin(socketserver.ThreadingTCPServer):
    """`habit` is what it does about a pipelined request: it "answers" or "drops" that, "closes"
    after the reply before it, or "breaks" that reply. Or it "says it closes" in every reply."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, folder, habit):
        super().__init__(("127.0.0.1", 0), Connection)
        self.folder, self.habit = folder, habit
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.pipelined, self.replies, self.most_replies = [], 0, 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    @contextlib.contextmanager
    def working(self):
        with self.lock:
            self.replies += 1
            self.most_replies = max(self.most_replies, self.replies)
        try:
            yield
        finally:
            with self.lock:
                self.replies -= 1
