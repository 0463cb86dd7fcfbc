import itertools
import json
import os
import random
import shutil
import signal
import time

import pytest

from shardfeed import Dataset, Error, Loader
from tests.support.augmenting import augment
from tests.support.processes import ROOT
from tests.support.shards import Shards, flat, golden_dataset, keys_of, rows, tar_bytes

FIXTURES = ROOT / "tests/fixtures"


def through_json(state):
    return json.loads(json.dumps(state, allow_nan=False))


def take(loader, steps):
    return list(itertools.islice(loader, steps))


def state_after(loader, steps):
    take(loader, steps)
    return through_json(loader.state_dict())


def random_order(rng):
    return {
        "seed": rng.getrandbits(rng.choice([1, 64])),
        "shuffle": rng.choice([True, True, "shards", False]),
        "lanes": rng.choice([1, 4, 256]),
        "piece_size": rng.choice(["auto", 512, 20_000]),
        "epoch_size": rng.choice([None, None, rng.randint(50, 1500)]),
    }


@pytest.mark.halved
@pytest.mark.parametrize("case", range(16))
def test_any_state_continues_on_any_split_and_later_epochs_are_whole(small, case):
    rng = random.Random(case)
    order = random_order(rng)
    one_by_one = Loader(small.at(), 1, **order)
    epochs = [flat(keys_of(one_by_one)) for _ in range(4)]

    world_size = rng.randint(1, 4)
    split = {"rank": rng.randrange(world_size), "world_size": world_size}
    saver = Loader(small.at(), rng.randint(1, 30), **split, **order)
    saver.set_epoch(rng.randint(0, 1))
    steps = -(-len(epochs[0]) // (saver.batch_size * world_size))
    state = state_after(saver, rng.choice([0, steps, *(rng.randint(1, steps) for _ in range(4))]))
    epoch, position = state["epoch"], state["position"]
    assert epoch == saver.epoch

    world_size, batch_size = rng.randint(1, 4), rng.randint(1, 30)
    ranks = [
        Loader(small.at(), batch_size, rank=rank, world_size=world_size, **order)
        for rank in range(world_size)
    ]
    for loader in ranks:
        take(loader, rng.choice([0, 3]))
        loader.load_state_dict(state)
        assert loader.state_dict() == state
        loader.set_epoch(epoch)
    size = batch_size * world_size
    for keys in (epochs[epoch][position:], epochs[epoch + 1]):
        steps = [rows(step) for step in zip(*map(list, ranks), strict=True)]
        got = [sorted(row["__key__"] for row in step if not row["__pad__"]) for step in steps]
        assert got == [sorted(keys[at : at + size]) for at in range(0, len(keys), size)]


@pytest.mark.release_only
@pytest.mark.parametrize("epoch_size", [None, 150])
def test_every_step_resumes_with_its_augmentations_on_other_workers(tidy, epoch_size):
    settings = {"transform": augment, "lanes": 4, "piece_size": 20_000, "epoch_size": epoch_size}
    straight = Loader(tidy.at(), 16, num_workers=2, **settings)
    states, samples = [], []
    for _ in range(2):
        for batch in straight:
            samples.append(rows([batch]))
            states.append(through_json(straight.state_dict()))

    others = [Loader(tidy.at(), 16, num_workers=n, **settings) for n in (0, 3)]
    for step, state in enumerate(states[:-1]):
        loader = others[step % 2]
        loader.load_state_dict(state)
        rest = [rows([batch]) for _ in range(loader.epoch, 2) for batch in loader]
        assert rest == samples[step + 1 :]


def test_all_ranks_have_the_same_state(small):
    settings = {"lanes": 4, "piece_size": 20_000, "world_size": 3}
    states = [state_after(Loader(small.at(), 8, rank=rank, **settings), 30) for rank in range(3)]
    assert states[0]["cursors"] and states == [states[0]] * 3


def test_only_the_first_iteration_after_loading_keeps_the_place(tidy):
    loader = Loader(tidy.at(), 8)
    epoch = keys_of(loader)
    loader.set_epoch(0)
    state = state_after(loader, 5)
    running = iter(loader)
    loader.load_state_dict(state)
    with pytest.raises(Error, match="the loader was moved"):
        next(running)
    iter(loader)  # frameworks try whether it is iterable
    assert keys_of(take(loader, 2)) == epoch[5:7]
    loader.set_epoch(0)
    assert keys_of(loader) == epoch


@pytest.mark.parametrize("epoch_size", [None, 150])
@pytest.mark.parametrize("tail", ["pad", "drop"])
def test_seek_counts_delivered_samples_across_epochs(tidy, epoch_size, tail):
    settings = {"lanes": 4, "piece_size": 20_000, "epoch_size": epoch_size, "tail": tail}
    straight = Loader(tidy.at(), 16, **settings)
    steps = [(epoch, keys) for epoch in range(4) for keys in keys_of(straight)]
    count = 0
    loader = Loader(tidy.at(), 16, **settings)
    for step, (epoch, keys) in enumerate(steps):
        loader.set_epoch(0)
        loader.seek(count)
        assert loader.epoch == epoch
        assert keys_of(loader) == [keys for e, keys in steps[step:] if e == epoch]
        count += len(keys)

    loader.set_epoch(2)
    loader.seek(32)
    resumed = Loader(tidy.at(), 16, **settings)
    resumed.load_state_dict(loader.state_dict())
    assert keys_of(resumed) == keys_of(loader) == [keys for e, keys in steps if e == 2][2:]


@pytest.mark.parametrize(("order", "cursors"), [(1, 256), (2, 1)])
def test_a_state_is_small_at_default_settings(tmp_path, order, cursors):
    one = Shards(tmp_path, [4000], sizes=(0, 9))
    loader = Loader(one.paths * 30, 4096, order=order, piece_size=100_000)
    state = state_after(loader, 25)
    assert len(state["cursors"].split()) == cursors
    assert len(json.dumps(state, indent=8)) < 6_000


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("shuffle", [True, "shards"])
def test_resuming_at_90_percent_fetches_one_window_a_lane(large, nginx, shuffle, num_workers):
    settings = {"lanes": 4, "piece_size": 1_000_000, "shuffle": shuffle}
    saver = Loader(large.at(), 1, **settings)
    state = state_after(saver, 2880)
    saver.load_state_dict(state)

    server = nginx(large.folder)
    keys = lambda samples: [sample["__key__"] for sample in samples]  # noqa: E731
    loader = Loader(large.at(server.url), 1, collate_fn=keys, num_workers=num_workers, **settings)
    loader.load_state_dict(state)
    server.take_requests()
    batches = iter(loader)
    first = next(batches)
    time.sleep(0.2)  # in which any read-ahead would show
    assert sum(request.body_bytes for request in server.take_requests()) < 4 * 1_250_000
    assert [first, *batches] == keys_of(saver)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 2**64 - 1}, 'seed is 7 in the state but "18446744073709551615" here'),
        ({"shuffle": "shards"}, 'shuffle is true in the state but "shards" here'),
        ({"lanes": 8, "seed": 8}, "seed is 7 in the state but 8 here; lanes is 4 .* but 8 here"),
        ({"piece_size": 512}, "piece_size is 20000 in the state but 512 here"),
        ({"epoch_size": 9}, "epoch_size is null in the state but 9 here"),
    ],
)
def test_a_state_from_other_settings_is_refused_with_both_values(tidy, change, message):
    settings = {"seed": 7, "lanes": 4, "piece_size": 20_000}
    state = state_after(Loader(tidy.at(), 8, **settings), 3)
    loader = Loader(tidy.at(), 8, **settings | change)
    before = state_after(loader, 1)
    with pytest.raises(Error, match=message):
        loader.load_state_dict(state)
    assert loader.state_dict() == before


def test_a_state_from_other_data_is_refused_with_both_values(tidy, tmp_path):
    state = state_after(Loader(tidy.at(), 8), 3)
    regrown = Shards(tmp_path, [90, 14, 100])
    a, b, c = tidy.paths
    for source, message in [
        ([a, b], "shards is 3 in the state but 2 here"),
        ([b, a, c], 'first_shard is "s-000.tar" in the state but "s-001.tar" here'),
        ([a, c, b], f'names_hash is "{state["names_hash"]}" in the state but "[0-9a-f]+" here'),
        (regrown.at(), f"total_bytes is {tidy.total_bytes} .* but {regrown.total_bytes} here"),
        (Dataset(tidy.at(), fields="cls", on_missing_field="skip"), '"" in the state but "cls"'),
    ]:
        with pytest.raises(Error, match=message):
            Loader(source, 8).load_state_dict(state)


def test_a_moved_dataset_and_renamed_fields_are_accepted(tidy, tmp_path, nginx):
    def dataset(base, ending="", **options):
        urls = [f"{base}/é {i}.tar{ending}" for i in range(3)]
        return Dataset(urls, on_missing_field="skip", **options)

    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
        for i, path in enumerate(tidy.paths):
            shutil.copy(path, tmp_path / folder / f"é {i}.tar")
    old = Loader(dataset(tmp_path / "old", fields=["bin", "cls;id"]), 8)
    batches = iter(old)
    take(batches, 9)

    base = nginx(tmp_path).url.replace("//", "//user:hidden@") + "/new"
    fields, headers = {"y": "ID;cls", "x": "bin"}, {"X-Token": "hidden"}
    new = Loader(dataset(base, "?signature=hidden", fields=fields, headers=headers), 8)
    new.load_state_dict(old.state_dict())
    assert new.state_dict() == old.state_dict()
    assert keys_of(new) == keys_of(batches)


def test_a_damaged_state_is_refused(tidy):
    loader = Loader(tidy.at(), 8, lanes=4, piece_size=20_000)
    state = state_after(loader, 10)
    for broken, message in [
        ({}, "not a shardfeed state"),
        ("state.json", "must be the dict"),
        (state | {"epoch": {1}}, "must be the dict"),
        (state | {"shardfeed_state": 3}, "has version 3.*upgrade"),
        (state | {"fingerprints": "0:12"}, '"fingerprints" is missing or malformed'),
        ({k: v for k, v in state.items() if k != "fingerprints"}, '"fingerprints" is missing'),
        (state | {"order_version": 3}, "is in order 3.*upgrade"),
        (state | {"order_version": 3 - state["order_version"]}, "damaged"),
        (state | {"lanes": 0}, '"lanes" is missing or malformed'),
        (state | {"position": 81}, "checksum"),
        (state | {"cursors": state["cursors"][:-1]}, "damaged"),
        (state | {"cursors": "5:0:0:1"}, '"cursors" is missing or malformed'),
        (state | {"cursors": "1:2"}, '"cursors" is missing or malformed'),
        (state | {"position": -1}, '"position" is missing or malformed'),
        (state | {"epoch": 0.5}, '"epoch" is missing or malformed'),
        ({k: v for k, v in state.items() if k != "seed"}, '"seed" is missing'),
    ]:
        with pytest.raises(Error, match=message):
            loader.load_state_dict(broken)


def test_a_state_without_cursors_or_with_floats_gives_the_same_samples(tidy):
    loader = Loader(tidy.at(), 8, lanes=4, piece_size=20_000)
    rest = keys_of(loader)[10:]
    loader.set_epoch(0)
    state = state_after(loader, 10)
    as_floats = json.loads(json.dumps(state, sort_keys=True), parse_int=float)
    for variant in (as_floats, {k: v for k, v in state.items() if k != "cursors"}):
        loader.load_state_dict(variant)
        assert keys_of(loader) == rest


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_of_the_state_loads_and_the_latest_is_written(tmp_path, version):
    state = json.loads((FIXTURES / f"state-{version}.json").read_text())
    latest = json.loads((FIXTURES / "state-2.json").read_text())
    settings = {"seed": 2**63, "piece_size": 512, "shuffle": "shards", "epoch_size": 100}
    loader = Loader(golden_dataset(tmp_path), 1, order=1, lanes=2, **settings)
    loader.set_epoch(1)
    batches = iter(loader)
    take(batches, 50)
    assert loader.state_dict() == latest
    expected = keys_of(batches)
    loader = Loader(loader.dataset, 1, **settings)
    loader.load_state_dict(state)
    assert loader.state_dict() == latest
    assert keys_of(loader) == expected


def test_the_state_needs_no_server_and_outlasts_errors_and_closing(tmp_path):
    shards = Shards(tmp_path, [40, 40])
    whole = shards.paths[1].read_bytes()
    shards.paths[1].write_bytes(whole[:50_000] + b"\xff" * (len(whole) - 50_000))
    got = []
    with Loader(shards.at(), 8, shuffle=False) as loader, pytest.raises(Error, match="s-001"):
        got.extend(batch["__key__"] for batch in loader)
    shards.paths[1].write_bytes(whole)
    resumed = Loader(shards.at(), 8, shuffle=False)
    resumed.load_state_dict(loader.state_dict())
    assert got and flat(got + keys_of(resumed)) == list(shards.samples)


def test_states_report_shards_that_cannot_be_read(tmp_path):
    loader = Loader(tmp_path / "a.tar", 1)
    with pytest.raises(Error, match=r"a\.tar"):
        loader.state_dict()
    (tmp_path / "a.tar").write_bytes(tar_bytes([("a.txt", b"")]))
    assert loader.state_dict()["position"] == 0


@pytest.mark.release_only
def test_a_signal_handler_saves_the_place_before_the_batch_under_way(tidy):
    def transform(sample):
        if sample["cls"] == b"20":
            os.kill(os.getpid(), signal.SIGUSR1)
        return sample

    loader, saved = Loader(tidy.at(), 8, shuffle=False, transform=transform), []
    previous = signal.signal(signal.SIGUSR1, lambda *_: saved.append(loader.state_dict()))
    try:
        take(loader, 4)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert [state["position"] for state in saved] == [16]
