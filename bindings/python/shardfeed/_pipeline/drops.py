"""Telling the user about samples that were dropped after slicing."""

import logging

from shardfeed._feed.connection import log

_ALWAYS_LOGGED = 20
_MIN_SAMPLES_FOR_ADVICE = 32
_NEARLY_ALL = 0.9

ADVICE = (
    "A dropped sample is still fetched, and its slot holds a repeat. To train on a part of a "
    'dataset, select it beforehand, with Dataset.subset or on_missing_field="skip"'
)


class DropLog:
    def __init__(self) -> None:
        self._seen = self.dropped = 0
        self._warned = False

    def add(self, samples: int, drops: list[str]) -> None:
        for drop in drops:
            self.dropped += 1
            is_power_of_two = self.dropped & (self.dropped - 1) == 0
            is_shown = self.dropped <= _ALWAYS_LOGGED or is_power_of_two
            level = logging.WARNING if is_shown else logging.DEBUG
            log.log(level, "skipped %s (%d so far)", drop, self.dropped)
        self._seen += samples
        is_high = self._seen >= _MIN_SAMPLES_FOR_ADVICE and self.dropped >= _NEARLY_ALL * self._seen
        if is_high and not self._warned:
            self._warned = True
            log.warning("%d of %d samples were dropped. %s", self.dropped, self._seen, ADVICE)
