"""The order of Parquet's rows, held to docs/order.md and to its reference."""

import itertools
import json
import random
import re

import pyarrow.parquet as pq
import pytest

from shardfeed import Curriculum, Dataset, Loader, Mix
from tests.support import reference
from tests.support.orders import steps_of
from tests.support.parquet_layouts import write_exact, write_groups, write_random_files
from tests.support.processes import ROOT, run
from tests.support.shards import Shards, flat

PAGE = (ROOT / "docs/order.md").read_text()


def golden_datasets(folder):
    small = [(50_000, [6, 6, 0, 6, 6, 6, 6, 4]), (4_000, [0]), (30_000, [20, 5])]
    return {
        "small": [write_exact(folder / f"{i}.parquet", *own) for i, own in enumerate(small)],
        "split": [write_exact(folder / "split.parquet", 37_000_000, [32_000, 4_000], 500)],
    }


def first_ids(order, count):
    ids = {sample.key: sample.id for shard in order.shards for sample in shard.samples}
    return " ".join(str(ids[key]) for _, key in itertools.islice(order.stream(0), count))


def plan_of(paths, settings):
    flags = [f"--{name.replace('_', '-')}={value}".lower() for name, value in settings.items()]
    return json.loads(run("plan", "--json", *paths, *flags))


def test_the_loader_and_the_reference_give_the_golden_orders(tmp_path):
    datasets = golden_datasets(tmp_path)
    rows = re.findall(r"^\| `(small|split)` \| `(.*)` \| (\d+) \| (\d+) \| (.*) \|$", PAGE, re.M)
    assert len(rows) == 8
    for name, text, piece_size, lanes, ids in rows:
        settings = eval(f"dict({text})")
        order = reference.Order(datasets[name], **settings)
        assert (order.piece_size, order.lanes) == (int(piece_size), int(lanes)), text
        assert first_ids(order, 10) == ids, text
        assert steps_of(datasets[name], 1000, **settings) == order.batches(1000), text


@pytest.mark.parametrize("seed", range(4))
def test_random_layouts_follow_the_reference(tmp_path, seed):
    rng = random.Random(seed)
    for case in range(6):
        paths = write_random_files(tmp_path / str(case), rng)
        settings = {
            "seed": rng.getrandbits(64),
            "shuffle": rng.choice([True, True, "shards", "shards", False, "samples"]),
            "lanes": rng.choice([1, 2, 8, "auto", "auto"]),
            "piece_size": rng.choice(["auto", "auto", 512, 5_000, 60_000]),
            "epoch_size": rng.choice([None, None, 100]),
        }
        split = {"epoch": rng.randrange(3), "rank": rng.randrange(3), "world_size": 3}
        dataset = Dataset(paths, fields=rng.choice([None, ["n"]]))
        expected = reference.Order(paths, **settings).batches(7, **split)
        assert steps_of(dataset, 7, **split, **settings) == expected, (case, settings)


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    """A file whose first group is split, as `datasets` writes them, and whose second is not."""
    path = tmp_path_factory.mktemp("indexed") / "a.parquet"
    options = {"write_page_index": True, "write_batch_size": 8, "data_page_size": 300_000}
    return write_groups(path, [(1000, 20_000), (60, 20_000)], compression="none", **options)


@pytest.mark.parametrize("shuffle", [True, "shards", False])
def test_a_split_group_follows_the_reference_whatever_is_selected(indexed, shuffle):
    groups = reference.parquet.Parquet(indexed, 0).groups
    assert [group.is_split for group in groups] == [True, False]
    expected = reference.Order([indexed], shuffle=shuffle).batches(50)
    data = pq.read_table(indexed)["data"].to_pylist()
    for fields in (["n"], ["n", "data"]):
        assert steps_of(Dataset(indexed, fields=fields), 50, shuffle=shuffle) == expected
    with Loader(indexed, 50, shuffle=shuffle, collate_fn=list) as loader:
        for row in flat(loader):
            assert row["__key__"] == f"0/a/{row['n']}" and row["data"] == data[row["n"]]


def test_a_group_that_is_all_one_dictionary_is_not_split(tmp_path):
    path = write_groups(tmp_path / "a.parquet", [(900, 20_000)], write_page_index=True)
    order = reference.Order([path])
    assert len(order.pieces) == plan_of([path], {})["pieces"] == 1


def test_subsets_mixes_and_curricula_follow_the_reference(tmp_path):
    paths = [write_groups(tmp_path / f"{i}.parquet", [(10, 200)] * 12, i) for i in range(2)]
    tars = Shards(tmp_path / "tars", [30, 20]).paths
    settings = {"seed": 3, "epoch_size": 300}
    for ids in [range(5, 240, 17), [7, 200, 7, 31]]:
        expected = reference.Order(paths, ids=ids, **settings)
        assert steps_of(Dataset(paths).subset(ids), 8, **settings) == expected.batches(8)

    expected = reference.Mix([{"paths": paths}, {"paths": tars}], {0: [3, 1]}, **settings)
    assert steps_of(Mix([paths, tars], [3, 1]), 8, **settings) == expected.batches(8)

    difficulty, schedule = [i % 10 for i in range(240)], {0: 1, 40: 4, 120: 9}
    expected = reference.Curriculum(paths, difficulty, schedule, **settings)
    assert steps_of(Curriculum(paths, difficulty, schedule), 8, **settings) == expected.batches(8)


@pytest.mark.parametrize("settings", [{}, {"lanes": 32}, {"shuffle": "shards"}], ids=str)
def test_each_tenth_of_an_epoch_has_the_mix_of_uneven_files_and_groups(tmp_path, settings):
    """Half of the rows are large, and in a few files of large groups. The others are in many."""
    files = [("a", [(25, 2000)] * 30)] * 4 + [("b", [(10, 200), (40, 200)])] * 60
    paths = [write_groups(tmp_path / f"{n}.{i}.parquet", own) for i, (n, own) in enumerate(files)]
    dataset = Dataset(paths, fields=["n"])
    epochs = [flat(steps_of(dataset, 20, seed=seed, **settings)) for seed in range(8)]
    assert {len(set(epoch)) for epoch in epochs} == {6000}
    for start in range(0, 6000, 600):
        keys = [key for epoch in epochs for key, _ in epoch[start : start + 600]]
        assert abs(sum("/a/" in key for key in keys) / len(keys) - 0.5) <= 0.06, start
