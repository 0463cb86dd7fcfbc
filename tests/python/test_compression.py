import gzip
import itertools
import json
import os
import random
import signal
import subprocess

import pytest

from shardfeed import Dataset, Loader, Mix
from tests.support import reference
from tests.support.orders import all_of, check_order, error_of, joined, steps_of_ranks
from tests.support.processes import run
from tests.support.shards import Shards, epoch_of, flat, keys_of, rows, tar_bytes

ENDINGS = {"gzip": "gz", "zstd": "zst", "bzip2": "bz2", "xz": "xz", "lz4": "lz4"}
SMALL_WINDOWS = {"lanes": 4, "piece_size": 20_000}


def pack(tool, data):
    return subprocess.run([*tool.split(), "-c"], input=data, capture_output=True, check=True).stdout


def packed(shards, folder, tool, *, ending=None, pack=pack):
    ending = f".{ENDINGS[tool.split()[0]]}" if ending is None else ending
    for path in shards.paths:
        (folder / f"{path.name}{ending}").write_bytes(pack(tool, path.read_bytes()))
    return shards.at(folder) + ending


def files_in(folder):
    return sorted(folder.glob("s-*"))


@pytest.fixture(scope="module")
def large_zstd(large, tmp_path_factory):
    folder = tmp_path_factory.mktemp("zstd")
    packed(large, folder, "zstd")
    return folder


@pytest.mark.parametrize("tool", ENDINGS)
@pytest.mark.parametrize("ending", [None, ""], ids=["named", "unnamed"])
@pytest.mark.halved
def test_the_order_is_that_of_whole_shards(small, tmp_path, nginx, tool, ending):
    url = packed(small, tmp_path, tool, ending=ending)
    url = url.replace(str(tmp_path), nginx(tmp_path).url)
    for settings in [SMALL_WINDOWS, {}]:
        check_order(all_of(url, **settings), small, files_in(tmp_path), **settings)
    # Order 1 does not ask for the stored sizes, so compression changes nothing in it.
    first = {"order": 1, **SMALL_WINDOWS}
    assert all_of(url, **first) == all_of(small.at(), shuffle="shards", **first)
    assert all_of(url, shuffle=False) == all_of(small.at(), shuffle=False)


@pytest.mark.parametrize("tool", ENDINGS)
def test_several_frames_and_padding_after_them(tidy, tmp_path, tool):
    def in_frames(tool, data):
        cuts = [0, 1, 700, 700, len(data) // 2, len(data)]
        return b"".join(pack(tool, data[a:b]) for a, b in itertools.pairwise(cuts)) + bytes(4096)

    url = packed(tidy, tmp_path, tool, pack=in_frames)
    assert all_of(url, shuffle=False) == all_of(tidy.at(), shuffle=False)


def test_other_makers_of_the_same_formats(tidy, tmp_path):
    data = tidy.paths[0].read_bytes()
    with gzip.open(tmp_path / "named.gz", "wb") as file:  # its header has the file's name
        file.write(data)
    (tmp_path / "parallel").write_bytes(pack("pzstd -q", data))
    (tmp_path / "legacy").write_bytes(pack("lz4 -l", data))
    (tmp_path / "long").write_bytes(pack("zstd --long", data))
    for option in ["--gzip", "--zstd", "--xz", "--bzip2", "--lz4"]:
        command = ["bsdtar", option, "-cf", "-", f"@{tidy.paths[0]}"]
        (tmp_path / option).write_bytes(
            subprocess.run(command, capture_output=True, check=True).stdout
        )
    expected = all_of(tidy.paths[0], shuffle=False)
    for path in tmp_path.iterdir():
        assert all_of(path, shuffle=False) == expected, path.name


def test_lz4s_options_and_kinds_of_frames(large, tmp_path):
    data = large.paths[0].read_bytes()  # more than one legacy block of 8 MiB
    skippable = bytes.fromhex("502a4d18") + (3).to_bytes(4, "little") + b"abc"
    tools = ["lz4 -l", "lz4 -BD -B4", "lz4 -BX --no-frame-crc", "lz4 -l"]
    cuts = itertools.pairwise([0, 9 << 20, 10 << 20, 11 << 20, len(data)])
    frames = [pack(tool, data[a:b]) for tool, (a, b) in zip(tools, cuts, strict=True)]
    (tmp_path / "a.tar.lz4").write_bytes(skippable.join(frames) + bytes(10))
    assert all_of(tmp_path / "a.tar.lz4", shuffle=False) == all_of(large.paths[0], shuffle=False)


@pytest.mark.parametrize("tool", ENDINGS)
def test_truncation_and_damage_are_errors(tidy, tmp_path, tool):
    data, path = pack(tool, tidy.paths[0].read_bytes()), tmp_path / "a.tar"
    for end in [len(data) // 2, len(data) - 1]:
        path.write_bytes(data[:end])
        assert error_of(path).startswith(str(path)) and "truncated" in error_of(path)
    path.write_bytes(data[:-9000] + bytes([data[-9000] ^ 1]) + data[-8999:])
    assert error_of(path).startswith(str(path)) and "damaged" in error_of(path)


@pytest.mark.parametrize("tool", ENDINGS)
def test_a_damaged_second_frame_is_not_taken_for_the_end(tidy, tmp_path, tool):
    first, second = (pack(tool, path.read_bytes()) for path in tidy.paths[:2])
    (tmp_path / "a.tar").write_bytes(first + second)
    assert all_of(tmp_path / "a.tar", shuffle=False) == all_of(tidy.paths[:2], shuffle=False)
    (tmp_path / "a.tar").write_bytes(first + b"?" + second[1:])
    assert "damaged" in error_of(tmp_path / "a.tar")


def test_gzips_crc_is_checked(tidy, tmp_path):
    data = gzip.compress(tidy.paths[0].read_bytes())
    (tmp_path / "a.tgz").write_bytes(data[:-8] + bytes([data[-8] ^ 1]) + data[-7:])
    assert "damaged gzip data: it fails its CRC" in error_of(tmp_path / "a.tgz")


@pytest.mark.parametrize("end", [100, 512, 1100, 1536, 2000, 2560, 3072 + 100, 0])
def test_a_valid_frame_around_a_cut_tar(tmp_path, end):
    data = tar_bytes([("a.x", bytes(1000)), ("b.x", b"1"), ("c" * 150 + ".x", b"2")], form=2)
    (tmp_path / "a.tgz").write_bytes(gzip.compress(data[:end]))
    message = error_of(tmp_path / "a.tgz")
    assert "a.tgz: " in message and ("truncated" in message or "not a tar" in message)


def test_a_window_past_the_limit(tidy, tmp_path):
    (tmp_path / "a.tzst").write_bytes(pack("zstd --long=31", tidy.paths[0].read_bytes()))
    assert "limit of 128 MiB" in error_of(tmp_path / "a.tzst")


@pytest.mark.parametrize(
    "settings",
    [
        {"lanes": 4, "piece_size": 500_000},
        {"lanes": 4, "piece_size": 500_000, "epoch_size": 3200},
        {"lanes": 8, "piece_size": 2**20, "memory": "4MiB"},
        {"lanes": 8, "piece_size": 2**20, "memory": "4MiB", "order": 1},
        {"lanes": 256, "memory": "16MiB"},
        {"shuffle": False},
    ],
    ids=str,
)
@pytest.mark.release_only
@pytest.mark.halved
def test_each_byte_is_fetched_once_whatever_the_memory(large, large_zstd, nginx, reactor, settings):
    url = large.at(nginx(large_zstd).url) + ".zst"
    with Loader(url, 16, **settings) as loader:
        batches, stats = epoch_of(loader), loader.stats()
    order = {name: value for name, value in settings.items() if name != "memory"}
    check_order(batches, large, files_in(large_zstd), **order)
    command = [
        f"--{name.replace('_', '-')}={str(value).lower().replace('mib', 'MiB')}"
        for name, value in settings.items()
    ]
    fetched = json.loads(run("bench", url, "--json", "--batch-size=16", *command))["bytes_fetched"]
    assert fetched < (1.02 if "epoch_size" not in settings else 1.5) * large.total_bytes
    assert stats["retries"] == 0


def test_samples_that_outgrow_their_room(tmp_path):
    rng = random.Random(0)
    sizes = [100] * 400 + [rng.choice([100, 300_000]) for _ in range(200)]
    (tmp_path / "a.tar").write_bytes(
        tar_bytes((f"{i}.x", bytes([i % 256]) * n) for i, n in enumerate(sizes))
    )
    (tmp_path / "a.tgz").write_bytes(gzip.compress((tmp_path / "a.tar").read_bytes(), 1))
    for settings in [{}, {"lanes": 1, "piece_size": 512}]:
        assert all_of(tmp_path / "a.tgz", **settings) == all_of(
            tmp_path / "a.tar", shuffle="shards", **settings
        )


@pytest.mark.parametrize("order", [1, 2])
def test_ranks_resume_and_an_index(small, tmp_path, index_of, order):
    url, settings = packed(small, tmp_path, "gzip"), {"order": order, **SMALL_WINDOWS}
    whole = reference.Order(files_in(tmp_path), **settings).batches(12)
    for source in [url, Dataset(url, index=index_of(url))]:
        assert joined(steps_of_ranks(source, 4, 3, **settings)) == whole
        with Loader(source, 12, **settings) as loader:
            first = list(itertools.islice(loader, 37))
            state = loader.state_dict()
        with Loader(source, 12, **SMALL_WINDOWS) as loader:
            loader.load_state_dict(state)
            assert keys_of(first + epoch_of(loader)) == [[key for key, _ in step] for step in whole]
            assert len(loader) == len(whole)


def test_single_samples(small, tmp_path, caplog):
    url = packed(small, tmp_path, "zstd")
    assert all_of(url, shuffle="samples") == all_of(small.at(), shuffle="samples")
    assert "unpacked whole" in caplog.text
    assert Dataset(url).sample(777) == Dataset(small.at()).sample(777)


def test_a_mix_decides_for_each_dataset(small, tidy, tmp_path):
    mix = Mix([Dataset(small.at()), Dataset(packed(tidy, tmp_path, "zstd"))], [1, 1])
    keys = flat(keys_of(all_of(mix, epoch_size=400)))
    assert len(keys) == 400 and len(set(keys) & set(tidy.samples)) > 100


def test_a_compressed_shard_that_hides_among_plain_ones(tmp_path, index_of, caplog):
    shards = Shards(tmp_path, [200, 200, 200])
    shards.paths[1].write_bytes(gzip.compress(shards.paths[1].read_bytes(), 0))  # headers show
    batches = all_of(shards.at(), **SMALL_WINDOWS)
    shards.check(batches)
    assert "is not named so" in caplog.text
    assert all_of(Dataset(shards.at(), index=index_of(shards.at())), **SMALL_WINDOWS) == batches


@pytest.mark.kills_server
def test_faults_and_a_dead_server_change_nothing(small, tmp_path, faulty):
    packed(small, tmp_path, "xz")
    url = small.at(faulty(tmp_path, "--reset-rate .2 --error-rate .2").url) + ".xz"
    batches = []
    with Loader(url, 4, **SMALL_WINDOWS, memory="1MiB") as loader:
        for batch in loader:
            batches.append(batch)
            if len(batches) == 50:
                os.kill(loader.stats()["server_pid"], signal.SIGKILL)
    check_order(batches, small, files_in(tmp_path), 4, **SMALL_WINDOWS)


@pytest.mark.parametrize("tool", ["zstd", "bzip2"])
def test_closing_and_seeking_while_it_decodes(small, tmp_path, tool):
    url = packed(small, tmp_path, tool)
    order = reference.Order(files_in(tmp_path), order=2, **SMALL_WINDOWS)
    with Loader(url, 8, **SMALL_WINDOWS) as loader:
        for epoch in range(8):
            loader.set_epoch(epoch)
            batch, keys = next(iter(loader)), [key for key, _ in order.batches(8, epoch=epoch)[0]]
            assert batch["__key__"] == keys
            assert batch["bin"] == [small.samples[key]["bin"] for key in keys]


def spoil(data, at):
    return data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """Its samples hardly compress, so a flipped bit most often fails nothing but the checksum."""
    return Shards(tmp_path_factory.mktemp("noise"), [80, 80], sizes=(9000, 11_000))


@pytest.mark.parametrize("tool", ENDINGS)
def test_skip_leaves_out_all_samples_of_a_bad_frame(noise, tmp_path, caplog, tool):
    data, path = pack(tool, noise.paths[0].read_bytes()), tmp_path / "a.tar"
    expected = all_of(noise.paths[1], shuffle=False)
    rng = random.Random(0)
    for at in [*rng.sample(range(100, len(data)), 5), len(data) - 6]:
        path.write_bytes(spoil(data, at))
        batches = all_of([path, noise.paths[1]], shuffle=False, on_error="skip")
        for row in rows(batches):
            assert row["bin"] == noise.samples[row["__key__"]]["bin"], at
        assert batches == expected or at == len(data) - 6
    assert f"damage in {path}" in caplog.text


@pytest.mark.halved
@pytest.mark.parametrize("tool", ["gzip", "zstd", "xz"])
@pytest.mark.parametrize(
    "settings",
    [SMALL_WINDOWS, {"shuffle": False, "memory": "1MiB"}, {"shuffle": "samples"}],
    ids=str,
)
def test_skip_keeps_the_frames_before_a_bad_one_and_counts_its_samples(
    noise, tmp_path, tool, settings
):
    first, second = (pack(tool, path.read_bytes()) for path in noise.paths)
    checksum_at = {"gzip": -6, "zstd": -2, "xz": -30}[tool]
    (tmp_path / "a.tar").write_bytes(first + spoil(second, len(second) + checksum_at))
    sources = [tmp_path / "a.tar"] + [f"pipe:cat {tmp_path}/a.tar"] * ("lanes" in settings)
    for source in sources:
        with Loader(source, 8, on_error="skip", **settings) as loader:
            assert sorted(flat(keys_of(epoch_of(loader)))) == list(noise.samples)[:80]
            # zstd withholds the last step's output when the checksum fails.
            assert loader.stats()["skipped"] in (range(68, 81) if tool == "zstd" else [80])


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("settings", [{}, SMALL_WINDOWS, {"shuffle": "samples"}], ids=str)
def test_an_index_does_not_hide_a_bad_checksum(noise, tmp_path, index_of, on_error, settings):
    path = tmp_path / "a.tar.gz"
    data = gzip.compress(noise.paths[0].read_bytes() + bytes(9216), 0)
    path.write_bytes(data)
    dataset = Dataset(path, index=index_of(path))
    path.write_bytes(spoil(data, data.index(noise.samples["000040"]["bin"][:20]) + 9))
    assert "damaged gzip data" in error_of(dataset, on_error=on_error, **settings)


def test_a_bad_frame_that_looks_like_no_tar_is_damage(noise, tmp_path):
    data = gzip.compress(noise.paths[0].read_bytes(), 0)
    (tmp_path / "a.tgz").write_bytes(data.replace(b"././@PaxHeader", b"garbled text\n\n", 1))
    batches = all_of([tmp_path / "a.tgz", noise.paths[1]], shuffle=False, on_error="skip")
    assert batches == all_of(noise.paths[1], shuffle=False)
    (tmp_path / "a.tgz").write_bytes(gzip.compress(b"valid text\n" * 100))
    assert "it is text" in error_of(tmp_path / "a.tgz", on_error="skip")
