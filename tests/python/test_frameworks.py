"""Every checkpoint of Lightning and of the Trainer, in this process."""

import accelerate
import lightning
import pytest
import torch
import torch.distributed as dist
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint

import shardfeed
from shardfeed import Error
from shardfeed.huggingface import TrainerMixin
from tests.support.shards import Shards, keys_of

pytestmark = [pytest.mark.release_only, pytest.mark.filterwarnings("ignore")]
with_and_without_a_length = pytest.mark.parametrize("epoch_size", [None, 28])


class Loader(shardfeed.Loader):
    """Has no length without an epoch_size, as on a large remote dataset."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.has_length = settings.get("epoch_size")

    def __len__(self):
        if not self.has_length:
            raise TypeError
        return super().__len__()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Three steps of 10."""
    return Shards(tmp_path_factory.mktemp("few"), [28]).at()


# A state must bring the last two settings. Without the first, these shards are a single piece.
PIECES = {"piece_size": 8000}
OTHER_ORDER = {**PIECES, "order": 1, "lanes": 2}


def three_epochs(url, **settings):
    loader = Loader(url, 10, **settings)
    return [keys for _ in range(3) for keys in keys_of(loader)]


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.trained = []

    def training_step(self, batch):
        self.trained.append(batch["__key__"])
        return self.weight.sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(loader, validation=None, checkpoint=None, saver=None, **options):
    module = Recorder()
    lightning.Trainer(
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=bool(saver),
        callbacks=saver,
        **options,
    ).fit(module, loader, validation, ckpt_path=checkpoint)
    return module.trained


@with_and_without_a_length
@pytest.mark.parametrize(
    ("validates", "limit", "every"),
    [
        (False, {"max_epochs": 3}, 1),
        (True, {"max_steps": 9}, 1),
        (True, {"max_epochs": 3}, None),
        (False, {"max_steps": 9}, None),
    ],
)
@pytest.mark.halved
def test_lightning_resumes_exactly(url, tmp_path, epoch_size, validates, limit, every):
    def loaders():
        return Loader(url, 10, epoch_size=epoch_size), Loader(url, 10) if validates else None

    expected = three_epochs(url, epoch_size=epoch_size)
    saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=every)
    assert fit(*loaders(), saver=saver, **limit) == expected
    for step in range(every or 3, 9, every or 3):
        assert fit(*loaders(), tmp_path / f"step={step}.ckpt", **limit) == expected[step:]


@with_and_without_a_length
def test_lightning_shuffles_anew_when_it_cuts_epochs_short(url, epoch_size):
    expected = three_epochs(url, epoch_size=epoch_size)[::3]
    loader = Loader(url, 10, epoch_size=epoch_size)
    assert fit(loader, max_epochs=3, limit_train_batches=1) == expected


def test_lightning_resumes_an_endless_stream_without_reading_earlier_epochs(large, tmp_path):
    settings = {"epoch_size": 1500, "lanes": 2, "piece_size": 500_000, "memory": "8MiB"}
    settings["transform"] = lambda sample: {"__key__": sample["__key__"]}
    with Loader(large.at(), 50, **settings) as loader:
        fit(loader, saver=ModelCheckpoint(tmp_path, "last"), max_epochs=2)
    loader = Loader(large.at(), 50, **settings | {"memory": "9MiB"})
    assert len(fit(loader, None, tmp_path / "last.ckpt", max_epochs=3)) == 30
    assert loader.stats()["bytes_fetched"] < 0.8 * large.total_bytes


@with_and_without_a_length
def test_lightning_rolls_one_loader_back_to_any_checkpoint(url, tmp_path, epoch_size):
    expected, loader = (
        three_epochs(url, epoch_size=epoch_size),
        Loader(url, 10, epoch_size=epoch_size),
    )
    fit(loader, saver=ModelCheckpoint(tmp_path, "{step}", save_top_k=-1), max_epochs=3)
    for step in (6, 3):
        assert fit(loader, None, tmp_path / f"step={step}.ckpt", max_epochs=3) == expected[step:]


@pytest.mark.parametrize("steps", [2, 3, 4])
def test_lightning_saves_exactly_after_fit(url, tmp_path, steps):
    class Keeper(lightning.Callback):
        def on_fit_end(self, trainer, module):
            self.trainer = trainer

    keeper = Keeper()
    fit(Loader(url, 10), saver=keeper, max_steps=steps, default_root_dir=tmp_path)
    keeper.trainer.save_checkpoint(tmp_path / "after.ckpt")
    assert (
        fit(Loader(url, 10), None, tmp_path / "after.ckpt", max_steps=9)
        == three_epochs(url)[steps:]
    )


@with_and_without_a_length
def test_lightning_2_1_trains_and_resumes_though_it_saves_no_state(url, tmp_path, epoch_size):
    import pytorch_lightning as old

    class OldRecorder(old.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.trained = torch.nn.Parameter(torch.zeros(1)), []

        training_step = Recorder.training_step
        configure_optimizers = Recorder.configure_optimizers

    def old_fit(checkpoint=None, **options):
        module = OldRecorder()
        old.Trainer(accelerator="cpu", logger=False, max_steps=9, **options).fit(
            module, Loader(url, 10, epoch_size=epoch_size), ckpt_path=checkpoint
        )
        return module.trained

    assert old.__version__.startswith("2.1.")
    expected = three_epochs(url, epoch_size=epoch_size)
    saver = old.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1)
    assert old_fit(callbacks=saver) == expected
    for step in range(1, 9):
        resumed = old_fit(tmp_path / f"step={step}.ckpt", enable_checkpointing=False)
        assert resumed == expected[step:]


@pytest.mark.parametrize("every", [1, None], ids=["each_step", "each_epoch"])
def test_lightning_resumes_in_the_checkpoints_order(url, tmp_path, every):
    saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=every)
    expected = fit(Loader(url, 10, **OTHER_ORDER), saver=saver, max_epochs=3)
    step = every or 3
    assert expected != three_epochs(url, **PIECES)
    resumed = fit(Loader(url, 10, **PIECES), None, tmp_path / f"step={step}.ckpt", max_epochs=3)
    assert resumed == expected[step:]


def test_lightning_keeps_the_place_of_a_seek(url):
    loader = Loader(url, 10)
    loader.seek(38)
    assert fit(loader, max_steps=4) == three_epochs(url)[4:8]


def test_lightning_miscounting_epochs_draws_a_warning(url, tmp_path, caplog):
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=2)
    fit(Loader(url, 5, epoch_size=30), saver=saver, max_steps=2)
    fit(Loader(url, 10, epoch_size=30), None, tmp_path / "step=2.ckpt", max_epochs=3)
    assert "max_epochs will end the run early" in caplog.text


def test_the_sampler_sets_the_epoch_of_the_next_iteration(url):
    expected = three_epochs(url)
    loader = Loader(url, 10)
    loader.sampler.set_epoch(2)
    batches = iter(loader)
    assert next(batches)["__key__"] == expected[6]
    loader.sampler.set_epoch(1)
    assert keys_of(batches) + keys_of(loader) == expected[7:] + expected[3:6]


def test_a_loader_follows_a_process_group_that_starts_after_it(url, monkeypatch):
    loader, alone = Loader(url, 10, epoch_size=28), Loader(url, 10, world_size=1)
    expected = keys_of(Loader(url, 10, epoch_size=28, rank=1, world_size=2))
    next(iter(loader))  # to look at the shapes
    for name, value in [("is_initialized", True), ("get_rank", 1), ("get_world_size", 2)]:
        monkeypatch.setattr(dist, name, lambda value=value: value)
    assert (len(loader), keys_of(loader), loader.rank) == (2, expected, 1)
    assert len(list(alone)) == 3


def test_a_states_order_outlasts_the_start_of_a_process_group(url, monkeypatch):
    saver = Loader(url, 5, rank=1, world_size=2, **OTHER_ORDER)
    batches = iter(saver)
    next(batches)
    loader = Loader(url, 5, **PIECES)
    loader.load_state_dict(saver.state_dict())
    for name, value in [("is_initialized", True), ("get_rank", 1), ("get_world_size", 2)]:
        monkeypatch.setattr(dist, name, lambda value=value: value)
    assert keys_of(loader) == keys_of(batches)


def test_accelerate_resumes_in_the_checkpoints_order(url, tmp_path):
    def accelerator_of(loader):
        accelerator = accelerate.Accelerator(cpu=True)
        accelerator.register_for_checkpointing(loader)
        return accelerator

    saver, loader = Loader(url, 10, **OTHER_ORDER), Loader(url, 10, **PIECES)
    batches = iter(saver)
    next(batches)
    accelerator_of(saver).save_state(tmp_path)
    accelerator_of(loader).load_state(tmp_path)
    assert keys_of(loader) == keys_of(batches)


class Trainer(TrainerMixin, transformers.Trainer):
    pass


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.seen = {True: [], False: []}

    def forward(self, labels):
        self.seen[self.training].append([f"{label:06d}" for label in labels])
        return {"loss": self.weight.sum(), "logits": labels}


def trainer_for(url, folder, *, epoch_size, batch_size=10, order=None, **arguments):
    def transform(sample):
        return {"__key__": sample["__key__"], "labels": int(sample["cls"])}

    return Trainer(
        Model(),
        transformers.TrainingArguments(
            str(folder), use_cpu=True, save_steps=1, disable_tqdm=True, **arguments
        ),
        train_dataset=Loader(
            url, batch_size, epoch_size=epoch_size, transform=transform, **order or {}
        ),
        eval_dataset={"all": Loader(url, 10, transform=transform)},
    )


@with_and_without_a_length
@pytest.mark.parametrize(
    "arguments", [{}, {"gradient_accumulation_steps": 2}, {"ignore_data_skip": True}], ids=str
)
def test_the_trainer_resumes_exactly(url, tmp_path, epoch_size, arguments):
    accumulates = "gradient_accumulation_steps" in arguments
    batches_done = [2, 3, 5, 6, 8, 9] if accumulates else range(1, 10)
    limit = {"num_train_epochs": 3} if epoch_size else {"max_steps": len(batches_done)}
    expected = three_epochs(url, epoch_size=epoch_size)
    for step, done in [(0, 0), *enumerate(batches_done[:-1], 1)]:
        trainer = trainer_for(
            url, tmp_path / str(step), epoch_size=epoch_size, **limit, **arguments
        )
        trainer.train(str(tmp_path / f"0/checkpoint-{step}") if step else None)
        assert trainer.model.seen[True] == expected[done:], step


def test_the_trainer_resumes_in_the_checkpoints_order(url, tmp_path):
    trainer_for(url, tmp_path, epoch_size=28, order=OTHER_ORDER, max_steps=2).train()
    trainer = trainer_for(url, tmp_path, epoch_size=28, order=PIECES, max_steps=9)
    trainer.train(resume_from_checkpoint=True)
    assert trainer.model.seen[True] == three_epochs(url, epoch_size=28, **OTHER_ORDER)[2:]


def test_the_trainer_loses_nothing_when_the_batch_size_changes(url, tmp_path):
    trainer_for(url, tmp_path, epoch_size=28, batch_size=2, max_steps=4).train()
    trainer = trainer_for(url, tmp_path, epoch_size=28, batch_size=5, max_steps=14)
    trainer.train(resume_from_checkpoint=True)
    straight = Loader(url, 1, epoch_size=28)
    keys = [key for _ in range(2) for (key,) in keys_of(straight)]
    assert sorted(key for batch in trainer.model.seen[True] for key in batch) == sorted(keys[8:])


def test_the_trainer_evaluates_and_predicts_on_the_same_samples_each_time(url, tmp_path):
    trainer = trainer_for(url, tmp_path, epoch_size=None, max_steps=1)
    assert trainer.evaluate()["eval_all_loss"] == 0
    assert len(trainer.predict(trainer.eval_dataset["all"]).predictions) == 28
    assert trainer.model.seen[False] == 2 * three_epochs(url)[:3]


def test_a_checkpoint_without_the_loaders_state_is_an_error(url, tmp_path):
    trainer_for(url, tmp_path, epoch_size=None, max_steps=1).train()
    (tmp_path / "checkpoint-1/shardfeed_state.json").unlink()
    with pytest.raises(Error, match=r"cannot read the loader's state from .*checkpoint-1"):
        trainer_for(url, tmp_path, epoch_size=None, max_steps=2).train(resume_from_checkpoint=True)
