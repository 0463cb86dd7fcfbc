"""torchrun --nproc-per-node 2 with_accelerate.py SHARD_FOLDER RUN_FOLDER

`accelerate launch` works too. prepare() leaves the loader as it is, so it is not sharded twice.
"""

import sys
from pathlib import Path

import torch
import toy
from accelerate import Accelerator
from accelerate.utils import send_to_device

import shardfeed

data, run = map(Path, sys.argv[1:])
accelerator = Accelerator(cpu=True)
batch_size = toy.GLOBAL_BATCH // accelerator.num_processes
loader = shardfeed.Loader(
    toy.shards(data), batch_size, decode=True, transform=toy.transform, num_workers=1
)
model = toy.Model(accelerator.num_processes)
model, optimizer, loader = accelerator.prepare(model, toy.optimizer_for(model), loader)
accelerator.register_for_checkpointing(loader)
if (run / "checkpoint").exists():
    accelerator.load_state(run / "checkpoint")

while loader.epoch < toy.EPOCHS:
    for step, batch in enumerate(loader, 1):
        batch = send_to_device(batch, accelerator.device)
        accelerator.backward(model(batch["x"], batch["labels"])["loss"])
        optimizer.step()
        optimizer.zero_grad()
        if step % 5 == 0:
            accelerator.save_state(run / "checkpoint")

if accelerator.is_main_process:
    torch.save(accelerator.unwrap_model(model).state_dict(), run / "weights.pt")
accelerator.wait_for_everyone()
accelerator.end_training()
