"""docs/order.md and docs/order-1.md in plain Python. This shares nothing with the C code."""

from tests.support.reference import order1, order2
from tests.support.reference.hashing import fold, key, permute, share, spread
from tests.support.reference.weights import deal

__all__ = ["Mix", "Order", "deal", "fold", "key", "permute", "share", "spread"]

DEFAULT_ORDER = 1


def Order(paths, *, order=DEFAULT_ORDER, **settings):
    """The order of one dataset, or of the subset `ids`, without samples that lack `required`."""
    has_rounds = order == 2 and order2.has_windows(**settings)
    return (order2 if has_rounds else order1).Order(paths, **settings)


def Mix(sources, schedule, *, order=DEFAULT_ORDER, **settings):
    """`sources` are keyword arguments for Order, and `schedule` maps positions to weights."""
    has_rounds = order == 2 and any(order2.has_windows(**s, **settings) for s in sources)
    return (order2 if has_rounds else order1).Mix(sources, schedule, **settings)
