"""Damaged shards: on_error="skip", and shardfeed verify."""

import gzip
import json
import os
import random
import subprocess
import tarfile

import pytest

from shardfeed import Dataset, Error, Loader
from tests.support.orders import all_of, error_of, joined, steps_of, steps_of_ranks
from tests.support.processes import COMMAND, run
from tests.support.shards import Shards, epoch_of, flat, keys_of

SHUFFLES = [True, "shards", False, "samples"]


def spoil(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x55
    path.write_bytes(data)


def spoil_header(path, name):
    with tarfile.open(path, ignore_zeros=True) as tar:
        spoil(path, tar.getmember(name).offset_data - 510)


@pytest.fixture
def damaged(tmp_path):
    """A valid shard, and one each with a bad header, cut in a sample, and of no bytes."""
    shards = Shards(tmp_path, [100, 100, 100, 0])
    spoil_header(shards.paths[1], "000150.cls")
    with tarfile.open(shards.paths[2]) as tar:
        os.truncate(shards.paths[2], tar.getmember("000290.cls").offset)
    shards.paths[3].write_bytes(b"")
    for number in [150, 151, *range(290, 300)]:
        del shards.samples[f"{number:06d}"]
    return shards


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_only_the_samples_at_damage_are_skipped_and_they_are_counted(damaged, caplog, shuffle):
    with Loader(damaged.at(), 16, shuffle=shuffle, on_error="skip") as loader:
        for epoch in (1, 2):
            damaged.check(epoch_of(loader))
            assert loader.stats()["skipped"] == 4 * epoch  # what is cut off counts as one
    assert all(f"s-00{i}.tar" in caplog.text for i in (1, 2, 3))
    message = error_of(damaged.at(), shuffle=shuffle)
    assert 'on_error="skip"' in message and "shardfeed verify" in message


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.halved
def test_skipping_is_the_same_for_any_ranks_memory_faults_and_knowledge(tmp_path, faulty, seed):
    rng = random.Random(seed)
    shards = Shards(tmp_path, [150, 20, 200])
    for path in shards.paths:
        if seed % 3 == 2:
            path.write_bytes(gzip.compress(path.read_bytes(), 1))
        for _ in range(1 if seed % 3 == 2 else 8):
            spoil(path, rng.randrange(path.stat().st_size // 512) * 512 + 10)
    os.truncate(shards.paths[2], rng.randrange(shards.paths[2].stat().st_size))
    order = {"on_error": "skip", "shuffle": "shards" if seed % 3 else True, "lanes": 4}
    expected = steps_of(shards.at(), 12, **order)
    assert 100 < len(flat(expected)) < 370

    url = shards.at(faulty(tmp_path, "--short-rate 0.3 --error-rate 0.2").url)
    ranks = steps_of_ranks(url, 4, 3, memory="1MiB", **order)
    assert len({len(steps) for steps in ranks}) == 1
    assert joined(ranks) == expected
    with Loader(shards.at(), 12, **order) as loader:
        assert len(loader) == len(expected)  # which makes an index
        batches = iter(loader)
        got, state = [next(batches) for _ in range(5)], loader.state_dict()
    with Loader(shards.at(), 12, memory="2MiB", **order) as loader:
        loader.load_state_dict(state)
        assert flat(keys_of(got + epoch_of(loader))) == [key for key, _ in flat(expected)]


def test_the_ranks_counts_add_up(damaged):
    loaders = [Loader(damaged.at(), 8, rank=r, world_size=3, on_error="skip") for r in range(3)]
    damaged.check(flat(map(epoch_of, loaders)))
    assert sum(loader.stats()["skipped"] for loader in loaders) == 4


@pytest.mark.parametrize("decode", [None, True])
def test_damage_that_came_after_the_index_keeps_its_slot(tmp_path, index_of, caplog, decode):
    shards = Shards(tmp_path, [100, 100])
    dataset = Dataset(shards.at(), index=index_of(shards.at()))
    expected = flat(keys_of(all_of(dataset)))
    spoil_header(shards.paths[1], "000150.cls")
    assert "s-001.tar, at byte" in error_of(dataset, memory="9MiB")
    with Loader(dataset, 16, on_error="skip", decode=decode, memory="8MiB") as loader:
        picks = [p for b in loader for p in zip(b["__key__"], b["__pad__"], strict=True)]
        assert loader.stats()["skipped"] == 1
    assert ["000150" if pad else key for key, pad in picks] == expected
    assert "s-001.tar" in caplog.text


def test_skip_covers_nothing_but_damage(tmp_path, faulty):
    shards = Shards(tmp_path, [50, 50])
    url = shards.at(faulty(tmp_path, "--swap-after 3").url)
    assert "changed during the run" in error_of(url, on_error="skip")
    shards.paths[1].write_bytes(b"PAR1" + bytes(9000))
    assert "a Parquet file" in error_of(shards.at(), on_error="skip")
    shards.paths[1].unlink()
    assert "No such file" in error_of(shards.at(), on_error="skip")


def test_a_run_that_stopped_at_damage_can_go_on_with_skip(damaged):
    urls, order = damaged.paths[:3], {"lanes": 2, "piece_size": 20_000}
    with Loader(urls, 4, **order) as loader:
        got = []
        with pytest.raises(Error, match=r"damaged|truncated"):
            got.extend(iter(loader))
        state = loader.state_dict()
    with Loader(urls, 4, on_error="skip", **order) as loader:
        loader.load_state_dict(state)
        assert got and got + epoch_of(loader) == all_of(urls, 4, on_error="skip", **order)


def test_the_command_skips_too(damaged):
    assert sorted(run("ls", damaged.at(), "--on-error", "skip").decode().split()) == sorted(
        damaged.samples
    )


def test_verify_lists_every_damaged_shard(damaged, nginx):
    packed = gzip.compress(damaged.paths[0].read_bytes())
    (damaged.folder / "s-004.tar").write_bytes(packed)
    (damaged.folder / "s-005.tar").write_bytes(packed)
    spoil(damaged.folder / "s-005.tar", len(packed) - 6)
    url = f"{nginx(damaged.folder).url}/s-{{000..006}}.tar"
    result = subprocess.run([COMMAND, "verify", "--json", url], capture_output=True, text=True)
    assert result.returncode == 1 and "5 of 7 shards" in result.stderr
    expected = [(1, "checksum"), (2, "truncated"), (3, "0 bytes"), (5, "gzip"), (6, "HTTP 404")]
    for line, (shard, cause) in zip(result.stdout.splitlines(), expected, strict=True):
        found = json.loads(line)
        assert found["shard"].endswith(f"s-00{shard}.tar") and cause in found["message"]
        assert found["damaged"] == (shard != 6)


def test_verify_passes_valid_shards(small):
    result = subprocess.run([COMMAND, "verify", small.at()], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")
    assert f"all 5 shards are valid, with {len(small.samples)} samples" in result.stderr
