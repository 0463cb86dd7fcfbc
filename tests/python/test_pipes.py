import itertools
import subprocess

import pytest

from shardfeed import Dataset, Loader
from tests.support import processes
from tests.support.orders import all_of, check_order, error_of
from tests.support.processes import wait_until
from tests.support.shards import Shards, epoch_of

WINDOWS = {"lanes": 4, "piece_size": 20_000}


@pytest.mark.parametrize("program", ["cat", "gzip -c", "zstd -qc"])
@pytest.mark.halved
def test_a_pipe_gives_the_order_of_whole_shards(small, reactor, program):
    url = f"pipe:{program} {small.at()}"
    pipes = [f"pipe:{program} {path}" for path in small.paths]
    for settings in [WINDOWS, {}, {"order": 1, **WINDOWS}]:
        check_order(all_of(url, **settings), small, pipes, **settings)
    assert all_of(url, shuffle=False, memory="1MiB") == all_of(small.at(), shuffle=False)


def test_it_runs_where_the_caller_is_and_not_where_the_server_was_started(tidy, monkeypatch):
    with Loader(tidy.at(), 4):
        monkeypatch.chdir(tidy.folder.parent)
        monkeypatch.setenv("WHERE", tidy.folder.name)
        tidy.check(all_of(f"pipe:cat {tidy.at('$WHERE')}"))


def test_few_commands_run_at_once(large, tmp_path):
    log = tmp_path / "log"
    all_of(f"pipe:echo + >>{log}; cat {large.at()}; echo - >>{log}", max_requests=3)
    signs = log.read_text().split()
    assert signs.count("+") == 8
    assert max(itertools.accumulate(1 if sign == "+" else -1 for sign in signs)) <= 3


def test_no_command_waits_for_a_slow_trainer(large, tmp_path):
    url = f"pipe:cat {large.at()} && echo >>{tmp_path}/ended"
    with Loader(url, 8, memory="8MiB", lanes=8, piece_size=200_000) as loader:
        next(iter(loader))
        wait_until(
            lambda: (tmp_path / "ended").exists() and len((tmp_path / "ended").read_text()) == 8
        )


def test_resuming_and_an_index(small, index_of):
    url = f"pipe:cat {small.at()}"
    expected = all_of(url, **WINDOWS)
    with pytest.raises(TypeError, match="unknown size"):
        len(Loader(url, 16))
    indexed = Dataset(url, index=index_of(url))
    with Loader(url, 16, **WINDOWS) as loader:
        first, state = list(itertools.islice(loader, 20)), loader.state_dict()
    for source in [url, indexed]:
        with Loader(source, 16, **WINDOWS) as loader:
            loader.load_state_dict(state)
            assert first + epoch_of(loader) == expected
    assert len(Loader(indexed, 16)) == len(expected)
    assert indexed.sample(500) == Dataset(small.at()).sample(500)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("cat SHARD; exit 3", "exited with status 3"),
        ("head -c 5000 SHARD; echo link is down >&2; false", "status 1: link is down"),
        ("no-such-program SHARD", "no-such-program: not found"),
        ("cat SHARD; kill -9 $$", "killed by signal 9"),
        ("echo Downloading; cat SHARD", "writes text ahead of the tar's bytes"),
        ("true SHARD", "wrote nothing"),
        ("head -c 5120 SHARD", "truncated"),
        ("sleep 30; cat SHARD", "stall_timeout"),
    ],
)
def test_a_command_that_goes_wrong(tidy, command, cause):
    message = error_of(
        "pipe:" + command.replace("SHARD", str(tidy.paths[0])), stall_timeout=1, retry_timeout=1
    )
    assert cause in message and "s-000.tar" in message


def test_exit_status_141_is_success(tidy):
    tidy.check(all_of(f"pipe:cat {tidy.at()}; exit 141"))


def test_a_stalled_command_is_run_again(tidy, tmp_path):
    script = "if mkdir $0 2>/dev/null; then head -c 9000 $1; sleep 60; else cat $1; fi"
    url = f"pipe:sh -c '{script}' {tmp_path}/once {tidy.paths[0]}"
    assert all_of(url, stall_timeout=1) == all_of(tidy.paths[0], shuffle="shards")


def test_closing_ends_the_commands(tidy, tmp_path):
    url = f"pipe:sleep 60 & echo $! >{tmp_path}/pid; wait"
    with Loader(url, 4):
        wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    wait_until(lambda: not processes.status(int((tmp_path / "pid").read_text())))


def test_a_commands_credentials_stay_out_of_errors_states_and_indexes(tidy, index_of, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2-env")
    leak = 'echo "denied: $0 $MY_TOKEN at https://me:hunter2@host/a?sig=hunter2" >&2; exit 1'
    message = error_of(f"pipe:KEY=hunter2-var sh -c '{leak}' hunter2-word")
    assert "at https://host/a" in message and "hunter2" not in message
    assert "hunter2" not in error_of("pipe:fetch hunter2 {0..")
    url = f"pipe:KEY=hunter2 cat {tidy.at()} # ?sig=hunter2"
    assert "hunter2" not in str(Loader(url, 4).state_dict())
    assert b"hunter2" not in index_of(url).read_bytes()


def test_a_command_keeps_its_own_double_colons_and_its_secrets(tidy):
    first, second, third = (f"pipe:cat {path}" for path in tidy.paths)
    tidy.check(all_of(f"{first} # host::module::{second}::{third}"))
    message = error_of("pipe:f() { echo bad token $1. >&2; exit 1; }; f hunter2")
    assert "bad token" in message and "hunter2" not in message


@pytest.mark.parametrize("lanes", [256, 1024])
def test_more_pipes_than_open_files(tmp_path, lanes):
    shards = Shards(tmp_path, [2] * 1100, sizes=(0, 100))
    flags = f"--lanes {lanes} --shuffle shards --field cls"
    command = f"ulimit -n 200; {processes.COMMAND} cat {flags} 'pipe:cat {shards.at()}'"
    assert subprocess.check_output(command, shell=True) == processes.run(
        "cat", *flags.split(), shards.at()
    )


def test_spools_together_may_exceed_the_limit_on_a_files_size(large, tmp_path):
    url = f"pipe:cat {large.at()}"
    command = f"ulimit -f 80000; {processes.COMMAND} cat '{url}'"
    (tmp_path / "all.tar").write_bytes(subprocess.check_output(command, shell=True))
    batches = all_of(tmp_path / "all.tar", 1, shuffle=False)
    check_order(batches, large, [f"pipe:cat {path}" for path in large.paths], 1)
