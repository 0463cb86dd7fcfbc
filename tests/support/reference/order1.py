"""docs/order-1.md: lanes that give one sample each in turn."""

import itertools

from tests.support.reference.formats import open_shards
from tests.support.reference.hashing import key, permute, reversed_bits
from tests.support.reference.shards import can_be_cut, head_size
from tests.support.reference.slices import Batching
from tests.support.reference.weights import source_lanes, sources_in_turn, whole_weights

MIB = 2**20


def keeper(required, kept):
    """`kept` has the keys of the samples that pass the filters, or is None without filters."""
    return lambda sample: sample.has(required) and (kept is None or sample.key in kept)


class Order(Batching):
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
    ):
        self.seed, self.shuffle = seed, shuffle
        self.epoch_size, self.keeps = epoch_size, keeper(required, kept)
        lanes = 256 if lanes == "auto" else lanes
        shards = open_shards(paths)
        if ids is not None or shuffle == "samples":
            stored = [sample for shard in shards for sample in shard.samples]
            chosen = stored if ids is None else [stored[i] for i in ids]
            self.pieces = [(0, [(0, [sample])]) for sample in chosen if self.keeps(sample)]
            self.lanes = self._lanes(lanes, len(self.pieces))
            return

        if shuffle is True and can_be_cut(shards):
            if piece_size == "auto":
                m, t = head_size(shards), sum(shard.size for shard in shards) // lanes
                piece_size = max(min(4 * MIB, t, max(t // 16, 64 * m)), 32 * m)
            by_shard = [shard.pieces(piece_size) for shard in shards]
        else:
            total = (4 * MIB if piece_size == "auto" else piece_size) * lanes
            window = total // min(self._lanes(lanes, len(shards)), len(shards))
            by_shard = [[shard.windows(32, lambda offset: window)] for shard in shards]
        self.pieces = [(i, piece) for i, pieces in enumerate(by_shard) for piece in pieces]
        self.lanes = self._lanes(lanes, len(self.pieces))

    def _lanes(self, lanes, piece_count):
        while self.epoch_size and lanes > piece_count:
            lanes //= 2
        return lanes if self.shuffle else 1

    def _lane(self, turn, epoch):
        count = len(self.pieces)
        for item in range(turn, 2**62 if self.epoch_size else count, self.lanes):
            p = item // count if self.epoch_size else epoch
            i = permute(key(1, self.seed, p), count, item % count) if self.shuffle else item % count
            shard, windows = self.pieces[i]
            for offset, window in windows:
                samples = [sample for sample in window if self.keeps(sample)]
                k, c = key(2, self.seed, p, shard, offset), len(samples)
                yield from (samples[permute(k, c, n) if self.shuffle else n] for n in range(c))

    def stream(self, epoch):
        bits = self.lanes.bit_length() - 1
        for round_ in itertools.zip_longest(*(self._lane(t, epoch) for t in range(self.lanes))):
            for turn, sample in enumerate(round_):
                if sample:
                    yield reversed_bits(turn, bits), sample.key


class Mix(Batching):
    def __init__(self, sources, schedule, *, epoch_size, seed=0, lanes="auto", **settings):
        self.epoch_size = epoch_size
        self.schedule = {at: whole_weights(row) for at, row in schedule.items()}
        lanes = 256 if lanes == "auto" else lanes
        self.orders = []
        for i, source in enumerate(sources):
            own = {"seed": key(5, seed, i), "lanes": source_lanes(self.schedule, i, lanes, 4)}
            self.orders.append(Order(**source, **own, epoch_size=epoch_size, **settings))

    def stream(self, epoch):
        weaves = [enumerate(order.stream(0)) for order in self.orders]
        for source in sources_in_turn(self.schedule):
            nth, (lane, name) = next(weaves[source])
            yield (reversed_bits(nth, 64), source) if len(weaves) > 1 else lane, name
