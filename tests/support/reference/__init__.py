"""docs/order.md and docs/order-1.md in plain Python. This shares nothing with the C code."""

from tests.support.reference import curriculum, order1, order2
from tests.support.reference.hashing import fold, key, permute, share, spread
from tests.support.reference.weights import deal

__all__ = ["Curriculum", "Mix", "Order", "deal", "fold", "key", "permute", "share", "spread"]

DEFAULT_ORDER = 2


def Order(paths, *, order=DEFAULT_ORDER, **settings):
    """The order of one dataset, or of the subset `ids`, without samples that lack `required`."""
    has_rounds = order == 2 and order2.has_windows(paths, **settings)
    return (order2 if has_rounds else order1).Order(paths, **settings)


def Mix(sources, schedule, *, order=DEFAULT_ORDER, **settings):
    """`sources` are keyword arguments for Order, and `schedule` maps positions to weights."""
    has_rounds = order == 2 and any(order2.has_windows(**s, **settings) for s in sources)
    return (order2 if has_rounds else order1).Mix(sources, schedule, **settings)


def Curriculum(paths, difficulty, schedule, *, ids=None, order=DEFAULT_ORDER, **settings):
    """`difficulty` is by id, or follows `ids`. `schedule` maps positions to thresholds."""
    ids = range(len(difficulty)) if ids is None else ids
    bands = curriculum.bands_of(list(zip(ids, difficulty, strict=True)), schedule)
    settings["epoch_size"] = settings.get("epoch_size") or len(difficulty)
    everything = curriculum.admitted(bands, max(bands))
    if order == 2 and len(bands) > 1 and order2.has_windows(paths, ids=everything, **settings):
        return curriculum.Dense(paths, bands, schedule, **settings)
    sources = [{"paths": paths, "ids": own} for own in bands.values()]
    weights = {at: curriculum.weights_of(bands, threshold) for at, threshold in schedule.items()}
    return Mix(sources, weights, order=order if len(bands) == 1 else 1, **settings)
