"""Images and sounds in Parquet's columns, with `decode` and `image`."""

import gzip
import io
import wave

import numpy as np
import PIL.Image
import pytest

from shardfeed import Dataset, Error, Image, Loader
from tests.python.test_row_values import first_batch, saved
from tests.support.pictures import encoded, opened, picture
from tests.support.shards import tar_bytes

pytestmark = pytest.mark.release_only
with_and_without_workers = pytest.mark.parametrize("num_workers", [0, 1])

KINDS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"]
FILES = [encoded(picture(40, 30, seed), kind) for seed, kind in enumerate(KINDS)]


def media(data, path=None):
    return {"bytes": data, "path": path}


def sound():
    stream = io.BytesIO()
    with wave.open(stream, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(100))
    return stream.getvalue()


@with_and_without_workers
def test_decode_finds_images_by_their_bytes(tmp_path, num_workers):
    others = [sound(), b"fLaC\0", b"ID3\4", b"\xff\xfb\x90", b"\0\0\0\x18ftypisom", b"%PDF-1.7"]
    rows = [
        {"Photo": media(data, "wrong.txt"), "views": [{"of": media(data, "")}, {"of": None}]}
        | {"other": media(other, "x"), "seg.PNG": data, "blob": data}
        for data, other in zip(FILES, others, strict=True)
    ]
    path = saved(tmp_path, "parquet", rows)
    for decode in (None, True):
        batch = first_batch(path, decode=decode, num_workers=num_workers)
        assert batch["Photo"] == [views[0]["of"] for views in batch["views"]] == FILES
    batch = first_batch(path, decode="pil", num_workers=num_workers)
    expected = [opened(data).tobytes() for data in FILES]
    for images in (batch["Photo"], batch["seg.PNG"], [views[0]["of"] for views in batch["views"]]):
        assert [image.tobytes() for image in images] == expected
    assert [type(views) for views in batch["views"]] == [list] * 6
    assert batch["views"][0][1] == {"of": None}
    assert batch["other"] == others and batch["blob"] == FILES
    assert first_batch(path, decode="torchrgb8")["Photo"].shape == (6, 3, 30, 40)


def test_a_field_may_have_a_decoder_of_its_own(tmp_path):
    row = {"blob": FILES[0], "frames": FILES[:2], "photo": media(FILES[1], ""), "meta": '{"a": []}'}
    row |= {"packed": gzip.compress(b"12"), "kept": media(FILES[2], "")}
    path = saved(tmp_path, "parquet", [row, dict.fromkeys(row)])
    decode = {"blob": "pil", "frames": "l8", "photo": len, "meta": "json", "packed": "cls.gz"}
    sample, empty = first_batch(path, decode=decode, collate_fn=list)
    assert isinstance(sample["blob"], PIL.Image.Image)
    assert [frame.shape for frame in sample["frames"]] == [(30, 40)] * 2
    assert (sample["photo"], sample["meta"], sample["packed"]) == (len(FILES[1]), {"a": []}, 12)
    assert sample["kept"] == FILES[2] and [empty[name] for name in row] == [None] * len(row)

    (tar := tmp_path / "a.tar").write_bytes(tar_bytes([("k.bin", b"[1]"), ("k.cls", b"2")]))
    dataset = Dataset(tar, fields={"x": "bin", "y": "cls"})
    sample = first_batch(dataset, decode={"x": "json"}, collate_fn=list)[0]
    assert (sample["x"], sample["y"]) == ([1], 2)
    with pytest.raises(Error, match="decode names the field 'bin', but fields gives only 'x', 'y'"):
        Loader(dataset, 1, decode={"bin": "json"})
    with pytest.raises(Error, match=r"decode must map .* not 'x' to 'jason'"):
        Loader(dataset, 1, decode={"x": "jason"})


@with_and_without_workers
@pytest.mark.parametrize("transform", [None, lambda sample: sample], ids=["threads", "processes"])
def test_image_gives_what_it_gives_for_a_tar(tmp_path, num_workers, transform):
    rows = [{"My/Photo": media(data, ""), "blob": data, "n": [n]} for n, data in enumerate(FILES)]
    path = saved(tmp_path, "parquet", rows)
    (tar := tmp_path / "a.tar").write_bytes(tar_bytes((f"{n}.img", d) for n, d in enumerate(FILES)))
    expected = first_batch(tar, image=Image("img", 16))["img"]
    for name in ("My/Photo", "blob"):
        batch = first_batch(
            path, image=Image(name, 16), transform=transform, num_workers=num_workers
        )
        np.testing.assert_array_equal(batch[name], expected)
        assert batch["n"].tolist() == [[n] for n in range(6)]


@pytest.mark.parametrize(
    ("bad", "settings", "message"),
    [
        (media(None, "/far/cat.jpg"), {"decode": "pil"}, "only the path '/far/cat.jpg'"),
        (media(None, "/far/cat.jpg"), {"image": Image("x", 8)}, "only the path '/far/cat.jpg'"),
        (media(b"junk"), {"decode": "pil"}, "cannot identify"),
        (media(b"junk"), {"image": Image("x", 8)}, "no JPEG, PNG or WebP"),
        (None, {"image": Image("x", 8)}, "it is null, not the bytes of a file"),
    ],
)
def test_a_row_without_a_good_image_follows_on_error(tmp_path, bad, settings, message):
    rows = [{"x": bad if n == 1 else media(FILES[0], ""), "n": n} for n in range(6)]
    path = saved(tmp_path, "parquet", rows)
    with pytest.raises(Error, match=rf"rows.parquet, sample '0/rows/1': decoding 'x'.*{message}"):
        first_batch(path, 2, **settings)
    batch = first_batch(path, 2, on_error="skip", **settings)
    assert batch["n"].tolist() == [0, 3] and batch["__pad__"].tolist() == [False, True]


def test_a_path_without_bytes_stays_a_dict_unless_it_is_to_be_decoded(tmp_path):
    rows = [{"image": media(None, "a.jpg"), "audio": media(None, "a.wav")}]
    path = saved(tmp_path, "parquet", [*rows, dict.fromkeys(rows[0], media(FILES[0]))])
    assert first_batch(path, decode=True)["image"] == [rows[0]["image"], FILES[0]]
    assert first_batch(Dataset(path, fields="audio"), decode="pil")["audio"][0] == rows[0]["audio"]
