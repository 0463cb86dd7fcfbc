import collections
import functools
import itertools
import logging
import math
import random

import pytest

from shardfeed import Curriculum, Dataset, Error, Loader, Mix
from tests.support import reference
from tests.support.orders import joined, steps_of, steps_of_ranks
from tests.support.shards import Shards, epoch_of, flat, keys_of, rows


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """Datasets whose keys start with a, b and c."""
    counts = {"a": [200, 150, 0, 50], "b": [90], "c": [3, 4]}
    return [
        Shards(tmp_path_factory.mktemp(n), c, prefix=n, sizes=(0, 900)) for n, c in counts.items()
    ]


def tally(keys):
    return collections.Counter(key[0] for key in keys)


@pytest.mark.parametrize("case", range(16))
@pytest.mark.halved
def test_a_mix_agrees_with_the_reference(three, case):
    rng = random.Random(4000 + case)
    chosen = rng.choices(three, k=rng.randint(1, 5))
    ids = [rng.choice([None, None, [5, 0, 2]]) for _ in chosen]
    starts = [0, *rng.sample(range(1, 500), rng.randint(0, 3))]
    schedule = {at: [rng.choice([0, 1, 0.3, 1e-3, 7]) for _ in chosen] for at in starts}
    for row in schedule.values():
        row[rng.randrange(len(row))] += 0.5
    settings = {
        "order": 1 if case < 10 else 2,
        "seed": case,
        "shuffle": rng.choice([True, True, True, "shards", "shards", False, "samples"]),
        "lanes": rng.choice([1, 8, 32, 256, "auto"]),
        "piece_size": rng.choice(["auto", 9_000]),
        "epoch_size": rng.randint(50, 300),
    }
    world_size = rng.randint(1, 5)
    split = {"rank": rng.randrange(world_size), "world_size": world_size}
    split |= {"batch_size": rng.choice([1, 5, 32]), "tail": rng.choice(["pad", "drop", "exact"])}
    pairs = list(zip(chosen, ids, strict=True))
    order = reference.Mix([{"paths": s.paths, "ids": i} for s, i in pairs], schedule, **settings)
    mix = Mix([Dataset(s.at()).subset(i) if i else s.at() for s, i in pairs], schedule)
    with Loader(mix, **split, **settings, memory=rng.choice(["auto", "1MiB"])) as loader:
        for epoch in (0, 1, 3):
            loader.set_epoch(epoch)
            got = [[(r["__key__"], r["__pad__"]) for r in rows([batch])] for batch in loader]
            assert got == order.batches(epoch=epoch, **split) and len(loader) == len(got)


@pytest.mark.parametrize("count", [9, 130])
def test_a_mix_of_many_sources_agrees_with_the_reference(tmp_path, count):
    """More sources leave each with fewer probes and fewer lanes."""
    shards = Shards(tmp_path / "small", [8, 4], sizes=(0, 400))
    paths = [*shards.paths, *Shards(tmp_path / "large", [20], prefix="large").paths]
    weights = [count, *[1] * (count - 1)]
    settings = {"order": 2, "epoch_size": 600}
    order = reference.Mix([{"paths": paths}] * count, {0: weights}, **settings)
    assert steps_of(Mix([paths] * count, weights), 50, **settings) == order.batches(50)


def test_every_rank_sees_the_same_shares_and_together_one_order(three):
    mix = Mix([three[0].at(), three[1].at()], [0.7, 0.3])
    settings = {"epoch_size": 2000, "piece_size": 4000}
    ranks = steps_of_ranks(mix, 50, 4, **settings)
    assert joined(ranks) == steps_of(mix, 200, **settings)
    for step in joined(ranks):
        assert tally(key for key, _ in step) == {"a": 140, "b": 60}
    for steps in ranks:
        assert abs(tally(key for key, _ in flat(steps))["a"] - 350) <= 10


@pytest.mark.parametrize(("weights", "world_size"), [([99, 1], 8), ([9, 1], 64), ([1, 1], 512)])
def test_a_source_with_fewer_lanes_than_ranks_reaches_every_rank(three, weights, world_size):
    mix = Mix([three[0].at(), three[1].at()], weights)
    for rank in (0, 1, world_size - 1):
        split = {"rank": rank, "world_size": world_size, "epoch_size": 1600 * world_size}
        got = tally(flat(keys_of(Loader(mix, 32, shuffle="samples", **split))))
        assert got["b"] == pytest.approx(1600 * weights[1] / sum(weights), rel=0.2)


def test_each_dataset_keeps_its_own_fields_and_headers(three, nginx):
    servers = [
        nginx(shards.folder, directives=f'if ($http_x_key != "{i}") {{ return 403; }}')
        for i, shards in enumerate(three[:2])
    ]
    datasets = [
        Dataset(shards.at(server.url), fields={"x": field}, headers={"X-Key": str(i)})
        for i, (shards, server, field) in enumerate(
            zip(three, servers, ["bin", "cls"], strict=False)
        )
    ]
    for through in ({}, {"transform": dict, "num_workers": 1}):
        got = rows(Loader(Mix(datasets, [1, 1]), 8, epoch_size=64, **through))
        assert tally(row["__key__"] for row in got) == {"a": 32, "b": 32}
        for row in got:
            shards, field = (three[0], "bin") if row["__key__"][0] == "a" else (three[1], "cls")
            assert row["x"] == shards.samples[row["__key__"]][field]


def test_shard_weights_count_once_a_shard_and_the_shares_are_logged(three, caplog):
    caplog.set_level(logging.INFO)
    mix = Mix([shards.at() for shards in three], shard_weights=[1, 2, 1])
    assert tally(flat(keys_of(Loader(mix, 8, epoch_size=80)))) == {"a": 40, "b": 20, "c": 20}
    assert "the shares of the mix are 50.0%, 25.0%, 25.0%" in caplog.text


def test_a_source_is_not_read_long_before_its_time(three, nginx):
    server = nginx(three[0].folder)
    mix = Mix([three[0].at(server.url), three[1].at()], {0: [0, 1], 10**9: [1, 0]})
    with Loader(mix, 8, epoch_size=800) as loader:
        loader.state_dict()  # waits until the shards' first samples and ends have been inspected
        assert sum(request.body_bytes for request in server.take_requests()) < 500_000
        assert tally(flat(keys_of(loader))) == {"b": 800}
    assert server.take_requests() == []


@pytest.fixture
def scheduled(three, request):
    if request.param == "mix":
        return Mix([s.at() for s in three], {0: [1, 0, 0], 90: [1, 2, 0.5], 210: [0, 1, 1]})
    return Curriculum(three[0].at(), [i % 10 for i in range(400)], {0: 1, 90: 4, 210: 9})


@pytest.mark.parametrize("scheduled", ["mix", "curriculum"], indirect=True)
def test_resuming_across_a_step_of_the_schedule_on_another_world_size(scheduled):
    settings = {"epoch_size": 144, "lanes": 8, "piece_size": 9000}
    straight = Loader(scheduled, 12, **settings)
    steps, states = [], []
    for batch in (batch for _ in range(2) for batch in straight):
        steps.append(batch["__key__"])
        states.append(straight.state_dict())
    ranks = [Loader(scheduled, 4, rank=rank, world_size=3, **settings) for rank in range(3)]
    for step in range(0, 23, 2):
        rest = []
        for loader in ranks:
            loader.load_state_dict(states[step])
            rest.append(flat(keys_of(loader) for _ in range(loader.epoch, 2)))
        assert [flat(parts) for parts in zip(*rest, strict=True)] == steps[step + 1 :]
    straight.set_epoch(0)
    straight.seek(204)
    assert keys_of(straight) == steps[17:]


def test_a_state_of_other_weights_is_refused(three):
    def loader(weights):
        return Loader(Mix([three[0].at(), three[1].at()], weights), 8, epoch_size=80)

    state = loader([3, 1]).state_dict()
    loader([0.75, 0.25]).load_state_dict(state)
    with pytest.raises(Error, match='first_shares is "75% 25%" in the state but "50% 50%" here'):
        loader([1, 1]).load_state_dict(state)
    with pytest.raises(Error, match="sources_hash"):
        loader({0: [3, 1], 50: [1, 1]}).load_state_dict(state)


def test_a_curriculum_admits_by_its_schedule_and_is_a_mix_of_its_bands(three):
    difficulty = [i % 10 if i % 10 != 3 else 99 for i in range(400)]
    schedule = {0: 1, 160: 2.5, 280: 3, 400: 9}
    curriculum = Curriculum(three[0].at(), difficulty, schedule)
    keys = [int(key[1:]) for key in flat(keys_of(Loader(curriculum, 1, epoch_size=760)))]
    for stretch, highest, times in [
        (keys[:160], 1, 2),
        (keys[160:400], 2.5, 2),
        (keys[400:], 9, 1),
    ]:
        admitted = {i: times for i in range(400) if difficulty[i] <= highest}
        assert collections.Counter(stretch) == admitted

    bands = [
        [i for i in range(400) if low < difficulty[i] <= high]
        for low, high in [(-1, 1), (1, 2.5), (3, 9)]
    ]
    sizes = {0: [80, 0, 0], 160: [80, 40, 0], 280: [80, 40, 0], 400: [80, 40, 240]}
    order = reference.Mix(
        [{"paths": three[0].paths, "ids": b} for b in bands], sizes, epoch_size=400, order=1
    )
    assert steps_of(curriculum, 16, epoch=1, order=1) == order.batches(16, epoch=1)
    order = reference.Curriculum(three[0].paths, difficulty, schedule)  # whose last step is dense
    assert steps_of(curriculum, 16, epoch=1) == order.batches(16, epoch=1)


def test_a_curriculum_of_a_subset(three):
    curriculum = Curriculum(Dataset(three[0].at()).subset([7, 5, 9]), [2, 1, 3], {0: 1, 3: 2})
    loader = Loader(curriculum, 1)
    assert flat(keys_of(loader)) == ["a000005"] * 3
    assert set(flat(keys_of(epoch_of(loader)))) == {"a000005", "a000007"}


@pytest.mark.release_only
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_helpers_follow_deepspeeds_formulas(degree):
    helper = Curriculum.linear if degree == 1 else functools.partial(Curriculum.root, degree=degree)
    schedule = helper(8, 1024, 10_007, step=8)
    for n in range(0, 12_000, 7):
        value = math.floor((n / 10_007) ** (1 / degree) * (1024 - 8) + 8)
        assert schedule[max(at for at in schedule if at <= n)] == min(value - value % 8, 1024)


@pytest.mark.release_only
def test_the_other_helpers():
    assert Curriculum.discrete([1, 2, 3], until=[50, 100]) == {0: 1, 50: 2, 100: 3}
    assert Curriculum.linear(0.1, 0.4, 30, step=0.1) == {0: 0.1, 10: 0.2, 20: 0.3, 30: 0.4}
    assert Curriculum.root(0, 4, 160) == {0: 0, 10: 1, 40: 2, 90: 3, 160: 4}
    assert Curriculum.percentiles([9, 1, 5, 5]) == [100, 25, 50, 75]
    both = Curriculum.joint(([1, 2, 1, 7], {0: 1, 10: 2}), ([5, 5, 6, 5], {0: 5, 30: 6}))
    assert both == ([0, 10, 30, math.inf], {0: 0, 10: 10, 30: 30})
    for bad in (lambda: Curriculum.discrete([1, 2], [5, 9]), lambda: Curriculum.linear(0, 1e6, 9)):
        with pytest.raises(Error):
            bad()


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "not negative, but one is -1"),
        ([1, math.nan], "must be finite"),
        ([0, 0], "all zero from sample 0"),
        ({0: [1, 1], 70: [0, 0]}, "all zero from sample 70"),
        ({5: [1, 1]}, "must start at 0 samples"),
        ({}, "number of steps in a schedule"),
        ([1, 2, 3], "3 weights for 2 datasets"),
        (["1", "2"], "sequence of numbers"),
        (None, "either weights or shard_weights"),
    ],
)
def test_impossible_weights_are_errors_at_construction(weights, message):
    with pytest.raises(Error, match=message):
        Mix(["a.tar", "b.tar"], weights)


def test_impossible_curricula_and_endless_mixes_are_errors_at_construction(three):
    url = three[2].at()
    with pytest.raises(Error, match="needs epoch_size"):
        Loader(Mix([url], [1]), 1)
    for dataset, difficulty, schedule, message in [
        (url, [1] * 8, {0: 1}, "difficulty has 8 values, but the dataset has 7 samples"),
        (Dataset(url).subset([1]), [1] * 7, {0: 1}, "7 values, but the subset has 1"),
        (url, [1] * 7, {0: 0.5, 9: 1}, "admits nothing from sample 0 on"),
        (url, [1] * 7, {0: 1, 9: 0}, "admits nothing from sample 9 on"),
        (Dataset(url, fields="cls", on_missing_field="skip"), [1] * 7, {0: 1}, "cannot skip"),
        (url, [1] * 7, {3: 1}, "must start at 0"),
        (url, [1] * 7, {}, "schedule must map"),
        (url, [1] * 6 + [math.nan], {0: 1}, "sample 6 is not a number"),
    ]:
        with pytest.raises(Error, match=message):
            Curriculum(dataset, difficulty, schedule)


@pytest.mark.parametrize(("order", "cursors"), [(1, range(256, 512)), (2, [12])])
def test_a_mix_state_stays_small(three, order, cursors):
    mix = Mix([three[0].at()] * 12, list(range(1, 13)))
    loader = Loader(mix, 4096, order=order, epoch_size=10**6, piece_size=4000)
    next(itertools.islice(loader, 2, None))
    assert len(loader.state_dict()["cursors"].split()) in cursors
