"""The Trainer mixin with peers, pads and checkpoints that hold only the model."""

import json

import pytest

from shardfeed import Buckets, Dataset, Loader
from tests.python.test_frameworks import three_epochs, trainer_for
from tests.support.processes import TORCHRUN, start_python
from tests.support.shards import Shards, keys_of

pytestmark = [pytest.mark.release_only, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    return Shards(tmp_path_factory.mktemp("odd"), [27]).at()


def test_peers_get_the_same_batches_and_each_sample_is_predicted_once(url, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    job = start_python(*f"{TORCHRUN} 2 -m tests.support.peer_trainer".split(), url, tmp_path)
    job.communicate()
    assert job.returncode == 0
    for rank in range(2):
        for kind, report in json.loads((tmp_path / f"{rank}.json").read_text()).items():
            place = {"rank": rank, "world_size": 2} if kind == "data" else {}
            expected = [list(map(int, keys)) for keys in keys_of(Loader(url, 5, **place))]
            assert report["trained"] == expected[:2], kind
            assert sorted(report["predicted"]) == list(range(27)), kind


def test_a_checkpoint_with_only_the_model_resumes(url, tmp_path):
    settings = {"epoch_size": None, "save_only_model": True, "save_total_limit": 1}
    trainer_for(url, tmp_path, max_steps=4, **settings).train()
    trainer = trainer_for(url, tmp_path, max_steps=9, **settings)
    trainer.train(resume_from_checkpoint=True)
    assert trainer.model.seen[True] == three_epochs(url)[4:]


def test_a_short_last_batch_weighs_less_in_the_evaluation_loss(url, tmp_path):
    trainer = trainer_for(url, tmp_path, epoch_size=None, max_steps=1)
    trainer.model.forward = lambda labels: {"loss": labels.float().mean(), "logits": labels}
    assert trainer.evaluate()["eval_all_loss"] == pytest.approx(13)


def test_a_buckets_number_is_no_input_of_the_model(url, tmp_path):
    trainer = trainer_for(url, tmp_path, epoch_size=None, max_steps=1)
    settings = {"buckets": Buckets.bytes("bin", [1500]), "decode": True}
    trainer.train_dataset = Loader(
        Dataset(url, fields={"labels": "cls", "bin": "bin"}), 5, **settings
    )
    assert set(next(iter(trainer.get_train_dataloader()))) == {"labels", "bin"}
