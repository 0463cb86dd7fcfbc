"""Shards that are rewritten to the same size, during a run or between two."""

import itertools
import os
import random
import time
from email.utils import formatdate

import pytest

from shardfeed import Error, Loader
from tests.support.orders import all_of, error_of, read_and_compare
from tests.support.shards import Shards, epoch_of, tar_bytes
from tests.support.stand_ins import Server, files_of, ranged

TIGHT = {"lanes": 2, "piece_size": "64KiB", "memory": "1MiB"}
NO_ETAG = "etag off;"
WEAK_ETAG = "etag off; add_header ETag 'W/\"same\"';"
LONG_AGO = 1_600_000_000


def tokens(folder, seed, counts=(600, 600), mtime=None):
    """Shards with the same names, sizes and headers for every seed. Each appears in one step."""
    shards = Shards(folder / "new", counts, sizes=(2048, 2048), seed=seed)
    shards.folder = folder
    for path in shards.paths:
        if mtime is not None:
            os.utime(path, (mtime, mtime))
    shards.paths = [path.replace(folder / path.name) for path in shards.paths]
    return shards


def error_after_rewrite(shards, url, mtime, **settings):
    with Loader(url, 16, **TIGHT, **settings) as loader:
        batches = iter(loader)
        got = [next(batches)]
        tokens(shards.folder, 1, mtime=mtime)
        with pytest.raises(Error, match="changed during the run") as caught:
            got.extend(batches)
    for batch in got:
        assert batch["bin"] == [shards.samples[key]["bin"] for key in batch["__key__"]]
    return str(caught.value)


@pytest.mark.parametrize(
    ("directives", "tls", "mtime"),
    [(NO_ETAG, False, None), (NO_ETAG, True, None), (WEAK_ETAG, False, LONG_AGO - 9)],
    ids=["direct", "libcurl", "weak ETag and an older file"],
)
def test_a_new_last_modified_stops_the_run(tmp_path, nginx, monkeypatch, directives, tls, mtime):
    shards = tokens(tmp_path, 0, mtime=LONG_AGO)
    server = nginx(tmp_path, directives=directives, tls=tls)
    if tls:
        monkeypatch.setenv("CURL_CA_BUNDLE", str(server.certificate))
    message = error_after_rewrite(shards, shards.at(server.url), mtime, retry_timeout=0.3)
    assert "its Last-Modified is new" in message


def test_a_shard_that_was_just_written_is_not_taken_for_a_servers_clock(tmp_path, nginx):
    shards = tokens(tmp_path, 0, mtime=int(time.time()) - 1)
    url = shards.at(nginx(tmp_path, directives=NO_ETAG).url)
    assert "its Last-Modified is new" in error_after_rewrite(shards, url, None)


def test_a_local_file_that_is_replaced_by_one_of_the_same_date_stops_the_run(tmp_path):
    shards = tokens(tmp_path, 0, mtime=0)
    assert "another file has taken its place" in error_after_rewrite(shards, shards.at(), 0)


def test_a_chmod_or_a_new_link_is_no_change(tmp_path):
    shards = tokens(tmp_path, 0)
    batches = iter(Loader(shards.at(), 16, **TIGHT))
    first = next(batches)
    shards.paths[0].chmod(0o400)
    os.link(shards.paths[1], tmp_path / "backup")
    shards.check([first, *batches])


class Replicas:
    """One address whose replies for each file take their dates from `dates` in turn."""

    def __init__(self, folder, dates, **headers):
        self.files, self.dates, self.headers = files_of(folder, "/"), dates, headers
        self.turns = {path: itertools.count() for path in self.files}

    def __call__(self, path, query, headers):
        date = self.dates[next(self.turns[path]) % len(self.dates)]
        modified = {"Last-Modified": formatdate(date, usegmt=True)}
        return ranged(self.files[path], headers, **modified, **self.headers)


@pytest.mark.parametrize("etag", [{}, {"ETag": '"a"'}, {"ETag": 'W/"a"'}], ids=str)
def test_replicas_may_have_their_own_dates(tidy, stand_in, etag):
    server = stand_in(Server(Replicas(tidy.folder, [LONG_AGO + i for i in range(3)], **etag)))
    read_and_compare(tidy, server.url, **TIGHT)


def test_replicas_do_not_hide_a_later_rewrite(large, stand_in):
    replicas = Replicas(large.folder, [LONG_AGO, LONG_AGO + 1])
    with Loader(large.at(stand_in(Server(replicas)).url), 16, retry_timeout=1, **TIGHT) as loader:
        batches = iter(loader)
        assert len(list(itertools.islice(batches, 5))) == 5
        replicas.dates = [time.time() + 60]
        with pytest.raises(Error, match="its Last-Modified is new"):
            list(batches)


class TaggedReplicas:
    """One address at which one of the `versions` answers, by chance. Each has its own ETag."""

    def __init__(self, *versions):
        self.versions, self.rng = (
            [files_of(each.folder, "/") for each in versions],
            random.Random(0),
        )

    def __call__(self, path, query, headers):
        nth = self.rng.randrange(len(self.versions))
        told = {"Last-Modified": formatdate(LONG_AGO + nth, usegmt=True)}
        tag = f'"{id(self.versions[nth])}"'
        return ranged(self.versions[nth][path], headers, ETag=tag, **told)


def test_replicas_may_have_their_own_etags(tidy, stand_in):
    read_and_compare(tidy, stand_in(Server(TaggedReplicas(tidy, tidy, tidy))).url, **TIGHT)


def test_a_replica_with_other_bytes_is_a_change(tmp_path, stand_in):
    first, second = (
        Shards(tmp_path / str(seed), [600], sizes=(9, 9), seed=seed) for seed in range(2)
    )
    url = first.at(stand_in(Server(TaggedReplicas(first, second))).url)
    assert "changed during the run: its ETag is new" in error_of(url, **TIGHT)


def test_an_older_file_with_one_other_byte_is_not_taken_for_a_replica(tmp_path, nginx):
    shards = tokens(tmp_path, 0, mtime=LONG_AGO)
    with Loader(shards.at(nginx(tmp_path).url), 16, **TIGHT) as loader:
        loader.state_dict()
        with open(shards.paths[0], "r+b") as file:
            file.seek(100_000)
            file.write(b"x")
        os.utime(shards.paths[0], (LONG_AGO - 9,) * 2)
        with pytest.raises(Error, match="its ETag is new"):
            epoch_of(loader)


def test_a_server_may_date_every_reply_with_the_present_time(tidy, stand_in):
    clock = itertools.count(LONG_AGO)
    files = files_of(tidy.folder, "/")

    def answer(path, query, headers):
        now = formatdate(next(clock), usegmt=True)
        return ranged(files[path], headers, **{"Last-Modified": now, "Date": now})

    read_and_compare(tidy, stand_in(Server(answer)).url, **TIGHT)


@pytest.mark.parametrize("directives", [NO_ETAG, WEAK_ETAG], ids=["no ETag", "weak ETag"])
def test_the_disk_cache_follows_last_modified(tmp_path, nginx, directives):
    server = nginx(tmp_path, directives=directives)
    for seed in [0, 1]:
        shards = tokens(tmp_path, seed, [50], mtime=LONG_AGO + seed)
        shards.check(all_of(shards.at(server.url), cache_size="10MB", memory=2**24 + seed))


def test_cached_sizes_keep_last_modified(tmp_path, nginx):
    def first_sample_and_hits(memory):
        url = f"{server.url}/{{0..4095}}.tar"
        with Loader(url, 1, shuffle=False, memory=memory, cache_size="9MB") as loader:
            loader.state_dict()
            return next(iter(loader))["a"], loader.stats()["bytes_from_cache"]

    for i in range(4096):
        (tmp_path / f"{i}.tar").symlink_to("one")
    server = nginx(tmp_path, directives=NO_ETAG)
    for version in range(2):
        (tmp_path / "one").write_bytes(tar_bytes([("k.a", b"%d" % version)]))
        os.utime(tmp_path / "one", (LONG_AGO + version,) * 2)
        assert first_sample_and_hits(2**26 + 2 * version)[0] == [b"%d" % version]
        sample, cached_bytes = first_sample_and_hits(2**26 + 2 * version + 1)
        assert sample == [b"%d" % version] and cached_bytes > 0
