"""What processes take of the machine."""

import os
from collections.abc import Iterable


def usage(pids: Iterable[int]) -> dict[str, int]:
    """Of all of them together. Shared pages count once, and those of files not at all."""
    total = {"bytes": 0, "descriptors": 0}
    for pid in pids:
        with open(f"/proc/{pid}/smaps_rollup") as lines:
            own = (line for line in lines if line.startswith(("Pss_Anon:", "Pss_Shmem:")))
            total["bytes"] += 1024 * sum(int(line.split()[1]) for line in own)
        total["descriptors"] += len(os.listdir(f"/proc/{pid}/fd"))
    return total
