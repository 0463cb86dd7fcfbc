"""One rank of 1,024 on 40,000 shards, 200 TB and 2 billion samples.

All shards are links to one sparse file, and all entries of the index point at its one table. The
server knows neither, so it does all the work of the real thing apart from waiting for a network.
"""

import itertools
import struct
import subprocess
import tarfile
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import shardfeed
from bench.harness import MIB, Harness, Row
from tests.support.processes import peak_memory_bytes

SHARDS = 40_000
SAMPLES_PER_SHARD = 50_000
SAMPLE_BYTES = 100_352
SAMPLES = SHARDS * SAMPLES_PER_SHARD
WORLD_SIZE = 1024
BATCH_SIZE = 32


def write_shard(path: Path) -> None:
    with open(path, "wb") as file:
        for i in range(SAMPLES_PER_SHARD):
            member = tarfile.TarInfo(f"{i}.bin")
            member.size = SAMPLE_BYTES - 512
            file.seek(i * SAMPLE_BYTES)
            file.write(member.tobuf())
        file.truncate(SAMPLES_PER_SHARD * SAMPLE_BYTES + 1024)


def repeat_index(one: bytes, names: list[str]) -> bytes:
    """By the format in docs/formats.md."""
    (table_start,) = struct.unpack_from("<Q", one, 16)
    size, _, samples, _, table_bytes, checksum = struct.unpack_from("<QQQQQI", one, 32)
    head_bytes = 32 + sum(46 + len(name) for name in names) + 4
    head = one[:12] + struct.pack("<IQQ", len(names), head_bytes, head_bytes + table_bytes)
    entry = struct.pack("<QQQQQI", size, 0, samples, head_bytes, table_bytes, checksum)
    head += b"".join(entry + struct.pack("<H", len(name)) + name.encode() for name in names)
    return head + struct.pack("<I", zlib.crc32(head)) + one[table_start:]


def build(folder: Path) -> shardfeed.Dataset:
    index = folder / "all.index"
    if not index.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_shard(folder / "one.tar")
        names = [f"{i:05d}.tar" for i in range(SHARDS)]
        for name in names:
            if not (folder / name).is_symlink():
                (folder / name).symlink_to("one.tar")
        command = ["shardfeed", "index", folder / "one.tar", "-o", folder / "one.index"]
        subprocess.run(command, check=True, capture_output=True)
        index.write_bytes(repeat_index((folder / "one.index").read_bytes(), names))
    return shardfeed.Dataset(f"{folder}/{{00000..{SHARDS - 1}}}.tar", index=index)


def measure(harness: Harness) -> Iterator[Row]:
    dataset = build(harness.options.folder / "scale")
    for part in (starts, tail):
        for job, figure in part(harness, dataset):
            yield f"200 TB: {job}", figure, "", ""


def starts(harness: Harness, dataset: shardfeed.Dataset) -> Iterator[tuple[str, str]]:
    def first_batch(move: Callable[[shardfeed.Loader], Any]) -> tuple[float, float, int, Any]:
        """Seconds to open, and from there to the first batch; the server's peak; the state."""
        harness.await_new_server()
        began = time.monotonic()
        with shardfeed.Loader(dataset, BATCH_SIZE, rank=517, world_size=WORLD_SIZE) as loader:
            assert len(loader) == -(-SAMPLES // (BATCH_SIZE * WORLD_SIZE))
            opened = time.monotonic()
            move(loader)
            next(iter(loader))
            seconds = time.monotonic() - opened
            peak = peak_memory_bytes(loader.stats()["server_pid"])
            return opened - began, seconds, peak, loader.state_dict()

    def shown(seconds: float, peak: int) -> str:
        return f"{seconds:.2f} s, {peak / MIB:.0f} MiB"

    opening, seconds, peak, _ = first_batch(lambda loader: None)
    yield "open, up to `len()`", f"{opening:.2f} s"
    yield "from there to the first batch", shown(seconds, peak)
    for share in (0.00001, 0.001, 0.9):
        _, seconds, peak, state = first_batch(lambda loader, s=share: loader.seek(int(s * SAMPLES)))
        yield f"a cold `seek` to {share * 100:g}%, and the next batch", shown(seconds, peak)
    _, seconds, peak, _ = first_batch(lambda loader: loader.load_state_dict(state))
    yield "a state at 90%, and the next batch", shown(seconds, peak)


def tail(harness: Harness, dataset: shardfeed.Dataset) -> Iterator[tuple[str, str]]:
    """Lanes end at different times, which moves a rank's samples into other lanes."""
    harness.await_new_server()
    with shardfeed.Loader(dataset, BATCH_SIZE, rank=517, world_size=WORLD_SIZE) as loader:
        loader.seek((len(loader) - 201) * BATCH_SIZE * WORLD_SIZE)
        batches = iter(loader)
        next(batches)
        for label in ("the 100 steps before the epoch's last 100", "its last 100 steps"):
            began = time.monotonic()
            assert sum(1 for _ in itertools.islice(batches, 100)) == 100
            yield label, f"{(time.monotonic() - began) * 10:.1f} ms a step"
