"""Jobs that reach one socket, but differ in their mounts, networks or limits."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

from tests.support.shards import tar_bytes

# Reads its first batches, reports, and keeps its loaders open until its stdin closes.
JOB = """
import json, sys, shardfeed
url, count, settings = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
loaders = [shardfeed.Loader(url, 8, seed=seed, **settings) for seed in range(count)]
keys = [[key for batch in loader for key in batch["__key__"]] for loader in loaders]
budgets = [loader.stats()["memory_limit_bytes"] for loader in loaders]
server = loaders[0].stats()["server_pid"]
print(json.dumps({"keys": keys, "budgets": budgets, "server": server}), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def job():
    with contextlib.ExitStack() as stack:

        def job(setup, url, *, unshare="", loaders=1, **settings):
            prefix = ["unshare", "--map-root-user", *unshare.split()] if unshare else []
            python = [sys.executable, "-c", JOB, url, str(loaders), json.dumps(settings)]
            process = subprocess.Popen(
                [*prefix, "sh", "-ec", f'{setup}\nexec "$@"', "sh", *python],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            return json.loads(stack.enter_context(process).stdout.readline())

        yield job


@pytest.fixture
def mounts(tmp_path):
    """Folders a and b with an x.tar of the same size and time, and an empty folder, data."""
    if subprocess.run(["unshare", "--map-root-user", "-mn", "true"]).returncode:
        if os.environ.get("CI"):
            pytest.fail("CI needs user namespaces")
        pytest.skip("this system refuses user namespaces")
    for name in ["a", "b", "data", "private"]:
        (tmp_path / name).mkdir()
    for name in "ab":
        path = tmp_path / name / "x.tar"
        path.write_bytes(tar_bytes((f"{name}{i}.txt", b"x") for i in range(8)))
        os.utime(path, (0, 0))
    (tmp_path / "link.tar").symlink_to(tmp_path / "data/x.tar")
    return tmp_path


@pytest.mark.parametrize("url", ["{}/data/x.tar", "{}/link.tar", "pipe:cat {}/data/x.tar"])
def test_each_container_reads_its_own_mounts(mounts, job, url):
    reports = [
        job(f"mount --bind {mounts}/{name} {mounts}/data", url.format(mounts), unshare="-m")
        for name in "abab"
    ]
    assert [{key[0] for key in report["keys"][0]} for report in reports] == [{"a"}, {"b"}] * 2
    servers = [report["server"] for report in reports]
    assert servers[0] == servers[2] != servers[1] == servers[3]


def test_containers_share_a_server_where_they_see_the_same(mounts, job, nginx):
    setup = f"mount -t tmpfs none {mounts}/private; mount --bind {mounts}/a {mounts}/data"
    urls = [f"{mounts}/data/x.tar", f"{nginx(mounts / 'a').url}/x.tar"]
    assert len({job(setup, url, unshare="-m")["server"] for url in urls * 2}) == 1


def test_a_server_in_another_network_serves_only_files(mounts, job, nginx):
    isolated = job("", f"{mounts}/a/x.tar", unshare="-n")
    assert job("", f"{mounts}/a/x.tar")["server"] == isolated["server"]
    remote = job("", f"{nginx(mounts / 'b').url}/x.tar", retry_timeout=1)
    assert sorted(remote["keys"][0]) == [f"b{i}" for i in range(8)]


@pytest.mark.parametrize("limit", ["-v 8000000", "-v 600000", "-f 40000"])
def test_automatic_memory_fits_the_limits_of_the_process(large, job, limit):
    free = job("", large.at())
    limited = job(f"ulimit {limit}", large.at(), loaders=3)
    assert limited["keys"][0] == free["keys"][0]
    assert all(sorted(keys) == sorted(free["keys"][0]) for keys in limited["keys"])


def test_loaders_together_fit_the_cgroup(mounts, large, job):
    """The limit is a file that is mounted over the real hierarchy, so nothing enforces it."""
    setup = """folder=$(findmnt -nft cgroup2 -o TARGET)
        mount -t tmpfs none $folder; echo 480000000 >$folder/memory.max"""
    free = job("", large.at())
    limited = job(setup, large.at(), unshare="-m", loaders=3)
    assert sorted(limited["budgets"]) == [30_000_000, 80_000_000, 160_000_000]
    assert limited["keys"][0] == free["keys"][0]


def test_a_job_does_not_inherit_anothers_limits(tidy, job):
    limited = job("ulimit -v 1000000", tidy.at())
    assert job("", tidy.at(), memory="2GiB")["keys"] == limited["keys"]


def test_a_given_memory_needs_only_twice_its_size_in_address_space(tidy, job):
    assert len(job("ulimit -v 3000000", tidy.at(), memory="1GiB")["keys"][0]) == 203


def test_a_memory_that_the_limits_forbid_names_the_limit(tidy):
    for limit in ["-v 1000000", "-f 40000"]:
        command = f"ulimit {limit}; {sys.executable} -m shardfeed cat --memory 1GiB {tidy.at()}"
        result = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
        assert f"lower memory or raise ulimit {limit[:2]}" in result.stderr
