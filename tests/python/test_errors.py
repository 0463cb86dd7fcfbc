import gzip
import os
import tarfile

import pytest

import shardfeed
from shardfeed import Dataset, Loader
from tests.support.nginx import free_port
from tests.support.orders import error_of
from tests.support.processes import ROOT
from tests.support.shards import Shards, epoch_of, flat, keys_of, tar_bytes

SHUFFLES = [True, "shards", False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"batch_size": 2**31}, "batch_size must be from 1 to"),
        ({"rank": 4, "world_size": 4}, "rank must be from 0 to 3"),
        ({"rank": -1, "world_size": 4}, "rank must be at least 0"),
        ({"rank": 0, "world_size": 0}, "world_size must be at least 1"),
        ({"seed": 2**64}, "seed must be below"),
        ({"lanes": 100}, "lanes must be a power of two"),
        ({"shuffle": "yes"}, "shuffle must be one of"),
        ({"tail": "wrap"}, "tail must be one of"),
        ({"tail": "exact", "drop_last": True}, "contradicts"),
        ({"epoch_size": 0}, "epoch_size must be at least 1"),
        ({"piece_size": 100}, "piece_size in bytes must be from 512"),
        ({"memory": "lots"}, "memory: 'lots' is not a size"),
        ({"memory": "1kB"}, "memory in bytes must be from"),
        ({"max_requests": 0}, "max_requests must be at least 1"),
        ({"stall_timeout": float("nan")}, "stall_timeout must be a positive number"),
    ],
)
def test_an_impossible_setting_is_named_at_once(small, settings, message):
    with pytest.raises(shardfeed.Error, match=message):
        Loader(small.at(), **{"batch_size": 8, **settings})


@pytest.mark.parametrize(
    ("urls", "message"),
    [
        ([], "names no shard"),
        ("", "URL is empty"),
        (None, "urls must be strings"),
        ({"a.tar", "b.tar"}, "sorted(urls)"),
        ("a\0.tar", "NUL"),
        ("htp://127.0.0.1/a.tar", "htp://127.0.0.1/a.tar: unsupported URL scheme"),
        ("http:/a.tar", "not a valid URL"),
        ("http://127.0.0.1:99999/a.tar", "host or port is malformed"),
        ("http://127.0.0.1/a.tar\r\nX: y", "control character"),
        ("a-{000..009.tar", "never closed"),
        ("{0..9999999999}.tar", "at most 1000000 shards"),
        pytest.param("{0..99}" + "{" * 8000 + "}" * 8000, "too intricate", id="nested"),
        ("${NOWHERE}/a.tar", "WDS_NOWHERE is not set"),
        ("/no/such/shard.tar", "/no/such/shard.tar: No such file"),
        (str(ROOT / "sampler"), "sampler/: the folder has no shard"),
    ],
)
def test_a_wrong_url(urls, message):
    assert message in error_of(urls)


def test_a_header_cannot_split_a_request(small):
    message = error_of(Dataset(small.at(), headers={"Token": "secret\r\nX: y"}))
    assert "Token holds a line break" in message
    assert "secret" not in message


def test_a_bad_reactor_name(small, monkeypatch):
    monkeypatch.setenv("SHARDFEED_IO", "kqueue")
    assert "SHARDFEED_IO must be io_uring or epoll" in error_of(small.at())


def test_a_404_names_the_first_missing_shard_and_no_credentials(small, nginx, reactor):
    base = nginx(small.folder).url
    url = base.replace("//", "//me:secret@") + "/s-{000..400}.tar?token=secret"
    assert error_of(url).startswith(f"{base}/s-005.tar: HTTP 404")


def test_a_401(small, faulty):
    assert "s-000.tar: HTTP 401" in error_of(small.at(faulty(small.folder, "--token t").url))


def test_a_host_that_never_answered_fails_long_before_retry_timeout():
    url = f"http://127.0.0.1:{free_port()}/a.tar"
    message = error_of(url)
    assert message.startswith(url)
    assert "connect" in message.lower()


def test_a_host_that_keeps_failing(small, faulty):
    message = error_of(small.at(faulty(small.folder, "--error-rate 1").url), retry_timeout=0.5)
    assert "s-000.tar" in message and "(retry_timeout): HTTP " in message


def test_a_web_page_in_place_of_a_shard(small, faulty):
    message = error_of(small.at(faulty(small.folder, "--html-rate 1").url))
    assert "s-000.tar" in message and "HTML page" in message


def test_a_shard_that_changes_during_the_run(small, faulty):
    assert "changed during the run" in error_of(
        small.at(faulty(small.folder, "--swap-after 30").url)
    )


def test_a_redirect_loop_and_a_redirect_to_a_file(small, nginx):
    rules = "location /loop { return 302 /loop; } location /file { return 302 file:///dev/null; }"
    base = nginx(small.folder, directives=rules).url
    assert "redirected more than 10 times" in error_of(f"{base}/loop")
    assert "not to an http or https URL" in error_of(f"{base}/file")


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty (0 bytes)"),
        (b"hello\n", "not a tar file"),
        (bytes(range(1, 256)) * 2000, "not a tar file"),
        (gzip.compress(b"PAR1" + bytes(range(1, 256)) * 9), "a Parquet file"),
        (b"PAR1" + bytes(9000), "a Parquet file; a dataset has one format"),
        (b"PK\3\4" + bytes(9000), "a zip file; unpack"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=["empty", "text", "binary", "compressed-parquet", "parquet", "zip", "lfs"],
)
def test_a_file_that_is_no_tar(tmp_path, nginx, shuffle, content, cause):
    shards = Shards(tmp_path, [50, 50, 50])
    shards.paths[1].write_bytes(content)
    message = error_of(shards.at(nginx(tmp_path).url), shuffle=shuffle)
    assert "s-001.tar" in message and cause in message


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("place", ["data", "header", "after pax", "member", "sample", "end blocks"])
def test_a_truncated_shard(tmp_path, shuffle, place):
    shards = Shards(tmp_path, [100, 200], sizes=(1000, 2000))
    with tarfile.open(shards.paths[1]) as tar:
        members = tar.getmembers()
    size = {
        "data": members[300].offset_data + 600,
        "header": members[300].offset + 100,
        "after pax": members[300].offset_data - 512,
        "member": members[301].offset,
        "sample": members[300].offset,
        "end blocks": members[-1].offset_data + 512,
    }[place]
    os.truncate(shards.paths[1], size)
    assert f"s-001.tar: truncated: it ends at byte {size}" in error_of(shards.at(), shuffle=shuffle)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_damaged_header_stops_the_loader_until_it_is_mended(tmp_path, shuffle):
    shards = Shards(tmp_path, [100, 200])
    good = shards.paths[1].read_bytes()
    at = good.index(b"000250.bin")
    shards.paths[1].write_bytes(good[:at] + b"X" + good[at + 1 :])
    loader = Loader(shards.at(), 8, shuffle=shuffle)
    with pytest.raises(shardfeed.Error, match=f"s-001.tar: damaged.* byte {at} fails its checksum"):
        epoch_of(loader)
    shards.paths[1].write_bytes(good)
    shards.check(loader)


@pytest.mark.parametrize("epoch_size", [None, 10])
def test_an_empty_dataset(tmp_path, epoch_size):
    shards = Shards(tmp_path, [0, 0])
    shards.paths[1].write_bytes(tar_bytes([("README", b"nothing here")]))
    message = error_of(shards.at(), epoch_size=epoch_size)
    assert "dataset is empty" in message and "s-000.tar" in message


def test_a_link_is_not_dropped_silently(tmp_path):
    link = tarfile.TarInfo("b.jpg")
    link.type, link.linkname = tarfile.LNKTYPE, "a.jpg"
    (tmp_path / "a.tar").write_bytes(
        tar_bytes([("a.jpg", b"1")])[:-1024] + link.tobuf() + bytes(1024)
    )
    assert "'b.jpg' at byte 1024 is a link" in error_of(tmp_path / "a.tar")


def test_later_members_that_are_tars_name_what_works(tmp_path, index_of):
    inner = tar_bytes([(f"inner{i}.txt", b"x") for i in range(20)])
    # They lie out of reach of the inspection at the start.
    members = [(f"{i}.tar", inner if 400 <= i < 460 else bytes(20_000)) for i in range(500)]
    (tmp_path / "a.tar").write_bytes(tar_bytes(members))
    path = tmp_path / "a.tar"
    assert 'an index, or use shuffle="shards"' in error_of(path)
    indexed = shardfeed.Dataset(path, index=index_of(path))
    for loader in (Loader(path, 8, shuffle="shards"), Loader(indexed, 8)):
        assert sorted(map(int, flat(keys_of(loader)))) == list(range(500))


def test_a_batch_that_cannot_fit_names_a_memory_that_works(large):
    message = error_of(large.at(), 200, memory="2MiB")
    assert "no room for a batch" in message
    large.check(Loader(large.at(), 200, memory=message.split('memory="')[1].split('"')[0]))
