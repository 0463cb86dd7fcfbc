"""What puts a sample into a bucket, and decoding the media that buckets are for."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import soundfile
import torch

from shardfeed import Buckets, Dataset, Error, Image, Loader
from tests.support.orders import all_of, error_of
from tests.support.pictures import difference, encoded, opened, picture
from tests.support.shards import flat, keys_of, tar_bytes

SIZES = [(48, 24), (32, 32), (24, 48)]


def tar(folder, *members):
    (folder / "a.tar").write_bytes(tar_bytes(members))
    return folder / "a.tar"


def table(folder, **columns):
    pq.write_table(pa.table(columns), folder / "a.parquet")
    return folder / "a.parquet"


def lines(folder, *rows):
    (folder / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "a.jsonl"


def buckets_of(source, buckets, **settings):
    batches = all_of(source, 1, buckets=buckets, shuffle=False, **settings)
    return [batch["__bucket__"] for batch in batches]


def test_by_bytes_in_each_format(tmp_path):
    values = ["a" * 9, "a" * 10, "é" * 10, ""]
    members = ((f"{i}.{['wav', 'flac'][i % 2]}", v.encode()) for i, v in enumerate(values))
    for source, field in [
        (tar(tmp_path, *members), "wav;flac"),
        (table(tmp_path, x=values), "x"),
        (lines(tmp_path, *({"x": v} for v in values)), "x"),
    ]:
        assert buckets_of(source, Buckets.bytes(field, np.array([10, 20]))) == [0, 1, 2, 0]


def test_by_a_column_that_fields_leaves_out_beside_a_filter(tmp_path):
    source = table(tmp_path, a=[1, 2, 3, 4], meta=[{"n": n} for n in (7, 1, 1, 9)])
    dataset = Dataset(source, fields=["a"], filters=[("a", "!=", 2)])
    batches = all_of(dataset, 2, buckets=Buckets("meta.n", [5]), shuffle=False)
    assert [(b["__bucket__"], b["a"]) for b in batches] == [(1, [1, 4]), (0, [3])]


def test_by_aspect_from_each_kind_of_header(tmp_path):
    shapes = [(30, 70), (50, 55), (90, 40)]
    kinds = [
        ("JPEG", {}),
        ("JPEG", {"progressive": True, "icc_profile": bytes(200_000)}),
        ("PNG", {}),
        ("GIF", {}),
        ("WEBP", {}),
        ("WEBP", {"lossless": True}),
        ("WEBP", {"icc_profile": bytes(100)}),
    ]
    files = [encoded(picture(*shape), kind, **more) for kind, more in kinds for shape in shapes]
    for source, field in [
        (tar(tmp_path, *((f"{i}.img", data) for i, data in enumerate(files))), "img"),
        (table(tmp_path, image=[{"bytes": data, "path": None} for data in files]), "image"),
    ]:
        assert buckets_of(source, Buckets.aspect(field, SIZES)) == [0, 1, 2] * len(kinds)


def test_an_image_takes_its_buckets_size(tmp_path):
    shapes = [(48, 120), (64, 64), (120, 48)] * 4
    files = [encoded(picture(*shape, seed=i, grain=0), "PNG") for i, shape in enumerate(shapes)]
    source = tar(tmp_path, *((f"{i}.png", data) for i, data in enumerate(files)))
    image = Image("png", crop="center")
    batches = all_of(source, 2, buckets=Buckets.aspect("png", SIZES), image=image)
    assert len(batches) == 6
    for batch in batches:
        size = SIZES[batch["__bucket__"]]
        box = [(0, 12, 48, 108), (0, 0, 64, 64), (12, 0, 108, 48)][batch["__bucket__"]]
        for key, pixels in zip(batch["__key__"], batch["png"], strict=True):
            expected = opened(files[int(key)]).crop(box).resize(size[::-1], 2)
            assert difference(pixels.permute(1, 2, 0), np.asarray(expected)) < 1
    with pytest.raises(Error, match="size"):
        Loader(source, 2, image=image)


@pytest.mark.parametrize("form", ["tar", "jsonl", "parquet"])
def test_a_missing_value_follows_on_missing_field(tmp_path, form):
    rows = [{"s": 1}, {"s": None}, {"t": 1}, {"s": 7}]
    source = {
        "tar": tar(tmp_path, *((f"{i}.json", json.dumps(r).encode()) for i, r in enumerate(rows))),
        "jsonl": lines(tmp_path, *rows),
        "parquet": table(tmp_path, s=[row.get("s") for row in rows]),
    }[form]
    buckets = Buckets("json.s" if form == "tar" else "s", [5])
    message = error_of(source, buckets=buckets)
    assert "on_missing_field" in message and f"a.{form}" in message
    assert buckets_of(Dataset(source, on_missing_field="skip"), buckets) == [0, 1]


def test_skipping_missing_fields_needs_fields_or_buckets(tmp_path):
    assert "fields" in error_of(Dataset(tar(tmp_path, ("0.a", b"")), on_missing_field="skip"))


def test_what_cannot_be_measured(tmp_path):
    assert "number" in error_of(lines(tmp_path, {"s": "3"}), buckets=Buckets("s", [5]))
    source = tar(tmp_path, ("good.png", encoded(picture(9, 9), "PNG")), ("bad.png", b"<html>"))
    assert "bad" in error_of(source, buckets=Buckets.aspect("png", SIZES))
    batches = all_of(source, buckets=Buckets.aspect("png", SIZES), on_error="skip")
    assert keys_of(batches) == [["good"]]


@pytest.mark.parametrize(
    ("edges", "message"), [([2, 1], "ris"), (range(256), "256|255"), ([float("nan")], "finite")]
)
def test_bad_edges(tmp_path, edges, message):
    with pytest.raises(Error, match=message):
        all_of(lines(tmp_path, {"s": 1}), buckets=Buckets("s", edges))


def test_a_dropped_samples_substitute_is_of_its_bucket(tmp_path):
    source = lines(tmp_path, *({"s": s} for s in range(64)))

    def transform(sample):
        assert sample["__bucket__"] == sample["s"] // 32
        return sample if sample["s"] % 5 else None

    batches = all_of(source, 8, buckets=Buckets("s", [32]), transform=transform)
    assert all((batch["s"] // 32 == batch["__bucket__"]).all() for batch in batches)
    assert set(flat(batch["s"].tolist() for batch in batches)) == {s for s in range(64) if s % 5}


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_audio_is_decoded_on_request(tmp_path, kind):
    wave, stream = np.arange(-50, 50, dtype=np.float32) / 128, io.BytesIO()
    soundfile.write(stream, wave, 8000, format=kind)
    data = stream.getvalue()
    for source, field in [
        (tar(tmp_path, (f"0.{kind}", data)), kind),
        (table(tmp_path, audio=[{"bytes": data, "path": None}]), "audio"),
    ]:
        for decode in ("audio", {field: "audio"}):
            (((sample,),),) = [all_of(source, decode=decode, collate_fn=list)]
            assert np.array_equal(sample[field][0], wave) and sample[field][1] == 8000
        assert all_of(source, decode=True)[0][field] == [data]


def test_safetensors_become_tensors(tmp_path):
    latent = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3)
    data = safetensors.torch.save({"latent": latent})
    source = tar(tmp_path, ("0.safetensors", data), ("1.safetensors", data))
    (batch,) = all_of(source, decode=True, num_workers=1)
    assert torch.equal(batch["safetensors"]["latent"], torch.stack([latent] * 2))
    assert all_of(source, decode={"safetensors": bytes})[0]["safetensors"] == [data] * 2
