import itertools
import os
import random
import re
import tarfile
from string import ascii_lowercase

import pytest

from shardfeed import Dataset, Loader, Mix
from tests.support import reference
from tests.support.orders import STORAGE, joined, random_case, steps_of, steps_of_ranks, stored_as
from tests.support.processes import ROOT, run
from tests.support.reference.hashing import interleave
from tests.support.reference.weights import source_at
from tests.support.shards import Shards, epoch_of, flat, golden_dataset, keys_of, tar_bytes
from tests.support.substitutes import marked

PAGES = {1: (ROOT / "docs/order-1.md").read_text(), 2: (ROOT / "docs/order.md").read_text()}
KIB, MIB = 2**10, 2**20


def section(order, heading):
    return PAGES[order].split(f"\n## {heading}\n")[1].split("\n## ")[0]


def tables(text):
    return [
        [[cell.strip(" `") for cell in row.split("|")[1:-1]] for row in table.splitlines()]
        for table in re.findall(r"^\|---.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    ]


def split_and_settings(text):
    settings = eval(f"dict({text})")
    split = {k: settings.pop(k) for k in ("batch_size", "rank", "world_size") if k in settings}
    return split, settings


def keys_in(steps):
    return [key for key, _ in flat(steps)]


def test_the_reference_gives_the_golden_values():
    rows = tables(section(2, "Golden vectors"))[0]
    assert len(rows) == 10
    for expression, value in rows:
        assert eval(expression, vars(reference)) == eval(value), expression


def test_the_references_shortcuts_follow_the_formulas():
    rng = random.Random(0)
    for k in range(20):
        lengths = [rng.choice([0, 1, 2, 30]) for _ in range(rng.choice([1, 2, 16]))]
        merged = interleave(k, [[i] * length for i, length in enumerate(lengths)])
        for n in range(len(merged) + 1):
            counts = [merged[:n].count(i) for i in range(len(lengths))]
            assert counts == reference.share(k, 1, n, lengths)
        weights = [*lengths, 7]
        sources = [source_at(n, weights) for n in range(50 + k)]
        assert [sources.count(i) for i in range(len(weights))] == reference.deal(50 + k, weights)


@pytest.mark.parametrize(("order", "count"), [(1, 8), (2, 13)])
def test_the_loader_and_the_reference_give_the_golden_orders(tmp_path, order, count):
    paths = golden_dataset(tmp_path)
    rows = tables(section(order, "Golden vectors"))[order - 1]
    assert len(rows) == count
    for text, epoch, *lanes_and_groups, samples in rows:
        split, settings = split_and_settings(f"{text}, order={order}")
        expected = reference.Order(paths, **settings)
        got = steps_of(paths, epoch=int(epoch), **split, **settings)
        assert keys_in(got)[:12] == samples.split(), text
        assert got == expected.batches(epoch=int(epoch), **split)
        for name, value in zip(["lanes", "groups"], lanes_and_groups, strict=False):
            assert not value or getattr(expected, name) == int(value), text


@pytest.mark.parametrize("order", [1, 2])
def test_the_command_gives_the_golden_orders(tmp_path, order):
    paths = golden_dataset(tmp_path)
    for text, epoch, *_, samples in tables(section(order, "Golden vectors"))[order - 1]:
        settings = eval(f"dict({text}, order={order}, epoch={epoch})")
        flags = [f"--{name.replace('_', '-')}={value}".lower() for name, value in settings.items()]
        assert run("ls", *paths, *flags).decode().split()[:12] == samples.split(), text


def test_the_loader_and_the_reference_give_the_golden_mixes(tmp_path):
    paths = golden_dataset(tmp_path)
    rows = tables(section(2, "Golden vectors"))[2]
    assert len(rows) == 3
    for weights, text, epoch, samples in rows:
        split, settings = split_and_settings(f"{text}, order=2")
        weights = list(eval(weights))
        expected = reference.Mix([{"paths": [path]} for path in paths], {0: weights}, **settings)
        got = steps_of(Mix(paths, weights), epoch=int(epoch), **split, **settings)
        assert keys_in(got)[:12] == samples.split(), text
        assert got == expected.batches(epoch=int(epoch), **split)


def test_the_worked_example_is_what_the_loader_delivers(tmp_path):
    text = section(2, "A worked example")
    pieces, lanes, rounds, steps = tables(text)
    split, settings = split_and_settings(re.search(r"^seed=.*", text, re.M)[0] + ", order=2")
    paths = [tmp_path / "0.tar", tmp_path / "1.tar"]
    for path, keys, size in zip(paths, [ascii_lowercase, "ABCDEFGHI"], [1, 4608], strict=True):
        members = [[(f"{key}.cls", b"1"), (f"{key}.txt", bytes(size))] for key in keys]
        path.write_bytes(tar_bytes(flat(members)))
    assert [path.stat().st_size for path in paths] == [106 * 512, 110 * 512]

    order = reference.Order(paths, **settings)
    assert pieces == [
        [str(i), str(shard), str(cut // 512), " ".join(sample.key for sample in samples)]
        for i, (shard, [(cut, samples)]) in enumerate(order.pieces)
    ]
    dealt = [str(order.piece_of(0, item)) for item in range(10)]
    assert f"pieces to {' '.join(dealt)}," in text
    assert len(lanes) == 8
    for turn, row in enumerate(lanes):
        assert row[:3] == [str(turn), str(int(f"{turn:03b}"[::-1], 2)), ", ".join(dealt[turn::8])]
        given = [(r, key) for r, cell in enumerate(row[3:]) for key in cell.split()]
        assert given == list(order.lane(0, turn))
    by_round = [row[1].split() for row in rounds]
    assert by_round == [[key for _, key in round_] for round_ in order.rounds(0)]

    whole_pass = keys_in(steps_of(paths, 1, **settings))
    assert whole_pass == flat(by_round) == flat(row[1].split() for row in steps)
    for rank, batches in enumerate(steps_of_ranks(paths, world_size=2, **split, **settings)):
        got = [" ".join(key + "*" * is_pad for key, is_pad in batch) for batch in batches]
        assert got == [row[2 + rank] for row in steps]


@pytest.mark.parametrize(
    ("order", "case"), [*((1, case) for case in range(10)), *((2, case) for case in range(20, 50))]
)
@pytest.mark.halved
def test_the_loader_agrees_with_the_reference(tmp_path, order, case):
    rng = random.Random(case)
    shards, settings = random_case(tmp_path, rng)
    urls = stored_as(shards.paths, rng.choice(["plain"] * 4 + list(STORAGE)))
    settings |= {"order": order, "epoch_size": rng.choice([None, None, rng.randint(1, 900)])}
    world_size = rng.randint(1, 9)
    split = {
        "batch_size": rng.choice([1, 3, 16, 100]),
        "rank": rng.randrange(world_size),
        "world_size": world_size,
        "tail": rng.choice(["pad", "drop", "exact"]),
    }
    required = ["cls"] if rng.random() < 0.25 else []
    source = Dataset(urls, fields=required, on_missing_field="skip") if required else urls
    expected = reference.Order(urls, required=required, **settings)
    with Loader(source, **split, **settings, memory=rng.choice(["auto", "1MiB"])) as loader:
        for epoch in [0, 1, 2, 1, 4]:
            loader.set_epoch(epoch)
            got = [marked(batch) for batch in loader]
            assert got == expected.batches(epoch=epoch, **split)
            assert loader.epoch == epoch + 1
            if settings["epoch_size"]:
                assert len(loader) == len(got)


def hollow_shard(path, sizes):
    """A tar whose members' data are holes, so that large samples take no time to write."""
    with open(path, "wb") as file:
        for i, size in enumerate(sizes):
            member = tarfile.TarInfo(f"{path.name.split('.')[0]}-{i}.bin")
            member.size = size
            file.write(member.tobuf())
            file.seek(size + -size % 512, os.SEEK_CUR)
        file.write(bytes(1024))
    return path


# Each case has the shards' sample sizes, the settings, and what the rules then choose: the piece
# size in KiB, the lanes and the groups. With a weight, the shards are a source of a mix of two. The
# rules' thresholds shrink with the source's lanes, so a light source reaches them with little data.
RULES = {
    "small pieces double the lanes": ([[500] * 2000] * 2, {"weight": 1}, (64, 64, 2)),
    "lanes double four times at most": (
        [[0] * 3000],
        {"weight": 1, "piece_size": 8192},
        (8, 64, 8),
    ),
    "large pieces halve the lanes": ([[600 * KIB] * 70] * 2, {"weight": 1}, (19216, 1, 1)),
    "large samples do not": ([[2 * MIB] * 40] * 2, {"weight": 1}, (65552, 4, 1)),
    "nor with a piece size": ([[2 * MIB] * 20], {"weight": 1, "piece_size": 9 * MIB}, (9216, 4, 1)),
    "one probe of small samples": ([[3 * MIB] * 30, [MIB] * 40], {"weight": 1}, (81936, 1, 1)),
    "a rare huge sample": ([([500] * 9 + [MIB] + [500] * 90) * 8] * 2, {}, (4098, 8, 1)),
    "a probe reads on after 16": ([[0] * 20 + [40 * KIB] * 900], {}, (162, 256, 1)),
    "small samples in few bytes": ([*[[8000] * 300] * 15, [0] * 300], {}, (136, 512, 1)),
    "the same in the smallest shard": (
        [[8000] * 300, [0] * 300, *[[8000] * 300] * 14],
        {"lanes": 32},
        (136, 32, 8),
    ),
    "probes without samples": ([[]] * 200 + [[500] * 4], {"lanes": 16}, (32, 16, 4)),
    "the largest piece": ([[20 * MIB] * 14, [MIB] * 60], {}, (262144, 4, 1)),
    "all at once in groups": ([[40 * KIB] * 1000], {"lanes": 32}, (1296, 32, 4)),
    "more groups": ([[MIB] * 300], {"lanes": 64, "piece_size": 4800 * KIB}, (4800, 64, 16)),
    "large whole shards": ([[MIB] * 14] * 4, {"weight": 1, "name": ".tar.gz"}, (4096, 2, 1)),
    "large plain shards": ([[MIB] * 14] * 4, {"weight": 1, "shuffle": "shards"}, (4096, 4, 1)),
    "one far larger shard": (
        [[500] * 900, *[[500] * 3] * 20],
        {"lanes": 8, "piece_size": 4096, "shuffle": "shards"},
        (4, 8, 1),
    ),
    "the longest duration": (
        [[500, MIB, 500, 500], [2000] * 300],
        {"lanes": 2, "piece_size": 512, "shuffle": "shards"},
        (0, 2, 1),
    ),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.halved
def test_the_loader_chooses_pieces_lanes_and_groups_as_the_reference_does(tmp_path, rule):
    sizes, settings, chosen = RULES[rule]
    settings = {"order": 2, "seed": 5, **settings}
    weight, ending = settings.pop("weight", None), settings.pop("name", ".tar")
    paths = [hollow_shard(tmp_path / f"{i}{ending}", own) for i, own in enumerate(sizes)]
    if weight:
        other, weights = hollow_shard(tmp_path / "other.tar", [0] * 9), [weight, 63]
        settings["epoch_size"] = 64 * 40
        source = Mix([paths, other], weights)
        expected = reference.Mix([{"paths": paths}, {"paths": [other]}], {0: weights}, **settings)
        order = expected.orders[0]
    else:
        source = paths
        order = expected = reference.Order(paths, **settings)
    assert (order.piece_size // KIB, order.lanes, order.groups) == chosen
    with Loader(source, 8, **settings) as loader:
        assert [marked(batch) for batch in loader] == expected.batches(8)


@pytest.mark.parametrize("case", range(27))
@pytest.mark.release_only
@pytest.mark.halved
def test_ranks_together_equal_one_rank(tmp_path, case):
    rng = random.Random(1000 + case)
    shards, settings = random_case(tmp_path, rng)
    world_size, batch_size = case % 9 + 1, rng.randint(1, 20)
    settings["order"] = 1 if case % 4 == 0 else 2
    tail = settings["tail"] = ["pad", "drop", "exact"][case // 9]

    ranks = steps_of_ranks(shards.at(), batch_size, world_size, **settings)
    assert joined(ranks) == steps_of(shards.at(), batch_size * world_size, **settings)

    keys = keys_in(joined(ranks))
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


@pytest.mark.parametrize(
    ("order", "shuffle"), [(1, True), (1, "shards"), (2, True), (2, "shards"), (2, False)]
)
@pytest.mark.parametrize("memory", ["2MiB", "24MiB", "130MiB"])
@pytest.mark.halved
def test_memory_changes_neither_order_nor_bytes(large, order, shuffle, memory):
    expected = reference.Order(large.paths, order=order, shuffle=shuffle).batches(16)
    with Loader(large.at(), 16, order=order, shuffle=shuffle, memory=memory) as loader:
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
