"""Reading whole epochs, to compare them with the reference and between ranks."""

import gzip
import itertools

import pytest

from shardfeed import Dataset, Error, Loader
from tests.support import reference
from tests.support.shards import Shards, epoch_of, flat, keys_of


def steps_of(source, batch_size, *, epoch=0, **settings):
    with Loader(source, batch_size, **settings) as loader:
        loader.set_epoch(epoch)
        return [list(zip(batch["__key__"], batch["__pad__"], strict=True)) for batch in loader]


def steps_of_ranks(source, batch_size, world_size, **settings):
    return [
        steps_of(source, batch_size, rank=rank, world_size=world_size, **settings)
        for rank in range(world_size)
    ]


def joined(ranks):
    steps = itertools.zip_longest(*ranks, fillvalue=[])
    return [[pick for pick in flat(step) if not pick[1]] for step in steps]


def random_case(tmp_path, rng):
    counts = [rng.choice([0, 1, 5, 40, 150, 300]) for _ in range(rng.randint(0, 6))]
    counts.insert(rng.randint(0, len(counts)), rng.randint(1, 200))
    shards = Shards(tmp_path, counts, seed=rng.random(), messy=True)
    return shards, {
        "seed": rng.getrandbits(rng.choice([1, 64])),
        "shuffle": rng.choice([True, True, True, "shards", False]),
        "lanes": rng.choice([1, 2, 8, 32, 256, "auto", "auto"]),
        "piece_size": rng.choice(["auto", "auto", 512, 5_000, 60_000]),
    }


def gzipped(path, ending=".gz"):
    target = path.with_name(f"packed-{path.name}{ending}")
    target.write_bytes(gzip.compress(path.read_bytes(), 1, mtime=0))
    return target


# The ways to store shard i that change the order.
STORAGE = {
    "plain": lambda i, path: path,
    "gzip": lambda i, path: gzipped(path),
    "pipes": lambda i, path: f"pipe:cat {path}",
    "one pipe": lambda i, path: path if i else f"pipe:cat {path}",
    "unnamed gzip after the first": lambda i, path: gzipped(path, "") if i % 2 else path,
}


def stored_as(paths, storage):
    return [STORAGE[storage](i, path) for i, path in enumerate(paths)]


def all_of(source, batch_size=16, **settings):
    """An epoch's batches with their bytes."""
    with Loader(source, batch_size, **settings) as loader:
        return epoch_of(loader)


def check_order(batches, shards, urls, batch_size=16, **settings):
    """Assert that the batches have the bytes of `shards`, in the reference's order for `urls`."""
    shards.check(batches)
    expected = reference.Order(urls, **{"order": 2, **settings}).batches(batch_size)
    assert keys_of(batches) == [[key for key, _ in batch] for batch in expected]


def error_of(source, batch_size=8, **settings):
    with pytest.raises(Error) as caught:
        all_of(source, batch_size, **settings)
    return str(caught.value)


def read_and_compare(shards, base, headers=None, **settings):
    """Read from `base`, assert that it equals reading the files, and return the stats."""
    with Loader(Dataset(shards.at(base), headers=headers), 32, **settings) as loader:
        batches = epoch_of(loader)
        stats = loader.stats()
    shards.check(batches)
    assert keys_of(batches) == keys_of(Loader(shards.at(), 32, **settings))
    return stats
