"""The server's log, SHARDFEED_LOG."""

import os
import re
import resource
import signal

import pytest

import shardfeed
from shardfeed import Dataset, Loader
from tests.support import processes

LINE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z \[\d+\] (.+)")


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDFEED_LOG", str(tmp_path / "server.log"))
    return tmp_path / "server.log"


def messages(log):
    return [LINE.fullmatch(line)[1] for line in log.read_text().splitlines()]


def stop_server(server_socket):
    (pid,) = processes.servers_at(server_socket.parent)
    os.kill(pid, signal.SIGTERM)
    processes.wait_until(lambda: not processes.status(pid))


def test_the_life_of_a_server(tidy, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHARDFEED_LOG", "relative.log")
    log = tmp_path / "relative.log"
    with Loader(tidy.at(), 1000, tail="drop") as loader:
        assert list(loader) == []
    processes.wait_until(lambda: "server exits" in log.read_text())

    expected = [
        "server starts: version ",
        f"stream 1 opens: 3 shards, from {tidy.paths[0]}",
        f"consumer 1 opens on stream 1: pid {os.getpid()}, rank 0 of 1",
        "stream 1 is ready",
        'consumer 1 is warned: tail="drop" leaves no batch',
        "consumer 1 closes",
        "stream 1 closes",
        "server exits: it has no clients",
    ]
    lines = messages(log)
    assert [line[: len(start)] for line, start in zip(lines, expected, strict=True)] == expected
    assert log.stat().st_mode & 0o777 == 0o600
    assert "SHARDFEED_LOG" not in caplog.text


def test_an_existing_log_is_continued_and_made_private(tidy, log, server_socket):
    log.write_text("earlier\n")
    log.chmod(0o644)
    with Loader(tidy.at(), 64) as loader:
        tidy.check(loader)
        stop_server(server_socket)
    assert log.read_text().startswith("earlier\n")
    assert f"server exits: signal 15 from pid {os.getpid()}\n" in log.read_text()
    assert log.stat().st_mode & 0o777 == 0o600


def test_retries_are_bounded_and_hold_no_credentials(small, faulty, log):
    server = faulty(small.folder, "--html-rate 0.15 --throttle-rate 0.02 --retry-after 0")
    base = server.url.replace("//", "//user:secret-password@")
    headers = {"X-Key": "secret-header"}
    dataset = Dataset(small.at(base) + "?signature=secret-query", headers=headers)
    with Loader(dataset, 64, piece_size="32KiB") as loader:
        small.check(loader)
        assert loader.stats()["retries"] > 20
    with pytest.raises(shardfeed.Error, match="404"):
        list(Loader(Dataset(f"{base}/absent.tar?signature=secret-query", headers=headers), 8))

    processes.wait_until(lambda: "stream 2 closes" in log.read_text())
    lines = messages(log)
    assert 0 < sum(line.startswith("retry") for line in lines) <= 20
    assert any(line.startswith("throttled") for line in lines)
    assert any(re.match(r"stream 2 fails: .*absent\.tar.*404", line) for line in lines)
    assert "secret" not in log.read_text()


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: path.mkdir(), "Is a directory"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.symlink_to("elsewhere"), "not a regular file"),
    ],
    ids=["folder", "pipe", "link"],
)
def test_a_log_that_cannot_be_opened_is_only_a_warning(tidy, log, caplog, make, reason):
    make(log)
    tidy.check(Loader(tidy.at(), 64))
    assert re.search(f"SHARDFEED_LOG has no effect: .*{reason}", caplog.text)
    assert list(log.parent.iterdir()) == [log]


def test_a_log_that_cannot_grow_is_only_a_warning(tidy, log, caplog):
    limit = 2**30
    log.touch()
    os.truncate(log, limit)
    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, earlier[1]))
    try:
        tidy.check(Loader(tidy.at(), 64))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)
    assert re.search("SHARDFEED_LOG has no effect: .*File too large", caplog.text)


@pytest.mark.parametrize("first", ["", "first.log"])
def test_a_client_hears_that_the_running_server_ignores_its_log(
    tidy, tmp_path, monkeypatch, caplog, first
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHARDFEED_LOG", first)
    with Loader(tidy.at(), 64) as loader:
        tidy.check(loader)
        assert not caplog.text
        monkeypatch.setenv("SHARDFEED_LOG", "second.log")
        tidy.check(Loader(tidy.at(), 64))
    assert f"was started with {'the log first.log' if first else 'no log'}." in caplog.text
    assert os.listdir(tmp_path) == ([first] if first else [])
