"""Statistics, progress, and the server as a service."""

import itertools
import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from shardfeed import Loader
from tests.support.orders import all_of
from tests.support.processes import COMMAND, reports, run, start_python, status, wait_until
from tests.support.terminal import on_terminal

TIGHT = {"lanes": 2, "piece_size": "32KiB", "memory": "1MiB"}


def overview():
    return json.loads(run("stats", "--json"))


def dawdle(sample):
    time.sleep(0.01)
    return sample


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("culprit", ["network", "workers", "trainer"])
def test_the_bottleneck_is_named(small, faulty, culprit, num_workers):
    """Each culprit is a hundred times slower than the rest, so a busy machine changes nothing."""
    url = small.at(faulty(small.folder, f"--latency {150 * (culprit == 'network')}").url)
    settings = {"transform": dawdle if culprit == "workers" else dict, "num_workers": num_workers}
    settings |= TIGHT | {"max_requests": 1} if culprit == "network" else {}
    seconds = f"{culprit.rstrip('s')}_seconds"
    with Loader(url, 8, collate_fn=list, **settings) as loader:
        for step, _ in enumerate(loader, 1):
            time.sleep(0.4 * (culprit == "trainer"))
            stats = loader.stats()
            if step >= 6 and stats["bottleneck"] == culprit and stats[seconds] > 0.1:
                break
        (rank,) = overview()["streams"][0]["ranks"]
    assert stats["bottleneck"] == culprit and culprit in stats["verdict"]
    assert stats["samples"] == stats["position"] == rank["position"] == 8 * step
    assert stats["samples_per_second"] > 0 and stats["bytes_per_second"] > 0
    assert rank[seconds] > 0.1


def test_requests_in_flight_and_their_limit_are_live(small, faulty):
    server = faulty(small.folder, "--latency 100000")
    with Loader(small.at(server.url), 8, max_requests=3) as loader:
        wait_until(lambda: loader.stats()["requests_in_flight"] == 3)
        assert loader.stats()["request_limit"] == 3
        (host,) = overview()["hosts"]
        assert (host["name"], host["requests_in_flight"], host["request_limit"]) == (
            server.url,
            3,
            3,
        )
    with Loader(
        small.at(faulty(small.folder, "--throttle-rate 1 --retry-after 99").url), 8
    ) as loader:
        wait_until(lambda: loader.stats()["throttled"] and loader.stats()["request_limit"] == 0)
        assert b"has asked for a pause" in run("stats")


def test_another_thread_sees_what_a_waiting_trainer_waits_for(small, faulty):
    url = small.at(faulty(small.folder, "--latency 100000").url)
    with ThreadPoolExecutor() as trainer, Loader(url, 8, max_requests=3) as loader:
        waiting = trainer.submit(next, iter(loader))
        wait_until(lambda: loader.stats()["bottleneck"] == "network")
        wait_until(lambda: loader.stats()["requests_in_flight"] == 3)
        assert not waiting.done()


@pytest.mark.parametrize("settings", [{}, {"transform": dict, "collate_fn": list}], ids=str)
def test_a_thread_that_watches_does_not_disturb_the_trainer(small, settings):
    with ThreadPoolExecutor() as trainer, Loader(small.at(), 8, **TIGHT, **settings) as loader:
        steps = trainer.submit(lambda: sum(1 for _ in loader))
        seen = [loader.stats()["samples"]]
        while not steps.done():
            seen.append(loader.stats()["samples"])
        assert steps.result() == len(loader) and seen == sorted(seen)


def test_all_forms_show_each_rank_and_no_credentials(small, nginx, tmp_path):
    shutil.copytree(small.folder, tmp_path / 'a"b')
    url = small.at(nginx(small.folder).url.replace("//", "//me:secret@")) + "?token=secret"
    loaders = [Loader(url, 8, rank=rank, world_size=2) for rank in range(2)]
    loaders.append(Loader(small.at(tmp_path / 'a"b'), 8))
    for steps, loader in enumerate(loaders, 1):
        assert len(list(itertools.islice(loader, steps))) == steps
    remote, local = overview()["streams"]
    assert [(r["rank"], r["position"]) for r in remote["ranks"]] == [(0, 16), (1, 32)]
    assert remote["bytes_fetched"] > 0 and local["memory_bytes"] > 0

    text = run("stats", "--prometheus").decode()
    families = {family.name: family for family in text_string_to_metric_families(text)}
    positions = families["shardfeed_position"].samples
    assert [sample.value for sample in positions] == [16, 32, 24]
    assert positions[2].labels["first_shard"] == f'{tmp_path}/a"b/s-000.tar'
    assert families["shardfeed_requests"].type == "counter"

    live = on_terminal("stats", until=lambda shown: shown.count("Ctrl-C") == 2)
    assert live.count("\x1b[H") == 2 and "is the bottleneck" in live
    assert "secret" not in text + live + json.dumps(remote) and b"\x1b" not in run("stats")


def test_watching_starts_no_server_and_keeps_none_alive(small):
    assert "no server runs" in run("stats", status=1)
    assert b"shardfeed_up 0" in run("stats", "--prometheus")
    with Loader(small.at(), 8) as loader:
        pid = loader.stats()["server_pid"]
    wait_until(lambda: run("stats", "--prometheus") and not status(pid))


@pytest.mark.parametrize("command", ["bench", "verify"])
def test_progress_is_for_terminals(small, command):
    assert "\r" in on_terminal(command, small.at()).replace("\r\n", "")
    logged = subprocess.run([COMMAND, command, small.at()], capture_output=True).stderr
    assert b"\r" not in logged and logged.count(b"\n") <= 1


# Each line of its input is a step of 64 samples.
JOB = """
import json, sys, shardfeed
with shardfeed.Loader(sys.argv[1], int(sys.argv[2]), seed=7, **json.loads(sys.argv[3])) as loader:
    keys = (key for batch in loader for key in batch["__key__"])
    print(flush=True)
    for _ in sys.stdin:
        print(hash(tuple(sorted(int(key) for _, key in zip(range(64), keys)))), flush=True)
"""


@pytest.fixture
def service():
    with subprocess.Popen([COMMAND, "serve"], stderr=subprocess.PIPE) as server:
        assert b"serving" in server.stderr.readline()
        yield
        server.terminate()
    assert server.returncode == 0


def test_a_sweep_of_four_jobs_fetches_the_data_about_once(large, nginx, service):
    server = nginx(large.folder)
    arguments = (
        large.at(server.url),
        json.dumps({"lanes": 4, "piece_size": "1MiB", "memory": "20MiB"}),
    )
    jobs = [
        start_python("-c", JOB, arguments[0], size, arguments[1], stdin=subprocess.PIPE)
        for size in (8, 16, 32, 64)
    ]
    steps = set()
    for step in range(len(large.samples) // 64 + 1):
        for job in jobs * (step > 0):
            print(file=job.stdin, flush=True)
        (same,) = {job.stdout.readline() for job in jobs}
        steps.add(same)
    assert len(steps) == 51 and [reports(job) for job in jobs] == [[]] * 4
    # Pieces overlap, and what is read ahead of the next epoch has to fit in memory.
    assert sum(r.body_bytes for r in server.take_requests()) < 1.1 * large.total_bytes + 20 * 2**20


def test_a_service_keeps_a_small_dataset_for_the_next_job(small, nginx, service):
    server = nginx(small.folder)
    for batch_size in (8, 16, 32, 64):
        small.check(all_of(small.at(server.url), batch_size))
    assert sum(r.body_bytes for r in server.take_requests()) < 1.3 * small.total_bytes
    with Loader(small.at(), 8):
        assert len(overview()["streams"]) == 1
