"""Lets the server use torch.distributed's store, to reach the job's other machines.

The server gives each connection of a job on several machines a socket, and a thread answers the
requests that come on it. runtime/server/exchange/relay.h lists them. The server asks one process of
the machine at a time, so the others' threads only sleep. torch is used only if the program has
imported it, and nothing here keeps its process group alive.
"""

import atexit
import contextlib
import os
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from shardfeed._feed.ranks import has_process_group

_LENGTH = struct.Struct("=I")
_CONNECT_SECONDS = 10
_EXIT_SECONDS = 1

_relays: set["_Relay"] = set()


def _joined(parts: Iterable[bytes]) -> bytes:
    return b"".join(_LENGTH.pack(len(part)) + part for part in parts)


def _split(data: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(data):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(data, end)[0]
        yield data[start:end]


def _locate_store() -> tuple[str, int] | str | None:
    """The address of the process group's TCPStore, or the path of its FileStore."""
    if not has_process_group():
        return None
    distributed = sys.modules["torch.distributed"]
    store = distributed.distributed_c10d._get_default_store()
    while isinstance(store, distributed.PrefixStore):
        store = store.underlying_store
    if isinstance(store, distributed.FileStore):
        return os.path.abspath(str(store.path))
    return (store.host, store.port) if isinstance(store, distributed.TCPStore) else None


class _StoreClient:
    """A connection of our own, since the process group's is locked while anyone waits in it."""

    def __init__(self, address: tuple[str, int]) -> None:
        self.address = address
        client_class = sys.modules["torch.distributed"].TCPStore
        # torch prints a stack trace when a store's host has gone, which is normal at the end of a
        # job. A second, idle connection shows that without a request.
        self.watcher = socket.create_connection(address, _CONNECT_SECONDS)
        try:
            self.watcher.setblocking(False)
            self._store: Any = client_class(
                *address, is_master=False, timeout=timedelta(seconds=_CONNECT_SECONDS)
            )
        except BaseException:
            self.watcher.close()
            raise

    def is_connected(self) -> bool:
        try:
            self.watcher.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def answer(self, verb: bytes, arguments: list[bytes]) -> list[bytes]:
        if verb == b"add":
            return [b"%d" % self._store.add(arguments[0].decode(), int(arguments[1]))]
        if verb == b"set":
            self._store.set(arguments[0].decode(), arguments[1])
            return []
        return self._get([key.decode() for key in arguments])

    def _get(self, keys: list[str]) -> list[bytes]:
        """The store would wait for a missing key."""
        if self._store.check(keys):
            return list(self._store.multi_get(keys))
        half = len(keys) // 2
        return self._get(keys[:half]) + self._get(keys[half:]) if half else [b""]


class _Relay(threading.Thread):
    def __init__(self, fd: int) -> None:
        super().__init__(name="shardfeed-relay", daemon=True)
        self.server = socket.socket(fileno=fd)
        self.server.setblocking(True)  # whatever socket.setdefaulttimeout() says
        self._client: _StoreClient | None = None

    def run(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        with contextlib.suppress(OSError, EOFError):
            while True:
                (length,) = _LENGTH.unpack(self._receive(_LENGTH.size))
                verb, *arguments = _split(self._receive(length))
                answer = _joined([_joined(self._answer(verb, arguments))])
                self.server.sendall(answer, socket.MSG_NOSIGNAL)
        self.close()

    def _receive(self, length: int) -> bytes:
        data = b""
        while len(data) < length:
            if not (more := self.server.recv(length - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += more
        return data

    def _answer(self, verb: bytes, arguments: list[bytes]) -> list[bytes]:
        # Another thread may be importing torch or destroying the group, and the store may fail.
        # The server then does without, and asks again later.
        with contextlib.suppress(Exception):
            location = _locate_store()
            if verb == b"open":
                self._disconnect()
                if isinstance(location, str):
                    return [b"file", os.fsencode(location)]
                if location:
                    self._client = _StoreClient(location)
                    return [b"tcp"]
            elif self._client and self._client.address == location and self._client.is_connected():
                return [b"ok", *self._client.answer(verb, arguments)]
        self._disconnect()
        return []

    def _disconnect(self) -> None:
        if self._client:
            self._client.watcher.close()
        self._client = None

    def close(self) -> None:
        self._disconnect()
        self.server.close()
        _relays.discard(self)


def serve(fd: int) -> None:
    """Take over a socket from the server, and answer it until the server closes it."""
    relay = _Relay(fd)
    _relays.add(relay)
    try:
        relay.start()
    except RuntimeError:  # the system refuses threads, or Python is exiting
        relay.close()


@atexit.register
def _stop_all() -> None:
    """A daemon thread that returns from torch while Python exits would abort the process."""
    relays = list(_relays)
    for relay in relays:
        with contextlib.suppress(OSError):
            relay.server.shutdown(socket.SHUT_RDWR)
    deadline = time.monotonic() + _EXIT_SECONDS
    for relay in relays:
        if relay.is_alive():
            relay.join(deadline - time.monotonic())


def _close_in_child() -> None:
    """A child's copy of a socket would hide the death of this process from the server."""
    for relay in list(_relays):
        relay.close()


os.register_at_fork(after_in_child=_close_in_child)
