"""Curriculum: a stream that admits harder samples as training goes on."""

import bisect
import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from shardfeed._base.arguments import c_array, check_int
from shardfeed._native import Error, check_settings
from shardfeed._sources.dataset import Adapt, Dataset, Urls
from shardfeed._sources.mix import steps_of

Schedule = Mapping[int, float]

_MAX_STEPS = 1024


def _numbers(name: str, values: Iterable[float]) -> list[float]:
    return list(memoryview(c_array(name, values, "d")).cast("d"))


class Curriculum:
    """An endless stream of the samples that are easy enough so far, each equally often.

    Its loader's epoch_size defaults to the number of samples.

    Args:
        dataset: A Dataset, a subset, or the URLs for a Dataset. It needs an index.
        difficulty: A number for each sample, in storage order or in the order of a subset's ids.
        schedule: {samples since the start: highest difficulty admitted}, which starts at 0.
    """

    def __init__(
        self, dataset: Dataset | Urls, difficulty: Iterable[float], schedule: Schedule
    ) -> None:
        self._dataset = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
        self._difficulty = c_array("difficulty", difficulty, "d")
        if not isinstance(schedule, Mapping) or not schedule:
            raise Error(
                "schedule must map numbers of samples to difficulties, as in {0: 1, 1000: 2}"
            )
        starts, thresholds = zip(*steps_of(schedule), strict=True)
        steps = zip(starts, _numbers("a schedule's difficulties", thresholds), strict=True)
        self._steps = b"".join(struct.pack("Qd", *step) for step in steps)
        given = len(memoryview(self._difficulty).cast("d"))
        if not self._dataset._ids and given != (stored := self._dataset._count_stored()):
            raise Error(f"difficulty has {given} values, but the dataset has {stored} samples")
        check_settings(**self._feed_settings())

    def __repr__(self) -> str:
        steps = list(struct.iter_unpack("Qd", self._steps))
        shown = [f"{at}: {threshold:g}" for at, threshold in steps]
        if len(shown) > 4:
            shown[2:-1] = ["..."]
        count = len(memoryview(self._difficulty).cast("d"))
        return f"Curriculum({self._dataset!r}, <{count} difficulties>, {{{', '.join(shown)}}})"

    def _feed_settings(self, adapt: Adapt | None = None) -> dict[str, Any]:
        return self._dataset._feed_settings(adapt) | {
            "difficulty": self._difficulty,
            "curriculum": self._steps,
        }

    @staticmethod
    def root(
        lowest: float, highest: float, samples: int, *, degree: float = 2, step: float = 1
    ) -> dict[int, float]:
        """A schedule like DeepSpeed's fixed_root. After n samples its threshold is
        lowest + (highest - lowest) * (n / samples) ** (1 / degree), rounded down to a multiple of
        `step`; at first it is `lowest`, and from `samples` on `highest`."""
        samples = check_int("samples", samples, minimum=1, bits=62)
        if not (-math.inf < lowest <= highest < math.inf and degree > 0 and step > 0):
            raise Error("lowest must not exceed highest, and degree and step must be positive")
        # Exact, so that the schedule is the same on every machine, and 0.1 is a tenth.
        low, high, unit, power = (Fraction(str(value)) for value in (lowest, highest, step, degree))
        if (high - low) / unit >= _MAX_STEPS:
            raise Error(f"that would be over {_MAX_STEPS} thresholds; choose a larger step")
        schedule = {0: lowest}
        for multiple in range(math.floor(low / unit) + 1, math.ceil(high / unit)):
            progress = ((multiple * unit - low) / (high - low)) ** power
            schedule[max(math.ceil(samples * progress), 1)] = float(multiple * unit)
        return schedule | {samples: highest}

    @staticmethod
    def linear(lowest: float, highest: float, samples: int, *, step: float = 1) -> dict[int, float]:
        """A schedule like DeepSpeed's fixed_linear: root() of degree 1."""
        return Curriculum.root(lowest, highest, samples, degree=1, step=step)

    @staticmethod
    def discrete(difficulties: Sequence[float], until: Sequence[int]) -> dict[int, float]:
        """A schedule like DeepSpeed's fixed_discrete. Each difficulty holds until so many samples,
        and the last one for ever."""
        starts = [0, *until]
        if len(starts) != len(difficulties) or starts != sorted(set(starts)):
            raise Error("until must rise, and have one entry fewer than difficulties")
        return dict(zip(starts, difficulties, strict=True))

    @staticmethod
    def percentiles(difficulty: Iterable[float]) -> list[float]:
        """Difficulties by rank, so that a threshold of 10 admits the easiest tenth. Of equal
        samples, the earlier counts as easier."""
        values = _numbers("difficulty", difficulty)
        if any(map(math.isnan, values)):
            raise Error("a difficulty is not a number")
        result = [0.0] * len(values)
        for rank, index in enumerate(sorted(range(len(values)), key=values.__getitem__), 1):
            result[index] = 100 * rank / len(values)
        return result

    @staticmethod
    def joint(*metrics: tuple[Iterable[float], Schedule]) -> tuple[list[float], dict[int, float]]:
        """One difficulty and schedule that admit a sample once each (difficulty, rising schedule)
        does."""
        admitted_at = []
        schedule: dict[int, float] = {}
        for difficulty, own in metrics:
            starts, thresholds = zip(*steps_of(own), strict=True)
            if list(thresholds) != sorted(thresholds) or starts[0] != 0:
                raise Error("each schedule must start at 0 samples, and never fall")
            ends = [*starts, math.inf]
            admitted_at.append(
                [
                    ends[bisect.bisect_left(thresholds, value)]
                    for value in _numbers("difficulty", difficulty)
                ]
            )
            schedule |= {start: start for start in starts}
        if len({len(column) for column in admitted_at}) != 1:
            raise Error("the difficulties must have the same length")
        return [max(row) for row in zip(*admitted_at, strict=True)], schedule
