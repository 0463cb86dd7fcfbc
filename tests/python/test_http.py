import json
import re
import shutil
import subprocess
import time
from collections import Counter

import pytest

import shardfeed
from shardfeed import Loader
from tests.support.orders import read_and_compare
from tests.support.processes import reports, run, start_python, start_trainer, wait_until
from tests.support.shards import Shards, epoch_of
from tests.support.stand_ins import Server, files_of, ranged


@pytest.mark.parametrize("shuffle", [True, "shards", False])
def test_plain_http_goes_straight_into_shared_memory(large, nginx, reactor, shuffle):
    stats = read_and_compare(large, nginx(large.folder).url, shuffle=shuffle)
    assert stats["io"] == reactor
    probes = 512 * len(large.paths)
    assert stats["bytes_direct"] == stats["bytes_fetched"] - probes >= large.total_bytes
    assert stats["retries"] == 0


def test_https(large, nginx, reactor, monkeypatch):
    server = nginx(large.folder, tls=True)
    monkeypatch.setenv("CURL_CA_BUNDLE", str(server.certificate))
    stats = read_and_compare(large, server.url)
    assert (stats["io"], stats["bytes_direct"], stats["retries"]) == (reactor, 0, 0)


def test_certificates_are_verified_for_each_client(small, nginx, monkeypatch):
    server = nginx(small.folder, tls=True)
    with monkeypatch.context() as trusting:
        trusting.setenv("CURL_CA_BUNDLE", str(server.certificate))
        first = Loader(small.at(server.url), 32)
        small.check(first)
    with pytest.raises(shardfeed.Error, match=r"s-000\.tar.*certificate"):
        epoch_of(Loader(small.at(server.url), 32))


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_DIR"])
def test_a_folder_of_certificates(tidy, nginx, tmp_path, monkeypatch, variable):
    server, other = nginx(tidy.folder, tls=True), nginx(tidy.folder, tls=True)
    shutil.copy(server.certificate, tmp_path)
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    for name in ["CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, str(tmp_path))
    if variable == "SSL_CERT_DIR":
        monkeypatch.setenv("SSL_CERT_FILE", str(other.certificate))
    read_and_compare(tidy, server.url)


def test_a_few_whole_replies_do_not_end_the_ranges(small, stand_in, caplog):
    files, seen = files_of(small.folder, "/"), Counter()

    def answer(path, query, headers):
        seen[path] += 1
        return ranged(files[path], {} if seen[path] in (1, 2, 7, 8, 9) else headers)

    settings = {"lanes": 2, "piece_size": "64KiB", "memory": "1MiB"}
    stats = read_and_compare(small, stand_in(Server(answer)).url, **settings)
    assert "ignores Range" not in caplog.text and stats["bytes_direct"] > 0.9 * small.total_bytes


def test_connections_that_the_server_closes_cost_no_retries(small, nginx, reactor):
    server = nginx(small.folder, keepalive_requests=2, directives="keepalive_timeout 20ms;")
    with Loader(small.at(server.url), 32, memory="1MiB") as loader:
        batches = []
        for batch in loader:
            batches.append(batch)
            time.sleep(0.05 * (len(batches) % 8 == 0))
        assert loader.stats()["retries"] == 0
    small.check(batches)


def test_a_name_with_spaces_and_accents(small, nginx, tmp_path):
    shutil.copytree(small.folder, tmp_path / "my dátá")
    base = nginx(tmp_path).url.replace("127.0.0.1", "localhost")
    read_and_compare(small, f"{base}/my dátá")


def test_four_trainers_share_one_bounded_pool_and_fetch_the_data_once(large, faulty, reactor):
    server = faulty(large.folder, "--latency 20")
    url = large.at(server.url)
    # It keeps the reads alive, however far apart the trainers' starts are.
    with Loader(url, 8, rank=0, world_size=4, max_requests=5):
        trainers = [start_trainer(url, batch_size=8, rank=r, world_size=4) for r in range(4)]
        assert sum(len(reports(trainer)[0]["steps"]) for trainer in trainers) == 400
    assert server.stats()["peak_in_flight"] == 5
    assert large.total_bytes <= server.stats()["body_bytes"] <= 1.10 * large.total_bytes


def test_ranks_that_come_one_after_another_still_share_their_reads(large, nginx):
    server = nginx(large.folder)
    for rank in range(4):
        with Loader(large.at(server.url), 8, rank=rank, world_size=4) as loader:
            assert len(epoch_of(loader)) == 100
    assert sum(r.body_bytes for r in server.take_requests()) <= 1.10 * large.total_bytes


def test_the_bound_covers_different_datasets_on_one_host(small, faulty):
    server = faulty(small.folder, "--latency 10")
    loaders = [Loader(small.at(server.url), 32, seed=seed, max_requests=3) for seed in range(3)]
    assert len(list(zip(*loaders, strict=True))) == 32
    assert server.stats()["peak_in_flight"] == 3


@pytest.mark.parametrize("fields", [1, 2])
@pytest.mark.parametrize("sizes", [(10, 500), (10_000, 30_000)], ids=str)
def test_overlap_stays_under_a_tenth_with_the_smallest_pieces(tmp_path, nginx, fields, sizes):
    shards = Shards(tmp_path, [500] * 8, sizes=sizes, with_class=fields == 2)
    server = nginx(tmp_path)
    with Loader(shards.at(server.url), 64) as loader:
        loader.state_dict()  # waits for the fingerprints and the probes, whose cost is fixed
        opening = sum(r.body_bytes for r in server.take_requests())
        shards.check(loader)
    assert sum(r.body_bytes for r in server.take_requests()) <= 1.10 * shards.total_bytes
    assert opening < 8 * 20 * 1024 + 0.06 * shards.total_bytes


def test_read_ahead_crosses_the_end_of_the_epoch(large, faulty):
    server = faulty(large.folder)
    settings = {"lanes": 8, "memory": "48MiB", "piece_size": "1MiB", "retry_timeout": 0}
    with Loader(large.at(server.url), 32, **settings) as loader:
        large.check(loader)

        def has_settled():
            before = server.stats()
            time.sleep(0.5)
            return before["in_flight"] == 0 and server.stats() == before

        wait_until(has_settled)
        server.close()
        assert len(next(iter(loader))["__key__"]) == 32


def test_a_redirect_is_reused_until_it_expires_and_gets_no_credentials(small, faulty, reactor):
    server = faulty(small.folder, "--redirect --token secret --expire 0.5 --latency 20")
    read_and_compare(small, server.url, {"Authorization": "Bearer secret"}, max_requests=2)
    counts = server.stats()
    assert counts["by_status"]["403"] > 0
    assert counts["by_status"]["302"] < counts["by_status"]["206"]
    assert counts["target_auth_headers"] == 0


def test_headers_reach_the_origin_on_the_direct_path(small, faulty):
    server = faulty(small.folder, "--token secret")
    stats = read_and_compare(small, server.url, {"Authorization": "Bearer secret"})
    assert stats["bytes_direct"] > 0


@pytest.mark.parametrize("flags", ["--no-range", "--no-range --chunked --no-head"])
def test_a_server_without_ranges_gives_the_same_order(small, faulty, caplog, flags):
    read_and_compare(small, faulty(small.folder, flags).url)
    assert "ignores Range" in caplog.text


def test_a_proxy_is_used_unless_no_proxy_names_the_host(small, nginx, monkeypatch):
    origin, proxy = nginx(small.folder), nginx(small.folder)
    monkeypatch.setenv("http_proxy", proxy.url)
    read_and_compare(small, origin.url)
    assert proxy.take_requests() and not origin.take_requests()
    unused = nginx(small.folder)
    monkeypatch.setenv("http_proxy", unused.url)
    monkeypatch.setenv("no_proxy", "example.org, 127.0.0.1")
    assert read_and_compare(small, origin.url)["bytes_direct"] == 0
    assert origin.take_requests() and not unused.take_requests()


@pytest.mark.parametrize("flags", ["--no-range", "--no-range --chunked --no-head"])
@pytest.mark.parametrize("shuffle", ["true", "shards"])
def test_without_range_each_shard_is_downloaded_once(large, faulty, flags, shuffle):
    url = large.at(faulty(large.folder, flags).url)
    flags = ["--json", "--memory=16MiB", "--lanes=8", "--piece-size=512KiB", "--epochs=2"]
    result = json.loads(run("bench", url, *flags, f"--shuffle={shuffle}"))
    assert result["samples"] == 2 * len(large.samples)
    assert result["bytes_fetched"] < 1.01 * large.total_bytes


def test_pythons_own_server(small, reactor):
    command = ["-u", "-m", "http.server", "-b", "127.0.0.1", "-d", small.folder, "0"]
    with start_python(*command, stderr=subprocess.DEVNULL) as server:
        try:
            read_and_compare(small, re.search(r"http://[\d.:]+", server.stdout.readline())[0])
        finally:
            server.kill()
