"""Datasets whose samples or shards differ in size, for the jobs that count and do not time.

A dataset is a folder of links to a few shards of each of its kinds. The data in a plain shard is
all holes, so only its headers take room on the disk.
"""

import itertools
import random
import struct
import subprocess
import tarfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

BLOCK_BYTES = 512
Sizes = Callable[[random.Random], int]


def write_tar(
    path: Path, samples: Iterable[tuple[str, int]], fill: Callable[[int], bytes] | None = None
) -> None:
    """Write a member for each key and size. A size includes the member's header."""
    partial = path.with_suffix(".partial")
    with open(partial, "wb") as file:
        end = 0
        for key, size in samples:
            member = tarfile.TarInfo(f"{key}.bin")
            member.size = max(size - BLOCK_BYTES, 1)
            file.seek(end)
            file.write(member.tobuf(tarfile.USTAR_FORMAT) + (fill(member.size) if fill else b""))
            end += BLOCK_BYTES * (1 + -(-member.size // BLOCK_BYTES))
        file.truncate(end + 2 * BLOCK_BYTES)
    partial.rename(path)


@dataclass(frozen=True)
class Kind:
    """Shards of like samples. A sample's key is the kind's name, its shard and its number."""

    name: str
    sizes: Sizes
    samples_per_shard: int
    distinct_shards: int = 4
    compressor: str = ""  # "gzip", "zstd" or "pack"

    @property
    def ending(self) -> str:
        return {"": ".tar", "gzip": ".tar.gz"}.get(self.compressor, ".tar.zst")

    def shard(self, folder: Path, number: int) -> Path:
        stem = f"{self.name}-{number % self.distinct_shards}"
        path = folder / "kinds" / f"{stem}{self.ending}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            rng = random.Random(stem)
            samples = [(f"{stem}-{i}", self.sizes(rng)) for i in range(self.samples_per_shard)]
            if self.compressor:
                plain = path.with_name(f"{stem}.tar")
                write_tar(plain, samples, lambda size: rng.randbytes(size).hex()[:size].encode())
                self._compress(plain, path)
                plain.unlink()
            else:
                write_tar(path, samples)
        return path

    def _compress(self, plain: Path, path: Path) -> None:
        if self.compressor != "pack":
            subprocess.run([self.compressor, "-qk", plain], check=True)
            return
        pattern = path.with_name("packing-%01d.tar.zst")
        command = ["shardfeed", "pack", "-", "-o", pattern, "--shard-size=10GB", "--overwrite"]
        with open(plain, "rb") as tar:
            subprocess.run(command, stdin=tar, check=True, capture_output=True)
        path.with_name("packing-0.tar.zst").rename(path)


@dataclass(frozen=True)
class Linked:
    """A dataset in `folder / name`, with the kind and the real file of each shard."""

    folder: Path
    name: str
    kinds: Sequence[Kind]
    targets: Sequence[Path]

    @property
    def samples(self) -> int:
        return sum(kind.samples_per_shard for kind in self.kinds)

    @property
    def total_bytes(self) -> int:
        return sum(target.stat().st_size for target in self.targets)

    def share_of(self, kind: Kind) -> float:
        return self.kinds.count(kind) * kind.samples_per_shard / self.samples

    def pattern(self, base: str = "") -> str:
        numbers = f"{{00000..{len(self.kinds) - 1:05d}}}"
        return f"{base or self.folder}/{self.name}/{numbers}{self.kinds[0].ending}"

    def index(self) -> Path:
        """Scan only the real files. The entries of all links to a file point at its table."""
        path = self.folder / self.name / f"{len(self.kinds)}.index"
        if not path.exists():
            real, small = sorted(set(self.targets)), path.with_name("real.index")
            command = ["shardfeed", "index", *real, "-o", small]
            subprocess.run(command, check=True, capture_output=True)
            links = {
                f"{i:05d}{self.kinds[0].ending}": real.index(target)
                for i, target in enumerate(self.targets)
            }
            path.write_bytes(repeat_index(small.read_bytes(), links))
        return path


def repeat_index(index: bytes, links: dict[str, int]) -> bytes:
    """Make an index of links, given each one's name and its shard in `index`.

    The layout is in docs/formats.md.
    """
    preamble, entry = struct.Struct("<12sIQQ"), struct.Struct("<24sQ32sH")
    version, count, old_head_bytes, _ = preamble.unpack_from(index)
    entries, at = [], preamble.size
    for _ in range(count):
        entries.append(entry.unpack_from(index, at))
        at += entry.size + entries[-1][-1]
    tables = index[old_head_bytes:]
    head_bytes = preamble.size + sum(entry.size + len(name) for name in links) + 4
    parts = [preamble.pack(version, len(links), head_bytes, head_bytes + len(tables))]
    for name, shard in links.items():
        before, offset, after, _ = entries[shard]
        moved = offset - old_head_bytes + head_bytes
        parts += [entry.pack(before, moved, after, len(name)), name.encode()]
    head = b"".join(parts)
    return head + struct.pack("<I", zlib.crc32(head)) + tables


def link(folder: Path, name: str, kinds: Sequence[Kind]) -> Linked:
    """Make the dataset that has a shard for each entry of `kinds`."""
    folder = folder.resolve()
    (folder / name).mkdir(parents=True, exist_ok=True)
    used = dict.fromkeys(kinds, 0)
    targets = []
    for i, kind in enumerate(kinds):
        targets.append(kind.shard(folder, used[kind]))
        used[kind] += 1
        path = folder / name / f"{i:05d}{kind.ending}"
        if not path.is_symlink() or path.readlink() != targets[-1]:
            path.unlink(missing_ok=True)
            path.symlink_to(targets[-1])
    return Linked(folder, name, kinds, targets)


def about(mean: int) -> Sizes:
    return lambda rng: round(mean * rng.uniform(0.5, 1.5))


def sequences(first: list[Kind], second: list[Kind]) -> dict[str, list[Kind]]:
    """The ways to list as many large shards as small ones."""
    return {
        "large first": first + second,
        "small first": second + first,
        "interleaved": [kind for pair in zip(first, second, strict=True) for kind in pair],
    }


PHOTOS = Kind("photos", about(105_000), 1_300)
TEXTS = Kind("texts", about(20_000), 5_000)
LINES = Kind("lines", about(1_000), 50_000)
VIDEOS = Kind("videos", lambda rng: rng.randint(5_000_000, 50_000_000), 20, distinct_shards=8)
SPIKED = Kind("spiked", lambda rng: 10_000_000 if rng.random() < 0.01 else 1_000, 1_000, 16)
SCANS = Kind("scans", about(3_000_000), 40)

# Up to 20 shards of each of these have keys of their own.
LARGE_OF_TEN = Kind("large", about(30_000), 1_000, distinct_shards=20)
SMALL_OF_TEN = Kind("small", about(3_000), 1_000, distinct_shards=20)

GZIP_15_000 = Kind("gzip15000", about(2_000), 15_000, 4, "gzip")
GZIP_1_400 = Kind("gzip1400", about(2_000), 1_400, 32, "gzip")
GZIP_1_000 = Kind("gzip1000", about(2_000), 1_000, 60, "gzip")
FIFTEEN_TO_ONE = [GZIP_15_000] * 4 + [GZIP_1_000] * 60
SEVEN_TO_FIVE = [GZIP_1_400] * 32 + [GZIP_1_000] * 32

# These take 100 MB each once they are compressed.
ONE_FRAME = Kind("frame", about(20_000), 9_500, 2, "zstd")
PACKED = Kind("packed", about(20_000), 9_500, 2, "pack")

SOURCES = 500


def many_sources(folder: Path) -> list[Linked]:
    """Sources of four shards each: photos, texts and lines in turn."""
    kinds = itertools.cycle([PHOTOS, TEXTS, LINES])
    return [link(folder, f"sources/{i:03d}", [next(kinds)] * 4) for i in range(SOURCES)]
