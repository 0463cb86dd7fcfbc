"""Each test is a fault that real training stacks have had."""

import json
import os
import random
import threading

import numpy as np
import pytest
import torch

from shardfeed import Error, Loader
from tests.support import reference
from tests.support.augmenting import augment, draws
from tests.support.processes import start_python
from tests.support.shards import plain, rows

pytestmark = pytest.mark.release_only


def generator_states():
    return plain([random.getstate(), np.random.get_state(), torch.get_rng_state()])


def draws_by_key(shards, batch_size, *, epoch=0, **settings):
    with Loader(shards.at(), batch_size, transform=augment, **settings) as loader:
        loader.set_epoch(epoch)
        return {row["__key__"]: row["draws"] for row in rows(loader)}


@pytest.mark.parametrize("num_workers", [0, 2])
def test_the_trainers_generators_are_untouched(tidy, num_workers):
    def transform(sample):
        draws()
        return 1 / (int(sample["cls"]) - 100)

    random.gauss(0, 1), np.random.normal(), torch.randn(1)  # each now has a second value in store
    before = generator_states()
    loader = Loader(
        tidy.at(),
        8,
        shuffle=False,
        transform=transform,
        collate_fn=lambda samples: draws(),
        num_workers=num_workers,
    )
    with pytest.raises(Error, match="ZeroDivisionError"):
        for _ in loader:
            assert generator_states() == before
    loader.load_state_dict(loader.state_dict())
    loader.close()
    assert generator_states() == before


def test_the_generators_of_gpus_are_not_seeded(tidy, monkeypatch):
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: pytest.fail("seeded"))
    assert len(draws_by_key(tidy, 100)) == 203


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_seeds_follow_the_documented_formula(tidy, seed):
    def expected(purpose, position):
        a, b, c = (reference.key(purpose, seed, 3, position, i) for i in range(3))
        numpy = np.random.RandomState(b % 2**32)
        generator = torch.Generator().manual_seed(c)
        return [
            random.Random(a).random(),
            numpy.random_sample(),
            torch.rand(1, dtype=torch.float64, generator=generator).item(),
        ]

    loader = Loader(
        tidy.at(),
        100,
        seed=seed,
        shuffle=False,
        transform=lambda sample: draws(),
        collate_fn=lambda samples: (samples, draws()),
        num_workers=2,
    )
    loader.set_epoch(3)
    for first, (samples, of_batch) in zip([0, 100, 200], loader, strict=True):
        assert samples == [expected(3, first + i) for i in range(len(samples))]
        assert of_batch == expected(4, first)


def test_augmentations_are_the_same_on_any_ranks_and_workers(tidy):
    alone = draws_by_key(tidy, 12)
    assert draws_by_key(tidy, 5, num_workers=3) == alone
    together = {}
    for rank in range(3):
        together |= draws_by_key(tidy, 4, rank=rank, world_size=3, num_workers=rank)
    assert together == alone


def test_no_two_samples_epochs_seeds_or_generators_share_a_stream(tidy):
    runs = [
        draws_by_key(tidy, 8, seed=seed, epoch=epoch, num_workers=2)
        for seed, epoch in [(0, 0), (0, 1), (1, 0)]
    ]
    values = [value for run in runs for triple in run.values() for value in triple]
    assert len(set(values)) == len(values) == 3 * 3 * 203


def test_pythonhashseed_and_the_worker_count_change_nothing_over_epochs(tidy):
    """The program imports NumPy and torch only inside its transform."""
    runs = [
        start_python(
            "-m",
            "tests.support.augmenting",
            tidy.at(),
            num_workers,
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
        )
        for hash_seed, num_workers in [("1", 0), ("2", 3)]
    ]
    first, second = (json.loads(run.communicate()[0]) for run in runs)
    assert first == second
    assert first["own_draw"] == random.Random(5).random()
    for epoch, seen in enumerate(first["epochs"]):
        assert seen == draws_by_key(tidy, 16, epoch=epoch)


def test_loaders_in_two_threads_do_not_disturb_each_other(tidy):
    expected, results = draws_by_key(tidy, 4), []
    threads = [
        threading.Thread(target=lambda: results.append(draws_by_key(tidy, 4))) for _ in range(2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [expected] * 2
