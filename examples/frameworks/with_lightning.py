"""python with_lightning.py SHARD_FOLDER RUN_FOLDER

Lightning starts two processes, and keeps the loader's state in its checkpoints.
"""

import sys
from pathlib import Path
from typing import Any

import lightning
import torch
import toy
from lightning.pytorch.callbacks import ModelCheckpoint

import shardfeed


class Module(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = toy.Model(replicas=2)

    def training_step(self, batch: dict[str, Any]) -> torch.Tensor:
        return self.model(batch["x"], batch["labels"])["loss"]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return toy.optimizer_for(self)


data, run = map(Path, sys.argv[1:])
loader = shardfeed.Loader(
    toy.shards(data), toy.GLOBAL_BATCH // 2, decode=True, transform=toy.transform, num_workers=1
)
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=2,
    max_epochs=toy.EPOCHS,
    logger=False,
    callbacks=[ModelCheckpoint(run, every_n_train_steps=5, save_last=True)],
)
module = Module()
trainer.fit(module, loader, ckpt_path=next(run.glob("last.ckpt"), None))
if trainer.is_global_zero:
    torch.save(module.model.state_dict(), run / "weights.pt")
