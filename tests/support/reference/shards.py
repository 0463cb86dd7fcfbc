"""Samples, pieces and windows of tars, read with tarfile."""

import bisect
import io
import itertools
import os
import re
import subprocess
import tarfile
from dataclasses import dataclass

MAGIC = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ": "xz",
    b"BZh": "bzip2",
    b"\x04\x22\x4d\x18": "lz4",
}
COMPRESSED_NAME = re.compile(r"\.((tar|jsonl?|ndjson)\.(zstd?|gz|xz|bz2|lz4)|tzst|tgz|txz|tbz2?)$")


@dataclass
class Sample:
    key: str
    fields: set
    start: int
    end: int
    id: int | None = None

    @property
    def size(self):
        return self.end - self.start

    def has(self, required):
        return all(self.fields & set(names.split(";")) for names in required)


def split_name(member):
    """(key, field), or None if the member belongs to no sample."""
    match = re.fullmatch(r"((?:.*/)?[^./]+)\.([^/]*)", member.name, re.DOTALL)
    meta = re.match(r"(\./)*__[^/]*__(/|$)", member.name) or "__MACOSX" in member.name.split("/")
    readme = re.search(r"(^|/)readme\.(md|txt|rst)$", member.name, re.IGNORECASE)
    is_field = match and member.isfile() and not meta and not readme
    return (match[1], match[2].lower()) if is_field else None


def output_of(command, data=b""):
    return subprocess.run(command, shell=True, input=data, capture_output=True, check=True).stdout


class Shard:
    """A file, which may be compressed, or a "pipe:". `size` is its stored size."""

    probe_samples = 16

    def __init__(self, location):
        self.location = str(location)
        self.is_pipe = self.location.startswith("pipe:")
        self.size = 0 if self.is_pipe else os.path.getsize(location)
        piped = io.BytesIO(output_of(self.location[5:])) if self.is_pipe else None
        with piped or open(location, "rb") as file:
            head = file.read(6)
            file.seek(0)
            self.codec = next((t for magic, t in MAGIC.items() if head.startswith(magic)), None)
            decoded = (
                io.BytesIO(output_of(f"{self.codec} -dc", file.read())) if self.codec else file
            )
            self.samples = list(self.read(decoded))

    def read(self, file):
        with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True) as tar:
            self.members = tar.getmembers()
        samples = []
        for member in filter(split_name, self.members):
            name, field = split_name(member)
            if not samples or samples[-1].key != name or field in samples[-1].fields:
                samples.append(Sample(name, set(), member.offset, 0))
            samples[-1].fields.add(field)
            samples[-1].end = member.offset_data + -(-member.size // 512) * 512
        return samples

    def first_sample(self, cut):
        """The index of the sample at which the piece with this cut starts."""
        if self.codec:
            return len(self.samples)
        first_header = bisect.bisect_left(self.members, cut, key=lambda m: m.offset_data - 512)
        named = filter(split_name, self.members[first_header + 1 :])
        first_member = next(named, None)
        later = (m.offset for m in named if split_name(m)[0] != split_name(first_member)[0])
        return bisect.bisect_left(self.samples, next(later, self.size), key=lambda s: s.start)

    def pieces(self, piece_size):
        """Each piece as a list of one window: (offset, samples)."""
        n = max(-(-self.size // piece_size), 1)
        cuts = [512 * (j * -(-self.size // 512) // n) for j in range(n)]
        bounds = itertools.pairwise([0, *map(self.first_sample, cuts[1:]), None])
        return [[(cut, self.samples[a:b])] for cut, (a, b) in zip(cuts, bounds, strict=True)]

    def windows(self, least_samples, least_bytes):
        """The whole shard as windows: (offset, samples). `least_bytes` takes a window's offset."""
        windows = [(0, [])]
        for sample in self.samples:
            offset, samples = windows[-1]
            if len(samples) >= least_samples and sample.start - offset >= least_bytes(offset):
                windows.append((sample.start, []))
            windows[-1][1].append(sample)
        return windows


def can_be_cut(shards):
    whole = any(shard.is_pipe or COMPRESSED_NAME.search(shard.location) for shard in shards)
    return not whole and not shards[0].codec


def mean_size(samples):
    return sum(sample.size for sample in samples) // len(samples)


def head_size(shards):
    """The mean size of the first 16 samples of the first shard that has any."""
    return mean_size(next(shard.samples for shard in shards if shard.samples)[:16])
