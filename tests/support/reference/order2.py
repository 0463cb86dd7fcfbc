"""docs/order.md: passes of rounds, in which every piece lasts equally long.

The one-letter names of the page are given beside the attributes that hold them.
"""

import bisect
import collections
import functools
import itertools

from tests.support.reference import order1, parquet
from tests.support.reference.formats import is_enough_to_be_dense, is_parquet, open_shards
from tests.support.reference.hashing import interleave, key, permute, reversed_bits, spread
from tests.support.reference.lines import Lines
from tests.support.reference.shards import can_be_cut, head_size, mean_size
from tests.support.reference.slices import Batching
from tests.support.reference.weights import source_lanes, sources_in_turn, whole_weights

KIB, MIB = 2**10, 2**20
TICKS = 4096  # of a round


def is_dense(paths, ids):
    return len(set(ids)) == len(ids) and is_enough_to_be_dense(paths, ids)


def has_windows(paths, shuffle=True, ids=None, **_):
    return shuffle in (True, "shards") and (ids is None or is_dense(paths, ids))


def probe(shard, total):
    """The samples at a shard's start from which the size of a sample is judged."""
    starts = [sample.start for sample in shard.samples]
    before_limit = bisect.bisect_left(starts, min(MIB, total // 1024))
    return shard.samples[: max(shard.probe_samples, before_limit)]


def probed_shards(shards, count):
    ends = list(itertools.accumulate(shard.size for shard in shards))
    places = [(2 * j + 1) * ends[-1] // (2 * count) for j in range(count)]
    return [shards[bisect.bisect_right(ends, place)] for place in places]


def estimate(samples):
    return max(mean_size(samples), max(sample.size for sample in samples) // 8)


def unevenness(shards, m):
    """(u, g) if the dataset is uneven, and otherwise None."""
    total = sum(shard.size for shard in shards)
    probes = [probe(shard, total) for shard in probed_shards(shards, 8)]
    extra = [probe(s, total) for s in (shards[0], shards[-1], min(shards, key=lambda s: s.size))]
    means = [mean_size(samples) for samples in probes + extra if len(samples) >= 16]
    estimates = [estimate(samples) for samples in probes if samples]
    if means and estimates and 4 * min(means) <= m and 32 * max(estimates) <= 4 * MIB:
        return min(means), max(estimates)
    return None


def probed_size(shards, count):
    """(m, whether the samples are large) by `count` probes, or by the first samples."""
    total = sum(shard.size for shard in shards)
    probes = [probe(shard, total) for shard in probed_shards(shards, count)]
    probes = [samples for samples in probes if samples]
    has_lines = isinstance(shards[0], Lines)
    if not probes and has_lines:
        return 1, False
    if not probes:
        return head_size(shards), head_size(shards) >= 2 * MIB
    sizes = [estimate(samples) for samples in probes]
    large = not has_lines and all(mean_size(samples) >= 2 * MIB for samples in probes)
    return sum(sizes) // len(sizes), large


class Order(Batching):
    """One source with windows. In a mix of `sources`, `base_lanes` is this source's share."""

    def __init__(
        self,
        paths,
        *,
        seed=0,
        shuffle=True,
        lanes="auto",
        piece_size="auto",
        epoch_size=None,
        required=(),
        kept=None,
        ids=None,
        sources=1,
        base_lanes=None,
    ):
        assert has_windows(paths, shuffle, ids)
        self.seed, self.epoch_size, self.keeps = seed, epoch_size, order1.keeper(required, kept)
        self.shards = open_shards(paths)
        self.rounds = functools.cache(self._rounds)  # Each epoch goes through the earlier passes.
        for number, sample in enumerate(s for shard in self.shards for s in shard.samples):
            sample.id = number
        self.ids = None if ids is None else set(ids)
        self.auto = lanes == "auto"
        self.base_lanes = base_lanes or (256 if self.auto else lanes)  # B
        self.total = sum(shard.size for shard in self.shards)  # T
        usual = min(4 * MIB, 2**30 // sources)  # C
        self.is_cut = shuffle is True and can_be_cut(self.shards)
        probes = min(max(64 // sources, 1), 8)  # q
        if is_parquet(paths):
            self._divide_parquet(piece_size, usual, probes)
        elif self.is_cut:
            self._cut(piece_size, usual, probes)
        else:
            usual = min(usual, MIB) if isinstance(self.shards[0], Lines) else usual
            self._keep_whole(usual if piece_size == "auto" else piece_size)

    def _divide_parquet(self, piece_size, usual, probes):
        base = self.base_lanes
        traits = parquet.Traits.of(probed_shards(self.shards, probes))
        if piece_size == "auto":
            piece_size = traits.piece_size(usual, self.total // base)
        self.piece_size = piece_size  # S
        if not self.is_cut:
            fitting = traits.lanes(base, piece_size)
            self._take_lanes(fitting if self.auto else base, len(self.shards))
            busy = min(self.lanes, len(self.shards))
            self._make_windows(piece_size * max(fitting, busy) // busy, traits.unit)
            return
        self.pieces = [(i, p) for i, s in enumerate(self.shards) for p in s.pieces(piece_size)]
        mean = self.total // len(self.pieces)
        lanes = traits.lanes(base, mean) if self.auto else base
        while self.auto and lanes < 16 * base and 2 * lanes * traits.decoded(mean) <= base * MIB:
            lanes *= 2
        self._take_lanes(lanes, len(self.pieces))
        self._choose_groups()

    def _take_lanes(self, lanes, count):
        while lanes // 2 >= count:
            lanes //= 2
        self.lanes = lanes  # L

    def _cut(self, piece_size, usual, probes):
        base = lanes = self.base_lanes
        m, large = probed_size(self.shards, probes if piece_size == "auto" else 0)
        widest = MIB
        if piece_size == "auto":
            t = self.total // base
            piece_size = max(min(usual, t, max(t // 16, 64 * m)), 32 * m)
            if isinstance(self.shards[0], Lines):
                piece_size = max(min(usual, max(t // 16, 512 * KIB)), 64 * m)
            elif probes == 8 and (uneven := unevenness(self.shards, m)):
                u, g = uneven
                piece_size, widest = min(piece_size, max(t // 16 * u // m, 16 * g)), 4 * MIB
            piece_size = piece_size if large else min(piece_size, 256 * MIB)
        self.piece_size = piece_size  # S
        self.pieces = [(i, p) for i, s in enumerate(self.shards) for p in s.pieces(piece_size)]

        while self.auto and lanes < 16 * base and 2 * lanes * piece_size <= base * widest:
            lanes *= 2
        while self.auto and not large and lanes > 1 and lanes * piece_size > base * 8 * MIB:
            lanes //= 2
        self._take_lanes(lanes, len(self.pieces))
        self._choose_groups()

    def _choose_groups(self):
        base, lanes, count = self.base_lanes, self.lanes, len(self.pieces)
        groups = 8 if count > lanes else 1
        while min(lanes, count) * (self.total // count) > groups * base * 512 * KIB:
            groups *= 2
        self.groups = min(groups, 32, max(lanes // 4, 1))  # K

    def _keep_whole(self, piece_size):
        base = lanes = self.base_lanes
        count = len(self.shards)  # P
        if self.auto and not can_be_cut(self.shards):
            while lanes > max(base // 16, 1) and lanes * (self.total // count) > base * 13 * MIB:
                lanes //= 2
        self.piece_size = piece_size
        self._take_lanes(lanes, count)
        self._make_windows(piece_size * base // min(self.lanes, count))

    def _make_windows(self, usual, unit=1):
        """`usual` is W, and `unit` is Parquet's u."""
        self.groups, count = 1, len(self.shards)
        self.paces = [usual] * count  # V
        if all(shard.size for shard in self.shards):
            self.paces = [max(usual * s.size * count // self.total, 1) for s in self.shards]

        def windows(i):
            v = self.paces[i]
            return self.shards[i].windows(
                1, lambda o: max(min(v, 8 * usual, max(v // 16, 3 * o)), unit) - unit // 2
            )

        by_size = sorted(range(count), key=lambda i: (self.shards[i].size.bit_length(), i))
        self.pieces = [(i, windows(i)) for i in by_size]

    def duration(self, shard, window):
        if self.is_cut:
            return TICKS * self.groups
        size = window.size if isinstance(window, parquet.Window) else sum(s.size for s in window)
        return min(-(-size * 65536 // self.paces[shard]), 2**22)

    def piece_of(self, p, item):
        return spread(key(6, self.seed, p), len(self.pieces), item)

    def lane(self, p, turn):
        """(round, key) of each sample that a lane gives in pass p."""
        return ((r, sample.key) for r, sample in self.lane_samples(p, turn))

    def lane_samples(self, p, turn):
        start = TICKS * (turn // (self.lanes // self.groups))
        for item in range(turn, len(self.pieces), self.lanes):
            shard, windows = self.pieces[self.piece_of(p, item)]
            for offset, window in windows:
                kept = [s for s in window if self.keeps(s) and (not self.ids or s.id in self.ids)]
                k, c = key(2, self.seed, p, shard, offset), len(kept)
                d = self.duration(shard, window)
                r, given = start // TICKS, 0
                while given < c:
                    end = TICKS * (r + 1)
                    due = c if end >= start + d else (c * (end - start) + k % d) // d
                    yield from ((r, kept[permute(k, c, n)]) for n in range(given, due))
                    r, given = r + 1, due
                start += d

    def offers(self, p):
        """(round, each lane's samples by its number) for the rounds of pass p that have samples."""
        by_round = collections.defaultdict(lambda: [[] for _ in range(self.lanes)])
        for turn in range(self.lanes):
            number = reversed_bits(turn, self.lanes.bit_length() - 1)
            for r, sample in self.lane_samples(p, turn):
                by_round[r][number].append(sample)
        return sorted(by_round.items())

    def dealt(self, p, r, lanes):
        """A round as a list of (lane number, sample)."""
        numbered = [[(number, sample) for sample in lane] for number, lane in enumerate(lanes)]
        return interleave(key(7, self.seed, p, r), numbered)

    def _rounds(self, p):
        """The rounds of pass p that have samples, each as a list of (lane number, key)."""
        return [[(n, s.key) for n, s in self.dealt(p, r, lanes)] for r, lanes in self.offers(p)]

    def stream(self, epoch):
        for p in itertools.count() if self.epoch_size else [epoch]:
            rounds = self.rounds(p)
            assert rounds, "no sample is left"
            yield from itertools.chain.from_iterable(rounds)


class Mix(Batching):
    """A mix in which at least one source has windows."""

    def __init__(self, sources, schedule, *, epoch_size, seed=0, lanes="auto", **settings):
        self.epoch_size, self.seed = epoch_size, seed
        self.schedule = {at: whole_weights(row) for at, row in schedule.items()}
        n = len(sources)
        least = min(4, 1 << max(256 // n, 1).bit_length() - 1)
        self.orders = []
        for i, source in enumerate(sources):
            own = {**source, **settings, "seed": key(5, seed, i), "epoch_size": epoch_size}
            base = source_lanes(self.schedule, i, 256 if lanes == "auto" else lanes, least)
            if has_windows(**own):
                self.orders.append(Order(**own, lanes=lanes, sources=n, base_lanes=base))
            else:
                self.orders.append(order1.Order(**own, lanes=1))

    def stream(self, epoch):
        streams = [order.stream(0) for order in self.orders]
        for source in sources_in_turn(self.schedule):
            lane, name = next(streams[source])
            yield (source, lane), name

    def sorted_batch(self, samples, epoch, position):
        by_source = [[] for _ in range(1 << (len(self.orders) - 1).bit_length())]
        for sample in super().sorted_batch(samples, epoch, position):
            by_source[sample[0][0]].append(sample)
        return interleave(key(8, self.seed, epoch * self.epoch_size + position), by_source)
