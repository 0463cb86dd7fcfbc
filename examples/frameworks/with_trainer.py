"""torchrun --nproc-per-node 2 with_trainer.py SHARD_FOLDER RUN_FOLDER

The Hugging Face Trainer takes a loader as its dataset through a mixin.
"""

import sys
from pathlib import Path

import torch
import toy
import transformers

import shardfeed
from shardfeed.huggingface import TrainerMixin


class Trainer(TrainerMixin, transformers.Trainer):
    pass


data, run = map(Path, sys.argv[1:])
arguments = transformers.TrainingArguments(
    str(run),
    use_cpu=True,
    ddp_backend="gloo",
    max_steps=39,  # three epochs; Trainer needs this unless the loader has a length
    save_steps=5,
    lr_scheduler_type="constant",
    max_grad_norm=0,
)
batch_size = toy.GLOBAL_BATCH // arguments.world_size
arguments.per_device_train_batch_size = batch_size  # only for what Trainer reports
loader = shardfeed.Loader(
    toy.shards(data), batch_size, decode=True, transform=toy.transform, num_workers=1
)
model = toy.Model(arguments.world_size)
optimizers = (toy.optimizer_for(model), None)
trainer = Trainer(model, arguments, train_dataset=loader, optimizers=optimizers)
trainer.train(resume_from_checkpoint=any(run.glob("checkpoint-*")))
if trainer.is_world_process_zero():
    torch.save(model.state_dict(), run / "weights.pt")
