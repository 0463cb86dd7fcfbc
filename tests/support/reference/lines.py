"""Rows, pieces and windows of JSON Lines, read with json."""

import bisect
import json
import os
import re

from tests.support.reference.shards import Sample, Shard

NAME = re.compile(r"\.(jsonl|ndjson|json)\b")
MARK = b"\xef\xbb\xbf"


class BadLine(Sample):
    def has(self, required):
        return False


def row_of(line):
    """The object on a line, or None."""
    try:
        row = json.loads(line.removeprefix(MARK).decode())
    except ValueError:
        return None
    return row if isinstance(row, dict) else None


class Lines(Shard):
    """The shard with this number in its dataset. Bad lines are left out as on_error="skip" does."""

    probe_samples = 1

    def __init__(self, location, number):
        self.number = number
        super().__init__(location)

    def read(self, file):
        stem = "pipe" if self.is_pipe else os.path.basename(self.location).split(".")[0]
        end = 0
        for line in file:
            start, end = end, end + len(line)
            if line.removeprefix(MARK).strip(b" \t\r\n"):
                row = row_of(line)
                kind = BadLine if row is None else Sample
                yield kind(f"{self.number}/{stem}/{start}", set(row or ()), start, end)

    def first_sample(self, cut):
        if self.codec:
            return len(self.samples)
        return bisect.bisect_right(self.samples, cut, key=lambda sample: sample.start)
