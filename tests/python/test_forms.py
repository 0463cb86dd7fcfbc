"""The same samples, saved by real tools in every way that they have."""

import gzip
import io
import os
import subprocess
import tarfile

import pytest
import webdataset

from shardfeed import Dataset, Loader
from tests.support.orders import all_of, error_of
from tests.support.processes import COMMAND, run
from tests.support.shards import rows, tar_bytes

CUT = {"piece_size": 2048, "lanes": 4}
SHORT_KEYS = [f"d.v1/{i:03d}" for i in range(30)] + ["ü 日本/a b", os.fsdecode(b"latin\xe9")]
LONG_KEYS = ["deep/" * 30 + "x", "n" * 200]
CLUTTER = ["README", "d.v1/README.md", "d.v1/.DS_Store", "d.v1/._005.JPG", "__MACOSX/d.v1/._a.jpg"]


def fields_of(key):
    return {"cls": os.fsencode(key), "empty": b"", "jpg": os.fsencode(key) * 90}


def samples_of(source, **settings):
    return sorted(
        (
            row["__key__"],
            {name: data for name, data in row.items() if name[0] != "_" and data is not None},
        )
        for row in rows(all_of(source, **settings))
    )


def make_tree(folder, keys):
    files = {
        f"{key}.{name.replace('jpg', 'JPG')}": data
        for key in keys
        for name, data in fields_of(key).items()
    }
    for name, data in (files | dict.fromkeys(CLUTTER, b"clutter")).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return sorted(f"./{path.relative_to(folder)}" for path in folder.rglob("*"))


def with_program(program, form):
    def write(path, folder, names):
        command = [program, "-cf", path, f"--format={form}", "--no-recursion", "--null", "-T", "-"]
        listed = b"\0".join(map(os.fsencode, names))
        environment = os.environ | {"LC_ALL": "C.UTF-8"}
        subprocess.run(
            command, input=listed, cwd=folder, env=environment, check=True, capture_output=True
        )

    return write


def with_tarfile(form):
    def write(path, folder, names):
        with tarfile.open(path, "w", format=form) as tar:
            for name in names:
                tar.add(folder / name, name, recursive=False)

    return write


WRITERS = {
    **{
        f"tar-{form}": with_program("tar", form) for form in ["ustar", "pax", "gnu", "oldgnu", "v7"]
    },
    **{f"bsdtar-{form}": with_program("bsdtar", form) for form in ["ustar", "pax", "gnutar", "v7"]},
    "tarfile-ustar": with_tarfile(tarfile.USTAR_FORMAT),
    "tarfile-pax": with_tarfile(tarfile.PAX_FORMAT),
    "tarfile-gnu": with_tarfile(tarfile.GNU_FORMAT),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_each_writer_gives_the_same_samples(tmp_path, writer):
    keys = SHORT_KEYS + {"v7": [], "ustar": LONG_KEYS[:1]}.get(writer.split("-")[1], LONG_KEYS)
    path = tmp_path / "a.tar"
    WRITERS[writer](path, tmp_path / "tree", make_tree(tmp_path / "tree", keys))
    expected = sorted((f"./{key}", fields_of(key)) for key in keys)
    assert samples_of(path, **CUT) == samples_of(path, shuffle=False) == expected
    for locale in ["C", "C.UTF-8"]:
        listed = run("ls", path, env=os.environ | {"LC_ALL": locale}).splitlines()
        assert sorted(listed) == sorted(os.fsencode(key) for key, _ in expected)


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_webdatasets_writer_and_reader_agree_with_it(tmp_path, name):
    path = str(tmp_path / name)
    with webdataset.TarWriter(path) as writer:
        for key in SHORT_KEYS + LONG_KEYS + SHORT_KEYS[:5]:
            writer.write({"__key__": key, **fields_of(key), "seg.png": b"mask"})
    theirs = [
        (sample["__key__"], {name: data for name, data in sample.items() if name[0] != "_"})
        for sample in webdataset.WebDataset(path, shardshuffle=False)
    ]
    assert len(theirs) == 39
    assert samples_of(path, **CUT) == sorted(theirs, key=lambda sample: sample[0])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_concatenated_tars_inner_tars_repeated_keys_and_an_empty_shard(tmp_path, pack):
    inner = tar_bytes((f"inner{i}.x", b"1") for i in range(9))
    one = [(f"{i % 3}.{field}", inner) for i in range(12) for field in ["tar", "x"]]
    same_key = [("k.x", b"1"), ("k.y", b"2")] * 3
    (tmp_path / "0.tar").write_bytes(pack(tar_bytes(one) + bytes(9216)) + pack(tar_bytes(same_key)))
    (tmp_path / "1.tar").write_bytes(pack(bytes(10240)))
    (tmp_path / "2.tar").write_bytes(pack(tar_bytes(same_key)))
    found = rows(all_of(tmp_path, **CUT))
    assert sorted(row["__key__"] for row in found) == sorted("012" * 4 + "k" * 6)
    assert all(row["tar"] == inner if row["__key__"] != "k" else row["y"] == b"2" for row in found)


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_a_member_over_8_gib(tmp_path, index_of, form):
    """Reading it would take that much memory, so it is only measured and stepped over."""
    member = tarfile.TarInfo("big.video")
    member.size = 2**33 + 512
    with open(tmp_path / "a.tar", "wb") as file:
        file.write(tar_bytes([("a.x", b"1")])[:-1024] + member.tobuf(form))
        file.seek(member.size, io.SEEK_CUR)
        file.write(tar_bytes([("b.x", b"2")]))
    dataset = Dataset(tmp_path / "a.tar", index=index_of(tmp_path / "a.tar"))
    assert len(Loader(dataset, 1)) == 3 and dataset.sample(2) == {"__key__": "b", "x": b"2"}
    assert "a batch of 8192.00 MiB" in error_of(
        tmp_path / "a.tar", 1, shuffle=False, memory="64MiB"
    )
    skipping = Dataset(tmp_path / "a.tar", fields=["x"], on_missing_field="skip")
    assert samples_of(skipping, memory="64MiB") == [("a", {"x": b"1"}), ("b", {"x": b"2"})]


@pytest.mark.parametrize(
    "settings", [{}, CUT, {"shuffle": "shards", **CUT}, {"shuffle": False}], ids=str
)
@pytest.mark.parametrize("count", [2, 500])
def test_members_that_are_not_adjacent(tmp_path, settings, count):
    names = [f"{i}.{field}" for field in ["jpg", "cls"] for i in range(count)]
    path = tmp_path / "a.tar"
    path.write_bytes(tar_bytes((name, b"data") for name in names))
    message = error_of(path, **settings)
    assert message.startswith(str(path)) and "not adjacent" in message and "--sort=name" in message
    assert "not adjacent" in run("index", path, "-o", tmp_path / "index", status=1)


def test_a_key_may_have_other_fields_in_another_shard(tmp_path):
    (tmp_path / "0.tar").write_bytes(tar_bytes([("a.jpg", b"1")]))
    (tmp_path / "1.tar").write_bytes(tar_bytes([("a.png", b"2")]))
    assert len(rows(all_of(tmp_path))) == 2


@pytest.mark.parametrize("program", ["tar", "bsdtar"])
@pytest.mark.parametrize(
    ("make", "cause"),
    [(os.link, "is a link"), (os.symlink, "is a link"), (None, "is a sparse file")],
)
def test_a_link_or_a_sparse_file_for_a_field(tmp_path, program, make, cause):
    (tmp_path / "a.jpg").write_bytes(b"1")
    if make:
        make(tmp_path / "a.jpg", tmp_path / "b.jpg")
    else:
        with open(tmp_path / "b.jpg", "wb") as file:
            file.seek(2**20)
            file.write(b"1")
    options = ["--sparse"] if program == "tar" else []
    subprocess.run([program, *options, "-cf", "a.tar", "a.jpg", "b.jpg"], cwd=tmp_path, check=True)
    message = error_of(tmp_path / "a.tar")
    assert "b.jpg" in message and cause in message and "make the shard" in message


def test_a_dot_in_a_name_explains_itself(tmp_path):
    (tmp_path / "a.tar").write_bytes(tar_bytes([("Track 2.0.mp3", b""), ("Track 2.0.json", b"")]))
    message = error_of(Dataset(tmp_path / "a.tar", fields=["mp3"]))
    assert "sample 'Track 2'" in message and "only 0.mp3, 0.json" in message


@pytest.mark.parametrize("form", ["gnu", "oldgnu", "pax"])
@pytest.mark.parametrize("regions", [2, 5, 60])
def test_a_sparse_file_outside_any_sample_is_passed_over(tmp_path, form, regions):
    """In GNU's old form, the map of more than four regions has blocks of its own."""
    with open(tmp_path / "disk", "wb") as file:
        for region in range(regions):
            file.seek(region * 2**16)
            file.write(b"1" * 600)
    names = [f"{i}.x" for i in range(8)]
    for name in names:
        (tmp_path / name).write_text(name)
    command = ["tar", "--sparse", f"--format={form}", "-cf", "a.tar", *names[:4], "disk"]
    subprocess.run([*command, *names[4:]], cwd=tmp_path, check=True)
    path = tmp_path / "a.tar"
    assert path.stat().st_size < (tmp_path / "disk").stat().st_size
    expected = [(name[0], {"x": name.encode()}) for name in names]
    for settings in [{"piece_size": 512}, {"shuffle": False}, {"shuffle": "samples"}]:
        assert samples_of(path, **settings) == expected
    run("pack", path, "-o", tmp_path / "out/%d.tar")
    assert samples_of(tmp_path / "out/0.tar") == expected


def test_fields_that_differ_only_in_case_are_an_error(tmp_path):
    names = [f"{i}.txt" for i in range(50)] + ["a.K.txt", "a.cls", "a.k.txt", "b.txt"]
    path = tmp_path / "a.tar"
    path.write_bytes(tar_bytes((name, b"1") for name in names))
    output = tmp_path / "out/%d.tar"
    piped = subprocess.run(
        [COMMAND, "pack", "-", "-o", output], input=path.read_bytes(), capture_output=True
    )
    assert piped.returncode == 1
    messages = [
        *(error_of(path, **each) for each in [CUT, {"shuffle": False}, {"on_error": "skip"}]),
        run("index", path, "-o", tmp_path / "index", status=1),
        run("pack", path, "-o", output, status=1),
        piped.stderr.decode(),
    ]
    assert all("'a.K.txt'" in message and "'a.k.txt'" in message for message in messages)
