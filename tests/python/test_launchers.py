"""The rank that each launcher's variables stand for."""

import importlib
import json
import os
import pty
import subprocess
import sys

import pytest

from shardfeed import Dataset, Error, Loader
from tests.support.processes import run

STEP = "SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4"
SHELL = f"{STEP} SLURM_PTY_PORT=4000"


@pytest.fixture
def ranks_with(tidy, monkeypatch):
    def ranks_with(variables, **settings):
        for assignment in variables.split():
            monkeypatch.setenv(*assignment.split("="))
        with Loader(tidy.at(), 1, **settings) as loader:
            return loader.rank, loader.world_size

    return ranks_with


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3", (2, 3)),
        ("MV2_COMM_WORLD_RANK=2 MV2_COMM_WORLD_SIZE=3", (2, 3)),
        ("PMI_RANK=2 PMI_SIZE=3", (2, 3)),
        (f"{STEP} OMPI_COMM_WORLD_RANK=9 OMPI_COMM_WORLD_SIZE=16", (9, 16)),
        (f"{STEP} PMI_RANK=9 PMI_SIZE=16", (9, 16)),
        ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 RANK=9 WORLD_SIZE=16", (9, 16)),
        (STEP, (0, 4)),
        (f"{STEP} PMI_RANK=0 PMI_SIZE=4", (0, 4)),
        (f"{STEP} WORLD_SIZE=4", (0, 4)),
        (SHELL, (0, 1)),
        (f"{SHELL} PMI_RANK=0 PMI_SIZE=4", (0, 1)),
        (f"{SHELL} PMI_RANK=0 PMI_SIZE=4 MPI_LOCALNRANKS=4", (0, 4)),
        (f"{SHELL} RANK=1 WORLD_SIZE=2", (1, 2)),
        (f"{SHELL} SLURM_PROCID=3", (3, 4)),
        ("WORLD_SIZE=1", (0, 1)),
    ],
)
def test_ranks(ranks_with, variables, expected):
    assert ranks_with(variables) == expected


@pytest.mark.parametrize(("on_terminal", "expected"), [(True, (0, 1)), (False, (0, 4))])
def test_a_step_that_inherits_the_variables_of_a_slurm_shell(ranks_with, on_terminal, expected):
    ours, theirs = pty.openpty()
    setup = f"exec 3<{os.ttyname(theirs)};" if on_terminal else ""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        f"{setup} echo; cat", shell=True, start_new_session=True, **pipes
    ) as task:
        task.stdout.readline()
        assert ranks_with(f"{SHELL} SLURM_TASK_PID={task.pid}") == expected
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("variables", ["WORLD_SIZE=2", f"{STEP} WORLD_SIZE=32"])
def test_a_world_size_without_a_rank_is_an_error(tidy, ranks_with, variables):
    with pytest.raises(Error, match="but RANK is not set"):
        ranks_with(variables)
    assert "but RANK is not set" in run("cat", tidy.at(), status=2)
    assert ranks_with(variables, rank=1, world_size=2) == (1, 2)
    assert ranks_with(variables, world_size=1) == (0, 1)


def test_commands_and_datasets_that_need_no_rank_ignore_the_world_size(tidy, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    run("verify", tidy.at())
    run("plan", tidy.at(), "--batch-size", 4)
    run("pack", tidy.paths[0], "-o", tmp_path / "%d.tar")
    assert Dataset(tidy.at()).sample(7)["cls"] == b"7"


@pytest.mark.release_only
def test_only_lightning_may_set_a_local_rank_alone(tidy, ranks_with):
    importlib.import_module("lightning")
    assert ranks_with("WORLD_SIZE=2 LOCAL_RANK=1") == (0, 1)
    code = f"import shardfeed; shardfeed.Loader({tidy.at()!r}, 1)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert b"but RANK is not set" in result.stderr


@pytest.mark.parametrize(
    ("job", "part"),
    [
        ("SLURM_JOB_ID", "SLURM_STEP_ID"),
        ("PBS_JOBID", "PBS_ARRAY_INDEX"),
        ("LSB_JOBID", "LSB_JOBINDEX"),
        ("JOB_ID", "SGE_TASK_ID"),
    ],
)
def test_each_job_and_step_has_its_own_server(tidy, monkeypatch, job, part):
    def loader_in(job_number, part_number):
        monkeypatch.setenv(job, f"{os.getpid()}.a/{job_number}")
        monkeypatch.setenv(part, str(part_number))
        return Loader(tidy.at(), 1)

    monkeypatch.delenv("SHARDFEED_SERVER")
    loaders = [loader_in(*place) for place in [(2, 9), (1, 9), (1, 9), (1, 10)]]
    other_job, first, same, later = (loader.stats()["server_pid"] for loader in loaders)
    assert first == same and len({other_job, first, later}) == 3
    if job == "SLURM_JOB_ID":
        monkeypatch.setenv(part, "11")
        assert json.loads(run("stats", "--json"))["server_pid"] == later
    for loader in loaders:
        loader.close()
