import itertools
import random
import re

import pytest

from shardfeed import Loader
from tests.support import reference
from tests.support.orders import joined, random_case, steps_of, steps_of_ranks
from tests.support.processes import ROOT
from tests.support.shards import Shards, epoch_of, flat, golden_dataset, keys_of, tar_bytes

PAGE = (ROOT / "docs/order.md").read_text()


def test_the_reference_gives_the_golden_values():
    rows = re.findall(r"^\| `(.+)` \| `(.+)` \|$", PAGE, re.MULTILINE)
    assert len(rows) == 6
    for expression, value in rows:
        assert eval(expression, vars(reference)) == eval(value), expression


def test_the_loader_and_the_reference_give_the_golden_orders(tmp_path):
    paths = golden_dataset(tmp_path)
    rows = re.findall(r"^\| `(.+)` \| (\d+) \| ([\d ]+) \|$", PAGE, re.MULTILINE)
    assert len(rows) == 8
    for text, epoch, samples in rows:
        settings = eval(f"dict({text})")
        got = steps_of(paths, epoch=int(epoch), **settings)
        assert [key for key, _ in flat(got)][:12] == samples.split(), text
        split = {k: settings.pop(k) for k in ("batch_size", "rank", "world_size") if k in settings}
        assert reference.Order(paths, **settings).batches(epoch=int(epoch), **split) == got


def test_the_worked_example_is_what_the_loader_delivers(tmp_path):
    text = PAGE.split("## A worked example")[1].split("\n## ")[0]
    pieces, lanes, steps = (
        [row.strip("| ").split(" | ") for row in table.splitlines()]
        for table in re.findall(r"^\|---.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    )
    settings = eval(f"dict({re.search(r'^seed=.*', text, re.MULTILINE)[0]})")
    batch_size = settings.pop("batch_size")
    paths = [tmp_path / "0.tar", tmp_path / "1.tar"]
    for path, keys in zip(paths, ["abcdefghijk", "lmnopqrs"], strict=True):
        path.write_bytes(
            tar_bytes((f"{k}.{field}", b"1") for k in keys for field in ("cls", "txt"))
        )
    assert [path.stat().st_size for path in paths] == [46 * 512, 34 * 512]

    assert pieces == [
        [str(i), str(shard), str(cut // 512), " ".join(sample.key for sample in samples)]
        for i, (shard, [(cut, samples)]) in enumerate(reference.Order(paths, **settings).pieces)
    ]
    dealt = [reference.permute(reference.key(1, settings["seed"], 0), 6, i) for i in range(6)]
    assert f"pieces to {' '.join(map(str, dealt))}," in text
    for turn, row in enumerate(lanes):
        assert row[:2] == [str(turn), str(int(f"{turn:02b}"[::-1], 2))]
        assert list(map(int, row[2].split(", "))) == dealt[turn::4]
        delivered = [sorted(piece.split()) for piece in row[3].split(", ")]
        assert delivered == [pieces[i][3].split() for i in dealt[turn::4]]

    weave = [key for key, _ in flat(steps_of(paths, 1, **settings))]
    rounds = itertools.zip_longest(*(re.findall(r"\w", row[3]) for row in lanes))
    assert weave == list(filter(None, flat(rounds))) == flat(row[1].split() for row in steps)
    for rank, batches in enumerate(steps_of_ranks(paths, batch_size, 2, **settings)):
        got = [" ".join(key + "*" * is_pad for key, is_pad in batch) for batch in batches]
        assert got == [row[2 + rank] for row in steps]


@pytest.mark.parametrize("case", range(40))
def test_the_loader_agrees_with_the_reference(tmp_path, case):
    rng = random.Random(case)
    shards, settings = random_case(tmp_path, rng)
    settings["epoch_size"] = rng.choice([None, None, rng.randint(1, 900)])
    world_size = rng.randint(1, 9)
    split = {
        "batch_size": rng.choice([1, 3, 16, 100]),
        "rank": rng.randrange(world_size),
        "world_size": world_size,
        "tail": rng.choice(["pad", "drop", "exact"]),
    }
    order = reference.Order(shards.paths, **settings)
    with Loader(shards.at(), **split, **settings, memory=rng.choice(["auto", "1MiB"])) as loader:
        for epoch in [0, 1, 2, 1, 4]:
            loader.set_epoch(epoch)
            got = [list(zip(batch["__key__"], batch["__pad__"], strict=True)) for batch in loader]
            assert got == order.batches(epoch=epoch, **split)
            assert loader.epoch == epoch + 1
            if settings["epoch_size"]:
                assert len(loader) == len(got)


@pytest.mark.parametrize("case", range(27))
def test_ranks_together_equal_one_rank(tmp_path, case):
    rng = random.Random(1000 + case)
    shards, settings = random_case(tmp_path, rng)
    world_size, batch_size = case % 9 + 1, rng.randint(1, 20)
    tail = settings["tail"] = ["pad", "drop", "exact"][case // 9]

    ranks = steps_of_ranks(shards.at(), batch_size, world_size, **settings)
    assert joined(ranks) == steps_of(shards.at(), batch_size * world_size, **settings)

    keys = [key for key, _ in flat(joined(ranks))]
    dropped = len(shards.samples) % (batch_size * world_size) if tail == "drop" else 0
    assert len(set(keys)) == len(keys) == len(shards.samples) - dropped
    pads = sum(pad for _, pad in flat(flat(ranks)))
    assert pads == (-len(keys) % world_size if tail == "pad" else 0)
    if tail != "exact":
        assert len({tuple(map(len, steps)) for steps in ranks}) == 1


@pytest.mark.parametrize("shuffle", [True, "shards", False])
def test_one_shard_feeds_four_ranks(tmp_path, shuffle):
    shards = Shards(tmp_path, [403])
    ranks = steps_of_ranks(shards.at(), 10, 4, shuffle=shuffle)
    assert [len(flat(steps)) for steps in ranks] == [101] * 4
    assert sorted(key for key, _ in flat(joined(ranks))) == list(shards.samples)


def test_fewer_samples_than_ranks(tmp_path, caplog):
    url = Shards(tmp_path, [2]).at()
    first, second = ("000000", False), ("000001", False)
    pad = ("000001", True)
    assert steps_of_ranks(url, 8, 4, shuffle=False) == [[[first]], [[second]], [[pad]], [[pad]]]
    assert steps_of_ranks(url, 8, 4, shuffle=False, tail="exact") == [[[first]], [[second]], [], []]
    assert steps_of_ranks(url, 8, 4, drop_last=True) == [[]] * 4
    assert "only 2 samples" in caplog.text


def test_storage_order_is_that_of_the_shards(small):
    assert flat(keys_of(Loader(small.at(), 7, shuffle=False))) == list(small.samples)


def test_a_batch_mixes_all_shards_and_seeds_and_epochs_differ(large):
    def first_batch(seed, epoch):
        with Loader(large.at(), 64, seed=seed) as loader:
            loader.set_epoch(epoch)
            return next(iter(loader))["__key__"]

    batches = [first_batch(0, 0), first_batch(0, 1), first_batch(1, 0)]
    assert all({int(key) // 400 for key in batch} == set(range(8)) for batch in batches)
    assert all(len(set(a) & set(b)) < 8 for a, b in itertools.combinations(batches, 2))


@pytest.mark.parametrize("shuffle", [True, "shards", False])
@pytest.mark.parametrize("memory", ["2MiB", "24MiB", "130MiB"])
def test_memory_changes_neither_order_nor_bytes(large, shuffle, memory):
    expected = reference.Order(large.paths, shuffle=shuffle).batches(16)
    with Loader(large.at(), 16, shuffle=shuffle, memory=memory) as loader:
        batches = epoch_of(loader)
        assert loader.stats()["memory_bytes"] <= int(memory[:-3]) * 2**20
    large.check(batches)
    assert keys_of(batches) == [[key for key, _ in batch] for batch in expected]


def test_samples_far_larger_than_the_first_ones(tmp_path):
    tiny = Shards(tmp_path / "tiny", [50], sizes=(0, 10))
    members = [(f"big{i}.bin", random.Random(i).randbytes(700_000)) for i in range(6)]
    (tmp_path / "big.tar").write_bytes(tar_bytes(members))
    tiny.samples |= {name[:-4]: {"bin": data} for name, data in members}
    tiny.check(Loader([*tiny.paths, tmp_path / "big.tar"], 4))
