"""In order 2, a mix of over 64 sources gives a source fewer lanes, unless none has windows."""

import pytest

from shardfeed import Dataset, Mix
from tests.support import reference
from tests.support.orders import steps_of
from tests.support.shards import Shards


@pytest.mark.parametrize("ids", [None, range(4, 40), range(12)], ids=["whole", "dense", "sparse"])
@pytest.mark.halved
def test_a_wide_mix_agrees_with_the_reference(tmp_path, index_of, ids):
    shards = Shards(tmp_path, [40])
    dataset = Dataset(shards.at(), index=index_of(shards.at()))
    weights = [3] + [1] * 64
    settings = {"order": 2, "lanes": 8, "piece_size": 8000, "epoch_size": 1200}
    mix = Mix([dataset.subset(ids) if ids else dataset] * len(weights), weights)
    sources = [{"paths": shards.paths, "ids": ids and list(ids)}] * len(weights)
    split = {"batch_size": 100, "rank": 1, "world_size": 3}
    expected = reference.Mix(sources, {0: weights}, **settings).batches(**split)
    assert steps_of(mix, **split, **settings) == expected
    if ids == range(12):
        assert steps_of(mix, **split, **settings | {"order": 1}) == expected
