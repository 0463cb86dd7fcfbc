"""Each example must end with the weights of a plain loop in one process."""

import json
import os
import subprocess
import sys

import pytest
import torch

from examples.frameworks import toy
from examples.galaxies import look_alike
from shardfeed import Loader
from tests.support.processes import ROOT, TORCHRUN
from tests.support.stand_ins import Hub, tree_of

pytestmark = [pytest.mark.release_only, pytest.mark.timeout(300)]

STEPS = 39
# Each example has a checkpoint in the second epoch, at most four steps before this.
KILLED_AFTER = 22


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    toy.write_shards(folder)
    return folder


@pytest.fixture
def check_weights(data, tmp_path):
    model = toy.Model(replicas=1)
    optimizer = toy.optimizer_for(model)
    loader = Loader(toy.shards(data), toy.GLOBAL_BATCH, decode=True, transform=toy.transform)
    for batch in (batch for _ in range(toy.EPOCHS) for batch in loader):
        model(batch["x"], batch["labels"])["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
    return lambda name="weights.pt": torch.testing.assert_close(
        torch.load(tmp_path / name), model.state_dict(), rtol=0, atol=1e-5
    )


@pytest.fixture
def run(data, tmp_path):
    def run(example, ranks=None, *, most_batches=STEPS, killed=False):
        launcher = f"{TORCHRUN} {ranks}"
        script = ROOT / "examples/frameworks" / example
        variables = {
            "PYTHONPATH": str(ROOT / "tests/support/doomed"),
            "MOST_BATCHES": str(most_batches),
            "MASTER_ADDR": "127.0.0.1",
            "GLOO_SOCKET_IFNAME": "lo",
            "HF_HUB_OFFLINE": "1",
            "OMP_NUM_THREADS": "1",
        }
        result = subprocess.run(
            [sys.executable, *(launcher.split() if ranks else []), script, data, tmp_path],
            env=os.environ | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert (result.returncode != 0) == killed, result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize("ranks", [1, 4])
def test_ddp_ends_with_the_same_weights_on_any_ranks(run, check_weights, ranks):
    run("with_ddp.py", ranks)
    check_weights()


@pytest.mark.parametrize(
    ("example", "ranks_before", "ranks_after"),
    [
        ("with_ddp.py", 2, 4),
        ("with_accelerate.py", 2, 1),
        ("with_trainer.py", 2, 1),
        ("with_lightning.py", None, None),
    ],
)
def test_a_killed_run_resumes_exactly(run, check_weights, example, ranks_before, ranks_after):
    run(example, ranks_before, most_batches=KILLED_AFTER, killed=True)
    run(example, ranks_after, most_batches=STEPS - KILLED_AFTER + 4)  # too few to start over
    check_weights()


def test_peers_at_different_speeds_beside_validation_on_rank_0(run, check_weights):
    lines = run("with_peers.py", 4, most_batches=STEPS + 3 * 4).splitlines()
    assert [line.split()[4] for line in lines if line.startswith("epoch")] == ["203"] * 3
    check_weights("weights-0.pt")
    check_weights("weights-1.pt")


def test_galaxies_from_the_hub_on_one_rank_and_on_four(tmp_path, stand_in):
    look_alike.write(tmp_path / "galaxies")
    hub = stand_in(Hub({}))
    hub.commit(tree_of(tmp_path / "galaxies"), "v2.0")

    script = ["examples/galaxies/train.py", "hf://datasets/me/set@v2.0"]
    jobs = [
        [ranks, *script, str(tmp_path / run), f"--steps={steps}"]  # an epoch has 40 steps
        for run, ranks, steps in [("alone", 1, 50), ("resumed", 1, 3), ("resumed", 4, 50)]
    ]
    variables = {"HF_ENDPOINT": hub.url, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.support.forked_ranks", json.dumps(jobs)]
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | variables, text=True)
    alone, before, after = (
        [line.split(": loss ") for line in job.splitlines()] for job in output.strip().split("\n\n")
    )
    resumed = before[:-1] + after
    texts, losses = zip(*alone, strict=True)
    assert texts[-1] == "validation of 45 images" and len({text[-8:] for text in texts}) == 51
    assert [text for text, _ in resumed] == list(texts)
    assert [float(loss) for _, loss in resumed] == pytest.approx(list(map(float, losses)), rel=0.01)
    assert float(losses[-1]) < float(losses[0]) / 10
