import io
import json
import os
import shlex
import signal
import subprocess
import tarfile

import pytest

import shardfeed
from shardfeed import Loader
from tests.support.processes import COMMAND, run
from tests.support.shards import flat, keys_of, tar_bytes


def test_ls_prints_the_loaders_order(small, nginx):
    url = small.at(nginx(small.folder).url)
    loader = Loader(url, 16, seed=5, rank=2, world_size=3, lanes=8, piece_size="20kB")
    loader.set_epoch(4)
    flags = "--seed 5 --epoch=4 --batch-size 16 --rank 2 --world-size 3 --lanes 8 --piece-size 20kB"
    assert run("ls", url, *flags.split()).decode().splitlines() == flat(keys_of(loader))


def test_ls_json_has_positions_pads_and_sizes(small):
    flags = ["--json", "--shuffle", "false", "--rank", 1, "--world-size", 2]
    rows = [json.loads(line) for line in run("ls", small.at(), *flags).splitlines()]
    assert [row["position"] for row in rows] == [*range(1, 1001, 2), 1000]
    assert [row["pad"] for row in rows] == [False] * 500 + [True]
    for row in rows:
        assert row["fields"] == {k: len(v) for k, v in small.samples[row["key"]].items()}


def test_ls_keeps_one_key_a_line_and_valid_json(tmp_path):
    names = ["two\nlines.txt", os.fsdecode(b"caf\xe9.txt")]
    (tmp_path / "a.tar").write_bytes(tar_bytes((name, b"") for name in names))
    arguments = ["ls", tmp_path / "a.tar", "--shuffle=false"]
    assert run(*arguments) == b"two\\x0alines\ncaf\xe9\n"
    keys = [json.loads(line)["key"] for line in run(*arguments, "--json").splitlines()]
    assert keys == ["two\nlines", "caf\\xe9"]


def test_cat_writes_a_tar_in_delivery_order(small, tmp_path):
    output = run("cat", small.at(), "--seed", 3)
    (tmp_path / "all.tar").write_bytes(output)
    batches = list(Loader(tmp_path / "all.tar", 1, shuffle=False))
    assert batches == list(Loader(small.at(), 1, seed=3))
    with tarfile.open(fileobj=io.BytesIO(output)) as tar:
        assert tar.extractfile(tar.next()).read() == batches[0]["bin"][0]


def test_cat_writes_one_field(small):
    first = list(small.samples.values())[:5]
    output = run("cat", small.at(), "--field", "bin", "--shuffle", "false", "--limit", 5)
    assert output == b"".join(sample["bin"] for sample in first)
    assert "has no field 'png'" in run("cat", small.at(), "--field", "png", status=1)


def test_a_rank_from_the_environment_is_mentioned(small, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "4")
    for flags, is_told in [([], True), (["--world-size=1"], False)]:
        result = subprocess.run([COMMAND, "ls", small.at(), *flags], capture_output=True)
        assert (b"as rank 1 of 4" in result.stderr) == is_told


@pytest.mark.parametrize("command", ["ls", "plan", "stats"])
def test_output_that_cannot_be_written_is_a_failure(small, command):
    argument = "--prometheus" if command == "stats" else small.at()
    with open("/dev/full", "wb") as full:
        result = subprocess.run([COMMAND, command, argument], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1 and b"cannot write the output" in result.stderr


def test_bench_counts_what_it_read(large, nginx, reactor):
    server = nginx(large.folder)
    flags = ["--json", "--epochs", 2, "--lanes", 4, "--memory", "48MiB"]
    result = json.loads(run("bench", large.at(server.url), *flags))
    assert result["samples"] == 2 * len(large.samples)
    assert result["bytes"] == 2 * sum(len(v) for s in large.samples.values() for v in s.values())
    assert result["samples_per_second"] == pytest.approx(
        result["samples"] / result["seconds"], 0.01
    )
    assert result["io"] == reactor
    assert result["bytes_fetched"] <= 2 * 1.10 * large.total_bytes


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "usage:"),
        ("list", 2, "no command 'list'"),
        ("ls", 2, "no shards are named"),
        ("ls a.tar --sed 1", 2, "unknown flag --sed; did you mean --seed?"),
        ("ls a.tar --batch_size=1", 2, "did you mean --batch-size?"),
        ("ls a.tar --cache 1GB", 2, "did you mean --cache-size?"),
        ("ls a.tar --colour", 2, "see 'shardfeed ls --help'"),
        ("stast", 2, "did you mean stats?"),
        ("ls a.tar --seed", 2, "--seed needs a value"),
        ("ls a.tar --seed -1", 2, "--seed takes a whole number"),
        ("ls a.tar --batch-size 0", 2, "--batch-size takes a positive"),
        ("ls a.tar --memory much", 2, "--memory takes a size"),
        ("ls a.tar --tail wrap", 2, "pad|drop|exact"),
        ("ls a.tar --world-size 4", 2, "go together"),
        ("ls a.tar --rank 4 --world-size 4", 2, "rank must be from 0 to 3"),
        ("bench missing.tar", 1, "/missing.tar: No such file"),
    ],
)
def test_bad_input_exits_with_the_cause(arguments, status, message):
    assert message in run(*arguments.split(), status=status)


def test_help_and_version():
    for command in ("ls", "cat", "bench", "index", "verify", "plan", "pack", "stats", "serve"):
        assert f"example: shardfeed {command}".encode() in run(command, "--help")
    assert run("--version").decode() == f"shardfeed {shardfeed.__version__}\n"


def test_a_closed_pipe_ends_it_quietly_and_a_full_disk_does_not(small):
    ls = shlex.join([COMMAND, "ls", small.at(), "--epochs", "1000"])
    piped = subprocess.run(f"{ls} | head -1", shell=True, capture_output=True)
    assert (piped.stdout.count(b"\n"), piped.stderr) == (1, b"")
    full = subprocess.run(f"{ls} > /dev/full", shell=True, capture_output=True)
    assert full.returncode == 1
    assert b"No space left" in full.stderr


def test_serve_runs_in_the_foreground_until_it_is_told_to_stop(small, server_socket):
    command = [COMMAND, "serve", "--socket", server_socket]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            assert b"serving" in server.stderr.readline()
            assert "already runs" in run("serve", status=1)
            with Loader(small.at(), 64) as loader:
                small.check(loader)
                assert loader.stats()["server_pid"] == server.pid
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
    assert not server_socket.exists()


def test_states_pass_between_the_command_and_python(small, tmp_path):
    flags = ["--seed", 3, "--lanes", 4, "--batch-size", 8, "--require", "cls;id"]
    dataset = shardfeed.Dataset(small.at(), fields=["id;cls"], on_missing_field="skip")
    loader = Loader(dataset, 8, seed=3, lanes=4)
    loader.set_epoch(2)
    epochs = [flat(keys_of(loader)) for _ in range(2)]
    state = tmp_path / "state.json"

    def ls(*more):
        return run("ls", small.at(), *flags, *more).decode().splitlines()

    assert ls("--epoch", 2, "--limit", 20, "--save-state", state) == epochs[0][:24]
    assert ls("--state", state, "--save-state", state, "--limit", 16) == epochs[0][24:40]
    loader.load_state_dict(json.loads(state.read_text()))
    assert next(iter(loader))["__key__"] == epochs[0][40:48]
    text = json.dumps(loader.state_dict(), indent=2).replace("\n", "\r\n")
    for encoding in ("utf-8", "utf-8-sig"):
        state.write_text(text, encoding)
        assert ls("--state", state, "--epochs", 2) == epochs[0][48:] + epochs[1]
    for encoding in ("utf-16", "utf-32"):
        state.write_text(text, encoding)
        assert "line 1 is not UTF-8 text" in run("ls", small.at(), "--state", state, status=2)
    assert os.listdir(tmp_path) == ["state.json"]


def test_state_files_that_will_not_do_are_named_and_kept(small, tmp_path):
    state = tmp_path / "state.json"
    assert f"cannot read {state}: No such" in run("ls", small.at(), "--state", state, status=1)
    state.write_text('{"epoch": ')
    assert f"{state}: the state is not JSON" in run("ls", small.at(), "--state", state, status=2)
    run("ls", small.at(), "--limit", 1, "--save-state", state)
    saved = state.read_text()
    both = ["ls", small.at(), "--state", state, "--save-state", state]
    assert "seed is 0 in the state but 1 here" in run(*both, "--seed", 1, status=2)
    assert "leave out --epoch" in run(*both, "--epoch", 1, status=2)
    assert state.read_text() == saved
    assert "cannot write" in run("ls", small.at(), "--save-state", tmp_path / "no/s", status=1)
