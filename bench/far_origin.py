"""An HTTP origin that is far away: it answers late, and sends at a fixed rate on each connection.

usage: python -m bench.far_origin FOLDER LATENCY_SECONDS BYTES_A_SECOND host|distance

It prints its port. The last argument is the latency's cause. A slow host's starts when it turns to
a request. That of distance starts when the request is sent, even during the previous reply.
"""

import contextlib
import os
import queue
import re
import socket
import sys
import threading
import time
from pathlib import Path

STEP_BYTES = 256 * 1024


def receive(connection: socket.socket, requests: queue.SimpleQueue[tuple[str, float]]) -> None:
    with contextlib.suppress(OSError):
        while request := connection.recv(8192).decode():
            requests.put((request, time.monotonic()))
    requests.put(("", 0))


def serve(connection: socket.socket, folder: Path, latency: float, rate: float, cause: str) -> None:
    requests: queue.SimpleQueue[tuple[str, float]] = queue.SimpleQueue()
    threading.Thread(target=receive, args=(connection, requests), daemon=True).start()
    for request, sent in iter(requests.get, ("", 0)):
        now = time.monotonic()
        began = max((sent if cause == "distance" else now) + latency, now)
        match = re.search(r"GET /(\S+).*Range: bytes=(\d+)-(\d+)", request, re.DOTALL)
        assert match
        with open(folder / match[1], "rb") as file:
            size = os.fstat(file.fileno()).st_size
            first, end = int(match[2]), min(int(match[3]) + 1, size)
            time.sleep(began - now)
            connection.sendall(
                f"HTTP/1.1 206 Partial Content\r\nContent-Length: {end - first}\r\n"
                f"Content-Range: bytes {first}-{end - 1}/{size}\r\n\r\n".encode()
            )
            for at in range(first, end, STEP_BYTES):
                count = min(STEP_BYTES, end - at)
                time.sleep(max(began + (at + count - first) / rate - time.monotonic(), 0))
                connection.sendfile(file, at, count)


def main(folder: str, latency: str, rate: str, cause: str) -> None:
    def attend(connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection, contextlib.suppress(ConnectionError):
            serve(connection, Path(folder), float(latency), float(rate), cause)

    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            threading.Thread(target=attend, args=listener.accept()[:1], daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
