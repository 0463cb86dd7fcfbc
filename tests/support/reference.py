"""docs/order.md in plain Python, on tarfile. It shares nothing with the C code."""

import bisect
import collections
import functools
import itertools
import os
import re
import tarfile
from dataclasses import dataclass

MASK = 2**64 - 1
MIB = 2**20


@functools.lru_cache(maxsize=2**16)  # small permutations ask for the same few values many times
def fold(k, v):
    x = ((k + 0x9E3779B97F4A7C15) & MASK) ^ v
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def key(*values):
    k = 0
    for value in values:
        k = fold(k, value)
    return k


def permute(k, n, i):
    bits = max(8, (n - 1).bit_length())
    lo = bits // 2
    while True:
        a, b = divmod(i, 2**lo)
        for r in (0, 2, 4, 6):
            a = (a + fold(k, r * 2**32 + b)) % 2 ** (bits - lo)
            b = (b + fold(k, (r + 1) * 2**32 + a)) % 2**lo
        i = a * 2**lo + b
        if i < n:
            return i


@dataclass
class Sample:
    key: str
    fields: set
    start: int
    end: int


def split_name(member):
    """(key, field), or None if the member belongs to no sample."""
    match = re.fullmatch(r"((?:.*/)?[^./]+)\.([^/]*)", member.name, re.DOTALL)
    meta = re.match(r"(\./)*__[^/]*__(/|$)", member.name) or "__MACOSX" in member.name.split("/")
    readme = re.search(r"(^|/)readme\.(md|txt|rst)$", member.name, re.IGNORECASE)
    is_field = match and member.isfile() and not meta and not readme
    return (match[1], match[2].lower()) if is_field else None


class Shard:
    def __init__(self, path):
        self.size = os.path.getsize(path)
        with tarfile.open(path, "r:", ignore_zeros=True) as tar:
            self.members = tar.getmembers()
        self.samples = []
        for member in filter(split_name, self.members):
            name, field = split_name(member)
            if not self.samples or self.samples[-1].key != name or field in self.samples[-1].fields:
                self.samples.append(Sample(name, set(), member.offset, 0))
            self.samples[-1].fields.add(field)
            self.samples[-1].end = member.offset_data + -(-member.size // 512) * 512

    def piece_start(self, cut):
        first_header = bisect.bisect_left(self.members, cut, key=lambda m: m.offset_data - 512)
        named = filter(split_name, self.members[first_header + 1 :])
        first_member = next(named, None)
        later = (m.offset for m in named if split_name(m)[0] != split_name(first_member)[0])
        return next(later, self.size)

    def pieces(self, piece_size):
        """Each piece as a list of one window: (offset, samples)."""
        n = -(-self.size // piece_size)
        cuts = [512 * (j * -(-self.size // 512) // n) for j in range(n)]
        starts = [0, *map(self.piece_start, cuts[1:]), self.size]
        return [
            [(cut, [s for s in self.samples if starts[j] <= s.start < starts[j + 1]])]
            for j, cut in enumerate(cuts)
        ]

    def windows(self, least_bytes):
        windows = [(0, [])]
        for sample in self.samples:
            offset, samples = windows[-1]
            if len(samples) >= 32 and sample.start - offset >= least_bytes:
                windows.append((sample.start, []))
            windows[-1][1].append(sample)
        return windows


class Batching:
    """For a class with an epoch() that gives (lane, position, key) of each sample."""

    def batches(self, batch_size, *, epoch=0, rank=0, world_size=1, tail="pad"):
        """Each batch as a list of (key, is a pad)."""
        samples, size = self.epoch(epoch), batch_size * world_size
        batches = []
        for first in range(0, len(samples), size):
            keys = [name for _, _, name in sorted(samples[first : first + size])]
            share, longer = divmod(len(keys), world_size)
            start = share * rank + min(rank, longer)
            run = [(name, False) for name in keys[start : start + share + (rank < longer)]]
            if tail == "pad" and 0 < longer <= rank:
                run.append((run[0][0] if run else keys[-1], True))
            if run and not (tail == "drop" and len(keys) < size):
                batches.append(run)
        return batches


class Order(Batching):
    def __init__(
        self,
        paths,
        *,
        seed=0,
        shuffle=True,
        lanes=256,
        piece_size="auto",
        epoch_size=None,
        required=(),
        ids=None,
    ):
        self.seed, self.shuffle, self.epoch_size = seed, shuffle, epoch_size
        self.required = [set(field.split(";")) for field in required]
        shards = [Shard(path) for path in paths]
        if ids is not None or shuffle == "samples":
            stored = [sample for shard in shards for sample in shard.samples]
            chosen = stored if ids is None else [stored[i] for i in ids]
            self.pieces = [(0, [(0, [sample])]) for sample in chosen if self._keeps(sample)]
            self.lanes = lanes if shuffle else 1
            while epoch_size and self.lanes > len(self.pieces):
                self.lanes //= 2
            return
        if piece_size == "auto" and shuffle is True:
            head = next(shard.samples for shard in shards if shard.samples)[:16]
            mean = sum(s.end - s.start for s in head) // len(head)
            per_lane = sum(s.size for s in shards) // lanes
            piece_size = max(min(4 * MIB, per_lane, max(per_lane // 16, 64 * mean)), 32 * mean)
        elif piece_size == "auto":
            piece_size = 4 * MIB

        cut = [shard.pieces(piece_size) for shard in shards] if shuffle is True else None
        count = sum(map(len, cut)) if cut else len(shards)
        self.lanes = lanes if shuffle else 1
        while epoch_size and self.lanes > count:
            self.lanes //= 2
        window_bytes = piece_size * lanes // min(self.lanes, count)
        by_shard = cut or [[shard.windows(window_bytes)] for shard in shards]
        self.pieces = [(i, piece) for i, pieces in enumerate(by_shard) for piece in pieces]

    def _keeps(self, sample):
        return all(sample.fields & names for names in self.required)

    def _lane(self, turn, epoch):
        count = len(self.pieces)
        for item in range(turn, 2**62 if self.epoch_size else count, self.lanes):
            p = item // count if self.epoch_size else epoch
            i = permute(key(1, self.seed, p), count, item % count) if self.shuffle else item % count
            shard, windows = self.pieces[i]
            for offset, window in windows:
                samples = list(filter(self._keeps, window))
                k, c = key(2, self.seed, p, shard, offset), len(samples)
                yield from (samples[permute(k, c, n) if self.shuffle else n] for n in range(c))

    def _weave(self, epoch):
        bits = self.lanes.bit_length() - 1
        for round_ in itertools.zip_longest(*(self._lane(t, epoch) for t in range(self.lanes))):
            for turn, sample in enumerate(round_):
                if sample:
                    yield int(f"{turn:0{bits}b}"[::-1], 2), sample.key

    def epoch(self, epoch):
        """(lane number, position, key) of each sample."""
        n = self.epoch_size
        weave = self._weave(epoch)
        if n:
            weave = itertools.islice(weave, epoch * n, (epoch + 1) * n)
        return [(lane, position, name) for position, (lane, name) in enumerate(weave)]


def deal(n, weights):
    """How many of n positions each source gets."""
    if len(weights) == 1 or n == 0:
        return [n] + [0] * (len(weights) - 1)
    half, total = len(weights) // 2, sum(weights)
    left = (n * sum(weights[:half]) + total // 2) // total
    return deal(left, weights[:half]) + deal(n - left, weights[half:])


def whole_weights(row):
    return [max((int(w / max(row) * 2**33) + 1) // 2, int(w > 0)) for w in row]


class Mix(Batching):
    """`sources` are keyword arguments for Order, and `schedule` maps positions to weights."""

    def __init__(self, sources, schedule, *, epoch_size, seed=0, lanes=256, **settings):
        self.epoch_size = epoch_size
        self.schedule = {at: whole_weights(row) for at, row in schedule.items()}
        self.orders = []
        for i, source in enumerate(sources):
            own = min(lanes, 4)
            while any(own * sum(row) < lanes * row[i] for row in self.schedule.values()):
                own *= 2
            own_settings = {"seed": key(5, seed, i), "lanes": own, "epoch_size": epoch_size}
            self.orders.append(Order(**source, **own_settings, **settings))

    def epoch(self, epoch):
        weaves = [enumerate(order._weave(0)) for order in self.orders]
        samples = collections.deque(maxlen=self.epoch_size)
        for position in range((epoch + 1) * self.epoch_size):
            start = max(at for at in self.schedule if at <= position)
            before, after = (deal(position - start + i, self.schedule[start]) for i in (0, 1))
            (source,) = (i for i in range(len(weaves)) if after[i] != before[i])
            nth, (lane, name) = next(weaves[source])
            place = (f"{nth:064b}"[::-1], source) if len(weaves) > 1 else lane
            samples.append((place, position, name))
        return list(samples)
