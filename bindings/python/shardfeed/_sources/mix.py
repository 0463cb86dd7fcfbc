"""Mix: several datasets in one stream, by weights."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shardfeed._base.arguments import c_array, check_int
from shardfeed._feed.connection import log
from shardfeed._native import Error, Feed, check_settings
from shardfeed._sources.dataset import Adapt, Dataset, Urls

Weights = Sequence[float] | Mapping[int, Sequence[float]]


def steps_of(schedule: Mapping[int, Any]) -> list[tuple[int, Any]]:
    """A schedule's entries by rising numbers of samples."""
    steps = [
        (check_int("a schedule's number of samples", at, minimum=0, bits=62), value)
        for at, value in schedule.items()
    ]
    return sorted(steps, key=lambda step: step[0])


class Mix:
    """Several datasets in one endless stream. Its loader needs an epoch_size.

    Args:
        datasets: Each a Dataset, a subset, or the URLs for a Dataset.
        weights: Each dataset's share of the samples, or with tokens= of the tokens; only the
            ratios count. Or a schedule of them, {samples since the start: weights}, from 0.
        shard_weights: In place of weights, as in open_clip: each counts once for each shard of its
            dataset.
    """

    def __init__(
        self,
        datasets: Iterable[Dataset | Urls],
        weights: Weights | None = None,
        *,
        shard_weights: Weights | None = None,
    ) -> None:
        if isinstance(datasets, str | Dataset | Mapping) or not isinstance(datasets, Iterable):
            raise Error("datasets must be a list, with one entry for each weight")
        self._datasets = [each if isinstance(each, Dataset) else Dataset(each) for each in datasets]
        if not self._datasets:
            raise Error("a mix needs at least one dataset")
        given = shard_weights if weights is None else weights
        if given is None or (weights is not None and shard_weights is not None):
            raise Error("a mix takes either weights or shard_weights")
        self._per_shard = weights is None
        steps = steps_of(given) if isinstance(given, Mapping) else [(0, given)]
        self._steps = tuple((at, c_array("weights", row, "d")) for at, row in steps)
        for _, row in self._steps:
            if (count := len(memoryview(row).cast("d"))) != len(self._datasets):
                raise Error(f"there are {count} weights for {len(self._datasets)} datasets")
        check_settings(**self._feed_settings(), epoch_size=1)

    def __repr__(self) -> str:
        steps = {at: memoryview(row).cast("d").tolist() for at, row in self._steps}
        name = "shard_weights" if self._per_shard else "weights"
        return f"Mix({self._datasets!r}, {name}={steps[0] if len(steps) == 1 else steps!r})"

    def _feed_settings(self, adapt: Adapt | None = None) -> dict[str, Any]:
        return {
            "datasets": tuple(each._feed_settings(adapt)["datasets"][0] for each in self._datasets),
            "mix_steps": self._steps,
            "weighting": self._per_shard,
        }

    def _log_shares(self, feed: Feed) -> None:
        for step, (at, _) in enumerate(self._steps):
            shares = ", ".join(f"{feed.share(step, i):.1%}" for i in range(len(self._datasets)))
            log.info("from sample %d on, the shares of the mix are %s", at, shares)
