import codecs
import copy
import gzip
import io
import json
import os
import pickle
import sys

import cbor2
import msgpack
import numpy as np
import PIL.Image
import pytest
import torch
import webdataset

from shardfeed import Error, Loader
from tests.support.shards import plain, tar_bytes

pytestmark = pytest.mark.release_only


@pytest.fixture
def decode(tmp_path):
    def decode(fields, how=True, **settings):
        path = tmp_path / f"{len(os.listdir(tmp_path))}.tar"
        path.write_bytes(tar_bytes((f"k.{name}", data) for name, data in fields.items()))
        ((sample,),) = Loader(path, 1, decode=how, collate_fn=list, **settings)
        return {name: sample[name] for name in fields}

    return decode


def saved(write, *arguments, **options):
    stream = io.BytesIO()
    write(stream, *arguments, **options)
    return stream.getvalue()


def image_bytes(mode, form):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    return saved(PIL.Image.fromarray(pixels).convert(mode).save, form)


def test_values_equal_webdatasets(decode):
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    fields = {name: "é\r\n".encode() for name in ["txt", "text", "transcript", "left.txt"]}
    fields |= dict.fromkeys(["cls", "cls2", "index", "inx", "id"], b"-12\n")
    fields |= dict.fromkeys(["json", "jsn"], b'{"a": [1, null]}')
    fields |= {name: msgpack.packb({"a": [1, "b"]}) for name in ["mp", "msg"]}
    fields |= {name: pickle.dumps({1, 2}) for name in ["pkl", "pickle", "pyd"]}
    fields |= {
        "npy": saved(np.save, array),
        "npz": saved(np.savez, a=array, b=array.T),
        "ten": bytes(webdataset.tenbin.encode_buffer([array, np.arange(70)])),
        "tb": bytes(webdataset.tenbin.encode_buffer([array])),
        "pth": saved(lambda stream: torch.save(torch.ones(2), stream)),
        "json.gz": gzip.compress(b"[1]"),
        "gz": gzip.compress(b"bytes"),
        "jpg": b"left alone",
        "unknown": b"left alone",
    }
    ours = decode(fields, allow_pickle=True)
    theirs = webdataset.autodecode.Decoder([])(fields)
    assert plain(ours) == plain(theirs)
    assert list(map(type, ours.values())) == list(map(type, theirs.values()))
    assert ours["npy"].flags.writeable and ours["ten"][0].flags.writeable


def test_cbor(decode):
    assert decode({"cbor": cbor2.dumps({"a": [1]})}) == {"cbor": {"a": [1]}}


@pytest.fixture
def collate(tmp_path):
    def collate(field, contents, **settings):
        path = tmp_path / f"{len(os.listdir(tmp_path))}.tar"
        path.write_bytes(tar_bytes((f"{i}.{field}", data) for i, data in enumerate(contents)))
        (batch,) = Loader(path, len(contents), shuffle=False, decode=True, **settings)
        return batch

    return collate


def types_in(value):
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return {type(value)}.union(*map(types_in, items))


DOCUMENTS = {
    "json": lambda value: json.dumps(value).encode(),
    "json.gz": lambda value: gzip.compress(json.dumps(value).encode()),
    "mp": msgpack.packb,
    "cbor": cbor2.dumps,
}


@pytest.mark.parametrize("field", DOCUMENTS)
@pytest.mark.parametrize("num_workers", [0, 1])
def test_a_documents_list_stays_its_samples_list(collate, field, num_workers):
    columns = {
        "uneven": [["a", "b"], []],
        "beside text": [["a", "b"], "xy"],
        "after text": ["xy", ["a", "b"]],
        "even": [[1, 2], [3, 4]],
        "empty": [[], []],
        "beside null": [None, [[1], {"a": [2]}]],
        "in a dict beside a number": [{"a": [1]}, 5],
    }
    documents = [
        {name: column[i] for name, column in columns.items()} | {"deep": {"c": [i], "n": i}}
        for i in range(2)
    ]
    batch = collate(field, list(map(DOCUMENTS[field], documents)), num_workers=num_workers)[field]
    assert batch["deep"].pop("n").equal(torch.arange(2))
    assert batch == columns | {"deep": {"c": [[0], [1]]}}
    assert types_in(batch) == {dict, list, str, int, type(None)}
    lists = [[1, 2], [3, 4]]
    assert collate(field, list(map(DOCUMENTS[field], lists)))[field] == lists


def test_a_documents_list_stays_whole_wherever_the_transform_puts_it(collate):
    def transform(sample):
        first = sample["json"]["objects"][0]
        return first["box"], torch.tensor(first["box"]), [first["id"], 7]

    documents = [{"objects": [{"id": i, "box": [i, 5, 6]}] * (i + 1)} for i in range(2)]
    boxes, stacked, own = collate(
        "json", list(map(DOCUMENTS["json"], documents)), transform=transform
    )
    assert list(boxes) == stacked.tolist() == [[0, 5, 6], [1, 5, 6]]
    assert plain(own) == [[0, 1], [7, 7]]  # the transform's own list is collated as in torch


@pytest.mark.parametrize(
    "change",
    [
        lambda ids: ids[:2],
        lambda ids: ids[:2] + [0] * 3,
        lambda ids: ids.copy(),
        copy.deepcopy,
    ],
)
def test_a_documents_list_stays_whole_when_it_is_cut_padded_or_copied(collate, change):
    lists = [[1, 2, 3], [4, 5, 6]]
    contents = list(map(DOCUMENTS["json"], lists))
    batch = collate("json", contents, transform=lambda sample: change(sample["json"]))
    assert types_in(batch) == {list, int} and batch == list(map(change, lists))


def test_a_collate_fn_gets_ordinary_lists(decode):
    assert types_in(decode({"json": b'{"a": [[1]]}'})) == {dict, list, int}


def test_a_cbor_list_may_hold_itself(collate):
    ring = []
    ring.append(ring)
    (ours,) = collate("cbor", [cbor2.dumps(ring, value_sharing=True)])["cbor"]
    assert type(ours) is list and ours[0] is ours


@pytest.mark.parametrize("kind", ["i2", "i8", "f4", "c8"])
def test_arrays_of_either_byte_order_are_stacked(collate, kind):
    arrays = [np.array([1, 300], order + kind) for order in "><"]
    expected = torch.from_numpy(np.array([[1, 300]] * 2, kind))
    files = [saved(np.save, array) for array in arrays]
    for got in [
        collate("npy", files)["npy"],
        collate("npy", files, transform=lambda sample: torch.from_numpy(sample["npy"])),
        collate("npz", [saved(np.savez, a=array) for array in arrays])["npz"]["a"],
        collate("bin", [b""] * 2, transform=lambda sample: arrays[int(sample["__key__"])]),
    ]:
        assert got.dtype == expected.dtype and got.equal(expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_as_editors_save_it(decode, encoding):
    fields = {"txt": "é", "cls": " 7\r\n", "json": '{"é": 1}\r\n'}
    encoded = {name: codecs.encode(text, encoding) for name, text in fields.items()}
    assert decode(encoded) == {"txt": "é", "cls": 7, "json": {"é": 1}}


@pytest.mark.parametrize(
    ("name", "text"), [("txt", "é"), ("cls", "\xa07"), ("json", '["é"]'), ("json.gz", '["é"]')]
)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "utf-32-le", "cp1252"])
def test_text_that_is_not_utf_8_is_an_error_that_says_so(decode, name, text, encoding):
    data = text.encode(encoding)
    with pytest.raises(Error, match=f"sample 'k': decoding '{name}'.*must be UTF-8"):
        decode({name: gzip.compress(data) if name.endswith(".gz") else data})


@pytest.mark.parametrize("spec", sorted(webdataset.autodecode.imagespecs))
def test_images_equal_webdatasets(decode, spec):
    fields = {
        "jpg": image_bytes("RGB", "JPEG"),
        "grey.jpeg": image_bytes("L", "JPEG"),
        "cmyk.jpg": image_bytes("CMYK", "JPEG"),
        "misnamed.jpg": image_bytes("RGBA", "PNG"),
        "png": image_bytes("P", "PNG"),
        "webp": image_bytes("RGB", "WEBP"),
        "ppm.gz": gzip.compress(image_bytes("RGB", "PPM")),
    }
    ours = decode(fields, spec)
    theirs = webdataset.autodecode.Decoder([webdataset.imagehandler(spec)])(fields)
    for name in fields:
        assert isinstance(ours[name], PIL.Image.Image if "pil" in spec else type(theirs[name]))
        np.testing.assert_array_equal(np.asarray(ours[name]), np.asarray(theirs[name]), strict=True)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("field", ["pkl", "pickle", "pyd", "pkl.gz", "pth", "npy", "npz"])
def test_formats_that_run_code_need_the_opt_in(decode, tmp_path_factory, field):
    trace = tmp_path_factory.mktemp("code") / "ran"
    payload = Touch(str(trace))
    data = {
        "pkl.gz": gzip.compress(pickle.dumps(payload)),
        "pth": saved(lambda stream: torch.save(payload, stream)),
        "npy": saved(np.save, np.array([payload])),
        "npz": saved(np.savez, a=np.array([payload])),
    }.get(field, pickle.dumps(payload))
    with pytest.raises(Error, match=rf"sample 'k': decoding '{field}'.*allow_pickle=True"):
        decode({field: data}, on_error="skip")
    assert not trace.exists()
    decode({field: data}, allow_pickle=True)
    assert trace.exists()


@pytest.mark.parametrize(
    ("field", "data", "cause"),
    [
        ("cls", b"cat", "ValueError"),
        ("txt", b"caf\xe9", "UnicodeDecodeError"),
        ("json", b"{", "JSONDecodeError"),
        ("npy", pickle.dumps(1), "not a NumPy file"),
        ("ten", b"~TenBin~" + b"\xff" * 8, "no whole tenbin chunk"),
        ("txt.gz", gzip.compress(b"text")[:-3], "EOFError"),
        ("jpg", image_bytes("RGB", "JPEG")[:-30], "truncated"),
        ("jpg", image_bytes("RGB", "EPS"), "UnidentifiedImageError"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_fields_are_named(decode, field, data, cause):
    with pytest.raises(Error, match=rf"0.tar, sample 'k': decoding '{field}' raised .*{cause}"):
        decode({field: data}, "pil")


def test_a_missing_package_is_named_and_never_skipped(decode, monkeypatch):
    monkeypatch.setitem(sys.modules, "msgpack", None)
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(Error, match="pip install msgpack"):
        decode({"mp": b"\x01"}, on_error="skip")
    with pytest.raises(Error, match="pip install pillow"):
        Loader("a.tar", 1, decode="rgb8")
