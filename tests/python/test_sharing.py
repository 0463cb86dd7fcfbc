"""Which loaders of a machine share their reads, and which must not."""

import contextlib
import json

import pytest

from shardfeed import Loader
from tests.support import processes
from tests.support.shards import tar_bytes


@pytest.fixture
def open_with(monkeypatch):
    """Opens a loader under some variables, and keeps it open until the test ends."""
    with contextlib.ExitStack() as stack:

        def open_with(variables, url, **settings):
            with monkeypatch.context() as patch:
                for assignment in variables.split():
                    patch.setenv(*assignment.split("="))
                return stack.enter_context(Loader(url, 4, **settings))

        yield open_with


def keys_of(loader):
    return {key for batch in loader for key in batch["__key__"]}


@pytest.fixture
def two_folders(tmp_path, monkeypatch):
    """a/x.tar and b/x.tar, whose keys start with their folder's name."""
    for name in "ab":
        (tmp_path / name).mkdir()
        members = ((f"{name}{i}.txt", b"x") for i in range(8))
        (tmp_path / name / "x.tar").write_bytes(tar_bytes(members))
    (tmp_path / "fetch").write_text("cat ${DIR:-$AWS_PROFILE}/x.tar")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def folders_read_by(loader):
    return "".join({key[0] for key in keys_of(loader)})


@pytest.mark.parametrize(
    "launcher",
    [
        "RANK={} WORLD_SIZE=2 MASTER_PORT=29500",
        "RANK={} WORLD_SIZE=2",
        "SLURM_PROCID={} SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID=0",
        "OMPI_COMM_WORLD_RANK={} OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=7",
    ],
)
def test_ranks_share_each_run_whatever_else_differs(tidy, tmp_path, open_with, launcher):
    url = f"pipe:echo >>{tmp_path}/runs; cat {tidy.at()}"
    own = [f"WANDB_SERVICE=2-41 SHARDFEED_CACHE={tmp_path}/0", f"TRITON_CACHE_DIR={tmp_path}/1"]
    loaders = [open_with(f"{launcher.format(rank)} {own[rank]}", url) for rank in range(2)]
    assert len(keys_of(loaders[0]) | keys_of(loaders[1])) == 203
    assert len((tmp_path / "runs").read_text()) == len(tidy.paths)


def test_ranks_with_their_own_cache_folders_share_downloads(tidy, tmp_path, nginx, open_with):
    url = tidy.at(nginx(tidy.folder).url)
    for rank in range(2):
        open_with(f"SHARDFEED_CACHE={tmp_path}/{rank}", url, rank=rank, world_size=2)
    assert len(json.loads(processes.run("stats", "--json"))["streams"]) == 1


JOB = "WORLD_SIZE=2 MASTER_PORT=1"


@pytest.mark.parametrize(
    ("command", "first", "second"),
    [
        ("cat $DIR/x.tar", f"{JOB} RANK=0 DIR=a", f"{JOB} RANK=1 DIR=b"),
        ("cat $(printenv DIR)/x.tar", f"{JOB} RANK=0 DIR=a", f"{JOB} RANK=1 DIR=b"),
        ("sh fetch", f"{JOB} RANK=0 AWS_PROFILE=a", f"{JOB} RANK=1 AWS_PROFILE=b"),
        ("sh fetch", "DIR=a", "DIR=b"),
        ("sh fetch", f"{JOB} RANK=0 DIR=a", f"{JOB} RANK=1 MASTER_PORT=2 DIR=b"),
        ("sh fetch", f"{JOB} RANK=0 DIR=a", f"{JOB} RANK=0 DIR=b"),
    ],
)
def test_a_variable_that_chooses_the_data(two_folders, open_with, command, first, second):
    loaders = [open_with(variables, f"pipe:{command}") for variables in (first, second)]
    assert [folders_read_by(loader) for loader in loaders] == ["a", "b"]


def test_each_rank_opens_two_loaders_that_differ_in_a_scripts_variable(two_folders, open_with):
    loaders = [
        open_with(f"{JOB} RANK={rank} DIR={name}", "pipe:sh fetch")
        for rank in range(2)
        for name in "ab"
    ]
    assert [folders_read_by(loader) for loader in loaders] == ["a", "b", "a", "b"]
    assert len(json.loads(processes.run("stats", "--json"))["streams"]) == 2


def test_another_working_directory(two_folders, open_with, monkeypatch):
    loaders = []
    for rank, name in enumerate("ab"):
        monkeypatch.chdir(two_folders / name)
        loaders.append(open_with(f"{JOB} RANK={rank}", "pipe:cat x.tar"))
    assert [folders_read_by(loader) for loader in loaders] == ["a", "b"]
