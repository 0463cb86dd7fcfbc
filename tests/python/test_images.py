"""Native image decoding, against Pillow."""

import os
import random
import struct
import sys
import threading
import tracemalloc
import zlib

import numpy as np
import PIL.Image
import pytest
import torch

from shardfeed import Dataset, Error, Image, Loader, Mix
from tests.support import processes
from tests.support.orders import all_of, error_of
from tests.support.pictures import (
    centrally_cropped,
    difference,
    encoded,
    opened,
    picture,
    randomly_cropped,
)
from tests.support.reference import fold, key
from tests.support.shards import epoch_of, plain, rows, tar_bytes

pytestmark = pytest.mark.release_only


def shard_of(path, images, field="jpg"):
    members = [[(f"{i}.{field}", data), (f"{i}.cls", b"%d" % i)] for i, data in enumerate(images)]
    path.write_bytes(tar_bytes(member for pair in members for member in pair))
    return path


def decode_all(tmp_path, images, size, **options):
    """In storage order, so that an image's position is its index."""
    path = shard_of(tmp_path / f"{len(list(tmp_path.iterdir()))}.tar", images)
    image = Image("jpg", size, layout="NHWC", **options)
    batches = all_of(path, 16, image=image, shuffle=False, num_workers=2)
    return np.concatenate([batch["jpg"].numpy() for batch in batches])


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    images = [encoded(picture(60 + i, 90 - i, i)) for i in range(50)]
    return shard_of(tmp_path_factory.mktemp("photos") / "a.tar", images)


@pytest.mark.parametrize("size", [(224, 224), (33, 17), (1, 1)], ids=str)
@pytest.mark.parametrize("shape", [{}, {"scale": (0.9, 3), "ratio": (0.2, 0.3)}], ids=str)
def test_a_random_crop_is_within_a_level_of_pillows(tmp_path, size, shape):
    rng = random.Random(0)
    images = [
        encoded(
            picture(rng.choice([1, 2, 17, 300, 500]), rng.choice([1, 9, 160, 375]), i),
            subsampling=i % 3,
            progressive=i % 4 == 0,
            restart_marker_rows=i % 5 == 0,
        )
        for i in range(60)
    ]
    for position, ours in enumerate(decode_all(tmp_path, images, size, full_scale=True, **shape)):
        theirs = randomly_cropped(images[position], size, position, **shape)
        assert difference(ours, theirs) <= (0.5 if size[0] > 1 else 1), position
        assert np.abs(ours.astype(int) - theirs).max() <= 3, position


@pytest.mark.parametrize(("size", "resize"), [(224, None), (64, 64), (31, 100)])
def test_a_centre_crop_is_within_a_level_of_pillows(tmp_path, size, resize):
    images = [encoded(picture(*sides)) for sides in [(500, 375), (333, 500), (40, 41), (900, 30)]]
    options = {"crop": "center", "resize": resize, "full_scale": True}
    for data, ours in zip(images, decode_all(tmp_path, images, size, **options), strict=True):
        assert difference(ours, centrally_cropped(data, size, resize or 256)) < 0.5


@pytest.mark.parametrize(
    ("crop", "flip", "mirrors"),
    [
        ("center", {}, False),
        ("center", {"flip": True}, True),
        ("random", {}, True),
        ("random", {"flip": True}, True),
    ],
)
def test_only_random_crops_are_mirrored_by_default(tmp_path, crop, flip, mirrors):
    images = [encoded(picture(40, 30), "PNG")] * 32
    upright = decode_all(tmp_path, images, 16, crop=crop, flip=False)
    for position, ours in enumerate(decode_all(tmp_path, images, 16, crop=crop, **flip)):
        is_mirrored = mirrors and fold(key(3, 0, 0, position, 3), 0) >> 63
        assert (ours == upright[position][:, :: -1 if is_mirrored else 1]).all()


def test_a_reduced_scale_stays_near_pillow(tmp_path):
    images = [encoded(picture(700 + i, 525 + i, i), subsampling=i % 3) for i in range(12)]
    for size in (24, 64, 128):
        pairs = enumerate(decode_all(tmp_path, images, size))
        errors = [
            difference(ours, randomly_cropped(images[i], (size, size), i)) for i, ours in pairs
        ]
        assert 0.5 < max(errors) < 3


def png_of(width, height, depth, colour, scanlines=b"", interlace=0):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(scanlines))


def test_whatever_real_datasets_hold_gives_rgb(tmp_path):
    source = picture(70, 50)
    clear = source.convert("RGBA")
    clear.putalpha(picture(70, 50, 1).convert("L"))
    turned = PIL.Image.Exif()
    turned[0x0112] = 6  # Pillow does not apply it
    images = [
        *(encoded(source.convert(mode)) for mode in ["L", "CMYK"]),
        encoded(PIL.Image.merge("CMYK", [*source.split(), clear.split()[3]]), progressive=True),
        encoded(source, exif=turned),
        encoded(source, keep_rgb=True),
        encoded(source) + bytes(99),
        *(encoded(clear.convert(mode), "PNG") for mode in ["RGBA", "RGB", "LA", "L", "P", "1"]),
        encoded(source.quantize(4), "PNG", transparency=1),
        png_of(2, 2, 16, 2, b"\0abcdef\0ghijkl\0mnopqrstuvwx", interlace=1),
        encoded(source, "WEBP"),
        encoded(clear, "WEBP"),
        encoded(clear, "WEBP", lossless=True),
        encoded(source, "WEBP", save_all=True, append_images=[picture(70, 50, 2)]),
        *(encoded(picture(1, 1), kind) for kind in ["JPEG", "PNG", "WEBP"]),
    ]
    for position, ours in enumerate(decode_all(tmp_path, images, 56, full_scale=True)):
        assert difference(ours, randomly_cropped(images[position], (56, 56), position)) < 1, (
            position
        )


def test_a_jpeg_that_lacks_only_its_end_marker_is_whole(tmp_path):
    data = encoded(picture(70, 50))
    assert (decode_all(tmp_path, [data[:-2]] * 9, 32) == decode_all(tmp_path, [data] * 9, 32)).all()


@pytest.mark.parametrize(("value", "level"), [(255, 0), (3000, 11), (32768, 128), (65535, 255)])
def test_of_16_bit_grey_the_upper_bits_count_with_image_and_with_decode(tmp_path, value, level):
    little, big = (PIL.Image.fromarray(np.full((3, 4), value, kind)) for kind in ("<u2", ">u2"))
    images = [encoded(little, kind) for kind in ("PNG", "TIFF", "JPEG2000")]
    images += [encoded(big, "TIFF"), b"P5 4 3 65535\n" + big.tobytes()]
    assert (decode_all(tmp_path, images, 2) == level).all()
    path = shard_of(tmp_path / "grey.tar", images, "png")
    for spec in ["pil", "pill", "rgb8", "l8", "rgba8", "torchrgb8", "rgb", "torchl"]:
        (samples,) = all_of(path, decode=spec, collate_fn=list)
        pixels = np.array([np.asarray(sample["png"]) for sample in samples])
        is_float = spec in ("rgb", "torchl")
        assert (pixels[..., :3] == (np.float32(level) / 255 if is_float else level)).all(), spec


def test_a_transparent_16_bit_grey_is_matched_before_it_is_scaled(tmp_path):
    grey = PIL.Image.fromarray(np.array([[11, 3000]], np.uint16))
    path = shard_of(tmp_path / "a.tar", [encoded(grey, "PNG", transparency=11)], "png")
    (batch,) = all_of(path, decode="rgba8")
    assert batch["png"].tolist() == [[[[0, 0, 0, 0], [11, 11, 11, 255]]]]


@pytest.mark.parametrize("options", [{}, {"crop": "center", "mean": 0.5}], ids=str)
@pytest.mark.parametrize(
    "settings", [{}, {"num_workers": 2}, {"num_workers": 2, "transform": dict}], ids=str
)
def test_what_only_pillow_reads_is_cropped_like_a_native_image(tmp_path, options, settings):
    source = picture(70, 50)
    images = [
        encoded(source, "GIF"),
        encoded(source, "PNG"),
        encoded(source.quantize(9), "GIF", transparency=1),
        encoded(source, "GIF", save_all=True, append_images=[picture(70, 50, 2)]),
        encoded(source.convert("CMYK"), "TIFF", compression="tiff_lzw"),
        encoded(source.convert("1"), "BMP"),
        *(encoded(source, kind) for kind in ["BMP", "TIFF", "PPM", "JPEG2000", "ICO", "QOI"]),
    ]
    native = [encoded(PIL.Image.fromarray(np.asarray(opened(data))), "PNG") for data in images]
    image = Image("jpg", 24, **options)
    ours, expected = (
        all_of(shard_of(tmp_path / name, data), 5, image=image, shuffle=False, **settings)
        for name, data in [("a.tar", images), ("b.tar", native)]
    )
    assert by_key(ours) == by_key(expected)


def test_without_pillow_the_error_names_it(tmp_path, monkeypatch):
    path = shard_of(tmp_path / "a.tar", [encoded(picture(9, 9), "GIF")])
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    message = error_of(path, image=Image("jpg", 4))
    assert "no JPEG, PNG or WebP" in message and "Pillow, which reads more kinds, is not" in message


@pytest.mark.parametrize("settings", [{}, {"transform": dict}], ids=["batch", "single"])
def test_pillow_gets_round_no_check(tmp_path, settings):
    png = encoded(picture(30, 30), "PNG")
    scans = encoded(picture(30, 30), progressive=True)
    cases = [
        (png[:-16] + bytes(4) + png[-12:], "CRC error"),
        (scans[:-2] + scans[scans.rindex(b"\xff\xda") : -2] * 500 + scans[-2:], "500 scans"),
        (encoded(picture(30, 30), "EPS"), "Pillow does not recognise it"),
        (encoded(picture(30, 30), "GIF")[:-200], "Pillow cannot read it either: .*truncated"),
        (encoded(picture(30, 31), "GIF"), "30 by 31 pixels, and max_pixels is 900"),
    ]
    for number, (data, cause) in enumerate(cases):
        path = shard_of(tmp_path / f"{number}.tar", [data])
        with pytest.raises(Error, match=f"sample '0'.*{cause}"):
            all_of(path, image=Image("jpg", 4, max_pixels=900), **settings)


def test_layouts_and_normalisation(photos):
    def first(**options):
        return next(iter(Loader(photos, 8, image=Image("jpg", (20, 30), **options))))["jpg"]

    pixels, mean, std = first(), torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.2, 0.3, 0.4])
    assert (pixels.shape, pixels.dtype) == ((8, 3, 20, 30), torch.uint8) and pixels.is_contiguous()
    assert pixels.data_ptr() % 64 == 0  # which JAX needs to do without a copy
    assert np.from_dlpack(pixels).ctypes.data == pixels.data_ptr()
    last = first(layout="NHWC").permute(0, 3, 1, 2)
    assert last.equal(pixels) and last.is_contiguous(memory_format=torch.channels_last)
    normal = (pixels / 255 - mean[:, None, None]) / std[:, None, None]
    assert first(mean=mean, std=std).equal(normal)
    assert first(mean=mean, std=std, layout="NHWC").permute(0, 3, 1, 2).equal(normal)
    assert first(mean=0).equal(pixels / 255)
    flipped = [not a.equal(b) for a, b in zip(pixels, first(flip=False), strict=True)]
    assert 0 < sum(flipped) < 8 and pixels[flipped].flip(3).equal(first(flip=False)[flipped])


def by_key(batches):
    return {row["__key__"]: row["jpg"] for row in rows(batches) if not row["__pad__"]}


def test_crops_follow_seed_epoch_and_position_alone(photos):
    settings = {"image": Image("jpg", 8), "seed": 5, "decode": True}
    with Loader(photos, 6, **settings) as loader:
        first, second = epoch_of(loader), epoch_of(loader)
    assert first[0]["cls"].tolist() == list(map(int, first[0]["__key__"]))
    assert all(by_key(first)[name] != pixels for name, pixels in by_key(second).items())
    for others in [{"num_workers": 3}, {"transform": dict}, {"transform": dict, "num_workers": 2}]:
        assert plain(all_of(photos, 6, **settings, **others)) == plain(first)
    ranks = [all_of(photos, 2, rank=r, world_size=3, num_workers=r, **settings) for r in range(3)]
    assert by_key(batch for batches in ranks for batch in batches) == by_key(first)
    with Loader(photos, 6, num_workers=2, **settings) as loader:
        loader.set_epoch(1)
        next(iter(loader))
        state = loader.state_dict()
    with Loader(photos, 6, num_workers=1, **settings) as loader:
        loader.load_state_dict(state)
        assert plain(epoch_of(loader)) == plain(second[1:])


def test_batches_own_their_memory_also_across_a_fork(photos):
    settings = {"image": Image("jpg", 8), "num_workers": 2}
    expected = [plain(batch) for batch in Loader(photos, 2, **settings)]
    with Loader(photos, 2, **settings) as loader:
        views = [batch["jpg"].numpy()[1:] for batch in loader]
        assert loader.stats()["worker_pids"] == []
        assert plain(views) == [batch["jpg"][1:] for batch in expected]
        loader.set_epoch(0)
        next(iter(loader))
        if (child := os.fork()) == 0:
            os._exit(plain(epoch_of(loader)) != expected)
        assert os.waitpid(child, 0)[1] == 0 and plain(epoch_of(loader)) == expected


def test_fields_are_renamed_and_may_have_alternatives(tmp_path, photos):
    other = shard_of(tmp_path / "b.tar", [encoded(picture(9, 9), "PNG")] * 9, "png")
    (batch,) = all_of([photos, other], 59, image=Image("jpg;png", 4))
    assert set(batch) == {"__key__", "__pad__", "cls", "jpg;png"}
    sources = [Dataset(photos, fields={"x": "jpg"}), Dataset(other, fields={"x": "png"})]
    (batch,) = all_of(Mix(sources, [1, 1]), 8, epoch_size=8, image=Image("x", 4), num_workers=1)
    assert batch["x"].shape == (8, 3, 4, 4)
    message = error_of(other, image=Image("jpg", 4), on_error="skip")
    assert "b.tar, sample" in message and "has only png, cls" in message


@pytest.mark.parametrize("settings", [{}, {"transform": dict}], ids=["batch", "single"])
@pytest.mark.parametrize(
    ("fields", "others"),
    [(None, {"jpg"}), (["jpg", "png"], {"jpg"}), (["jpg", "png;jpg"], {"jpg"}), (["png"], set())],
)
def test_the_earliest_alternative_is_decoded_and_the_others_stay(
    tmp_path, fields, others, settings
):
    black, white = (encoded(PIL.Image.new("L", (4, 4), level), "PNG") for level in (0, 255))
    (tmp_path / "a.tar").write_bytes(tar_bytes([("0.jpg", black), ("0.png", white)]))
    dataset = Dataset(tmp_path / "a.tar", fields=fields)
    (batch,) = all_of(dataset, image=Image("png;jpg", 2), **settings)
    assert (batch.pop("png;jpg") == 255).all()
    assert [batch[name] for name in batch if name[0] != "_"] == [[black]] * len(others)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_batchs_images_are_not_copied_into_python(tmp_path, num_workers):
    data = encoded(picture(30, 30)) + bytes(2**20)
    path = shard_of(tmp_path / "a.tar", [data] * 8)
    with Loader(path, 4, image=Image("jpg", 8), num_workers=num_workers) as loader:
        tracemalloc.start()
        try:
            assert len(epoch_of(loader)) == 2
            assert tracemalloc.get_traced_memory()[1] < len(data)
        finally:
            tracemalloc.stop()


def damaged_images():
    big = picture(200, 300)
    kinds = [{}, {"progressive": True}, {"kind": "PNG"}, {"kind": "WEBP"}]
    for data in (encoded(big, **options) for options in kinds):
        yield data[: len(data) * 9 // 10], "truncated"
    yield encoded(big)[:100], "truncated"
    yield b"", "no JPEG, PNG or WebP"
    yield b"<html>Not found</html>", "no JPEG, PNG or WebP"
    yield png_of(60_000, 60_000, 8, 2), "60000 by 60000 pixels, and max_pixels is 178956970"


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_damaged_image_follows_on_error(tmp_path, caplog, num_workers):
    settings = {"image": Image("jpg", 8), "shuffle": False, "num_workers": num_workers}
    good = [encoded(picture(30, 30, i)) for i in range(3)]
    for number, (data, cause) in enumerate(damaged_images()):
        path = shard_of(
            tmp_path / f"{number}.tar", [good[0], data, good[1], data, data, data, good[2]]
        )
        message = error_of(path, 3, **settings)
        assert f"{number}.tar, sample '1'" in message and cause in message
        with Loader(path, 3, on_error="skip", **settings) as loader:
            got = rows(epoch_of(loader))
            assert loader.stats()["skipped"] == 4
        assert "".join(row["__key__"] for row in got) == "0220226"
        assert [row["__pad__"] for row in got] == [False, True, False, True, True, True, False]
        assert got[1]["jpg"] != got[2]["jpg"]  # one image, with the crops of two slots
        assert cause in caplog.text


def test_max_pixels(tmp_path):
    path = shard_of(tmp_path / "a.tar", [encoded(picture(10, 10))])
    assert len(all_of(path, image=Image("jpg", 4, max_pixels=100))) == 1
    assert "max_pixels is 99" in error_of(path, image=Image("jpg", 4, max_pixels=99))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "size must be at least 1"),
        ({"size": (1, 2, 3)}, "size must be one number or 2"),
        ({"size": 10**5}, "height must be from 1 to 16384"),
        ({"crop": "centre"}, "crop must be one of 'random', 'center'"),
        ({"flip": "false"}, "flip must be one of False, True"),
        ({"scale": (1, 0.5)}, "the lower first"),
        ({"ratio": (0, 0)}, "ratio must be positive"),
        ({"std": 0}, "std must be positive"),
        ({"std": 1e-50}, "std must be positive"),
        ({"mean": [123.7, 116.3, 103.5], "std": 58}, "divide mean and std by 255"),
        ({"scale": (8, 100)}, "a share of the area"),
        ({"crop": "center", "ratio": 1}, "are for a random crop"),
        ({"mean": float("nan")}, "mean must be finite"),
        ({"resize": 256}, "resize is for a centre crop"),
        ({"crop": "center", "resize": 100}, "resize must be from 224"),
    ],
)
def test_an_impossible_setting_is_named_at_once(options, message):
    with pytest.raises(Error, match=message):
        Image("jpg", **{"size": 224, **options})


@pytest.mark.parametrize(
    ("field", "fields", "message"),
    [(".jpg", None, "without their first dot"), ("jpg", {"image": "jpg"}, "gives only 'image'")],
)
def test_a_field_that_no_sample_can_have_is_named_at_once(photos, field, fields, message):
    with pytest.raises(Error, match=message):
        Loader(Dataset(photos, fields=fields), 4, image=Image(field, 8))


# The main thread ends, and leaves the work to another.
IN_A_THREAD = """
import sys, threading, shardfeed, torch
loader = shardfeed.Loader(sys.argv[1], 1, image=shardfeed.Image("jpg", 8), num_workers=2)
def train():
    threading.main_thread().join()
    print(sum(1 for _ in loader))
threading.Thread(target=train).start()
"""


def test_a_trainer_may_outlive_the_main_thread(photos):
    job = processes.start_python("-c", IN_A_THREAD, photos)
    assert processes.reports(job) == [len(Loader(photos, 1))]


@pytest.mark.parametrize("num_workers", [0, 1])
def test_closing_ends_a_batch_that_would_take_minutes(tmp_path, num_workers):
    shard = shard_of(tmp_path / "a.tar", [encoded(PIL.Image.new("1", (9000, 9000)), "PNG")] * 2000)
    loader = Loader(shard, 2000, image=Image("jpg", 8), num_workers=num_workers)
    before = set(threading.enumerate())
    threading.Timer(1, loader.close).start()
    with pytest.raises(Error, match="closed"):
        next(iter(loader))
    processes.wait_until(lambda: set(threading.enumerate()) <= before)


def test_pinned_images_are_decoded_straight_into_torchs_own_memory(photos, monkeypatch):
    """With a stand-in for the allocator. Only its memory is safe in a non_blocking copy."""
    allocated, devices, empty = [], {}, torch.empty

    def allocate(*shape, pin_memory=False, **options):
        tensor = empty(*shape, **options)
        if pin_memory:
            assert devices[threading.get_ident()] == 3  # or every rank would open GPU 0
            allocated.append(tensor)
        return tensor

    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    monkeypatch.setattr(
        torch.cuda, "set_device", lambda device: devices.update({threading.get_ident(): device})
    )
    batches = all_of(photos, 5, image=Image("jpg", 8), num_workers=2, pin_memory=True)
    assert {id(batch["jpg"]) for batch in batches} <= set(map(id, allocated))
    assert plain(batches) == plain(all_of(photos, 5, image=Image("jpg", 8)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_non_blocking_copies_that_lag_still_get_their_own_batch(photos):
    expected = [batch["jpg"] for batch in Loader(photos, 2, image=Image("jpg", 224))]
    copies = []
    for batch in Loader(photos, 2, image=Image("jpg", 224), num_workers=2, pin_memory=True):
        assert batch["jpg"].is_pinned()
        torch.cuda._sleep(10**8)
        copies.append(batch["jpg"].to("cuda", non_blocking=True))
    assert all(copy.cpu().equal(want) for copy, want in zip(copies, expected, strict=True))


WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
import shardfeed
image = shardfeed.Image("jpg", 8, mean=0)
pixels = next(iter(shardfeed.Loader(sys.argv[1], 4, image=image, num_workers=2)))["jpg"]
print(type(pixels).__name__, pixels.dtype, pixels.ctypes.data % 64, pixels.tobytes().hex())
"""


def test_without_torch_it_is_a_numpy_array(photos):
    output, _ = processes.start_python("-c", WITHOUT_TORCH, photos).communicate()
    tensor = next(iter(Loader(photos, 4, image=Image("jpg", 8, mean=0))))["jpg"]
    assert output.split() == ["ndarray", "float32", "0", tensor.numpy().tobytes().hex()]
