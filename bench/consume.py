"""One trainer process of the benchmark. Prints what it read as JSON.

usage: python -m bench.consume shardfeed|webdataset URL BATCH_SIZE [SETTINGS_JSON]
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any


def cpu_seconds_of(pid: int) -> tuple[float, float]:
    """Of the main thread, and of the whole process."""

    def seconds(path: str) -> float:
        fields = Path(path).read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    return seconds(f"/proc/{pid}/task/{pid}/stat"), seconds(f"/proc/{pid}/stat")


def with_shardfeed(url: str, batch_size: int, settings: dict[str, Any]) -> dict[str, Any]:
    import shardfeed
    from tests.support.processes import peak_memory_bytes

    step_seconds = settings.pop("step_seconds", 0)
    samples, waits = 0, []
    began = asked = time.monotonic()
    with shardfeed.Loader(url, batch_size, **settings) as loader:
        for batch in loader:
            samples += len(batch["__key__"])
            if step_seconds:
                waits.append(time.monotonic() - asked)
                time.sleep(step_seconds)
                del batch
                asked = time.monotonic()
        seconds = time.monotonic() - began
        stats = loader.stats()
        stats["server_peak_bytes"] = peak_memory_bytes(stats["server_pid"])
        stats["server_cpu_seconds"] = cpu_seconds_of(stats["server_pid"])
    times = {"began": began, "seconds": seconds, "next_seconds": statistics.median(waits or [0])}
    return {"samples": samples, **times, **stats}


def with_webdataset(url: str, batch_size: int, settings: dict[str, Any]) -> dict[str, Any]:
    import torch
    import webdataset

    began = time.monotonic()
    # Batched inside the workers, which is the fastest way across their pipes.
    dataset = (
        webdataset.WebDataset(url, shardshuffle=100)
        .shuffle(1000)
        .to_tuple("__key__", "cls", "jpg;bin")
        .batched(batch_size)
    )
    loader = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2)
    samples = sum(len(keys) for keys, _, _ in loader)
    return {"samples": samples, "seconds": time.monotonic() - began}


if __name__ == "__main__":
    name, url, batch_size, *settings = sys.argv[1:]
    read = {"shardfeed": with_shardfeed, "webdataset": with_webdataset}[name]
    print(json.dumps(read(url, int(batch_size), json.loads(settings[0]) if settings else {})))
