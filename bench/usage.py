"""What processes take of the machine."""

import os
from collections.abc import Iterable


def usage(pids: Iterable[int]) -> dict[str, int]:
    """Of all of them together. Shared pages count once."""
    total = {"bytes": 0, "descriptors": 0}
    for pid in pids:
        with open(f"/proc/{pid}/smaps_rollup") as lines:
            total["bytes"] += 1024 * next(int(x.split()[1]) for x in lines if x.startswith("Pss:"))
        total["descriptors"] += len(os.listdir(f"/proc/{pid}/fd"))
    return total
