"""Filters, plain resizes and several views of a sample's images, against Pillow."""

import numpy as np
import PIL.Image
import pytest

from shardfeed import Error, Image, Loader
from tests.support.orders import all_of, error_of
from tests.support.pictures import (
    FILTERS,
    centrally_cropped,
    difference,
    encoded,
    opened,
    picture,
    randomly_cropped,
)
from tests.support.shards import plain, tar_bytes

pytestmark = pytest.mark.release_only

SIDES = [(500, 375), (333, 500), (40, 41), (900, 30), (1, 1), (224, 224), (448, 672), (97, 131)]
EXACT = {"layout": "NHWC", "full_scale": True}


def shard_of(path, **fields):
    samples = enumerate(zip(*fields.values(), strict=True))
    members = (
        (f"{i}.{name}", data)
        for i, sample in samples
        for name, data in zip(fields, sample, strict=True)
    )
    path.write_bytes(tar_bytes(members))
    return path


def only_batch(path, image, **settings):
    (batch,) = all_of(path, 99, image=image, shuffle=False, **settings)
    return batch


@pytest.fixture(scope="module")
def jpegs():
    return [encoded(picture(*sides, seed)) for seed, sides in enumerate(SIDES)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory, jpegs):
    masks = [
        encoded(picture(*sides, 9, grain=0).convert("L").point(lambda v: v // 64 * 5), "PNG")
        for sides in SIDES
    ]
    return shard_of(tmp_path_factory.mktemp("photos") / "a.tar", jpg=jpegs, png=masks), masks


@pytest.mark.parametrize("kind", FILTERS)
def test_each_filter_and_crop_is_within_a_level_of_pillows(photos, jpegs, kind):
    views = [
        Image("jpg", (224, 160), interpolation=kind, **EXACT),
        Image("jpg", 112, name="centre", crop="center", interpolation=kind, **EXACT),
        Image("jpg", (56, 300), name="whole", crop=None, interpolation=kind, **EXACT),
    ]
    batch = only_batch(photos[0], views)
    for i, data in enumerate(jpegs):
        assert difference(batch["jpg"][i], randomly_cropped(data, (224, 160), i, kind=kind)) < 1
        assert difference(batch["centre"][i], centrally_cropped(data, 112, 128, kind)) < 1
        assert difference(batch["whole"][i], opened(data).resize((300, 56), FILTERS[kind])) < 1


@pytest.mark.parametrize("kind", ["bicubic", "nearest"])
def test_the_new_filters_stay_within_a_level_at_the_default_settings(tmp_path, kind):
    images = [encoded(picture(1400 + i, 1050, i), subsampling=i % 3) for i in range(4)]
    path = shard_of(tmp_path / "a.tar", jpg=images)
    for size in (40, 224):
        pixels = only_batch(path, Image("jpg", size, interpolation=kind, layout="NHWC"))["jpg"]
        for i, data in enumerate(images):
            assert difference(pixels[i], randomly_cropped(data, (size, size), i, kind=kind)) < 1


def ten_views(**options):
    shapes = [(224, (0.4, 1))] * 2 + [(96, (0.05, 0.4))] * 8
    return shapes, [
        Image("jpg", size, name=f"v{nth}", scale=scale, interpolation="bicubic", **options)
        for nth, (size, scale) in enumerate(shapes)
    ]


def test_each_view_has_a_crop_of_its_own(photos, jpegs):
    shapes, views = ten_views(layout="NHWC")
    batch = only_batch(photos[0], views, num_workers=2)
    assert "jpg" not in batch
    for view, (size, scale) in enumerate(shapes):
        for i, data in enumerate(jpegs):
            theirs = randomly_cropped(data, (size, size), i, view=view, kind="bicubic", scale=scale)
            assert difference(batch[f"v{view}"][i], theirs) < 1


@pytest.mark.parametrize(
    "settings",
    [{"num_workers": 3}, {"transform": dict}, {"num_workers": 1, "transform": dict}],
    ids=str,
)
def test_threads_workers_and_ranks_do_not_change_the_views(photos, settings):
    views = [*ten_views(mean=0.5)[1][1:4], Image("png", 20, like="v2", interpolation="nearest")]
    whole = only_batch(photos[0], views)
    (half,) = all_of(photos[0], 4, image=views, shuffle=False, rank=1, world_size=2, **settings)
    assert plain(half) == plain({name: column[4:] for name, column in whole.items()})


def test_a_mask_follows_its_images_crop_and_flip(photos):
    path, masks = photos
    views = [Image("jpg", 64), Image("png", 64, like="jpg", interpolation="nearest", layout="NHWC")]
    pixels = only_batch(path, views)["png"].numpy()
    assert set(np.unique(pixels)) <= {0, 5, 10, 15}
    for i, mask in enumerate(masks):
        assert (pixels[i] == randomly_cropped(mask, (64, 64), i, kind="nearest")).all()


def test_a_mask_of_another_size_gives_the_same_part(tmp_path):
    images = [picture(400, 300, seed, grain=0) for seed in range(6)]
    path = shard_of(
        tmp_path / "a.tar",
        png=[encoded(image, "PNG") for image in images],
        half=[encoded(image.resize((200, 150)), "PNG") for image in images],
    )
    batch = only_batch(path, [Image("png", 32), Image("half", 32, like="png")])
    assert difference(batch["png"], batch["half"].numpy()) < 1


def test_a_damaged_mask_is_named_and_drops_the_whole_sample(tmp_path, jpegs):
    masks = [encoded(picture(9, 9), "PNG")] * 3
    masks[1] = masks[1][:60]
    path = shard_of(tmp_path / "a.tar", jpg=jpegs[:3], png=masks)
    views = [Image("jpg", 8, crop=None), Image("png", 8, like="jpg")]
    assert "sample '1': decoding 'png'" in error_of(path, image=views)
    batch = only_batch(path, views, on_error="skip", num_workers=2)
    assert batch["__pad__"].tolist() == [False, True, False]
    assert batch["jpg"][1].equal(batch["jpg"][int(batch["__key__"][1])])
    assert "the sample has only jpg, png" in error_of(path, image=[*views, Image("seg", 8)])


@pytest.mark.parametrize(
    ("views", "complaint"),
    [
        (lambda: [Image("jpg", 8), Image("jpg", 9)], "the same name"),
        (lambda: [Image("png", 8, like="jpg"), Image("jpg", 8)], "must come before it"),
        (lambda: [Image("png", 8, like="jpg", flip=True)], "cannot set its own"),
        (lambda: [Image("jpg", 8, name=f"v{i}") for i in range(33)], "32"),
        (lambda: [Image("jpg", 8, interpolation="lanczos")], "'bicubic'"),
        (lambda: [Image("jpg", 8, crop=None, resize=9)], "resize"),
        (lambda: [Image("jpg", 8, name="png")], "has a field 'png'"),
        (lambda: [Image("jpg", 8), "png"], "a list of them"),
    ],
)
def test_views_that_cannot_work_are_refused(photos, views, complaint):
    with pytest.raises(Error, match=complaint), Loader(photos[0], 4, image=views()) as loader:
        next(iter(loader))


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_pngs_are_exact_with_every_row_filter(tmp_path, mode):
    rng = np.random.default_rng(0)
    # Pillow picks a filter for each row, and these kinds of content make it pick all five.
    rows = [np.asarray(picture(61, 20, seed, grain)) for seed, grain in [(0, 0), (1, 3), (2, 30)]]
    rows += [rng.integers(0, 256, (9, 61, 3), np.uint8), np.zeros((3, 61, 3), np.uint8)]
    image = PIL.Image.fromarray(np.concatenate(rows)).convert(mode)
    files = [
        encoded(image, "PNG", **how) for how in ({}, {"optimize": True}, {"compress_level": 0})
    ]
    path = shard_of(tmp_path / "a.tar", png=files)
    pixels = only_batch(path, Image("png", image.size[::-1], crop=None, layout="NHWC"))["png"]
    assert (pixels.numpy() == np.asarray(image.convert("RGB"))).all()
