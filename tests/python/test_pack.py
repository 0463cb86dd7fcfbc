"""shardfeed pack, and shardfeed.write."""

import gzip
import itertools
import json
import os
import random
import shutil
import signal
import subprocess

import numpy as np
import pytest
import webdataset

import shardfeed
from shardfeed import Dataset, Error
from tests.support.orders import all_of
from tests.support.pictures import picture
from tests.support.processes import COMMAND, ROOT, run, wait_until
from tests.support.shards import rows, tar_bytes

FILES = {
    "b/2.jpg": b"two",
    "b/2.seg.PNG": b"mask",
    "b-c/1.jpg": b"",
    "b/2-x.jpg": b"between",
    "a.v1/" + "é" * 80 + ".txt": b"long" * 99_999,
    os.fsdecode(b"a.v1/caf\xe9.txt"): b"latin",
}
SAMPLES = {
    os.fsdecode(b"a.v1/caf\xe9"): {"txt": b"latin"},
    "a.v1/" + "é" * 80: {"txt": b"long" * 99_999},
    "b-c/1": {"jpg": b""},
    "b/2": {"jpg": b"two", "seg.png": b"mask"},
    "b/2-x": {"jpg": b"between"},
}


def folder_of(path, files):
    for name, data in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return path


def pack(*arguments):
    return json.loads(run("pack", "--json", *arguments))


def stored(source, **settings):
    return [
        (row.pop("__key__"), {k: v for k, v in row.items() if k != "__pad__"})
        for row in rows(all_of(source, 1, shuffle=False, **settings))
    ]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("ending", ["tar", "tar.zst"])
def test_a_folder_becomes_shards_with_their_index(tmp_path, ending):
    source = folder_of(tmp_path / "in", FILES | {"README.md": b"#", "b/._2.jpg": b"fork"})
    made = pack(source, "-o", tmp_path / f"o{{u,t}}::/t-%03d.{ending}", "--shard-samples", 2)
    assert (made["samples"], made["shards"], made["left_out"]) == (5, 3, 1)
    assert made["index"].endswith("/t.index")
    index = shutil.copy(made["index"], tmp_path)
    assert stored(Dataset(made["urls"], index=index)) == list(SAMPLES.items())
    assert len(contents(tmp_path / "o{u,t}::")) == 4


def test_unsorted_tars_give_the_same_bytes_as_their_folder_at_any_time(tmp_path):
    members = [(f"./{name}", data) for name, data in FILES.items()]
    random.Random(1).shuffle(members)
    (tmp_path / "1.tar").write_bytes(tar_bytes(members[:3], 2))
    for number, part in [(2, members[3:5]), (3, members[5:])]:
        (tmp_path / f"{number}.tgz").write_bytes(gzip.compress(tar_bytes(part, 1)))
    pack(*tmp_path.glob("[123].*"), "-o", tmp_path / "a/%d.tar", "--shard-size", "100kB")
    source = folder_of(tmp_path / "in", FILES)
    os.utime(source / "b/2.jpg", (1, 1))
    (source / "b/2.jpg").chmod(0o600)
    pack(f"{source}/", "-o", tmp_path / "b/%d.tar", "--shard-size", "100kB")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert sorted(contents(tmp_path / "a")) == ["0.tar", "1.tar", "shards.index"]
    theirs = webdataset.WebDataset(f"{tmp_path}/a/{{0..1}}.tar", shardshuffle=False)
    assert {s["__key__"]: {k: v for k, v in s.items() if k[0] != "_"} for s in theirs} == SAMPLES


def test_a_key_that_repeats_in_other_inputs_stays_apart(tmp_path):
    (tmp_path / "1.tar").write_bytes(tar_bytes([("k.jpg", b"1")]))
    (tmp_path / "2.tar").write_bytes(tar_bytes([("k.cls", b"2"), ("k.jpg", b"3")]))
    made = pack(tmp_path / "1.tar", tmp_path / "2.tar", "-o", tmp_path / "o/%d.tar")
    assert stored(made["urls"]) == [("k", {"jpg": b"1"}), ("k", {"jpg": b"3", "cls": b"2"})]


def test_inputs_that_number_alike_come_one_after_another_and_webdataset_reads_them(tmp_path):
    for name in "12":
        folder_of(tmp_path / name, {"1.jpg": name.encode(), "2.jpg": name.encode()})
    made = pack(f"{tmp_path}/{{1..2}}", "-o", tmp_path / "o/%d.tar")
    theirs = webdataset.WebDataset(made["urls"], shardshuffle=False)
    got = [(sample["__key__"], sample["jpg"]) for sample in theirs]
    assert got == [("1", b"1"), ("2", b"1"), ("1", b"2"), ("2", b"2")]


@pytest.mark.parametrize(
    "inputs",
    [
        [["1.jpg", "2.jpg"], ["1.png", "2.jpg"]],
        [["1.jpg"], ["1.jpg"], ["1.cls"]],
    ],
    ids=["two keys", "one key"],
)
def test_inputs_that_both_repeat_and_complete_each_other_are_refused(tmp_path, inputs):
    folders = [
        folder_of(tmp_path / f"{n}", dict.fromkeys(names, b"")) for n, names in enumerate(inputs)
    ]
    assert "comes twice" in run("pack", *folders, "-o", tmp_path / "o/%d.tar", status=1)


def warnings_of(*arguments):
    result = subprocess.run([COMMAND, "pack", *arguments], capture_output=True, check=True)
    return [line for line in result.stderr.decode().splitlines() if "warning" in line]


@pytest.mark.parametrize("others", [0, 9])
def test_dots_in_names_draw_a_warning_and_have_a_flag(tmp_path, others):
    files = {"v.1/cat.1.jpg": b"1", "v.1/cat.2.x.jpg": b"2"} | {
        f"{i}.a": b"" for i in range(others)
    }
    source = folder_of(tmp_path / "in", files)
    (warning,) = warnings_of(source, "-o", tmp_path / "a/%d.tar")
    assert "of the sample 'v.1/cat'" in warning and "--last-dot" in warning
    assert warnings_of(source, "-o", tmp_path / "b/%d.tar", "--last-dot") == []
    got = stored(tmp_path / "b")[others:]
    assert got == [("v.1/cat_1", {"jpg": b"1"}), ("v.1/cat_2_x", {"jpg": b"2"})]


def test_fields_with_dots_draw_no_warning(tmp_path):
    source = folder_of(tmp_path / "in", {f"{i}.{f}": b"" for i in "ab" for f in ["jpg", "seg.png"]})
    assert warnings_of(source, "-o", tmp_path / "%d.tar") == []


@pytest.mark.parametrize("tar_of", [None, ["-C", "train", "."], ["train"], ["./train"]], ids=str)
def test_classes_are_the_folders_however_they_come(tmp_path, tar_of):
    litter = [".ipynb_checkpoints/1.jpg", "@eaDir/1.jpg", "ant/Thumbs.db", "cat/desktop.ini"]
    source = folder_of(
        tmp_path / "train", dict.fromkeys(["ant/1.jpg", "cat/x/1.jpg", *litter], b"")
    )
    (source / "bee").mkdir()
    if tar_of:
        source = tmp_path / "in.tar"
        subprocess.run(["tar", "cf", source, *tar_of], cwd=tmp_path, check=True)
    made = pack(source, "--classes", "-o", tmp_path / "train/out/%d.tar")
    assert made["classes"] == ["ant", "bee", "cat"]
    assert [row["cls"] for _, row in stored(made["urls"])] == [b"0", b"2"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a/1.jpg", "2.jpg"], "2.jpg lies in no folder"),
        (["train/1.jpg", "train/a/1.jpg", "train/b/1.jpg"], "only the class 'train'"),
        (["a/1.jpg", "b/1.cls"], "there is b/1.cls already"),
        (["a/1.jpg", "b/all.tar.gz"], "holds the tar 'b/all.tar.gz'"),
    ],
)
def test_folders_whose_classes_are_unclear(tmp_path, names, message):
    source = folder_of(tmp_path / "in", dict.fromkeys(names, b""))
    assert message in run("pack", source, "--classes", "-o", tmp_path / "%d.tar", status=1)


def test_classes_and_a_shuffle(tmp_path):
    source = folder_of(
        tmp_path / "in", {f"{c}/{i}.jpg": b"" for c in ["a-b", "a", "c"] for i in range(9)}
    )
    got = stored(pack(source, "-o", source / "%d.tar", "--classes", "--seed", 1)["urls"])
    assert {(key.split("/")[0], row["cls"]) for key, row in got} == {
        ("a", b"0"),
        ("a-b", b"1"),
        ("c", b"2"),
    }
    assert len(got) == 27 and got != sorted(got)
    again = pack(source, "-o", source / "%d.tar", "--classes", "--seed", 1, "--overwrite")
    assert stored(again["urls"]) == got


def test_cat_feeds_it_on_stdin(small, tmp_path):
    tar = run("cat", small.at(), "--seed", 2)
    command = [COMMAND, "pack", "-", "-o", tmp_path / "%d.tar", "--shard-size=1MB"]
    urls = (
        subprocess.run(command, input=tar, capture_output=True, check=True).stdout.decode().strip()
    )
    assert all_of(urls, 1, shuffle=False) == all_of(small.at(), 1, seed=2)


WHOLE = tar_bytes([("a.jpg", b"1" * 9000), ("b.jpg", b"2")])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(WHOLE), b"compressed with gzip"),
        (tar_bytes([(name, b"") for name in ["1.a", "2.a", "1.b"]]), b"'1' comes again"),
    ],
    ids=["compressed", "unsorted"],
)
def test_what_cannot_be_packed_as_it_comes(tmp_path, content, message):
    command = [COMMAND, "pack", "-", "-o", tmp_path / "%d.tar", "--shard-samples=2"]
    result = subprocess.run(command, input=content, capture_output=True)
    assert result.returncode == 1 and message in result.stderr and os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WHOLE[:-1024], "truncated"),
        (WHOLE[:5000], "truncated"),
        (gzip.compress(WHOLE)[:-8] + bytes(8), "damaged gzip"),
        (b"PK\3\4" + bytes(999), "a zip file"),
        (tar_bytes([("a.jpg", b"1"), ("a.JPG", b"2")]), "a field of 'a' twice"),
        (tar_bytes([("README", b"")]), "there is no sample"),
    ],
    ids=["end", "data", "checksum", "zip", "twice", "empty"],
)
def test_bad_input_leaves_the_earlier_shards_alone(tmp_path, content, message):
    out = tmp_path / "out"
    shardfeed.write([{"txt": "earlier"}], out / "%d.tar")
    before = contents(out)
    (tmp_path / "in.tar").write_bytes(content)
    assert message in run(
        "pack", tmp_path / "in.tar", "-o", out / "%d.tar", "--overwrite", status=1
    )
    assert contents(out) == before


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("a.tar", "needs one number"),
        ("%s%d.tar", "needs one number"),
        ("%d.tar.gz", ".tar or .tar.zst"),
        ("s3://b/%d.tar", "local files"),
    ],
)
def test_a_wrong_pattern(tmp_path, pattern, message):
    assert message in run("pack", tmp_path, "-o", pattern, status=2)


def test_earlier_shards_are_replaced_only_on_request_and_then_all(tmp_path):
    assert len(shardfeed.write([{"cls": 1}] * 3, tmp_path / "t-%d.tar", shard_samples=1)) == 3
    (tmp_path / "t-notes.tar").touch()
    with pytest.raises(Error, match="exists; choose another name"):
        shardfeed.write(itertools.repeat({"cls": 1}), tmp_path / "t-%d.tar")
    shardfeed.write([{"cls": 2}], tmp_path / "t-%d.tar", overwrite=True)
    assert sorted(contents(tmp_path)) == ["t-0.tar", "t-notes.tar", "t.index"]


def test_the_files_of_other_patterns_stay(tmp_path):
    for pattern in ["a-%04d.tar", "a-%02d.tar", "%d-b.tar", "%d-c.tar", "a-%d-d.tar"]:
        shardfeed.write([{"cls": 1}], tmp_path / pattern, overwrite=True)
    shards = {"a-0000.tar", "a-00.tar", "0-b.tar", "0-c.tar", "a-0-d.tar"}
    assert set(contents(tmp_path)) == shards | {"a.index", "b.index", "c.index", "a-d.index"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_shows_no_shard(tmp_path, number):
    command = [COMMAND, "pack", "-", "-o", tmp_path / "%d.tar", "--shard-samples=1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as packer:
        packer.stdin.write(WHOLE[:-1024])
        packer.stdin.flush()
        wait_until(lambda: list(tmp_path.glob(".*/1.tar")))
        assert "another process" in run(*command[1:], status=2)
        packer.send_signal(number)
    assert os.listdir(tmp_path) == [".shards.partial"] * (number == signal.SIGKILL)
    shardfeed.write([{"cls": 1}], tmp_path / "%d.tar")
    assert sorted(os.listdir(tmp_path)) == ["0.tar", "shards.index"]


def test_write_encodes_what_the_decoders_read(tmp_path):
    values = {
        "txt": "é",
        "cls": 7,
        "json": {"a": [1.5]},
        "mp": [1],
        "x.txt.gz": "z",
        "bin": b"\0",
    }
    array, image = np.arange(6).reshape(2, 3), picture(5, 4)
    more = {
        "npy": array,
        "npz": {"a": array},
        "png": image,
        "b.png": np.asarray(image),
        "gone": None,
    }
    paths = shardfeed.write(
        iter([values | more, {"__key__": 5, "cls": np.int64(1)}]), tmp_path / "a-%4d.tar"
    )
    assert paths == [f"{tmp_path}/a-0000.tar"]
    (ours,) = all_of(paths, shuffle=False, decode="rgb8", collate_fn=list)
    for first, second in [
        ours,
        list(webdataset.WebDataset(paths, shardshuffle=False).decode("rgb8")),
    ]:
        assert {name: first[name] for name in values} == values and "gone" not in first
        assert (first["npy"] == array).all() and (first["npz"]["a"] == array).all()
        assert (first["png"] == np.asarray(image)).all() and (first["b.png"] == first["png"]).all()
        assert (first["__key__"], second["__key__"], second["cls"]) == ("000000000", "5", 1)


@pytest.mark.release_only
def test_write_takes_tensors_from_workers_that_stay(tmp_path):
    import torch

    table = torch.arange(10**5 * 3).reshape(-1, 3)
    image = torch.arange(36, dtype=torch.uint8).reshape(3, 4, 3)
    sample = {"__key__": torch.tensor(3), "pth": table[1], "png": image, "id": "007"}
    source = torch.utils.data.DataLoader([sample], None, num_workers=1, persistent_workers=True)
    paths = shardfeed.write(source, tmp_path / "%d.tar")
    ((key, raw),) = stored(paths)
    assert (key, raw["id"]) == ("3", b"007") and len(raw["pth"]) < 5000
    ((got,),) = all_of(paths, decode="torchrgb8", allow_pickle=True, collate_fn=list)
    assert got["png"].equal(image) and got["pth"].equal(table[1])


def test_write_needs_a_sample(tmp_path):
    with pytest.raises(Error, match="no sample to write"):
        shardfeed.write([], tmp_path / "%d.tar")


def test_write_keeps_neighbours_with_one_key_apart(tmp_path, caplog):
    samples = [{"__key__": "k", "a": b"1"}, {"__key__": "k", "b": b"2", "a": b"3"}]
    assert stored(shardfeed.write(samples, tmp_path / "%d.tar")) == [
        ("k", {"a": b"1"}),
        ("k", {"a": b"3", "b": b"2"}),
    ]
    assert "webdataset does not" in caplog.text


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ((1, 2), "sample 1 must be a dict"),
        ({"__key__": "a"}, "sample 1 has no field"),
        ({"__key__": "a.b", "txt": ""}, "no dot after its last slash"),
        ({"a/b": b""}, "fields have no slash"),
        ({"a": b"", "A": b""}, "differ in more than case"),
        ({"cls": 1.5}, "field 'cls': it cannot be encoded"),
        ({"label": 1}, "takes a str or bytes"),
        ({"jpg": "cat.jpg"}, "takes an image"),
        ({"webp": np.ones((2, 2))}, "uint8, not of float64"),
        ({"__key__": "000000000", "cls": 1}, "none of its fields"),
    ],
)
def test_a_sample_that_cannot_be_written_is_named_and_nothing_appears(tmp_path, sample, message):
    with pytest.raises(Error, match=message):
        shardfeed.write([{"txt": "fine"}, sample], tmp_path / "%d.tar", shard_samples=1)
    assert os.listdir(tmp_path) == []


def test_shards_that_were_packed_by_the_first_version_open():
    assert stored(ROOT / "tests/fixtures/packed-1.tar.zst") == list(SAMPLES.items())
