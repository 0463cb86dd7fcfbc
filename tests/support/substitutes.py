"""The rule for dropped samples, as docs/order.md gives it."""

import itertools


def candidates(steps, at, slot, global_size):
    """`steps` are the sorted global batches of an epoch, and the gap is steps[at][slot]."""
    bound = max(32, 16384 // global_size)
    later = [step for step in steps[at + 1 :][:bound] if len(step) == global_size]
    around = later + steps[:at][::-1][:bound]

    def others(step):
        return step[slot + 1 :] + step[:slot]

    same_slot = [step[slot] for step in around]
    other_slots = itertools.chain.from_iterable(map(others, [*around[::-1], steps[at]]))
    return itertools.islice(itertools.chain(same_slot, other_slots), 16384)


def mended(steps, bad, global_size):
    """The steps as (key, is a pad), without the keys in `bad`."""

    def substitute(at, slot):
        return next(key for key in candidates(steps, at, slot, global_size) if key not in bad)

    return [
        [
            (substitute(at, slot), True) if key in bad else (key, False)
            for slot, key in enumerate(step)
        ]
        for at, step in enumerate(steps)
    ]


def marked(batch):
    return list(zip(batch["__key__"], map(bool, batch["__pad__"]), strict=True))
