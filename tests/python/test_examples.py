"""Each example must end with the weights of a plain loop in one process."""

import json
import os
import re
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from examples.frameworks import toy
from examples.galaxies import look_alike
from shardfeed import Loader
from tests.support.pictures import encoded, picture
from tests.support.processes import ROOT
from tests.support.shards import tar_bytes
from tests.support.stand_ins import Hub, tree_of

pytestmark = [pytest.mark.release_only, pytest.mark.timeout(300)]

STEPS = 39
# Each example has a checkpoint in the second epoch, at most four steps before this.
KILLED_AFTER = 22
# What this machine needs to download GPT-2's tokenizer. Each test starts without these.
FOR_DOWNLOADS = {
    name: value
    for name, value in os.environ.items()
    if name.startswith(("HF_HUB_", "HF_ENDPOINT")) or name.lower().endswith("_proxy")
}


def run_forked(jobs, *modules, killed=(), **variables):
    """Returns each job's lines. The arguments are those of tests/support/forked_ranks.py."""
    variables |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    program = [sys.executable, "-m", "tests.support.forked_ranks"]
    command = [*program, json.dumps(jobs, default=str), *modules]
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | variables, text=True)
    parts = re.split(r"<(done|failed)>\n", output)
    assert parts[1::2] == ["failed" if i in killed else "done" for i in range(len(jobs))]
    return [part.splitlines() for part in parts[:-1:2]]


def assert_same_weights(*folders):
    first, *others = (torch.load(folder / "weights.pt") for folder in folders)
    for other in others:
        torch.testing.assert_close(other, first, rtol=0, atol=1e-4)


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


def test_ddp_ends_with_the_same_weights_on_any_ranks_and_after_a_kill(
    data, tmp_path, check_weights
):
    jobs = [(1, STEPS, "one"), (2, KILLED_AFTER, "killed"), (4, STEPS - KILLED_AFTER + 4, "killed")]
    script = "examples/frameworks/with_ddp.py"
    run_forked(
        [[ranks, most, script, data, tmp_path / run] for ranks, most, run in jobs], killed=[1]
    )
    check_weights("one/weights.pt")
    check_weights("killed/weights.pt")


@pytest.mark.parametrize(
    ("example", "ranks_before", "ranks_after", "module"),
    [
        ("with_accelerate.py", 2, 1, "accelerate"),
        ("with_trainer.py", 2, 1, "transformers.trainer"),
        ("with_lightning.py", 2, 2, "lightning"),
    ],
)
def test_a_killed_run_resumes_exactly(
    data, tmp_path, check_weights, example, ranks_before, ranks_after, module
):
    command = [f"examples/frameworks/{example}", data, tmp_path]
    left = STEPS - KILLED_AFTER + 4  # too few to start over
    jobs = [[ranks_before, KILLED_AFTER, *command], [ranks_after, left, *command]]
    run_forked(jobs, module, killed=[0], HF_HUB_OFFLINE="1")
    check_weights()


def test_peers_at_different_speeds_beside_validation_on_rank_0(data, tmp_path, check_weights):
    (lines,) = run_forked([[4, STEPS + 3 * 4, "examples/frameworks/with_peers.py", data, tmp_path]])
    assert [line.split()[4] for line in lines if line.startswith("epoch")] == ["203"] * 3
    check_weights("weights-0.pt")
    check_weights("weights-1.pt")


def test_galaxies_from_the_hub_on_one_rank_and_on_four(tmp_path, stand_in):
    look_alike.write(tmp_path / "galaxies")
    hub = stand_in(Hub({}))
    hub.commit(tree_of(tmp_path / "galaxies"), "v2.0")

    script = ["examples/galaxies/train.py", "hf://datasets/me/set@v2.0"]
    jobs = [
        [ranks, None, *script, str(tmp_path / run), f"--steps={steps}"]  # an epoch has 40 steps
        for run, ranks, steps in [("alone", 1, 50), ("resumed", 1, 3), ("resumed", 4, 50)]
    ]
    alone, before, after = (
        [line.split(": loss ") for line in job] for job in run_forked(jobs, HF_ENDPOINT=hub.url)
    )
    resumed = before[:-1] + after
    texts, losses = zip(*alone, strict=True)
    assert texts[-1] == "validation of 45 images" and len({text[-8:] for text in texts}) == 51
    assert [text for text, _ in resumed] == list(texts)
    assert [float(loss) for _, loss in resumed] == pytest.approx(list(map(float, losses)), rel=0.01)
    assert float(losses[-1]) < float(losses[0]) / 10


def test_a_tiny_gpt_on_any_ranks_and_after_a_kill(tmp_path):
    for name in ("order", "resume", "python"):
        paragraphs = (ROOT / f"docs/{name}.md").read_text().split("\n\n")
        pq.write_table(
            pa.table({"text": paragraphs}), tmp_path / f"{name}.parquet", row_group_size=4
        )
    runs = [(1, None, "one"), (4, None, "four"), (4, 7, "killed"), (2, 5, "killed")]
    script = ["examples/shapes/tiny_gpt.py", tmp_path / "*.parquet"]
    jobs = [[ranks, most, *script, tmp_path / run, "10"] for ranks, most, run in runs]
    modules = [
        "transformers.models.gpt2.modeling_gpt2",
        "transformers.models.auto.tokenization_auto",
    ]
    alone, *_ = run_forked(jobs, *modules, killed=[2], **FOR_DOWNLOADS)
    assert float(alone[-1].split()[1]) < 9.8  # it starts at ln(50257), which is 10.8
    assert_same_weights(*(tmp_path / run for run in ("one", "four", "killed")))


def test_aspect_buckets_under_ddp(tmp_path):
    shapes = [(40, 90)] * 9 + [(60, 64)] * 20 + [(100, 45)] * 3
    files = ((f"{i}.jpg", encoded(picture(*shape, seed=i))) for i, shape in enumerate(shapes))
    (tmp_path / "a.tar").write_bytes(tar_bytes(files))
    script = ["examples/shapes/aspect_buckets.py", tmp_path / "a.tar"]
    alone, four = run_forked([[ranks, None, *script, tmp_path / str(ranks)] for ranks in (1, 4)])
    expected = ["bucket 0: (48, 24)"] * 2 + ["bucket 1: (32, 32)"] * 3 + ["bucket 2: (24, 48)"]
    assert alone == four and sorted(alone) == expected
    assert_same_weights(tmp_path / "1", tmp_path / "4")
