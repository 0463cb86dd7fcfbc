"""An HTTP origin that is far away: it answers late, and sends at a fixed rate on each connection.

usage: python -m bench.far_origin FOLDER LATENCY_SECONDS BYTES_A_SECOND. It prints its port.
"""

import contextlib
import os
import re
import socket
import sys
import threading
import time
from pathlib import Path

STEP_BYTES = 256 * 1024


def serve(connection: socket.socket, folder: Path, latency: float, rate: float) -> None:
    while request := connection.recv(8192).decode():
        began = time.monotonic() + latency
        match = re.search(r"GET /(\S+).*Range: bytes=(\d+)-(\d+)", request, re.DOTALL)
        assert match
        with open(folder / match[1], "rb") as file:
            size = os.fstat(file.fileno()).st_size
            first, end = int(match[2]), min(int(match[3]) + 1, size)
            time.sleep(latency)
            connection.sendall(
                f"HTTP/1.1 206 Partial Content\r\nContent-Length: {end - first}\r\n"
                f"Content-Range: bytes {first}-{end - 1}/{size}\r\n\r\n".encode()
            )
            for at in range(first, end, STEP_BYTES):
                count = min(STEP_BYTES, end - at)
                time.sleep(max(began + (at + count - first) / rate - time.monotonic(), 0))
                connection.sendfile(file, at, count)


def main(folder: str, latency: str, rate: str) -> None:
    def attend(connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection, contextlib.suppress(ConnectionError):
            serve(connection, Path(folder), float(latency), float(rate))

    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            threading.Thread(target=attend, args=listener.accept()[:1], daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
