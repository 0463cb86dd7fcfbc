"""Albumentations' pipelines, which have generators of their own."""

import functools
import importlib
import os
import sys
import types

import numpy as np
import pytest
import torch

from shardfeed import Loader
from tests.support.shards import flat, plain

pytestmark = [
    pytest.mark.release_only,
    pytest.mark.skipif(sys.version_info < (3, 11), reason="AlbumentationsX needs Python 3.11"),
]

# Each value tells its place, and so a crop's first value tells the crop.
IMAGE = np.arange(2000 * 2000, dtype=np.float32).reshape(2000, 2000, 1)
GLOBAL = None
module = types.ModuleType("augmentations")


@pytest.fixture(scope="module")
def library():
    os.environ["ALBUMENTATIONS_NO_TELEMETRY"] = "1"
    return importlib.import_module("albumentations")


def cropping(library, seed=None):
    pipeline = library.Compose([library.RandomCrop(2, 2), library.HorizontalFlip()], seed=seed)
    crop_with(pipeline)  # as a trainer may, to look at an example
    return pipeline


def crop_with(pipeline, sample=None):
    return int(pipeline(image=IMAGE)["image"][0, 0, 0])


def loader_of(shards, transform, batch_size=4, **settings):
    return Loader(shards.at(), batch_size, epoch_size=64, transform=transform, **settings)


def crops(loader):
    return flat(plain(batch) for batch in loader)


@pytest.mark.parametrize("seed", [None, 137])
def test_crops_are_distinct_and_the_same_on_any_workers_and_after_a_resume(tidy, library, seed):
    def loader(batch_size=4, **settings):
        transform = functools.partial(crop_with, cropping(library, seed))
        return loader_of(tidy, transform, batch_size, **settings)

    four = loader(num_workers=4)
    first, second = crops(four), crops(four)
    assert len(set(first)) == 64 and len(set(first + second)) == 128
    assert crops(loader()) == crops(loader(num_workers=1, persistent_workers=True)) == first
    ranks = [crops(loader(2, rank=rank, world_size=2, num_workers=rank)) for rank in range(2)]
    assert sorted(flat(ranks)) == sorted(first)

    interrupted, resumed = loader(num_workers=2), loader(num_workers=3)
    next(iter(interrupted))
    resumed.load_state_dict(interrupted.state_dict())
    assert crops(resumed) == first[4:]


class Holder:
    __slots__ = ("pipelines",)

    def __call__(self, sample):
        return crop_with(self.pipelines["train"][0])


class UsesGlobal:
    def method(self, sample):
        return self.helper()

    def helper(self):
        return next(crop_with(GLOBAL) for _ in range(1))


def test_a_pipeline_is_found_however_the_transform_refers_to_it(tidy, library, monkeypatch):
    pipeline, holder = cropping(library), Holder()
    holder.pipelines = {"train": [pipeline]}
    monkeypatch.setitem(globals(), "GLOBAL", pipeline)
    monkeypatch.setattr(module, "train", pipeline, raising=False)
    expected = crops(loader_of(tidy, lambda sample: crop_with(pipeline)))
    for transform in [
        lambda sample: crop_with(GLOBAL),
        lambda sample: crop_with(module.train),
        lambda sample, own=pipeline: crop_with(own),
        holder,
        UsesGlobal().method,
    ]:
        assert crops(loader_of(tidy, transform)) == expected

    loader = loader_of(tidy, holder)
    batches = iter(loader)
    next(batches)
    holder.pipelines["train"][0] = cropping(library)
    assert crops(batches) == expected[4:]


def test_a_pipeline_that_is_out_of_reach_still_gives_distinct_crops(tidy, library, monkeypatch):
    monkeypatch.setattr(np, "hidden", cropping(library, 137), raising=False)
    loader = loader_of(tidy, lambda sample: crop_with(np.hidden), num_workers=4)
    assert len(set(crops(loader) + crops(loader))) == 128


def test_the_trainers_pipeline_is_left_as_it_was(tidy, library):
    used, untouched = cropping(library, 137), cropping(library, 137)
    crops(loader_of(tidy, functools.partial(crop_with, used)))
    assert [crop_with(used) for _ in range(5)] == [crop_with(untouched) for _ in range(5)]
    torchs = torch.utils.data.DataLoader(
        range(16),
        collate_fn=functools.partial(crop_with, used),
        num_workers=2,
        generator=torch.Generator().manual_seed(0),
    )
    assert len(set(torchs)) == 16
