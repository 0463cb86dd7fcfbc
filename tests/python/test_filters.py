"""Filters together with the order, states, indexes and the command, in every format."""

import gzip
import json
import logging
import os
import pickle
import random
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from shardfeed import Curriculum, Dataset, Error, Loader, Mix
from tests.support import reference
from tests.support.orders import all_of, error_of
from tests.support.processes import run, wait_until
from tests.support.scored import FORMS, Scored, ids_of, write_shard
from tests.support.shards import epoch_of, flat, keys_of, tar_bytes

SMALL = {"lanes": 4, "piece_size": 20_000}

every_form = pytest.mark.parametrize("form", FORMS)
every_format = pytest.mark.parametrize("form", ["tar", "jsonl", "parquet"])
scanned_formats = pytest.mark.parametrize("form", ["tar", "jsonl"])


def order_of(source, batch_size=8, **settings):
    return ids_of(all_of(source, batch_size, **{**SMALL, **settings}))


def kept_keys(path, filters, **settings):
    return flat(keys_of(all_of(Dataset(path, filters=filters), shuffle=False, **settings)))


def make_index(data, filters, urls=None):
    path = data.folder / f"{len(list(data.folder.iterdir()))}.index"
    run("index", urls or data.at(), "-o", path, "--filters", json.dumps(filters))
    return path


def add_vast_shard(data):
    """A last tar of over 1 GiB, whose second sample, after a hole, alone has the key "rare"."""
    hole = tarfile.TarInfo("hole")
    hole.size = 2**30
    first, last = (
        tar_bytes([(f"{n}.json", json.dumps(record).encode()), (f"{n}.n", b"%d" % n)])
        for n, record in [(1000, {"score": 0}), (1001, {"score": 0, "rare": 1})]
    )
    data.paths.append(data.folder / f"s-{len(data.paths)}.tar")
    with open(data.paths[-1], "wb") as file:
        file.write(first[:-1024] + hole.tobuf())
        file.seek(hole.size, os.SEEK_CUR)
        file.write(last)


@every_form
def test_each_kept_sample_comes_once_in_full_batches_on_any_world_size(tmp_path, form):
    data = Scored(tmp_path, form)
    filters = [data.at_least(8), [(data.path("meta.lang"), "==", "de"), *data.at_least(3)]]
    german = {r["n"] for r in data.records if r["meta"]["lang"] == "de"}
    expected = sorted({*data.ids_at_least(8), *german.intersection(data.ids_at_least(3))})
    dataset = Dataset(data.at(), fields=["n"], filters=filters)
    for shuffle in [True, "shards", False, "samples"]:
        with Loader(dataset, 12, shuffle=shuffle, **SMALL) as loader:
            steps = ids_of(iter(loader))
            assert loader.stats()["skipped"] == len(data.records) - len(expected)
        assert (flat(steps) if shuffle is False else sorted(flat(steps))) == expected
        assert {len(step) for step in steps[:-1]} == {12}
        ranks = [order_of(dataset, 4, shuffle=shuffle, rank=r, world_size=3) for r in range(3)]
        assert [sorted(flat(s)) for s in zip(*ranks, strict=True)] == list(map(sorted, steps))


@pytest.mark.parametrize("form", ["tar", "tar.gz"])
def test_the_order_is_the_references_with_any_memory_and_any_index(tmp_path, form):
    data = Scored(tmp_path, form)
    filters, kept = data.at_least(5), set(map(str, data.ids_at_least(5)))
    indexes = [None, *(make_index(data, own) for own in [filters, data.at_least(2), []])]
    for shuffle in [True, "shards", "samples"]:
        order = reference.Order(data.paths, shuffle=shuffle, kept=kept, **SMALL)
        expected = [[int(key) for key, pad in batch if not pad] for batch in order.batches(8)]
        for index, memory in zip(indexes, ["1MiB", "auto", "auto", "auto"], strict=True):
            dataset = Dataset(data.at(), index=index, filters=filters)
            assert order_of(dataset, shuffle=shuffle, memory=memory) == expected


@every_format
def test_len_seek_and_states_count_kept_samples(tmp_path, form):
    data = Scored(tmp_path, form)
    dataset = Dataset(data.at(), fields=["n"], filters=data.at_least(4))
    with Loader(dataset, 8, **SMALL) as loader:
        batches = iter(loader)
        steps = ids_of(next(batches) for _ in range(5))
        state = loader.state_dict()
        steps += ids_of(batches)
    same = [(data.path("score"), ">=", 4.0)] * 2
    with Loader(Dataset(data.at(), filters=[same]), 8, **SMALL) as loader:
        loader.load_state_dict(state)
        assert ids_of(iter(loader)) == steps[5:]
    with Loader(dataset, 8, **SMALL) as loader:
        assert len(loader) == len(steps)
        loader.seek(9 * 8)
        assert ids_of(iter(loader)) == steps[9:]
    for other in [None, data.at_least(5)]:
        with (
            Loader(Dataset(data.at(), filters=other), 8, **SMALL) as loader,
            pytest.raises(Error, match=r"filters is .*score.*4.* in the state but"),
        ):
            loader.load_state_dict(state)


@every_format
def test_ids_count_all_samples(tmp_path, form):
    data = Scored(tmp_path, form)
    kept = set(data.ids_at_least(5))
    dataset = Dataset(data.at(), fields=["n", "__id__"], filters=data.at_least(5))
    dropped = min(set(range(400)) - kept)
    assert len(dataset) == 400
    assert int(dataset[dropped]["n"]) == dropped
    batches = all_of(dataset, **SMALL)
    assert [list(map(int, b["__id__"])) for b in batches] == [
        list(map(int, b["n"])) for b in batches
    ]
    for ids in [range(0, 400, 7), range(50, 400)]:
        assert sorted(flat(order_of(dataset.subset(ids)))) == sorted(kept.intersection(ids))
    assert "keep no sample of a subset" in error_of(dataset.subset([dropped]))


@every_format
def test_a_curriculum_gives_its_kept_samples_equally_often(tmp_path, form):
    data = Scored(tmp_path, form)
    kept = [*range(5), *range(100, 145), *range(200, 400)]
    dataset = Dataset(data.at(), fields=["n"], filters=[(data.path("n"), "in", kept)])
    schedule = {0: 49, 40: 99, 80: 149, 480: 399}  # The second band has no sample that is kept.
    delivered = flat(order_of(Curriculum(dataset, range(400), schedule), epoch_size=1200))
    assert Counter(delivered[:80]) == dict.fromkeys(kept[:5], 16)
    counts = Counter(delivered[80:480])
    assert sorted(counts) == kept[:50] and set(counts.values()) <= {7, 8, 9}
    assert set(delivered[480:]) == set(kept)
    hardest_first = Curriculum(dataset, [(n - 50) % 400 for n in range(400)], schedule)
    assert "keep no sample that the schedule admits from sample 0 on" in error_of(hardest_first)


def test_each_source_of_a_mix_has_its_own_filters(tmp_path):
    sources = [Scored(tmp_path / form, form, first=1000 * i) for i, form in enumerate(FORMS)]

    def mix(scores):
        pairs = zip([sources[0], *sources], scores, strict=True)
        datasets = [Dataset(s.at(), fields=["n"], filters=s.at_least(at)) for s, at in pairs]
        return Mix(datasets, [1] * len(datasets))

    scores = [9, 8, 7, 6, 9, 8]
    with Loader(mix(scores), 64, epoch_size=1280, piece_size=20_000) as loader:
        delivered = set(flat(ids_of(iter(loader))))
        state = loader.state_dict()
    pairs = zip(sources, scores[1:], strict=True)
    assert delivered == {n for source, at in pairs for n in source.ids_at_least(at)}
    with (
        Loader(mix([*scores[:-1], 7]), 64, epoch_size=1280, piece_size=20_000) as loader,
        pytest.raises(Error, match="filters"),
    ):
        loader.load_state_dict(state)


@scanned_formats
def test_streams_and_cached_tables_are_not_shared_between_filters(tmp_path, form):
    data = Scored(tmp_path, form)
    cache = Path(os.environ["SHARDFEED_CACHE"])
    with Loader(data.at(), 8, **SMALL) as unfiltered:
        next(iter(unfiltered))
        for score in [3, 6, 3]:
            dataset = Dataset(data.at(), filters=data.at_least(score))
            assert sorted(flat(order_of(dataset))) == data.ids_at_least(score)
            wait_until(lambda: list(cache.glob("*.tables")))
    for score in [3, 6]:
        dataset = Dataset(data.at(), filters=data.at_least(score))
        assert len(Loader(dataset, 1)) == len(data.ids_at_least(score))
    assert len(Loader(data.at(), 1)) == 400


def test_a_large_dataset_needs_an_index_with_the_same_filters(tmp_path, nginx, caplog):
    data = Scored(tmp_path, "tar")
    add_vast_shard(data)
    urls, filters = data.at(nginx(tmp_path).url), data.at_least(5)
    own, other = make_index(data, filters), make_index(data, data.at_least(6))
    assert len(Loader(Dataset(urls, index=own, filters=filters), 1)) == len(data.ids_at_least(5))
    assert len(Loader(Dataset(urls, index=own), 1)) == 402
    unfit = Dataset(urls, index=other, filters=filters)
    assert len(unfit) == 402
    with pytest.raises(TypeError, match="shardfeed index URLS --filters"):
        len(Loader(unfit, 1))
    assert "shardfeed index URLS --filters" in error_of(unfit, shuffle="samples")
    with caplog.at_level(logging.WARNING), Loader(unfit, 8, shuffle="shards") as loader:
        assert sorted(flat(ids_of(iter(loader)))) == data.ids_at_least(5)
    assert "was not made with these filters" in caplog.text


@every_form
def test_an_unknown_path_a_wrong_type_and_keeping_nothing_are_errors(tmp_path, form):
    data = Scored(tmp_path, form)
    for name in ["scoer", "meta.language", "score.value"]:
        filters = [data.at_least(0), [(data.path(name), "!=", 1)]]
        assert f"'{data.path(name)}' is unknown" in error_of(Dataset(data.at(), filters=filters))
    for name, value, words in [("score", "3", "text with .* a number"), ("meta", 1, "an object")]:
        dataset = Dataset(data.at(), filters=[(data.path(name), "==", value)])
        with pytest.raises(Error, match=rf's-\d\.{form}.*"{data.path(name)}".*{words}'):
            all_of(dataset, on_error="skip")
    nothing = Dataset(data.at(), filters=data.at_least(10))
    for source, settings in [
        (nothing, {}),
        (nothing, {"shuffle": False}),
        (nothing, {"shuffle": "samples"}),
        (Mix([Dataset(data.at()), nothing], [1, 1]), {"epoch_size": 100}),
    ]:
        with pytest.raises(Error, match=r'filters .*score",">=",10.* keep no sample'):
            all_of(source, **settings)
    with pytest.raises(Error, match="keep no sample"):
        len(Loader(nothing, 8))


def test_a_long_stretch_without_a_kept_sample_draws_a_warning(tmp_path, caplog):
    """The windows of a whole shard are scanned one after another, and the last has the sample."""
    data = Scored(tmp_path, "tar", counts=(3000,))
    dataset = Dataset(data.at(), filters=[("json.n", "==", 2999)])
    assert order_of(dataset, shuffle="shards") == [[2999]]
    assert "have kept none of the first" in caplog.text


@every_form
def test_a_key_that_one_sample_has_is_known(tmp_path, form):
    data = Scored(tmp_path, form, extra=lambda n: {"rare": True} if n == 399 else {})
    assert order_of(Dataset(data.at(), filters=[(data.path("rare"), "==", True)])) == [[399]]


def test_a_large_dataset_is_searched_in_part_unless_its_index_knows(tmp_path, nginx):
    data = Scored(tmp_path, "tar")
    add_vast_shard(data)
    urls, rare = data.at(nginx(tmp_path).url), [("json.rare", "==", 1)]
    message = error_of(Dataset(urls, filters=rare))
    assert "'json.rare' is unknown: it is not in any of the 401 samples" in message
    assert "shardfeed index URLS --filters" in message
    dataset = Dataset(urls, index=make_index(data, rare), filters=rare)
    assert order_of(dataset, shuffle="samples") == [[1001]]
    typo = ["--filters", '[["json.rear", "==", 1]]']
    message = run("index", urls, "-o", tmp_path / "typo.index", *typo, status=2)
    assert "'json.rear' is unknown: it is not in any sample" in message


def test_paths_into_a_tars_members(tmp_path):
    path = tmp_path / "s.tar"
    members = {
        "a.cls": b" +007\r\n",
        "a.TXT": "\ufeffgrün".encode(),
        "a.meta.json": b'\xef\xbb\xbf {"size": {"w": 5}, "x.y": 1, "x": {"y": 2}}',
        "b.cls": b"-3",
        "b.txt": b"",
        "b.meta.json": b'{"size": null, "x": {"y": 1}, "x": {"y": 2}}',
        "c.meta.json": b"[1, 2]",
        "c.score.json": b"0.5",
        "d.jpg": b"\xff",
    }
    path.write_bytes(tar_bytes(members.items()))
    for condition, keys in [
        (("cls", "==", 7), "a"),
        (("cls", "!=", 7), "b"),
        (("txt", "==", "grün"), "a"),
        (("txt", "not in", ["grün"]), "b"),
        (("meta.json.size.w", "not in", []), "a"),
        ((("meta.json", "size", "w"), "<", 6), "a"),
        (("meta.json.x.y", "==", 1), "a"),
        (("meta.json.x.y", "==", 2), "b"),
        (("score.json", ">", 0.25), "c"),
    ]:
        assert kept_keys(path, [condition]) == list(keys), condition
    assert "'jpg' is unknown" in error_of(Dataset(path, filters=[("jpg", "!=", b"")]))


@pytest.mark.parametrize("form", ["tar", "tar.gz"])
def test_members_that_are_larger_than_a_read(tmp_path, form):
    rng = random.Random(0)
    records = [{"n": n, "text": rng.randbytes(200_000).hex(), "odd": n % 2} for n in range(12)]
    write_shard(path := tmp_path / f"s.{form}", records)
    dataset = Dataset(path, fields=["n"], filters=[("json.odd", "==", 1)])
    for settings in [{"shuffle": "samples"}, {"memory": "2MiB", "piece_size": "4MiB"}]:
        assert sorted(flat(order_of(dataset, 1, **settings))) == list(range(1, 12, 2))


@pytest.mark.parametrize(("field", "bad"), [("json", b'{"v": 1'), ("json", b""), ("cls", b"1.5")])
def test_a_member_that_does_not_parse_is_damage(tmp_path, field, bad):
    good = b'{"v": 1}' if field == "json" else b"1"
    path = tmp_path / "s.tar"
    path.write_bytes(tar_bytes((f"{i}.{field}", bad if i == 20 else good) for i in range(40)))
    dataset = Dataset(path, filters=[("json.v" if field == "json" else "cls", "==", 1)])
    assert f"s.tar: member '20.{field}' at byte 20480: not " in error_of(dataset)
    for shuffle in [True, "samples"]:
        with Loader(dataset, 13, shuffle=shuffle, on_error="skip") as loader:
            assert set(flat(keys_of(iter(loader)))) == {str(i) for i in range(40) if i != 20}
            assert loader.stats()["skipped"] == 1
    assert len(flat(keys_of(all_of(path, 8)))) == 40


@pytest.mark.parametrize("bad", ['"\\ud800"', "01", "[1,]", "[" * 100 + "]" * 100], ids=range(4))
def test_a_line_is_damaged_also_where_the_filter_does_not_look(tmp_path, bad):
    path = tmp_path / "s.jsonl"
    path.write_text("".join(f'{{"n": {n}, "x": {bad if n == 2 else 0}}}\n' for n in range(5)))
    dataset = Dataset(path, filters=[("n", ">", 0)])
    for shuffle in [False, "samples"]:
        assert sorted(flat(order_of(dataset, shuffle=shuffle, on_error="skip"))) == [1, 3, 4]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_shard_that_ends_within_a_member_that_is_read(tmp_path, pack):
    whole = tar_bytes((f"{i}.json", b'{"v": 1}'.ljust(3000)) for i in range(30))
    path = tmp_path / "s.tar"
    path.write_bytes(pack(whole[: 29 * 3584 + 2000]))
    filters = [("json.v", "==", 1)]
    assert "truncated" in error_of(Dataset(path, filters=filters))
    assert kept_keys(path, filters, on_error="skip", tail="exact") == list(map(str, range(29)))


def test_the_command_takes_json(tmp_path):
    data = Scored(tmp_path, "tar")
    listed = run("ls", data.at(), "--shuffle", "false", "--filters", '[["json.score", ">=", 9]]')
    assert [int(line.split()[0]) for line in listed.splitlines()] == data.ids_at_least(9)
    message = run("ls", data.at(), "--filters", "[('json.score', '>=', 9)]", status=2)
    assert 'filters: expected JSON, such as [["score", ">=", 3]]' in message


def test_a_dataset_shows_and_pickles_its_filters_and_order_1_has_none(tmp_path):
    data = Scored(tmp_path, "tar")
    dataset = pickle.loads(pickle.dumps(Dataset(data.at(), filters=data.at_least(9))))
    assert """filters='[["json.score",">=",9]]'""" in repr(dataset)
    assert sorted(flat(ids_of(epoch_of(Loader(dataset, 8))))) == data.ids_at_least(9)
    assert "filters" in error_of(dataset, order=1)
