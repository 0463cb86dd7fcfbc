"""Unsorted and nested tars are found before the first batch."""

import gzip
import random

import pytest

from shardfeed import Error, Loader
from tests.support.orders import all_of
from tests.support.shards import flat, keys_of, tar_bytes

COUNT = 3000
EARLY = [{"shuffle": False}, {"epoch_size": 64}, {"shuffle": "shards", "piece_size": 4096}, {}]


def members(*fields, count=COUNT):
    return [
        (f"{i:05d}.{field}", b"x" * (4000 if field == "jpg" else 9))
        for i in range(count)
        for field in fields
    ]


def shuffled(items):
    return random.Random(0).sample(items, len(items))


UNSORTED = {
    "by extension": members("jpg") + members("cls"),
    "labels first": members("cls") + members("jpg"),
    "each extension in its own order": shuffled(members("jpg")) + members("cls"),
    "in a folder's order": shuffled(members("jpg", "cls")),
    "captions appended": members("jpg", "cls") + members("txt"),
    "after a summary": [("info.cls", b"1"), *members("jpg"), *members("cls")],
}


def error_of_first_batch(source, **settings):
    with pytest.raises(Error) as caught, Loader(source, 4, **settings) as loader:
        next(iter(loader))
    return str(caught.value)


@pytest.mark.parametrize("form", UNSORTED)
def test_an_unsorted_tar_gives_no_batch(tmp_path, nginx, form):
    path = tmp_path / "a.tar"
    path.write_bytes(tar_bytes(UNSORTED[form]))
    (tmp_path / "a.tgz").write_bytes(gzip.compress(path.read_bytes(), 1))
    url = f"{nginx(tmp_path).url}/a.tar"
    cases = [(source, settings) for source in [path, url] for settings in EARLY]
    if form != "captions appended":  # only a look at the shard's end suggests that one
        cases += [(tmp_path / "a.tgz", EARLY[0]), (f"pipe:cat {path}", EARLY[0])]
    for source, settings in cases:
        assert "not adjacent" in error_of_first_batch(source, **settings), (source, settings)


def test_the_last_local_shard_is_inspected_too(tidy, tmp_path):
    (tmp_path / "a.tar").write_bytes(tar_bytes(UNSORTED["by extension"]))
    assert "not adjacent" in error_of_first_batch([*tidy.paths, tmp_path / "a.tar"], shuffle=False)


@pytest.mark.parametrize("form", ["in two runs", "mixed"])
def test_samples_with_different_fields_are_valid(tmp_path, nginx, form):
    valid = members("jpg", count=600) + [(f"b{i}.png", b"1") for i in range(600)]
    valid = shuffled(valid) if form == "mixed" else valid
    (tmp_path / "a.tar").write_bytes(tar_bytes(valid))
    batches = all_of(f"{nginx(tmp_path).url}/a.tar", shuffle=False)
    assert flat(keys_of(batches)) == [name[:-4] for name, _ in valid]


@pytest.mark.parametrize("name", ["{}.tar", "backup{}"], ids=["fields", "outside samples"])
@pytest.mark.parametrize("inner_count", [5, 400])
def test_inner_tars_after_the_first_samples_give_no_false_sample(
    tmp_path, nginx, name, inner_count
):
    inner = tar_bytes((f"inner{i}.txt", b"1") for i in range(inner_count))
    outer = members("jpg", count=300) + [
        (name.format(i), inner) for i in range(4000 // inner_count)
    ]
    (tmp_path / "a.tar").write_bytes(tar_bytes(outer))
    for source in [tmp_path / "a.tar", f"{nginx(tmp_path).url}/a.tar"]:
        keys = flat(keys_of(all_of(source, epoch_size=256)))
        assert len(keys) == 256 and not [key for key in keys if key.startswith("inner")]
