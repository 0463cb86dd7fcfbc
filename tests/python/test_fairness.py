"""Every stretch of an epoch has the dataset's mix, and a pass has every sample once."""

import collections
import random

import pytest

from shardfeed import Dataset, Loader, Mix
from tests.support.orders import STORAGE, stored_as
from tests.support.shards import Shards, flat, keys_of, tar_bytes

SEEDS = range(8)
# Thirty-two lanes with pieces of 64 kB go through these few megabytes in many rounds and groups, as
# the default settings go through many gigabytes.
SCALES = {"default": {}, "many rounds": {"lanes": 32, "piece_size": 65_536}}


def write_kinds(folder, shards):
    """A tar for each (kind, number of samples, their size). A key starts with its kind."""
    rng = random.Random(0)
    paths = [folder / f"{i}.tar" for i in range(len(shards))]
    for i, (kind, count, size) in enumerate(shards):
        members = ((f"{kind}-{i}-{n}.bin", rng.randbytes(size)) for n in range(count))
        paths[i].write_bytes(tar_bytes(members))
    return paths


@pytest.fixture(scope="module")
def two_sizes(tmp_path_factory):
    """As many large samples, of kind "a", as samples of a tenth of their size."""
    shards = [("a", 500, 9_700)] * 6 + [("b", 1500, 500)] * 2
    return write_kinds(tmp_path_factory.mktemp("sizes"), shards)


@pytest.fixture(scope="module")
def uneven_gzip(tmp_path_factory):
    """As many samples in large shards, of kind "a", as in shards of a fifteenth of their size."""
    shards = [("a", 750, 500)] * 4 + [("b", 50, 500)] * 60
    return stored_as(write_kinds(tmp_path_factory.mktemp("gzip"), shards), "gzip")


def epoch_keys(source, batch_size=20, epochs=1, **settings):
    with Loader(source, batch_size, **settings) as loader:
        return [flat(keys_of(loader)) for _ in range(epochs)]


def worst_tenth(epochs):
    """The largest distance, in points, of a tenth's share of kind "a" from one half."""
    size = len(epochs[0]) // 10
    tenths = [flat(keys[i * size : (i + 1) * size] for keys in epochs) for i in range(10)]
    return max(abs(100 * sum(key[0] == "a" for key in keys) / len(keys) - 50) for keys in tenths)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("corpus", ["two_sizes", "uneven_gzip"])
def test_each_tenth_of_an_epoch_has_the_datasets_mix(request, corpus, scale):
    paths = request.getfixturevalue(corpus)
    epochs = [epoch_keys(paths, seed=seed, **SCALES[scale])[0] for seed in SEEDS]
    assert worst_tenth(epochs) <= 6
    # These corpora are hard: order 1 is far off on them.
    assert worst_tenth(epoch_keys(paths, order=1, **SCALES[scale])) > 30


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("corpus", ["two_sizes", "uneven_gzip"])
def test_each_tenth_of_a_sources_pass_has_its_mix(request, tmp_path, corpus, scale):
    other = Shards(tmp_path, [40], prefix="z")
    mix = Mix([request.getfixturevalue(corpus), other.at()], [3, 1])
    passes = []
    for seed in SEEDS:
        (keys,) = epoch_keys(mix, seed=seed, epoch_size=8000, **SCALES[scale])
        passes.append([key for key in keys if key[0] != "z"])
        assert len(set(passes[-1])) == len(passes[-1]) == 6000
    assert worst_tenth(passes) <= 6


@pytest.mark.halved
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("storage", STORAGE)
def test_an_epoch_size_of_all_samples_changes_nothing(small, tmp_path, storage, scale):
    copies = [tmp_path / path.name for path in small.paths]
    for path, copy in zip(small.paths, copies, strict=True):
        copy.write_bytes(path.read_bytes())
    urls = stored_as(copies, storage)
    epochs = epoch_keys(urls, epochs=3, epoch_size=len(small.samples), **SCALES[scale])
    assert [sorted(keys) for keys in epochs] == [sorted(small.samples)] * 3
    assert epochs == epoch_keys(urls, epochs=3, **SCALES[scale])
    assert epochs[0] != epochs[1] != epochs[2]


@pytest.mark.parametrize("shuffle", [True, "shards", "samples", False])
def test_epochs_of_any_size_are_stretches_of_whole_passes(tidy, shuffle):
    settings = {"shuffle": shuffle, "lanes": 8, "piece_size": 20_000}
    stream = flat(epoch_keys(tidy.at(), 1, epochs=7, epoch_size=87, **settings))
    assert stream == flat(epoch_keys(tidy.at(), 1, epochs=3, **settings))


@pytest.mark.parametrize("shuffle", [True, "shards"])
def test_each_source_of_a_mix_goes_through_whole_passes(tmp_path, shuffle):
    counts = {"a": [150, 0, 7, 60], "b": [31], "c": [2, 1], "d": [50]}
    a, b, c, d = (Shards(tmp_path / name, own, prefix=name) for name, own in counts.items())
    mix = Mix([a.at(), b.at(), c.at(), Dataset(d.at()).subset(range(0, 50, 10))], [6, 2, 1, 1])
    keys = flat(epoch_keys(mix, 1, epochs=3, epoch_size=400, shuffle=shuffle, piece_size=9_000))
    for name, size in {"a": 217, "b": 31, "c": 3, "d": 5}.items():
        own = [key for key in keys if key[0] == name]
        passes = [own[at : at + size] for at in range(0, len(own) - size + 1, size)]
        assert {len(set(one)) for one in passes} == {size}
        assert len(set(map(tuple, passes))) > 2


@pytest.mark.parametrize("storage", ["plain", "gzip"])
@pytest.mark.parametrize("counts", [[1], [3], [2, 0, 3]], ids=str)
def test_a_batch_may_span_hundreds_of_passes(tmp_path, counts, storage):
    tiny = Shards(tmp_path, counts, sizes=(0, 10))
    urls, times = stored_as(tiny.paths, storage), 600 // len(tiny.samples)
    other = Shards(tmp_path / "other", [100], prefix="z")
    for source, batch_size in [(urls, 600), (Mix([urls, other.at()], [6, 1]), 700)]:
        with Loader(source, batch_size, epoch_size=3 * batch_size) as loader:
            batches = keys_of(loader)
        assert len(batches) == 3
        for keys in batches:
            seen = collections.Counter(key for key in keys if key[0] != "z")
            assert seen == dict.fromkeys(tiny.samples, times)
