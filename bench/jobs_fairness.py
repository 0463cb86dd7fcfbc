"""Whether the order treats all kinds of samples alike, and delivers each sample once."""

import collections
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import shardfeed
from bench import uneven
from bench.cluster import keys_of
from bench.harness import Harness, Row
from bench.uneven import FIFTEEN_TO_ONE, LARGE_OF_TEN, SEVEN_TO_FIVE, SMALL_OF_TEN, Kind, Linked

SEEDS = 8
TEN_TO_ONE = uneven.sequences([LARGE_OF_TEN] * 20, [SMALL_OF_TEN] * 20)


def datasets(harness: Harness) -> dict[str, Linked]:
    layouts = {f"30 kB and 3 kB, {way}": kinds for way, kinds in TEN_TO_ONE.items()}
    layouts["gzip shards at 15:1"] = FIFTEEN_TO_ONE
    layouts["gzip shards at 1.4:1"] = SEVEN_TO_FIVE
    return {label: harness.link(label, kinds) for label, kinds in layouts.items()}


def worst_tenth(epochs: list[list[bool]], share: float) -> float:
    """The points by which a kind's mean share of a tenth is furthest from its true share."""
    tenths = [[part.mean() for part in np.array_split(np.array(e), 10)] for e in epochs]
    return 100 * float(np.abs(np.mean(tenths, axis=0) - share).max())


def marks(keys: list[str], kind: Kind) -> list[bool]:
    return [key.startswith(f"{kind.name}-") for key in keys]


def epoch_of(dataset: Linked, order: int, seed: int) -> list[str]:
    return keys_of(dataset.pattern(), f"--order={order}", f"--seed={seed}")


def pass_in_a_mix(dataset: Linked, other: Linked, order: int, seed: int) -> list[str]:
    """What a mix takes from `dataset`, up to the end of the batch in which its first pass ends."""
    mix = shardfeed.Mix([dataset.pattern(), other.pattern()], [3, 1])
    keys: list[str] = []
    with shardfeed.Loader(mix, 256, order=order, seed=seed, epoch_size=2**40) as loader:
        for batch in loader:
            keys += [key for key in batch["__key__"] if not key.startswith(other.kinds[0].name)]
            if len(keys) >= dataset.samples:
                break
    return keys


def fairness_row(job: str, share: float, epoch: Callable[[int, int], list[bool]]) -> Row:
    old, new = (
        worst_tenth([epoch(order, seed) for seed in range(SEEDS)], share) for order in (1, 2)
    )
    job = f"a kind's share of the worst tenth: {job}"
    return job, f"{new:.1f} points off", f"its share: {share:.1%}", f"order 1: {old:.1f} points"


def marked(keys: Callable[..., list[str]], kind: Kind, *arguments: Any) -> list[bool]:
    return marks(keys(*arguments), kind)


def tenths(harness: Harness) -> Iterator[Row]:
    other = harness.link("lines", [uneven.LINES])
    for label, dataset in datasets(harness).items():
        kind, share = dataset.kinds[0], dataset.share_of(dataset.kinds[0])
        yield fairness_row(label, share, functools.partial(marked, epoch_of, kind, dataset))
        if label.endswith(("large first", "15:1")):
            in_a_mix = functools.partial(marked, pass_in_a_mix, kind, dataset, other)
            yield fairness_row(f"{label}, as a source of a mix", share, in_a_mix)


def once_row(job: str, dataset: Linked, epoch: Callable[[int], list[str]]) -> Row:
    expected = collections.Counter(keys_of(dataset.pattern(), "--shuffle=false"))
    old, new = (sum((expected - collections.Counter(epoch(order))).values()) for order in (1, 2))
    beside = f"samples: {dataset.samples:,}"
    return f"samples missed {job}", f"{new:,}", beside, f"order 1: {old / dataset.samples:.0%}"


def once(harness: Harness) -> Iterator[Row]:
    """The second epoch is measured, since lanes drift apart with time under order 1."""

    def sized(dataset: Linked, order: int) -> list[str]:
        flags = f"--epoch-size={dataset.samples}", "--epochs=2", f"--order={order}"
        return keys_of(dataset.pattern(), *flags)[dataset.samples :]

    other = harness.link("lines", [uneven.LINES])
    photos = harness.link("photos", [uneven.PHOTOS] * uneven.PHOTOS.distinct_shards)
    for label, dataset in {"photos": photos, **datasets(harness)}.items():
        yield once_row(f"with `epoch_size=N`: {label}", dataset, functools.partial(sized, dataset))
        in_a_mix = functools.partial(pass_in_a_mix, dataset, other, seed=0)
        yield once_row(f"in a pass of a mix's source: {label}", dataset, in_a_mix)
