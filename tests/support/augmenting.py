"""A random transform. As a program with URL and NUM_WORKERS, it prints three epochs of it."""

import json
import random
import sys

import shardfeed
from tests.support.shards import rows


def draws():
    import numpy as np
    import torch

    return [random.random(), np.random.rand(), torch.rand(1, dtype=torch.float64).item()]


def augment(sample):
    import numpy as np

    return {"__key__": sample["__key__"], "draws": np.array(draws())}


def main(url, num_workers):
    random.seed(5)
    loader = shardfeed.Loader(url, 16, transform=augment, num_workers=int(num_workers))
    epochs = [{row["__key__"]: row["draws"] for row in rows(loader)} for _ in range(3)]
    print(json.dumps({"epochs": epochs, "own_draw": random.random()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
