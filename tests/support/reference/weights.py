"""The weights of a mix, and which source each position takes from."""

import itertools


def deal(n, weights):
    """How many of n positions each source gets."""
    if len(weights) == 1 or n == 0:
        return [n] + [0] * (len(weights) - 1)
    half, total = len(weights) // 2, sum(weights)
    left = (n * sum(weights[:half]) + total // 2) // total
    return deal(left, weights[:half]) + deal(n - left, weights[half:])


def whole_weights(row):
    return [max((int(w / max(row) * 2**33) + 1) // 2, int(w > 0)) for w in row]


def source_lanes(schedule, source, lanes, least):
    own = min(lanes, least)
    while any(own * sum(row) < lanes * row[source] for row in schedule.values()):
        own *= 2
    return own


def source_at(n, weights):
    """The source whose count in deal() rises from n to n + 1 positions."""
    if len(weights) == 1:
        return 0
    half, total = len(weights) // 2, sum(weights)
    left, after = ((i * sum(weights[:half]) + total // 2) // total for i in (n, n + 1))
    if after > left:
        return source_at(left, weights[:half])
    return half + source_at(n - left, weights[half:])


def sources_in_turn(schedule):
    """The source of each position, without end."""
    for position in itertools.count():
        start = max(at for at in schedule if at <= position)
        yield source_at(position - start, schedule[start])
