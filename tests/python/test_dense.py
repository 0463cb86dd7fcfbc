"""Subsets and curricula that keep at least half of a dataset, and so read its windows."""

import collections
import itertools
import random
import re

import pytest

from shardfeed import Curriculum, Dataset, Loader, Mix
from tests.support import reference
from tests.support.orders import joined, random_case, steps_of, steps_of_ranks
from tests.support.processes import ROOT, run
from tests.support.shards import Shards, epoch_of, flat, golden_dataset, keys_of

SMALL_WINDOWS = {"order": 2, "lanes": 8, "piece_size": 20_000}


def random_split(rng):
    world_size = rng.randint(1, 5)
    return {
        "batch_size": rng.choice([1, 3, 40]),
        "rank": rng.randrange(world_size),
        "world_size": world_size,
    }


def ids_of(batches):
    return [int(key) for key in flat(keys_of(batches))]


@pytest.mark.parametrize("case", range(12))
def test_a_subset_agrees_with_the_reference(tmp_path, case):
    rng = random.Random(4000 + case)
    shards, settings = random_case(tmp_path, rng)
    count = len(shards.samples)
    half = (count + 1) // 2
    ids = rng.sample(range(count), max([half - 1, half, rng.randint(half, count)][case % 3], 1))
    ids += ids[:1] * (case == 5)
    settings |= {"order": 2, "epoch_size": rng.choice([None, rng.randint(1, 300)])}
    with_class = ["cls" in fields for fields in shards.samples.values()]
    skips = case % 2 and any(with_class[i] for i in ids)
    dataset = Dataset(shards.at(), **{"fields": "cls", "on_missing_field": "skip"} if skips else {})
    order = reference.Order(shards.paths, ids=ids, required=["cls"] * skips, **settings)
    split = random_split(rng)
    for epoch in (0, 2):
        expected = order.batches(epoch=epoch, **split)
        assert steps_of(dataset.subset(ids), epoch=epoch, **split, **settings) == expected
    assert len(Loader(dataset.subset(ids), **split, **settings)) == len(expected)


def test_the_loader_and_the_reference_give_the_golden_subsets_and_curricula(tmp_path):
    paths = golden_dataset(tmp_path)
    dataset, difficulty = Dataset(paths), [i % 10 for i in range(72)]
    text = (ROOT / "docs/order.md").read_text().split("| Ids or schedule |")[1]
    rows = re.findall(r"^\| `(.*)` \| `(.*)` \| (\d+) \| (.*) \|$", text, re.MULTILINE)
    assert len(rows) == 6
    for source, given, epoch, samples in rows:
        source, settings = eval(source), eval(f"dict({given}, order=2)")
        split = {"batch_size": settings.pop("batch_size"), "epoch": int(epoch)}
        if isinstance(source, dict):
            order = reference.Curriculum(paths, difficulty, source, **settings)
            got = steps_of(Curriculum(dataset, difficulty, source), **split, **settings)
        else:
            order = reference.Order(paths, ids=source, **settings)
            got = steps_of(dataset.subset(source), **split, **settings)
        assert [key for key, _ in flat(got)][:12] == samples.split()
        assert got == order.batches(**split)


def test_only_a_subsets_own_samples_count_as_skipped(small):
    ids = range(100, 900)
    lacking = sum("cls" not in fields for fields in list(small.samples.values())[100:900])
    dataset = Dataset(small.at(), fields="cls", on_missing_field="skip")
    with Loader(dataset.subset(ids), 16, **SMALL_WINDOWS) as loader:
        assert len(flat(keys_of(epoch_of(loader)))) == len(ids) - lacking
        assert loader.stats()["skipped"] == lacking


def test_a_mix_of_dense_and_sparse_subsets(small, tidy):
    parts = [(small, range(1, 1001, 2)), (tidy, range(50, 203)), (small, range(0, 1001, 2))]
    mix = Mix([Dataset(shards.at()).subset(ids) for shards, ids in parts], [1, 2, 3])
    sources = [{"paths": shards.paths, "ids": list(ids)} for shards, ids in parts]
    order = reference.Mix(sources, {0: [1, 2, 3]}, epoch_size=900, **SMALL_WINDOWS)
    split = {"batch_size": 7, "rank": 1, "world_size": 3, "epoch": 1}
    assert steps_of(mix, epoch_size=900, **split, **SMALL_WINDOWS) == order.batches(**split)


@pytest.mark.parametrize("case", range(10))
@pytest.mark.halved
def test_a_curriculum_agrees_with_the_reference_and_resumes_and_seeks(tmp_path, case):
    rng = random.Random(5000 + case)
    shards = Shards(tmp_path, [rng.choice([0, 5, 40, 90]) for _ in range(3)] + [60], messy=True)
    settings = {
        "seed": rng.getrandbits(64),
        "shuffle": rng.choice([True, True, "shards"]),
        "lanes": rng.choice([1, 2, 8, 32, "auto"]),
        "piece_size": rng.choice(["auto", 5_000, 20_000]),
    }
    count = len(shards.samples)
    ids = rng.sample(range(count), count - count // 8) if case % 4 == 0 else None
    difficulty = [rng.randrange(10) for _ in ids or range(count)]
    if case % 3 == 0:
        difficulty.sort()
    difficulty[0] = 0
    starts = itertools.accumulate(rng.choice([1, 7, count // 3 + 1, 3 * count]) for _ in range(9))
    schedule = {at: rng.choice([1, 3, 5, 6, 7, 8, 9]) for at in [0, *starts]}
    settings |= {"order": 2, "epoch_size": 2 * count + 11}
    dataset = Dataset(shards.at()).subset(ids) if ids else shards.at()
    curriculum = Curriculum(dataset, difficulty, schedule)
    order = reference.Curriculum(shards.paths, difficulty, schedule, ids=ids, **settings)
    split = random_split(rng) | {"batch_size": rng.choice([3, 40])}
    for epoch in (0, 1, 4):
        expected = order.batches(epoch=epoch, **split)
        assert steps_of(curriculum, epoch=epoch, **split, **settings) == expected

    with Loader(curriculum, **split, **settings) as loader:
        states = [(loader.state_dict(), batch["__key__"]) for batch in loader]
        states.append((None, next(iter(loader))["__key__"]))
    with Loader(curriculum, **split, **settings) as loader:
        for step in rng.choices(range(len(states) - 1), k=6):
            loader.load_state_dict(states[step][0])
            assert next(iter(loader))["__key__"] == states[step + 1][1]


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_curriculum_keeps_its_promises(tidy, is_sorted):
    difficulty = [i * 10 // 203 if is_sorted else i % 10 for i in range(203)]
    sizes = {t: sum(d <= t for d in difficulty) for t in range(10)}
    whole_passes = [(1, 2), (5, 1), (9, 2), (6, 1), (2, 1), (8, 3)]
    lengths = [(t, sizes[t] * passes) for t, passes in whole_passes] + [(9, 33), (5, 1), (7, 400)]
    starts = [0, *itertools.accumulate(length for _, length in lengths)]
    schedule = {at: t for at, (t, _) in zip(starts, lengths, strict=False)}
    curriculum = Curriculum(tidy.at(), difficulty, schedule)
    settings = {**SMALL_WINDOWS, "epoch_size": starts[-1]}
    with Loader(curriculum, 1, **settings) as loader:
        ids = ids_of(loader)

    for start, (threshold, length) in zip(starts, lengths, strict=False):
        assert max(difficulty[i] for i in ids[start : start + length]) <= threshold
    for start, (threshold, passes) in zip(starts, whole_passes, strict=False):
        admitted = [i for i in range(203) if difficulty[i] <= threshold]
        for at in range(start, start + passes * len(admitted), len(admitted)):
            assert sorted(ids[at : at + len(admitted)]) == admitted
    times = collections.Counter(ids[starts[-2] :])
    assert len(times) == sizes[7] and max(times.values()) - min(times.values()) <= 2
    ranks = steps_of_ranks(curriculum, 4, 3, **settings)
    assert joined(ranks) == steps_of(curriculum, 12, **settings)


def test_a_far_seek_in_a_curriculum_passes_over_whole_passes(tidy):
    """The passes before the seek's would take hours."""
    difficulty = [i % 2 for i in range(203)]
    schedule = {0: 0, 102 * 10**9: 1, 305 * 10**9: 0}
    curriculum = Curriculum(tidy.at(), difficulty, schedule)
    with Loader(curriculum, 1, epoch_size=10**12, **SMALL_WINDOWS) as loader:
        loader.seek(305 * 10**9 - 203)
        ids = ids_of(itertools.islice(loader, 305))
    assert sorted(ids[:203]) == list(range(203)) and sorted(ids[203:]) == list(range(0, 203, 2))


def test_damage_is_skipped_in_a_subset_and_a_curriculum(tmp_path):
    shards = Shards(tmp_path, [100, 100])
    dataset = Dataset(shards.at())
    subset = dataset.subset(range(20, 150))
    data = shards.paths[0].read_bytes()
    at = data.index(b"000050.cls")
    shards.paths[0].write_bytes(data[:at] + b"?" + data[at + 1 :])
    settings = {**SMALL_WINDOWS, "on_error": "skip"}
    sound = sorted(ids_of(epoch_of(Loader(dataset, 8, **settings))))
    assert 190 < len(sound) < 200
    singly = sorted(ids_of(epoch_of(Loader(subset, 8, **settings, shuffle="samples"))))
    assert sorted(ids_of(epoch_of(Loader(subset, 8, **settings)))) == singly
    curriculum = Curriculum(subset, [0] * 110 + [1] * 20, {0: 1, len(singly): 0})
    ids = ids_of(Loader(curriculum, 1, epoch_size=2 * len(singly) - 20, **settings))
    assert sorted(ids[: len(singly)]) == singly and sorted(ids[len(singly) :]) == singly[:-20]


def test_compressed_shards_are_not_unpacked_to_disk(tidy, tmp_path, caplog):
    run("pack", *tidy.paths, "-o", tmp_path / "t-%d.tar.zst", "--shard-samples", 50)
    paths = sorted(tmp_path.glob("t-*.zst"))
    difficulty, schedule = [i % 4 for i in range(203)], {0: 2, 100: 3, 250: 1}
    order = reference.Curriculum(paths, difficulty, schedule, **SMALL_WINDOWS)
    curriculum = Curriculum(paths, difficulty, schedule)
    assert steps_of(curriculum, 5, epoch=1, **SMALL_WINDOWS) == order.batches(5, epoch=1)
    assert "unpacked whole" not in caplog.text


def test_requests_stay_within_twice_those_of_the_whole_dataset(large, nginx, index_of):
    server = nginx(large.folder)
    dataset = Dataset(large.at(server.url), index=index_of(large.at()))
    rng = random.Random(0)
    difficulty = [rng.random() for _ in large.samples]

    def requests_of(source):
        server.take_requests()
        # The memory holds less than the dataset, so no pass can live on the one before.
        with Loader(source, 64, order=2, lanes=16, piece_size="1MiB", memory="64MiB") as loader:
            assert len(set(flat(keys_of(epoch_of(loader))))) > 1500
        return len(server.take_requests())

    whole = requests_of(dataset)
    for count in [1600, 2900]:
        assert requests_of(dataset.subset(rng.sample(range(3200), count))) < 1.5 * whole
    schedule = Curriculum.linear(0.6, 1, 3000, step=0.01)
    assert requests_of(Curriculum(dataset, difficulty, schedule)) < 2 * whole
