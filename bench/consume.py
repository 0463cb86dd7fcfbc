"""One trainer process of the benchmark. Prints what it read as JSON.

usage: python -m bench.consume shardfeed|webdataset URL BATCH_SIZE [SETTINGS_JSON]
"""

import json
import sys
import time
from typing import Any


def with_shardfeed(url: str, batch_size: int, settings: dict[str, Any]) -> dict[str, Any]:
    import shardfeed
    from tests.support.processes import peak_memory_bytes

    began = time.monotonic()
    with shardfeed.Loader(url, batch_size, **settings) as loader:
        samples = sum(len(batch["__key__"]) for batch in loader)
        seconds = time.monotonic() - began
        stats = loader.stats()
        peak = peak_memory_bytes(stats["server_pid"])
    times = {"began": began, "seconds": seconds}
    return {"samples": samples, "server_peak_bytes": peak, **times, **stats}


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
