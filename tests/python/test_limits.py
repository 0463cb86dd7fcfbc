"""Input past the limits is refused quickly, input within them works, and users stay apart."""

import contextlib
import lzma
import os
import socket
import subprocess
import tarfile
import threading
import zlib
from pathlib import Path

import pytest

from shardfeed import Error, Loader
from tests.support import processes
from tests.support.orders import all_of, error_of
from tests.support.shards import epoch_of, tar_bytes
from tests.support.terminal import on_terminal


def header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_the_length_of_a_name(tmp_path, form):
    for path, length in [(tmp_path / "fits.tar", 4096), (tmp_path / "over.tar", 4097)]:
        path.write_bytes(tar_bytes([("k" * (length - 2) + ".a", b"1")], form))
    assert all_of(tmp_path / "fits.tar")[0]["__key__"] == ["k" * 4094]
    assert "4096" in error_of(tmp_path / "over.tar")


def test_a_pax_header_of_gigabytes_is_refused_unread(tmp_path):
    (tmp_path / "a.tar").write_bytes(header("x", 2**32, tarfile.XHDTYPE))
    os.truncate(tmp_path / "a.tar", 2**33)
    with Loader(tmp_path / "a.tar", 1) as loader:
        with pytest.raises(Error, match="the limit is 1048576"):
            epoch_of(loader)
        assert loader.stats()["bytes_fetched"] < 2**26


def test_the_fields_of_a_sample(tmp_path):
    (tmp_path / "a.tar").write_bytes(tar_bytes((f"k.{i}", b"") for i in range(16385)))
    assert "limit of 16384 fields" in error_of(tmp_path / "a.tar")


@pytest.mark.release_only
def test_samples_of_200_mb_work_and_name_the_memory_that_they_need(tmp_path, nginx):
    size = 200_000_000
    with open(tmp_path / "a.tar", "wb") as file:
        for i in range(3):
            file.write(header(f"{i}.mp4", size))
            file.seek(size - 1, os.SEEK_CUR)
            file.write(bytes([i + 1]) + bytes(-size % 512))
        file.write(bytes(1024))
    url = f"{nginx(tmp_path).url}/a.tar"
    message = error_of(url, 1, memory="100MB")
    assert "a.tar" in message and "no room" in message
    for memory in ("auto", message.split('memory="')[1].split('"')[0]):
        with Loader(url, 1, memory=memory) as loader:
            ends = [(len(batch["mp4"][0]), batch["mp4"][0][-1]) for batch in loader]
        assert sorted(ends) == [(size, 1), (size, 2), (size, 3)]


@pytest.mark.release_only
def test_a_shard_of_a_million_members(tmp_path):
    # Every key has the digits of a number and of its complement, so the checksum is the same.
    rest, complement = (
        header("000000999999.a", 0)[12:],
        bytes.maketrans(b"0123456789", b"9876543210"),
    )
    with open(tmp_path / "a.tar", "wb") as file:
        keys = (b"%06d" % i for i in range(10**6))
        file.writelines(key + key.translate(complement) + rest for key in keys)
        file.write(bytes(1024))
    for shuffle in (True, "shards"):
        with Loader(tmp_path / "a.tar", 4096, shuffle=shuffle, memory="256MiB", lanes=16) as loader:
            assert len({key for batch in loader for key in batch["__key__"]}) == 10**6
    (tmp_path / "a.tar").unlink()


def test_a_zstd_window_past_the_limit(tmp_path):
    data = tar_bytes([("a.txt", b"1")])
    for bits in (27, 28):
        packed = subprocess.check_output(["zstd", f"--long={bits}"], input=data)
        (tmp_path / f"{bits}.tar.zst").write_bytes(packed)
    assert all_of(tmp_path / "27.tar.zst")[0]["txt"] == [b"1"]
    assert "128 MiB" in error_of(tmp_path / "28.tar.zst", on_error="skip")


def test_an_xz_dictionary_past_the_limit(tmp_path):
    packed = bytearray(lzma.compress(tar_bytes([("a.txt", b"1")]), preset=0))
    packed[16] = 36  # 1 GiB, in the block's header
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    (tmp_path / "a.tar.xz").write_bytes(packed)
    assert "MiB" in error_of(tmp_path / "a.tar.xz", on_error="skip")


@pytest.mark.parametrize("piece", [b"X-More: 1\r\n", b"x"], ids=["many", "long"])
def test_reply_headers_without_end(piece):
    def answer(listener):
        with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
            connection.recv(4096)
            connection.sendall(b"HTTP/1.1 200 OK\r\nX: " + piece * 2**20)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, args=[listener], daemon=True).start()
        message = error_of(f"http://127.0.0.1:{listener.getsockname()[1]}/a.tar")
    assert "header" in message and "KiB" in message


def test_only_the_user_can_reach_socket_arena_and_cache(small, nginx, server_socket):
    mask = os.umask(0)
    try:
        with Loader(small.at(nginx(small.folder).url), 64, cache_size="100MB") as loader:
            small.check(list(loader))
            cache = Path(os.environ["SHARDFEED_CACHE"])
            fds = Path(f"/proc/{loader.stats()['server_pid']}/fd")
            arenas = []
            for fd in fds.iterdir():
                with contextlib.suppress(FileNotFoundError):
                    arenas += [fd] * ("shardfeed-arena" in os.readlink(fd))
            assert arenas and list(cache.rglob("*"))
            for path in [server_socket, cache, *cache.rglob("*"), *arenas]:
                with contextlib.suppress(FileNotFoundError):
                    assert path.stat().st_mode & 0o077 == 0, path
    finally:
        os.umask(mask)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_is_turned_away_even_at_an_open_socket(small, server_socket):
    stranger = """
import os, socket, sys
os.chdir(sys.argv[1])
os.setuid(65534)
with socket.socket(socket.AF_UNIX) as client:
    client.connect("socket")
    client.settimeout(20)
    print(client.recv(9999))
"""
    with Loader(small.at(), 64) as loader:
        server_socket.chmod(0o777)
        server_socket.parent.chmod(0o755)
        output, _ = processes.start_python("-c", stranger, server_socket.parent).communicate()
        assert output == "b''\n"
        small.check(loader)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_control_characters_in_keys_do_not_reach_a_terminal(tmp_path, flags):
    (tmp_path / "a.tar").write_bytes(tar_bytes([("a\x1b[2J\x9b\x7fé.txt", b"1")]))
    shown = on_terminal("ls", tmp_path / "a.tar", *flags).strip()
    assert shown.isprintable() and "[2J" in shown
