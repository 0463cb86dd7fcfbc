"""A state continues in its own order and with its own lanes. A bare count has neither."""

import itertools
import json
import zlib

import pytest

import shardfeed
from shardfeed import Buckets, Error, Loader, Mix, Tokens
from tests.support.pictures import encoded, picture
from tests.support.processes import ROOT, run
from tests.support.shards import flat, golden_dataset, keys_of, plain

ORDERS = [{"order": 1, "lanes": 4}, {"order": 2}, {"order": 1}, {"order": 2, "lanes": 8}]


def take(batches, steps):
    return list(itertools.islice(batches, steps))


def state_and_rest(loader, steps):
    """The state after so many steps, and all batches from there to the end of the next epoch."""
    batches = iter(loader)
    take(batches, steps)
    return json.loads(json.dumps(loader.state_dict())), plain([*batches, *iter(loader)])


def check_each_order(source, **settings):
    """One loader takes each order in turn, with batches of the previous one under way."""
    loader = Loader(source, 16, **settings)
    for order in ORDERS:
        with Loader(source, 16, **settings, **order) as saver:
            state, rest = state_and_rest(saver, 3)
        loader.load_state_dict(state)
        assert loader.state_dict() == state
        assert plain([*iter(loader), *iter(loader)]) == rest
        take(loader, 2)


def drop_some(sample):
    return None if int(sample["cls"]) % 9 == 0 else {"cls": int(sample["cls"])}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"shuffle": "shards", "epoch_size": 150},
        {"transform": drop_some},
        pytest.param(
            {"transform": drop_some, "num_workers": 2, "persistent_workers": True},
            marks=pytest.mark.release_only,
        ),
    ],
    ids=["plain", "shards", "substitutes", "workers"],
)
def test_a_state_brings_its_order_and_lanes(tidy, settings):
    check_each_order(tidy.at(), **settings)


@pytest.mark.parametrize("sources", [2, 65])
def test_each_source_of_a_mix_gets_the_states_lanes(tidy, sources):
    mix = Mix([tidy.paths[1]] * sources, [100] + [1] * (sources - 1))
    check_each_order(mix, epoch_size=150, piece_size=8000)


def test_image_threads_follow_the_state(tmp_path):
    samples = ({"jpg": encoded(picture(12 + i % 5, 9))} for i in range(100))
    dataset = shardfeed.write(samples, tmp_path / "s-%03d.tar", shard_samples=40)
    check_each_order(dataset, image=shardfeed.Image("jpg", 4), num_workers=2)


def test_a_state_finds_the_same_shards_after_a_change_of_directory(tidy, monkeypatch, tmp_path):
    state, rest = state_and_rest(Loader(tidy.at(), 16, order=1, lanes=4), 3)
    monkeypatch.chdir(tidy.folder)
    loader = Loader("s-*.tar", 16)
    monkeypatch.chdir(tmp_path)
    loader.load_state_dict(state)
    assert [*iter(loader), *iter(loader)] == rest


@pytest.mark.parametrize(
    ("saved", "given", "message"),
    [
        ({"order": 1}, {"order": 2}, "order_version is 1 in the state but 2 here"),
        ({"order": 2}, {"order": 1}, "order_version is 2 in the state but 1 here"),
        ({"order": 1, "lanes": 4}, {"lanes": 8}, "settings: lanes is 4 in the state but 8 here"),
        ({"order": 2}, {"lanes": 256}, 'settings: lanes is "auto" in the state but 256 here'),
        ({"order": 1, "lanes": 4}, {"seed": 1}, "settings: seed is 0 in the state but 1 here$"),
        ({"order": 2, "lanes": 4}, {"seed": 1}, "settings: seed is 0 in the state but 1 here$"),
    ],
)
def test_a_refused_state_leaves_the_running_iteration_alone(tidy, saved, given, message):
    state = Loader(tidy.at(), 16, **saved).state_dict()
    expected = keys_of(Loader(tidy.at(), 16, **given))
    for steps in (0, 2):
        loader = Loader(tidy.at(), 16, decode=True, **given)
        batches = iter(loader)
        first = take(batches, steps)
        with pytest.raises(Error, match=message):
            loader.load_state_dict(state)
        assert keys_of([*first, *batches]) == expected


@pytest.mark.parametrize(
    ("name", "settings", "lanes"),
    [
        ("auto", {"piece_size": 8192}, "auto"),
        ("pieces", {"piece_size": 4096}, 8),
        ("shards", {"piece_size": 512, "shuffle": "shards"}, 2),
    ],
)
def test_stored_states_of_order_2_load_and_are_still_written(tmp_path, name, settings, lanes):
    stored = json.loads((ROOT / f"tests/fixtures/state-2-order-2-{name}.json").read_text())
    saver = Loader(golden_dataset(tmp_path), 1, epoch_size=100, order=2, lanes=lanes, **settings)
    saver.set_epoch(1)
    state, rest = state_and_rest(saver, 30)
    assert state == stored and stored["cursors"]
    loader = Loader(saver.dataset, 1, epoch_size=100, **settings)
    loader.load_state_dict(stored)
    assert [*iter(loader), *iter(loader)] == rest


def test_order_2_compares_the_lanes_that_it_has_chosen(tidy):
    loader = Loader(tidy.at(), 16, order=2)
    state = loader.state_dict()
    assert state["lanes"] == "auto"
    with pytest.raises(Error, match=f"lanes_in_use is 3 in the state but {state['lanes_in_use']} "):
        loader.load_state_dict(state | {"lanes_in_use": 3})


@pytest.mark.parametrize("shuffle", [True, "shards"])
def test_in_order_2_one_nodes_state_is_as_good_as_all(large, server_socket, monkeypatch, shuffle):
    settings = {
        "order": 2,
        "lanes": 8,
        "piece_size": 200_000,
        "epoch_size": 3200,
        "shuffle": shuffle,
    }
    states = []
    for rank in range(2):
        monkeypatch.setenv("SHARDFEED_SERVER", f"{server_socket}{rank}")
        loader = Loader(large.at(), 16, rank=rank, world_size=2, **settings)
        take(loader, 40)
        states.append(loader.state_dict())
    assert states[0]["cursors"] and states[0] == states[1] == loader.state_dict(gather=True)
    loader.load_state_dict([{k: v for k, v in states[0].items() if k != "cursors"}, *states])
    assert loader.state_dict() == states[0]


def test_the_command_continues_in_the_states_order(tidy, tmp_path):
    path = tmp_path / "state.json"
    for order in ORDERS:
        expected = flat(keys_of(Loader(tidy.at(), 8, **order)))
        flags = [f"--{name}={value}" for name, value in ({"lanes": "auto"} | order).items()]
        command = ["ls", tidy.at(), "--batch-size", 8]
        first = run(*command, *flags, "--limit", 24, "--save-state", path)
        assert (first + run(*command, "--state", path)).decode().split() == expected
        refusal = run(*command, "--state", path, "--order", 3 - order["order"], status=2)
        assert "order_version is" in refusal


def test_a_seek_past_0_warns_once_unless_the_order_is_known(tidy, caplog):
    def warnings_of(loader):
        caplog.clear()
        loader.seek(0)
        assert not caplog.text
        loader.seek(16)
        loader.seek(32)
        take(loader, 2)
        return caplog.text.count("Set order=1 if the run began with")

    assert warnings_of(Loader(tidy.at(), 16, order=1)) == 0
    assert warnings_of(Loader(tidy.at(), 16, order=2)) == 0
    unknown = Loader(tidy.at(), 16)
    unknown.state_dict(gather=True)
    with pytest.raises(Error, match="seed"):
        unknown.load_state_dict(Loader(tidy.at(), 16, seed=1).state_dict())
    assert warnings_of(unknown) == 1
    for order in ORDERS:
        loaded = Loader(tidy.at(), 16)
        loaded.load_state_dict(Loader(tidy.at(), 16, **order).state_dict())
        assert warnings_of(loaded) == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": 3}, "order must be"),
        ({"order": 0}, "order must be at least 1"),
        ({"order": "2"}, "order must be a whole number"),
        ({"lanes": "many"}, "lanes must be a whole number"),
    ],
)
def test_other_orders_are_refused(tidy, settings, message):
    with pytest.raises(Error, match=message):
        Loader(tidy.at(), 16, **settings)


def test_stored_states_of_buckets_and_tokens_go_on_with_the_same_batches(tmp_path):
    paths = golden_dataset(tmp_path)
    tokens = Tokens("bin", 300, tokenizer=lambda text: [len(text)] * len(text), eos=1)
    for name, column, settings in [
        ("buckets", "__key__", {"buckets": Buckets.bytes("bin", [300, 1100])}),
        ("tokens", "input_ids", {"tokens": tokens, "epoch_size": 40}),
    ]:
        stored = json.loads((ROOT / f"tests/fixtures/state-2-{name}.json").read_text())
        with Loader(paths, 4, seed=7, lanes=4, piece_size=8192, **settings) as loader:
            loader.load_state_dict(stored["state"])
            rest = [plain(batch[column]) for batch in loader]
        assert zlib.crc32(json.dumps(rest).encode()) == stored["crc32_of_the_rest"]
