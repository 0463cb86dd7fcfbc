"""Datasets for the benchmark: a few real shards, and links that make them many."""

import functools
import io
import itertools
import random
import subprocess
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


def random_bytes(mean: int) -> Callable[[random.Random], bytes]:
    return lambda rng: rng.randbytes(round(mean * rng.uniform(0.5, 1.5)))


@functools.cache
def vocabulary() -> tuple[list[bytes], list[float]]:
    rng = random.Random(0)
    letters = b"eeeetttaaooiinnsshhrrdlcumwfgypbvk"
    words = [
        bytes(rng.choices(letters, k=rng.randint(2, 5 + min(i // 50, 5)))) for i in range(20_000)
    ]
    return words, list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))


def random_text(rng: random.Random) -> bytes:
    """About 20 kB of words whose frequencies follow Zipf's law, as a language's do."""
    words, weights = vocabulary()
    return b" ".join(rng.choices(words, cum_weights=weights, k=rng.randint(1_700, 5_000)))


def random_picture(rng: random.Random, size: tuple[int, int], kind: str, grain: float) -> bytes:
    """Blurred colours and grain."""
    import numpy as np  # here, since the demo uses this module without them
    import PIL.Image

    noise = np.random.default_rng(rng.getrandbits(64))
    colours = PIL.Image.fromarray(noise.integers(0, 256, (15, 20, 3), np.uint8))
    pixels = np.asarray(colours.resize(size)) + noise.normal(0, grain, (*size[::-1], 1))
    stream = io.BytesIO()
    PIL.Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(stream, kind, quality=90)
    return stream.getvalue()


def random_jpeg(rng: random.Random) -> bytes:
    """At ImageNet's typical 500 by 375 pixels and 105 kB."""
    return random_picture(rng, (500, 375), "JPEG", grain=19)


def jpegs_of(shard: Path | str) -> list[bytes]:
    with tarfile.open(shard) as tar:
        return [tar.extractfile(member).read() for member in tar if member.name.endswith(".jpg")]


@dataclass(frozen=True)
class Corpus:
    """Samples of two members, each behind a pax header, as webdataset's writer makes them."""

    name: str
    field: str
    make_data: Callable[[random.Random], bytes]
    samples_per_shard: int
    distinct_shards: int = 8

    def build(self, folder: Path, gigabytes: float) -> "Shards":
        (folder / self.name).mkdir(parents=True, exist_ok=True)
        count = total = 0
        while total < gigabytes * 1e9:
            path = self._path(folder, count)
            if not path.exists() and count < self.distinct_shards:
                self._write(path, count)
            elif not path.exists():
                path.symlink_to(self._path(folder, count % self.distinct_shards).name)
            total += path.stat().st_size
            count += 1
        return Shards(self, count, total)

    def _path(self, folder: Path, number: int) -> Path:
        return folder / self.name / f"{number:05d}.tar"

    def _write(self, path: Path, number: int) -> None:
        rng = random.Random(f"{self.name}:{number}")
        partial = path.with_suffix(".partial")
        with tarfile.open(partial, "w", format=tarfile.PAX_FORMAT) as tar:
            for i in range(self.samples_per_shard):
                fields = {"cls": b"%d" % rng.randrange(1000), self.field: self.make_data(rng)}
                for field, data in fields.items():
                    member = tarfile.TarInfo(f"{number:03d}{i:06d}.{field}")
                    member.size = len(data)
                    member.mtime = 1.7e9 + 0.5  # a fraction needs a pax header
                    tar.addfile(member, io.BytesIO(data))
        partial.rename(path)


@dataclass(frozen=True)
class Shards:
    corpus: Corpus
    count: int
    total_bytes: int

    @property
    def samples(self) -> int:
        return self.count * self.corpus.samples_per_shard

    def pattern(self, base: str) -> str:
        return f"{base}/{self.corpus.name}/{{00000..{self.count - 1:05d}}}.tar"

    def compress(self, folder: Path, tool: str, ending: str) -> list[Path]:
        """At the tool's default level, beside the plain shards."""
        paths = [folder / self.corpus.name / f"{i:05d}.tar{ending}" for i in range(self.count)]
        for i, path in enumerate(paths):
            if not path.exists() and i < self.corpus.distinct_shards:
                with open(path.with_suffix(".partial"), "wb") as partial:
                    subprocess.run([tool, "-c", path.with_suffix("")], stdout=partial, check=True)
                path.with_suffix(".partial").rename(path)
            elif not path.exists():
                path.hardlink_to(
                    paths[i % self.corpus.distinct_shards]
                )  # zstd skips symbolic links
        return paths


LARGE = Corpus("large", "jpg", random_bytes(105_000), samples_per_shard=1_250)
SMALL = Corpus("small", "bin", random_bytes(1_000), samples_per_shard=20_000)
IMAGES = Corpus("images", "jpg", random_jpeg, samples_per_shard=1_250)
TEXT = Corpus("text", "txt", random_text, samples_per_shard=4_000, distinct_shards=4)
