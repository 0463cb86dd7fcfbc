"""What a worker has in common with one of torch's DataLoader."""

import json
import multiprocessing
import os
import random
import signal
import time

import numpy as np
import pytest
import torch
from torch.utils.data import get_worker_info

from shardfeed import Dataset, Error, Loader
from tests.support.processes import start_python, status
from tests.support.shards import flat

pytestmark = pytest.mark.release_only


class Resize:
    size = 0

    def __call__(self, sample):
        return torch.zeros(self.size)


@pytest.mark.halved
@pytest.mark.parametrize("steps", [1, 3, None], ids=["peek", "left early", "whole"])
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"num_workers": 0}, [16, 32, 48]),
        ({"num_workers": 2}, [16, 32, 48]),
        ({"num_workers": 2, "epoch_size": 80}, [16, 32, 48]),
        ({"num_workers": 2, "persistent_workers": True}, [16, 16, 16]),
    ],
    ids=str,
)
def test_each_iteration_sees_the_transform_as_it_is_then(tidy, steps, settings, expected):
    resize, seen = Resize(), []
    with Loader(tidy.at(), 16, transform=resize, **settings) as loader:
        for resize.size in (16, 32, 48):
            batches = zip(range(steps or 99), loader, strict=False)
            seen.append({batch.shape[1] for _, batch in batches})
    assert seen == [{size} for size in expected]


def test_workers_end_with_their_epoch(tidy):
    loader = Loader(tidy.at(), 16, collate_fn=lambda samples: os.getpid(), num_workers=2)
    pids = set(loader)
    assert len(pids) == 2 and not any(map(status, pids))


@pytest.mark.parametrize("persistent", [False, True])
def test_worker_init_fn_runs_once_in_each_worker_and_after_its_info_is_set(tidy, persistent):
    dataset, calls = Dataset(tidy.at()), []

    def init(worker_id):
        info = get_worker_info()
        assert (info.id, info.num_workers) == (worker_id, 3) and info.dataset is dataset
        assert info.seed == torch.initial_seed()
        calls.append((worker_id, info.seed, random.random(), np.random.rand()))

    def run(rank):
        settings = {"num_workers": 3, "worker_init_fn": init, "persistent_workers": persistent}
        loader = Loader(
            dataset, 8, rank=rank, world_size=2, collate_fn=lambda samples: calls, **settings
        )
        return [sorted({call for (call,) in loader}) for _ in range(2)]

    epochs = run(0) + run(1)
    assert all([call[0] for call in epoch] == [0, 1, 2] for epoch in epochs)
    numbers = {number for call in flat(epochs) for number in call[1:]}
    assert len(numbers) == 3 * 3 * (2 if persistent else 4)
    assert run(0) == epochs[:2]
    assert calls == [] and get_worker_info() is None


def test_without_workers_there_is_no_info_and_no_worker_init_fn(tidy):
    loader = Loader(
        tidy.at(), 203, collate_fn=lambda samples: get_worker_info(), worker_init_fn=pytest.fail
    )
    assert list(loader) == [None]


def test_a_replacement_has_the_same_id_and_is_initialised_too(tidy, tmp_path):
    def transform(sample):
        if sample["cls"] == b"50" and len(os.listdir(tmp_path)) == 1:
            os._exit(1)
        return sample

    def init(worker_id):
        (tmp_path / f"{worker_id} {get_worker_info().seed}").touch()

    tidy.check(Loader(tidy.at(), 8, transform=transform, num_workers=1, worker_init_fn=init))
    assert [name.split()[0] for name in os.listdir(tmp_path)] == ["0", "0"]


@pytest.mark.parametrize(
    ("init", "message"),
    [
        (lambda worker_id: 1 / 0, "worker 0: worker_init_fn raised ZeroDivisionError"),
        (lambda worker_id: time.sleep(60), "worker_init_fn has run for 2 s.*worker_timeout"),
    ],
)
def test_a_worker_init_fn_that_fails_is_named_and_never_skipped(tidy, init, message):
    settings = {"worker_init_fn": init, "worker_timeout": 2, "on_error": "skip"}
    with pytest.raises(Error, match=message):
        list(Loader(tidy.at(), 8, decode=True, num_workers=1, **settings))


def test_a_transform_may_use_a_loader_of_its_own(tidy):
    def collate(samples):
        with Loader(tidy.at(), 2, shuffle=False) as inner:
            return next(iter(inner))["__key__"]

    assert list(Loader(tidy.at(), 203, collate_fn=collate, num_workers=1)) == [["000000", "000001"]]


@pytest.mark.timeout(method="thread")
@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_time_out_in_a_transform_fires(tidy, handle, num_workers):
    def give_up(number, frame):
        raise TimeoutError

    def transform(sample):
        try:
            if sample["cls"] == b"7":
                signal.setitimer(signal.ITIMER_REAL, 0.01)
                time.sleep(20)
        except TimeoutError:
            return sample["cls"]
        return b""

    handle(signal.SIGALRM, give_up)
    loader = Loader(tidy.at(), 50, transform=transform, num_workers=num_workers)
    assert b"".join(flat(loader)) == b"7"


# The trainer handles the signal, as one does that saves a checkpoint before it is preempted.
SIGNALLED = """
import json, multiprocessing, os, signal, sys, time, shardfeed
sys.modules["torch"] = None
number, left = int(sys.argv[2]), multiprocessing.RawValue("i", 2)
handled = multiprocessing.RawValue("i", 0)
def save(number, frame):
    handled.value += 1
signal.signal(number, save)
def transform(sample):
    while sample["cls"] == b"100" and left.value:
        while handled.value < 2 - left.value:
            time.sleep(0.01)
        left.value -= 1
        os.killpg(0, number)
    return int(sample["cls"])
loader = shardfeed.Loader(sys.argv[1], 8, shuffle=False, transform=transform, num_workers=2)
print(json.dumps([[int(n) for batch in loader for n in batch], handled.value]))
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_signals_to_the_group_are_the_trainers_and_no_sample_is_blamed(tidy, number):
    job = start_python("-c", SIGNALLED, tidy.at(), int(number), start_new_session=True)
    assert json.loads(job.communicate()[0]) == [list(range(203)), 2]


def keys_from_workers(url):
    loader = Loader(url, 8, shuffle=False, transform=lambda s: s["__key__"], num_workers=2)
    return flat(loader), multiprocessing.current_process().daemon


def test_a_daemonic_process_can_have_workers(tidy):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        keys, is_still_daemonic = pool.apply(keys_from_workers, [tidy.at()])
    assert keys == [f"{n:06}" for n in range(203)] and is_still_daemonic
