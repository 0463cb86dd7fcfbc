"""Which samples take the slots of dropped ones."""

import itertools
import random

import pytest

from shardfeed import Dataset, Error, Image, Loader, Mix
from tests.support.augmenting import augment
from tests.support.pictures import encoded, picture
from tests.support.shards import Shards, epoch_of, flat, keys_of, plain, rows, tar_bytes
from tests.support.substitutes import marked, mended


def some_of(keys, share, seed=0):
    return set(random.Random(seed).sample(sorted(keys), round(share * len(keys))))


def without(bad):
    return lambda sample: None if sample["__key__"] in bad else {"__key__": sample["__key__"]}


def global_steps(source, global_size, world_size, **settings):
    """One epoch of all ranks, with each step's batches joined."""
    loaders = [
        Loader(source, global_size // world_size, rank=rank, world_size=world_size, **settings)
        for rank in range(world_size)
    ]
    ranks = [[marked(batch) for batch in epoch_of(loader)] for loader in loaders]
    steps = [flat(batches) for batches in itertools.zip_longest(*ranks, fillvalue=[])]
    return steps, sum(loader.stats()["skipped"] for loader in loaders)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return Shards(tmp_path_factory.mktemp("many"), [3000, 500, 2000, 900], sizes=(0, 9))


@pytest.mark.release_only
@pytest.mark.parametrize("num_workers", [0, 2])
def test_keeping_seven_in_ten_leaves_no_twins(many, num_workers):
    bad = some_of(many.samples, 0.3)
    loader = Loader(many.at(), 256, transform=without(bad), num_workers=num_workers)
    batches = epoch_of(loader)
    assert [len(set(batch["__key__"])) for batch in batches] == [256] * 25
    kept = [row["__key__"] for row in rows(batches) if not row["__pad__"]]
    assert sorted(kept) == sorted(set(many.samples) - bad)
    assert loader.stats()["skipped"] == len(bad)


@pytest.mark.parametrize(
    ("global_size", "share", "settings"),
    [
        (12, 0.3, {}),
        (12, 0.3, {"shuffle": False}),
        (12, 0.3, {"shuffle": "shards", "lanes": 2}),
        (12, 0.3, {"shuffle": "samples"}),
        (12, 0.5, {"epoch_size": 77, "lanes": 4, "piece_size": 20_000}),
        (12, 0.3, {"tail": "drop"}),
        (60, 0.6, {"lanes": 4, "piece_size": 20_000}),  # some slots have no good sample in any step
        (240, 0.3, {}),  # one short step
    ],
)
def test_substitutes_follow_the_rule_on_any_world_size(tidy, global_size, share, settings):
    settings = {"tail": "exact", **settings}
    bad = some_of(tidy.samples, share)
    steps = keys_of(epoch_of(Loader(tidy.at(), global_size, **settings)))
    expected = mended(steps, bad, global_size), sum(key in bad for key in flat(steps))
    for world_size in (1, 3):
        got = global_steps(tidy.at(), global_size, world_size, transform=without(bad), **settings)
        assert got == expected


def test_a_mix_follows_the_rule(tidy, tmp_path):
    other = Shards(tmp_path, [50], prefix="other")
    mix, bad = Mix([tidy.at(), other.at()], [2, 1]), some_of([*tidy.samples, *other.samples], 0.4)
    steps = keys_of(epoch_of(Loader(mix, 8, epoch_size=120)))
    got, _ = global_steps(mix, 8, 2, epoch_size=120, transform=without(bad))
    assert got == mended(steps, bad, 8)


def test_the_pad_of_a_last_batch_shares_its_samples_substitute(tidy):
    split = {"rank": 2, "world_size": 3}
    last = epoch_of(Loader(tidy.at(), 4, **split))[-1]
    assert last["__pad__"] == [False, False, False, True]
    loader = Loader(tidy.at(), 4, transform=without({last["__key__"][0]}), **split)
    got = marked(epoch_of(loader)[-1])
    assert got[0] == got[3] and got[0][0] not in last["__key__"] and got[0][1]
    assert loader.stats()["skipped"] == 1


@pytest.mark.parametrize("epoch_size", [None, 150])
def test_a_search_does_not_move_the_state_and_is_the_same_after_a_resume(tidy, epoch_size):
    settings = {"lanes": 2, "piece_size": 10_000, "epoch_size": epoch_size}
    transform = without(some_of(tidy.samples, 0.6))
    loader, whole = (
        Loader(tidy.at(), 8, transform=transform, **settings),
        Loader(tidy.at(), 8, **settings),
    )
    states, batches = [loader.state_dict()], []
    for _ in range(2):
        for batch, _ in zip(loader, whole, strict=True):
            batches.append(marked(batch))
            states.append(loader.state_dict())
            assert states[-1] == whole.state_dict()
    for state, batch in zip(states, batches, strict=False):
        with Loader(tidy.at(), 8, transform=transform, **settings) as resumed:
            resumed.load_state_dict(state)
            assert marked(next(iter(resumed))) == batch


@pytest.mark.release_only
def test_a_substitute_has_its_slots_random_numbers(tidy):
    bad = some_of(tidy.samples, 0.3)
    got = rows(Loader(tidy.at(), 8, transform=lambda s: without(bad)(s) and augment(s)))
    whole = rows(Loader(tidy.at(), 8, transform=augment))
    assert [row["draws"] for row in got] == [row["draws"] for row in whole]
    assert [row["__pad__"] for row in got] == [row["__key__"] in bad for row in whole]


@pytest.mark.release_only
@pytest.mark.parametrize(("memory", "most_passes"), [("32MiB", 1.5), ("4MiB", 10)])
def test_substitutes_cost_few_bytes_unless_memory_holds_only_a_few_batches(
    large, nginx, memory, most_passes
):
    url, bad = large.at(nginx(large.folder).url), some_of(large.samples, 0.3)
    settings = {"lanes": 4, "piece_size": "512KiB"}
    steps = keys_of(epoch_of(Loader(url, 32, **settings)))
    loader = Loader(url, 32, transform=without(bad), memory=memory, **settings)
    assert [marked(batch) for batch in loader] == mended(steps, bad, 32)
    assert loader.stats()["bytes_fetched"] < most_passes * large.total_bytes


def test_an_epochs_last_steps_find_the_earlier_ones_in_memory(large, nginx):
    settings = {"lanes": 16, "piece_size": "1MiB", "memory": "64MiB", "tail": "drop"}
    transform = without(some_of(large.samples, 0.3))
    loader = Loader(large.at(nginx(large.folder).url), 32, transform=transform, **settings)
    assert len(epoch_of(loader)) == 100
    # The read-ahead may be up to 64 MiB into the next epoch.
    assert loader.stats()["bytes_fetched"] < 1.1 * large.total_bytes + 64 * 2**20


def test_a_later_samples_error_comes_in_its_turn(tidy):
    def transform(sample):
        return None if sample["cls"] == b"1" else {"n": 12 // (int(sample["cls"]) - 5)}

    batches = iter(Loader(tidy.at(), 4, shuffle=False, transform=transform))
    assert plain(next(batches))["n"] == [-3, 3, -4, -6]
    with pytest.raises(Error, match="sample '000005': the transform raised ZeroDivisionError"):
        next(batches)


@pytest.mark.release_only
@pytest.mark.parametrize(
    "settings",
    [{}, {"num_workers": 2}, {"num_workers": 2, "transform": lambda sample: sample}],
    ids=["inline", "threads", "processes"],
)
def test_corrupt_images_follow_the_rule_with_their_slots_crops(tmp_path, settings):
    jpegs = [encoded(picture(40, 30, seed)) for seed in range(100)]
    bad = some_of([f"{i:03d}" for i in range(100)], 0.2)
    image = Image("jpg", 8)

    def loader_of(name, images, **settings):
        (tmp_path / name).write_bytes(tar_bytes((f"{i:03d}.jpg", x) for i, x in enumerate(images)))
        return Loader(tmp_path / name, 16, shuffle=False, image=image, **settings)

    cut = [data[:200] if f"{i:03d}" in bad else data for i, data in enumerate(jpegs)]
    got = epoch_of(loader_of("cut.tar", cut, on_error="skip", **settings))
    expected = mended(keys_of(loader_of("whole.tar", jpegs)), bad, 16)
    assert [marked(batch) for batch in got] == expected
    in_their_slots = loader_of("slots.tar", [jpegs[int(key)] for key, _ in flat(expected)])
    assert [plain(batch["jpg"]) for batch in got] == [plain(b["jpg"]) for b in in_their_slots]


@pytest.mark.parametrize("settings", [{}, {"decode": True}], ids=["in_c", "in_python"])
@pytest.mark.parametrize("world_size", [1, 2])
def test_headers_that_an_index_does_not_know_to_be_damaged_follow_the_rule(
    tmp_path, index_of, settings, world_size
):
    path, keys = tmp_path / "a.tar", [f"{i:04d}" for i in range(1003)]
    data = bytearray(tar_bytes((f"{key}.bin", b"x") for key in keys))
    path.write_bytes(data)
    dataset = Dataset(path, index=index_of(path))
    steps = keys_of(epoch_of(Loader(dataset, 50, shuffle="samples", tail="exact")))
    # These lie clear of the bytes by which an index knows its shard.
    bad = {
        key
        for key in [*steps[3][:9], *steps[4][:5], *steps[-2], *steps[-1]]
        if 300 < int(key) < 450
    }
    bad |= {key for key in keys[300:450] if int(key) % 3 == 0}
    for key in bad:
        data[1024 * int(key)] ^= 1
    path.write_bytes(data)
    settings = {"shuffle": "samples", "tail": "exact", "on_error": "skip", **settings}
    assert global_steps(dataset, 50, world_size, **settings) == (mended(steps, bad, 50), len(bad))
