"""Zeros that an interrupted download leaves, and those that valid tars have."""

import gzip
import os
import random
import subprocess
import tarfile

import pytest

from shardfeed import Dataset, Loader
from tests.support import reference
from tests.support.orders import all_of, error_of
from tests.support.processes import COMMAND, run
from tests.support.shards import Shards, epoch_of, flat, keys_of, rows, tar_bytes

MIB = 2**20
MODES = [
    {},
    {"lanes": 4, "piece_size": 50_000},
    {"shuffle": "shards", "lanes": 2, "piece_size": 50_000},
    {"shuffle": False, "memory": "2MiB"},
    {"shuffle": "samples"},
]


def overwrite(path, start, end):
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(bytes(end - start))


def members_of(path):
    with tarfile.open(path) as tar:
        return {member.name: member for member in tar}


def other_forms(path):
    packed = path.with_name(f"{path.name}.gz")
    packed.write_bytes(gzip.compress(path.read_bytes(), 1))
    return [packed, f"pipe:cat {path}"]


# The first sample that is touched, whether the zeros start inside its data, and the first sample
# that they leave whole. A sample takes about 22 kB.
ZEROS = {
    "long tail": (50, True, None),
    "long tail from a header": (50, False, None),
    "tail of 2 MB from a header": (210, False, None),
    "tail of 200 kB": (290, True, None),
    "long hole": (20, False, 280),
    "hole of 200 kB": (100, True, 110),
}


@pytest.fixture(params=ZEROS)
def zeroed(request, tmp_path):
    """A shard with zeros, whose `samples` are those that lie clear of them."""
    first, is_inside, end = ZEROS[request.param]
    shards = Shards(tmp_path, [300], sizes=(19_000, 20_000), with_class=False)
    (path,) = shards.paths
    members = list(members_of(path).values())
    start = members[first].offset_data + 7001 if is_inside else members[first + 1].offset
    overwrite(path, start, members[end].offset if end else path.stat().st_size)
    for number in range(first, end + 1 if end else 300):
        del shards.samples[f"{number:06d}"]
    return shards


@pytest.mark.halved
def test_zeros_are_damage_in_every_mode(zeroed):
    (path,) = zeroed.paths
    cases = [(path, mode) for mode in MODES] + [(form, {}) for form in other_forms(path)]
    for source, mode in cases:
        message = error_of(source, **mode)
        assert "zeros follow" in message and 'on_error="skip"' in message, (source, mode)
        with Loader(source, 16, on_error="skip", **mode) as loader:
            zeroed.check(epoch_of(loader))
            assert loader.stats()["skipped"] > 0


def test_the_commands_refuse_zeros(zeroed, tmp_path):
    (path,) = zeroed.paths
    result = subprocess.run([COMMAND, "verify", "--json", path], capture_output=True, text=True)
    assert result.returncode == 1 and '"damaged": true' in result.stdout
    assert "zeros follow" in run("index", path, "-o", tmp_path / "index", status=1)
    assert "zeros follow" in run("pack", path, "-o", tmp_path / "out/%d.tar", status=1)


@pytest.mark.parametrize("mode", [*MODES, {"memory": "1MiB", "batch_size": 4}], ids=str)
@pytest.mark.parametrize("zero_bytes", [1, 7001])
@pytest.mark.halved
def test_with_an_older_index_no_sample_is_delivered_half_zeroed(
    tmp_path, index_of, mode, zero_bytes
):
    shards = Shards(tmp_path, [200], sizes=(19_000, 20_000), with_class=False)
    (path,) = shards.paths
    dataset = Dataset(path, index=index_of(path))
    members = list(members_of(path).values())
    for first in range(10, 90, 4):  # some of them end a window
        end = members[first].offset_data + members[first].size
        overwrite(path, end - zero_bytes, members[first + 2].offset)
        del shards.samples[f"{first:06d}"], shards.samples[f"{first + 1:06d}"]
    shards.check(all_of(dataset, on_error="skip", **mode))
    assert "ends in zeros" in error_of(dataset, 1, shuffle=False)


@pytest.mark.parametrize("size", [300_000, 3_000_000, 30_000_000])
def test_a_download_that_never_began(tidy, tmp_path, size):
    (tmp_path / "a.tar").touch()
    os.truncate(tmp_path / "a.tar", size)
    assert "zeros follow" in error_of([tidy.paths[0], tmp_path / "a.tar"])


def write_with_tar(folder, name, blocks, make_data):
    folder.mkdir(exist_ok=True)
    names = [f"{name}{i:02d}.bin" for i in range(40)]
    for member in names:
        (folder / member).write_bytes(make_data())
    command = ["tar", "-b", str(blocks), "-cf", "-", *names]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout


@pytest.mark.parametrize("content", ["random", "zeros", "ends in zeros"])
@pytest.mark.parametrize("blocks", [[2048], [20, 2048, 1, 1000, 2048], [7, 8192, 4096]], ids=str)
@pytest.mark.halved
def test_record_padding_and_joints_are_valid(tmp_path, content, blocks):
    rng = random.Random(0)
    filled = {"random": 5000, "zeros": 0, "ends in zeros": 100}[content]
    path = tmp_path / "a.tar"
    path.write_bytes(
        b"".join(
            write_with_tar(
                tmp_path / "files", f"{i}-", each, lambda: rng.randbytes(filled).ljust(5000, b"\0")
            )
            for i, each in enumerate(blocks)
        )
    )
    for mode in MODES:
        order = reference.Order([path], order=2, **{k: v for k, v in mode.items() if k != "memory"})
        expected = [key for key, _ in flat(order.batches(16))]
        assert len(expected) == 40 * len(blocks)
        assert flat(keys_of(all_of(path, **mode))) == expected
        assert flat(keys_of(all_of(path, on_error="skip", **mode))) == expected
    for form in other_forms(path):
        assert all_of(form, **MODES[2]) == all_of(path, **MODES[2])
    run("pack", path, "-o", tmp_path / "out/%d.tar")


def test_a_large_member_of_zeros_is_valid(tmp_path, index_of):
    members = [("a.x", b"1"), ("b.x", bytes(6 * MIB)), ("c.x", b"2"), ("d.x", bytes(5 * MIB))]
    path = tmp_path / "a.tar"
    path.write_bytes(tar_bytes(members))
    for source in [path, Dataset(path, index=index_of(path))]:
        found = rows(all_of(source, piece_size=MIB))
        assert sorted((f"{row['__key__']}.x", row["x"]) for row in found) == members
