"""A real nginx on a free loopback port, for the tests, the benchmark and the demo."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
error_log error.log;
events {{ worker_connections 4096; }}
http {{
    log_format sizes "$status $body_bytes_sent $uri";
    access_log access.log sizes;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    sendfile on;
    keepalive_requests {keepalive_requests};
    default_type application/octet-stream;
    limit_conn_zone $server_port zone=all:64k;
    limit_conn_status 429;
    server {{
        listen 127.0.0.1:{port} {ssl};
        {directives}
        root "{root}";
    }}
}}
"""


@dataclass
class Request:
    status: int
    body_bytes: int
    path: str


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Nginx:
    """Serves `root` at `url`. With tls=True, `certificate` is the file to trust."""

    def __init__(self, root, *, tls=False, directives="", keepalive_requests=1000):
        program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
        if not program:
            raise RuntimeError("nginx is missing: install nginx-light, or run scripts/setup")
        self._folder = Path(tempfile.mkdtemp(prefix="shardfeed-nginx-"))
        if tls:
            directives += self._make_certificate()
        for _ in range(5):  # another process may take the port first
            port = free_port()
            config = CONFIG.format(
                port=port,
                root=Path(root).resolve(),
                ssl="ssl" if tls else "",
                directives=directives,
                keepalive_requests=keepalive_requests,
            )
            (self._folder / "nginx.conf").write_text(config)
            self._process = subprocess.Popen([program, "-p", self._folder, "-c", "nginx.conf"])
            if self._listens():
                self.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
                return
        self.close()
        raise RuntimeError("nginx did not start")

    def _make_certificate(self):
        self.certificate = self._folder / "cert.pem"
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
            f"-subj /CN={self._folder.name} -addext subjectAltName=IP:127.0.0.1 "
            "-keyout key.pem -out cert.pem"
        )
        subprocess.run(command.split(), cwd=self._folder, check=True, capture_output=True)
        return "ssl_certificate cert.pem; ssl_certificate_key key.pem;"

    def _listens(self):
        # nginx writes its pid after it has bound its port.
        deadline = time.monotonic() + 20
        while self._process.poll() is None and time.monotonic() < deadline:
            if (self._folder / "nginx.pid").exists():
                return True
            time.sleep(0.005)
        self._process.kill()
        self._process.wait()
        return False

    def take_requests(self):
        """The requests that ended since the last call."""
        # nginx logs a request after its reply, but before it turns to another.
        with socket.create_connection(("127.0.0.1", int(self.url.rsplit(":", 1)[1]))) as barrier:
            barrier.sendall(b"GET /_barrier HTTP/1.0\r\n\r\n")
            barrier.recv(9999)
        log = self._folder / "access.log"
        lines = [line.split(" ", 2) for line in log.read_text(errors="replace").splitlines()]
        log.write_text("")
        requests = [Request(int(status), int(size), path) for status, size, path in lines]
        return [request for request in requests if request.path != "/_barrier"]

    def close(self):
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self._folder)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
