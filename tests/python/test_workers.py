import gc
import itertools
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch

from shardfeed import Error, Loader
from tests.support.augmenting import augment
from tests.support.processes import ROOT, start_python, status, wait_until
from tests.support.shards import flat, keys_of, plain

pytestmark = pytest.mark.release_only


def as_image(sample, values=50_000):
    n = int(sample["cls"])
    return {"n": n, "image": torch.full((values,), n), "array": np.full(values, n, np.int16)}


def is_intact(batch):
    return all((batch[name] == batch["n"][:, None]).all() for name in ("image", "array"))


def is_in_a_shared_buffer(tensor):
    for line in Path("/proc/self/maps").read_text().splitlines():
        first, last = (int(word, 16) for word in line.split()[0].split("-"))
        if first <= tensor.data_ptr() < last:
            return "memfd:shardfeed-batch" in line


def descriptor_count(pid="self"):
    return len(os.listdir(f"/proc/{pid}/fd"))


def test_closures_run_in_persistent_workers_and_batches_keep_their_order(tidy):
    offset = 1000

    def transform(sample):
        time.sleep(0.02 * (random.random() < 0.05))
        return sample["__key__"], int(sample["cls"]) + offset

    raw = Loader(tidy.at(), 8)
    pids = set()
    settings = {"collate_fn": lambda s: (s, os.getpid()), "persistent_workers": True}
    with Loader(tidy.at(), 8, transform=transform, num_workers=3, **settings) as loader:
        for epoch in [0, 1, 5]:
            raw.set_epoch(epoch), loader.set_epoch(epoch)
            next(iter(loader))  # an abandoned iteration, with batches under way
            for (samples, pid), keys in zip(loader, keys_of(raw), strict=True):
                assert samples == [(key, int(key) + offset) for key in keys]
                pids.add(pid)
        assert pids == set(loader.stats()["worker_pids"]) and len(pids) == 3
    assert os.getpid() not in pids and not any(map(status, pids))


@pytest.mark.parametrize(("prefetch_factor", "ahead"), [(None, 6), (1, 3), (4, 12)])
def test_all_workers_work_at_once_and_ahead_of_the_trainer(tidy, prefetch_factor, ahead):
    context = multiprocessing.get_context("fork")
    barrier, made = context.Barrier(3), context.Value("i", 0)

    def collate(samples):
        with made.get_lock():
            made.value += 1
            is_early = made.value <= 3
        return barrier.wait(30) if is_early else None

    loader = Loader(
        tidy.at(),
        1,
        shuffle=False,
        collate_fn=collate,
        num_workers=3,
        prefetch_factor=prefetch_factor,
    )
    next(iter(loader))
    wait_until(lambda: made.value == 1 + ahead)
    assert loader.state_dict()["position"] == 1


def test_without_python_code_no_worker_starts(tidy):
    loader = Loader(tidy.at(), 8, num_workers=2)
    tidy.check(loader)
    assert loader.stats()["worker_pids"] == []


def test_tensors_arrive_in_shared_buffers_that_are_reused(tidy):
    addresses = set()
    for batch in Loader(tidy.at(), 4, transform=as_image, num_workers=2):
        assert is_intact(batch) and is_in_a_shared_buffer(batch["image"])
        assert not is_in_a_shared_buffer(batch["n"])
        addresses.add(batch["image"].data_ptr())
        batch["image"] += 1
    assert len(addresses) <= 10


def test_batches_stay_valid_while_any_part_is_referenced(tidy):
    before = descriptor_count()
    with Loader(tidy.at(), 1, transform=lambda s: as_image(s, 40_000), num_workers=2) as loader:
        kept = [(int(b["n"]), b["image"][0, 5:9].numpy(), b["array"][:, -1]) for b in loader]
        assert all(map(is_intact, loader))
        assert descriptor_count() - before < 80
    del loader
    gc.collect()
    assert len(kept) == 203 and all((a == n).all() and (b == n).all() for n, a, b in kept)
    del kept
    assert descriptor_count() <= before


def test_batches_that_are_kept_over_many_iterations_take_few_descriptors(tidy):
    before = descriptor_count()
    loader = Loader(tidy.at(), 1, epoch_size=15, transform=as_image, num_workers=1)
    kept = [batch for _ in range(6) for batch in loader]
    assert len(kept) == 90 and all(map(is_intact, kept))
    assert descriptor_count() - before < 60


def test_a_batch_stays_valid_in_a_forked_child_which_goes_on_by_itself(tidy):
    loader = Loader(
        tidy.at(), 4, shuffle=False, transform=as_image, num_workers=1, persistent_workers=True
    )
    batches = iter(loader)
    batch = next(batches)
    workers = loader.stats()["worker_pids"]
    context = multiprocessing.get_context("fork")
    parent_is_done = context.Event()

    def child():
        torch.set_num_threads(1)
        parent_is_done.wait(30)
        assert (batch["image"][:, 0] == torch.arange(4)).all()
        assert next(batches)["n"].tolist() == [4, 5, 6, 7]

    process = context.Process(target=child)
    process.start()
    batch = None
    assert flat(plain(b["n"]) for b in batches) == list(range(4, 203))
    parent_is_done.set()
    process.join()
    assert process.exitcode == 0 and loader.stats()["worker_pids"] == workers


SMALL_SHM = """
import sys, torch, shardfeed
loader = shardfeed.Loader(sys.argv[1], 20, transform=lambda s: torch.ones(2**20), num_workers=2)
print(next(iter(loader)).sum().item())
"""


def test_a_small_dev_shm_is_no_limit(tidy):
    mount = 'mount -t tmpfs -o size=1m none /dev/shm && exec "$@"'
    namespace = [
        "unshare",
        "--mount",
        *([] if os.geteuid() == 0 else ["-r"]),
        "sh",
        "-c",
        mount,
        "-",
    ]
    if subprocess.run([*namespace, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no mount namespace; another test checks for memfds")
    command = [*namespace, sys.executable, "-c", SMALL_SHM, tidy.at()]
    assert float(subprocess.check_output(command, cwd=ROOT)) == 20 * 2**20


def test_workers_take_no_more_batches_than_memory_holds(large):
    settings = {"memory": "2MiB", "collate_fn": lambda samples: [s["bin"] for s in samples]}
    loader = Loader(large.at(), 24, epoch_size=960, num_workers=4, **settings)
    assert list(loader) == [batch["bin"] for batch in Loader(large.at(), 24, epoch_size=960)]


@pytest.mark.parametrize("num_workers", [0, 1])
def test_samples_are_freed_with_their_batch_and_not_by_the_garbage_collector(tidy, num_workers):
    alive = weakref.WeakValueDictionary()

    def transform(sample):
        tensor = alive[sample["__key__"]] = torch.zeros(50_000)
        return tensor, len(alive)

    gc.disable()
    try:
        loader = Loader(tidy.at(), 4, transform=transform, num_workers=num_workers)
        assert max(counts.max() for _, counts in loader) == 4
    finally:
        gc.enable()


@pytest.mark.parametrize("persistent", [False, True])
def test_descriptors_and_memory_stay_flat(tidy, persistent):
    def usage():
        pids = ["self", *loader.stats()["worker_pids"]]
        kilobytes = [int(status(p)[k].split()[0]) for p in pids for k in ("RssAnon", "RssShmem")]
        return np.array([sum(map(descriptor_count, pids)), sum(kilobytes)])

    settings = {"num_workers": 2, "persistent_workers": persistent}
    loader = Loader(tidy.at(), 2, transform=lambda s: as_image(s, 5_000), **settings)
    for epoch in range(20):
        assert sum(1 for _ in loader) == 102
        if epoch == 4:
            warm = usage()
    assert (usage() - warm < [10, 8_000]).all()  # leaking a batch a step would be 150 MB


@pytest.mark.kills_server
def test_killed_workers_and_servers_change_nothing(tidy, caplog):
    expected = plain(list(Loader(tidy.at(), 2, transform=augment, seed=1)))
    loader = Loader(tidy.at(), 2, transform=augment, seed=1, num_workers=2, memory="1MiB")
    got = []
    for step, batch in enumerate(loader):
        got.append(plain(batch))
        stats = loader.stats()
        victims = {0: stats["worker_pids"][:1], 7: stats["worker_pids"], 9: [stats["server_pid"]]}
        for pid in victims.get(step % 25, []):
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda pid=pid: not status(pid))
    assert got == expected
    assert "was killed by SIGKILL; another takes over" in caplog.text


def test_a_worker_that_dies_once_on_each_of_several_samples_is_replaced(tidy, tmp_path):
    def transform(sample):
        trace = tmp_path / sample["__key__"]
        if sample["cls"] in (b"1", b"2", b"50") and not trace.exists():
            trace.touch()
            os._exit(3)
        return sample

    tidy.check(Loader(tidy.at(), 8, shuffle=False, transform=transform, num_workers=2))
    assert len(os.listdir(tmp_path)) == 3


@pytest.mark.parametrize(
    ("stage", "death", "message"),
    [
        ("transform", lambda: os.kill(os.getpid(), 9), "'000100': two workers died.*by SIGKILL"),
        ("collate_fn", lambda: sys.exit(3), "'000096': two workers.*status 3"),
        ("transform", lambda: time.sleep(60), "'000100': a worker has spent 2 s.*worker_timeout"),
    ],
)
def test_a_sample_that_ends_or_hangs_its_worker_is_named_in_its_turn(tidy, stage, death, message):
    def code(value):
        samples = [value] if stage == "transform" else value
        return death() if any(sample["cls"] == b"100" for sample in samples) else value

    settings = {stage: code, "on_error": "skip", "worker_timeout": 2}
    loader = Loader(tidy.at(), 8, shuffle=False, num_workers=2, **settings)
    with pytest.raises(Error, match=rf"s-001.tar, sample {message}"):
        list(loader)
    assert loader.state_dict()["position"] == 96


def test_workers_that_cannot_start_are_an_error(tidy, monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda count: os._exit(7))
    with pytest.raises(Error, match=r"workers in a row died; the last exited with status 7"):
        list(Loader(tidy.at(), 8, decode=True, num_workers=1))


def test_interrupts_lose_nothing_and_do_not_reach_the_workers(tidy, caplog, handle):
    handle(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
    trainer = os.getpid()
    interrupts = multiprocessing.get_context("fork").Value("i", 2)

    def transform(sample):
        if sample["cls"] == b"0" and interrupts.value:
            interrupts.value -= 1
            os.kill(os.getpid(), signal.SIGINT)
            os.kill(trainer, signal.SIGINT)
            time.sleep(0.3)
        return sample

    batches = iter(Loader(tidy.at(), 8, shuffle=False, transform=transform, num_workers=1))
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            next(batches)
    tidy.check(batches)
    assert caplog.text == ""


def test_another_thread_can_close_it_and_can_have_started_it(tidy):
    def transform(sample):
        time.sleep(60 * (sample["cls"] == b"20"))
        return sample

    loader = Loader(tidy.at(), 8, shuffle=False, transform=transform, num_workers=1)
    batches = iter(loader)
    starter = threading.Thread(target=next, args=(batches,))
    starter.start(), starter.join()
    assert next(batches)["__key__"][0] == "000008"
    (pid,) = loader.stats()["worker_pids"]
    threading.Timer(0.3, loader.close).start()
    with pytest.raises(Error, match="closed"):
        next(batches)
    assert not status(pid)


def test_workers_end_with_the_last_reference_and_keep_no_other_loaders_memory(tidy, small):
    other = Loader(small.at(), 8, collate_fn=len)
    next(iter(other))
    loader = Loader(tidy.at(), 8, collate_fn=len, num_workers=1)
    next(iter(loader))
    (pid,) = loader.stats()["worker_pids"]
    assert Path(f"/proc/{pid}/maps").read_text().count("shardfeed-arena") == 1
    del loader
    assert not status(pid)


def test_workers_end_with_an_owner_that_the_transform_refers_to(tidy):
    owner = {}
    owner["loader"] = Loader(tidy.at(), 8, collate_fn=lambda samples, own=owner: 0, num_workers=1)
    next(iter(owner["loader"]))
    (pid,) = owner["loader"].stats()["worker_pids"]
    del owner
    gc.collect()
    assert not status(pid)


def test_seek_while_batches_are_under_way_on_a_dataset_without_a_count(huge):
    loader = Loader(
        huge, 1, shuffle=False, memory="64MiB", collate_fn=lambda s: s[0]["__key__"], num_workers=2
    )
    assert list(itertools.islice(loader, 5)) == list("01234")
    loader.seek(2)
    assert next(iter(loader)) == "2"


TRAINER = """
import sys, time, shardfeed
sys.modules["torch"] = None
slow = lambda sample: time.sleep(60 * int(sample["cls"])) or sample
loader = shardfeed.Loader(sys.argv[1], 1, shuffle=False, transform=slow, num_workers=2)
next(iter(loader))
print(*loader.stats()["worker_pids"], flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("killed", [True, False])
def test_busy_workers_end_with_their_trainer(tidy, killed):
    with start_python("-c", TRAINER, tidy.at(), stdin=subprocess.PIPE) as trainer:
        pids = trainer.stdout.readline().split()
        assert len(pids) == 2
        if killed:
            trainer.kill()
    assert trainer.returncode == (-9 if killed else 0)
    wait_until(lambda: not any(map(status, pids)), seconds=10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_workers": -1}, "num_workers must be at least 0"),
        ({"transform": "resize"}, "transform must be a function"),
        ({"collate_fn": 1}, "collate_fn must be a function"),
        ({"decode": "jpeg"}, "decode must be one of .*'torchrgb8'"),
        ({"allow_pickle": "false"}, "allow_pickle must be one of False, True"),
        ({"on_error": "ignore"}, "on_error must be one of 'raise', 'skip'"),
        ({"prefetch_factor": 0}, "prefetch_factor must be at least 1"),
        ({"persistent_workers": "false"}, "persistent_workers must be one of False, True"),
        ({"worker_init_fn": 1}, "worker_init_fn must be a function"),
        ({"worker_timeout": 0}, "worker_timeout must be a positive"),
    ],
)
def test_impossible_settings_are_named(settings, message):
    with pytest.raises(Error, match=message):
        Loader("a.tar", 1, **settings)


def test_pickling_a_loader_says_what_to_do(tidy):
    with pytest.raises(TypeError, match="state_dict"):
        pickle.dumps(Loader(tidy.at(), 1))
