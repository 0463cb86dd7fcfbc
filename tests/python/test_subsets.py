"""Pieces of one sample: shuffle="samples", Dataset.subset and Dataset.sample."""

import itertools
import pickle
import random

import numpy as np
import pytest

from shardfeed import Dataset, Error, Loader
from tests.support import reference
from tests.support.orders import random_case, steps_of
from tests.support.shards import epoch_of, flat, keys_of


@pytest.mark.parametrize("case", range(16))
@pytest.mark.halved
def test_the_order_agrees_with_the_reference(tmp_path, case):
    rng = random.Random(3000 + case)
    shards, settings = random_case(tmp_path, rng)
    count = len(shards.samples)
    ids = rng.choices(range(count), k=rng.randint(1, count)) if case % 4 else None
    settings |= {"epoch_size": rng.choice([None, rng.randint(1, 300)])}
    settings |= {} if ids else {"shuffle": "samples"}
    with_class = ["cls" in fields for fields in shards.samples.values()]
    skips = case % 3 == 0 and any(with_class[i] for i in ids or range(count))
    dataset = Dataset(
        shards.at(), **({"fields": "cls", "on_missing_field": "skip"} if skips else {})
    )
    world_size = rng.randint(1, 9)
    split = {
        "batch_size": rng.choice([1, 3, 40]),
        "rank": rng.randrange(world_size),
        "world_size": world_size,
        "tail": rng.choice(["pad", "drop", "exact"]),
    }
    order = reference.Order(shards.paths, order=2, ids=ids, required=["cls"] * skips, **settings)
    source = dataset.subset(ids) if ids else dataset
    for epoch in (0, 2):
        expected = order.batches(epoch=epoch, **split)
        assert steps_of(source, epoch=epoch, **split, **settings) == expected
    assert len(Loader(source, **split, **settings)) == len(expected)


def test_a_uniform_shuffle_delivers_all_bytes_and_resumes(small):
    loader = Loader(small.at(), 16, shuffle="samples")
    batches = epoch_of(loader)
    small.check(batches)
    assert keys_of(loader) != keys_of(batches)
    loader.set_epoch(0)
    list(itertools.islice(loader, 20))
    resumed = Loader(small.at(), 16, shuffle="samples")
    resumed.load_state_dict(loader.state_dict())
    assert epoch_of(resumed) == batches[20:]


def test_a_subset_fetches_only_its_samples_and_neighbours_together(large, nginx, index_of):
    server = nginx(large.folder)
    dataset = Dataset(large.at(server.url), index=index_of(large.at()))
    ids = np.arange(350, 670)
    subset = dataset.subset(ids)
    server.take_requests()
    loader = Loader(subset, 32, shuffle=False)
    assert flat(keys_of(loader)) == [f"{i:06d}" for i in ids]
    loader.close()
    requests = [request for request in server.take_requests() if request.body_bytes > 1]
    epochs = sum(request.body_bytes for request in requests) / (large.total_bytes / 10)
    assert len(requests) < len(ids) / 3 and epochs < 8  # read-ahead goes into later epochs


def test_a_state_from_another_subset_is_refused(tidy):
    dataset = Dataset(tidy.at())
    state = Loader(dataset.subset([1, 2, 3]), 1).state_dict()
    with pytest.raises(Error, match="subset_size is 3 in the state but null here"):
        Loader(dataset, 1).load_state_dict(state)
    with pytest.raises(Error, match="sources_hash is"):
        Loader(dataset.subset([1, 2, 4]), 1).load_state_dict(state)


def test_sample_fetches_one_sample_by_its_place_in_storage(large, small, nginx, index_of):
    server = nginx(large.folder)
    dataset = Dataset(large.at(server.url), index=index_of(large.at()), fields={"y": "cls"})
    for i in (3199, 0, 1234, 1234, 7):
        assert dataset.sample(i) == {"__key__": f"{i:06d}", "y": b"%d" % i}
    assert sum(request.body_bytes for request in server.take_requests()) < 2 * 5 * 50_000
    assert pickle.loads(pickle.dumps(dataset)).sample(5)["y"] == b"5"
    messy = Dataset(small.at())
    samples = [messy.sample(i) for i in range(len(small.samples))]
    assert samples == [{"__key__": key, **fields} for key, fields in small.samples.items()]


def test_impossible_ids_are_errors_at_once(tidy):
    dataset = Dataset(tidy.at())
    for ids, message in [
        ([0, 203], "the id 203 is out of range: the dataset has 203 samples"),
        ([5, -1], "out of range: from -1 to 5"),
        ([], "the subset is empty"),
        ([1.5], "whole numbers"),
        (np.arange(203) > 5, "not a mask"),
        (np.zeros((2, 2), int), "flat sequence"),
        ({1, 2}, "not a set"),
    ]:
        with pytest.raises(Error, match=message):
            dataset.subset(ids)
    with pytest.raises(Error, match="the id 3 is not in this subset"):
        dataset.subset(range(3)).subset([2, 3])
    with pytest.raises(Error, match="the id 203 is out of range"):
        dataset.sample(203)
