"""The part of docs/order.md about Parquet, on pyarrow's metadata.

pyarrow does not tell where a chunk's offset index lies, or how its pages are encoded, so this file
reads those from the footer's Thrift itself.
"""

import bisect
import io
import itertools
import os
from dataclasses import dataclass

import pyarrow.parquet as pq

from tests.support.reference.shards import Sample

MIB = 2**20


def read_varint(stream):
    number = 0
    for shift in itertools.count(0, 7):
        (byte,) = stream.read(1)
        number |= (byte & 127) << shift
        if byte < 128:
            return number


def read_thrift(stream, kind=12):
    """A value of the compact protocol. A struct is a dict by the numbers of its fields."""
    if kind in (1, 2):
        return kind == 1
    if kind in (3, 7, 8):
        return stream.read({3: 1, 7: 8}.get(kind) or read_varint(stream))
    if kind in (4, 5, 6):
        number = read_varint(stream)
        return number >> 1 ^ -(number & 1)
    if kind == 9:
        count, kind = divmod(stream.read(1)[0], 16)
        count = read_varint(stream) if count == 15 else count
        return [read_thrift(stream, max(kind, 3)) for _ in range(count)]
    fields, number = {}, 0
    while head := stream.read(1)[0]:
        number = number + head // 16 if head > 15 else read_thrift(stream, 4)
        fields[number] = read_thrift(stream, head % 16)
    return fields


class Chunk:
    def __init__(self, metadata, raw):
        self.size, self.values = metadata.total_compressed_size, metadata.num_values
        self.uncompressed = metadata.total_uncompressed_size
        self.start = min(metadata.dictionary_page_offset or 2**64, metadata.data_page_offset)
        self.dictionary = metadata.data_page_offset - self.start
        self.index, self.index_size = raw.get(4), raw.get(5, 0)
        self.pages = max(self.index_size // 16, 1)
        counts = [(entry[2], entry[3]) for entry in raw[3].get(13, []) if entry[1] in (0, 3)]
        by_dictionary = sum(count for encoding, count in counts if encoding in (2, 8))
        self.is_dictionary_shared = not counts or 4 * by_dictionary > sum(n for _, n in counts)


class Group:
    def __init__(self, metadata, raw):
        self.rows = metadata.num_rows
        self.chunks = [Chunk(metadata.column(i), own) for i, own in enumerate(raw[1])]
        self.size = sum(chunk.size for chunk in self.chunks)  # g
        self.decoded = sum(c.uncompressed + 4 * c.values + 32 * self.rows for c in self.chunks)
        self.lead = max(self.chunks, key=lambda chunk: chunk.size)
        edge = sum(c.dictionary for c in self.chunks if c.is_dictionary_shared) + sum(
            (c.size - c.dictionary) // c.pages for c in self.chunks if c is not self.lead
        )
        least = max(32 * edge, self.size // self.lead.pages)
        self.is_split = self.size > 16 * MIB and self.has_indexes() and 2 * least <= self.size
        self.unit = least if self.is_split else self.size

    def has_indexes(self):
        if not all(chunk.index_size for chunk in self.chunks):
            return False
        start = min(chunk.index for chunk in self.chunks)
        return max(chunk.index + chunk.index_size for chunk in self.chunks) - start <= 16 * MIB

    def runs(self, file):
        """(the middle in the group, the number of rows) of each run."""
        if not self.is_split:
            return [(self.size // 2, self.rows)]
        lead = self.lead
        file.seek(lead.index)
        starts = {0: 0}
        for page in read_thrift(file)[1]:
            starts.setdefault(page[3], page[1] - lead.start)
        starts[self.rows] = lead.size
        return [
            (self.size * (a + b) // (2 * lead.size), end - first)
            for (first, a), (end, b) in itertools.pairwise(starts.items())
        ]


class Window(list):
    """Rows, which stand for `size` bytes of their file."""

    size = 0


class Parquet:
    """The file with this number in its dataset. A row's `start` is its run's position."""

    is_pipe, codec = False, None

    def __init__(self, location, number):
        self.location, self.size = str(location), os.path.getsize(location)
        stem = os.path.basename(self.location).split(".")[0]
        metadata = pq.read_metadata(location)
        fields = set(metadata.schema.to_arrow_schema().names)
        with open(location, "rb") as file:
            file.seek(self.size - 8 - metadata.serialized_size)
            raw = read_thrift(io.BytesIO(file.read()))[4]
            self.groups = [Group(metadata.row_group(i), own) for i, own in enumerate(raw) if own[3]]
            self.stored = sum(group.size for group in self.groups)  # G
            self.samples, before = [], 0
            for group in self.groups:
                for middle, rows in group.runs(file):
                    at = (before + middle) * self.size // self.stored
                    keys = range(len(self.samples), len(self.samples) + rows)
                    self.samples += [Sample(f"{number}/{stem}/{n}", fields, at, at) for n in keys]
                before += group.size

    def between(self, start, end):
        a, b = (bisect.bisect_left(self.samples, at, key=lambda s: s.start) for at in (start, end))
        window = Window(self.samples[a:b])
        window.size = end - start if window else 0
        return start, window

    def pieces(self, piece_size):
        n = -(-self.size // piece_size)
        cuts = [512 * (j * -(-self.size // 512) // n) for j in range(n)]
        return [[self.between(a, b)] for a, b in itertools.pairwise([*cuts, self.size])]

    def windows(self, _least_samples, least_bytes):
        offsets = [0]
        for position in sorted({sample.start for sample in self.samples})[1:]:
            if position - offsets[-1] >= least_bytes(offsets[-1]):
                offsets.append(position)
        return [self.between(a, b) for a, b in itertools.pairwise([*offsets, self.size])]


@dataclass
class Traits:
    """What the probes find."""

    unit: int  # u
    row: int  # m
    ratio: int  # r

    @classmethod
    def of(cls, probed):
        found = [
            (
                sum(g.size * g.unit for g in file.groups) // file.stored * file.size // file.stored,
                file.size // len(file.samples),
                min(1024 * sum(group.decoded for group in file.groups) // file.size, 2**24),
            )
            for file in probed
            if file.samples
        ]
        u, m, r = (sum(own) // len(own) for own in zip(*found or [(4 * MIB, 0, 0)], strict=True))
        return cls(max(u, 512), max(m, 1), max(r, 1024))

    def piece_size(self, usual, t):
        aim = min(usual, t, max(t // 16, 64 * self.row), 2 * usual * 1024 // self.ratio)
        return max(aim // self.unit, 1) * self.unit

    def decoded(self, size):
        return max(size, self.unit) * self.ratio // 1024  # D

    def lanes(self, base, size):
        lanes = base
        while lanes > 1 and lanes * self.decoded(size) > base * 5 * MIB:
            lanes //= 2
        return lanes
