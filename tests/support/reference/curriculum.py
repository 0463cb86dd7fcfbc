"""A curriculum: its bands, and in order 2 the source of its dense steps."""

import itertools

from tests.support.reference import order1, order2
from tests.support.reference.formats import is_enough_to_be_dense
from tests.support.reference.hashing import key
from tests.support.reference.weights import whole_weights


def bands_of(difficulties, schedule):
    """{threshold: ids} for the thresholds that get any. `difficulties` has (id, difficulty)."""
    thresholds = sorted(set(schedule.values()))
    bands = {
        high: [i for i, difficulty in difficulties if low < difficulty <= high]
        for low, high in itertools.pairwise([float("-inf"), *thresholds])
    }
    return {threshold: ids for threshold, ids in bands.items() if ids}


def admitted(bands, threshold):
    return [i for own, ids in bands.items() if own <= threshold for i in ids]


def weights_of(bands, threshold):
    return [len(ids) * (own <= threshold) for own, ids in bands.items()]


class DenseSource(order2.Order):
    """`steps` lists (its samples before a dense step, the ids that the step admits)."""

    def __init__(self, paths, steps, **settings):
        super().__init__(paths, **settings)
        self.steps = steps

    def admitted_for(self, nth):
        return next(ids for start, ids in reversed(self.steps) if start <= nth)

    def stream(self, epoch):
        nth = 0
        for p in itertools.count():
            ids = self.admitted_for(nth)
            for r, lanes in self.offers(p):
                while lanes:
                    kept = [[sample for sample in lane if sample.id in ids] for lane in lanes]
                    rest = [list(lane) for lane in lanes]
                    dealt, lanes = self.dealt(p, r, kept), None
                    for number, sample in dealt:
                        if self.admitted_for(nth) != ids:
                            ids, lanes = self.admitted_for(nth), rest
                            break
                        del rest[number][: rest[number].index(sample) + 1]
                        nth += 1
                        yield number, sample.key


class Dense(order2.Mix):
    """A curriculum of several bands that has a dense step."""

    def __init__(self, paths, bands, schedule, *, epoch_size, seed=0, **settings):
        self.epoch_size, self.seed, self.schedule = epoch_size, seed, {}
        settings["epoch_size"] = epoch_size
        steps, before = [], 0
        for start, end in itertools.pairwise([*sorted(schedule), 0]):
            ids = admitted(bands, schedule[start])
            if is_enough_to_be_dense(paths, ids):
                self.schedule[start] = whole_weights([0] * len(bands) + [1])
                steps.append((before, set(ids)))
                before += end - start
            else:
                self.schedule[start] = [*whole_weights(weights_of(bands, schedule[start])), 0]
        self.orders = [
            order1.Order(paths, ids=ids, seed=key(5, seed, i), **settings | {"lanes": 1})
            for i, ids in enumerate(bands.values())
        ]
        everything = admitted(bands, max(bands))
        own_seed = key(5, seed, len(bands))
        self.orders.append(DenseSource(paths, steps, ids=everything, seed=own_seed, **settings))
