import random

import pytest

from shardfeed import Dataset, Error, Loader
from tests.support import reference
from tests.support.shards import Shards, epoch_of, flat, keys_of, rows, tar_bytes

THROUGH = [{}, {"collate_fn": lambda samples: {k: [s[k] for s in samples] for k in samples[0]}}]
both_paths = pytest.mark.parametrize("through", THROUGH, ids=["raw", "python"])


@pytest.fixture
def mixed(tmp_path):
    names = ["a.png", "a.JPG", "a.cls", "b.png", "b.cls", "b.txt", "c.jpg", "d.jpg", "d.cls"]
    (tmp_path / "mixed.tar").write_bytes(tar_bytes((name, name.encode()) for name in names))
    return tmp_path / "mixed.tar"


@both_paths
def test_the_first_alternative_counts_and_the_rest_is_left_out(mixed, through):
    dataset = Dataset(mixed, fields={"image": "jpg;PNG", "again": "png;jpg"})
    assert epoch_of(Loader(dataset, 4, shuffle=False, **through)) == [
        {
            "__key__": ["a", "b", "c", "d"],
            "__pad__": [False] * 4,
            "image": [b"a.JPG", b"b.png", b"c.jpg", b"d.jpg"],
            "again": [b"a.png", b"b.png", b"c.jpg", b"d.jpg"],
        }
    ]


@pytest.mark.parametrize("fields", [["jpg;png"], "jpg;png"])
def test_fields_without_names_keep_their_text(mixed, fields):
    (batch,) = Loader(Dataset(mixed, fields=fields), 4)
    assert list(batch) == ["__key__", "__pad__", "jpg;png"]


@pytest.mark.parametrize("through", [*THROUGH, {**THROUGH[1], "num_workers": 1}])
def test_a_missing_field_is_an_error_at_its_batch_and_stays_one(mixed, through):
    dataset = Dataset(mixed, fields=["cls"])
    loader = Loader(dataset, 2, shuffle=False, on_error="skip", **through)
    batches = iter(loader)
    assert next(batches)["__key__"] == ["a", "b"]
    for _ in range(2):
        with pytest.raises(Error, match=r"mixed.tar, sample 'c': has no field 'cls', only jpg"):
            next(batches)
    assert loader.state_dict()["position"] == 2


def test_decoding_goes_by_the_extension_and_not_the_new_name(tmp_path):
    (tmp_path / "a.tar").write_bytes(tar_bytes([("a.cls", b"7"), ("b.txt", b"7")]))
    dataset = Dataset(tmp_path / "a.tar", fields={"json": "cls;txt"})
    (samples,) = Loader(dataset, 2, shuffle=False, decode=True, collate_fn=list)
    assert [sample["json"] for sample in samples] == [7, "7"]


@pytest.mark.parametrize("case", range(12))
@pytest.mark.halved
def test_skipping_acts_before_the_weave(small, case):
    rng = random.Random(case)
    settings = {
        "seed": case,
        "shuffle": [True, "shards", False][case % 3],
        "lanes": rng.choice([2, 16, 256]),
        "piece_size": rng.choice(["auto", 5_000]),
        "epoch_size": rng.choice([None, None, 900]),
    }
    order = reference.Order(small.paths, order=2, required=["cls;none", "bin"], **settings)
    dataset = Dataset(small.at(), fields=["none;cls", "bin"], on_missing_field="skip")
    skipped = 0
    for rank in range(3):
        loader = Loader(dataset, 7, rank=rank, world_size=3, **settings)
        got = [[(row["__key__"], row["__pad__"]) for row in rows([batch])] for batch in loader]
        assert got == order.batches(7, rank=rank, world_size=3)
        skipped += loader.stats()["skipped"]
    if not settings["epoch_size"]:
        assert skipped == sum("cls" not in fields for fields in small.samples.values())


@pytest.mark.parametrize("epoch_size", [None, 100])
@pytest.mark.parametrize("shuffle", [True, "shards", False])
def test_a_field_that_no_sample_has_is_an_error_not_a_hang(small, epoch_size, shuffle):
    dataset = Dataset(small.at(), fields=["jgp", "bin"], on_missing_field="skip")
    with pytest.raises(Error, match="no sample has all of the required fields, bin/jgp"):
        next(iter(Loader(dataset, 4, epoch_size=epoch_size, shuffle=shuffle)))


def test_one_good_sample_among_many_is_found_with_a_warning(tmp_path, caplog):
    many = Shards(tmp_path, [1500], with_class=False)
    (tmp_path / "one.tar").write_bytes(tar_bytes([("one.cls", b"1")]))
    dataset = Dataset([*many.paths, tmp_path / "one.tar"], fields="cls", on_missing_field="skip")
    assert flat(keys_of(Loader(dataset, 4))) == ["one"]
    assert flat(keys_of(Loader(dataset, 2, epoch_size=3, lanes=2))) == ["one"] * 3
    assert "lack one of the fields cls" in caplog.text


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fields": [".jpg"]}, "without their first dot"),
        ({"fields": ["jpg; png"]}, "joined by semicolons"),
        ({"fields": ["jpg;"]}, "joined by semicolons"),
        ({"fields": {"image": ["jpg", "png"]}}, "must be strings"),
        ({"fields": []}, "fields is empty"),
        ({"fields": {"__pad__": "cls"}}, "every sample has"),
        ({"fields": ["jpg"], "on_missing_field": "ignore"}, "one of 'raise', 'skip'"),
    ],
)
def test_impossible_fields_are_named(settings, message):
    with pytest.raises(Error, match=message):
        Dataset("a.tar", **settings)
