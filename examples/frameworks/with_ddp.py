"""torchrun --nproc-per-node 2 with_ddp.py SHARD_FOLDER RUN_FOLDER

Kill it and start it again, on 1, 2 or 4 processes: it ends with the same weights.
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
import toy

import shardfeed

data, run = map(Path, sys.argv[1:])
run.mkdir(exist_ok=True)
dist.init_process_group("gloo")
model = toy.Model(dist.get_world_size())
optimizer = toy.optimizer_for(model)
batch_size = toy.GLOBAL_BATCH // dist.get_world_size()
loader = shardfeed.Loader(
    toy.shards(data), batch_size, decode=True, transform=toy.transform, num_workers=2
)

parts = {"model": model, "optimizer": optimizer, "loader": loader}
if (run / "checkpoint.pt").exists():
    for name, state in torch.load(run / "checkpoint.pt").items():
        parts[name].load_state_dict(state)

ddp = torch.nn.parallel.DistributedDataParallel(model)
while loader.epoch < toy.EPOCHS:
    for step, batch in enumerate(loader, 1):
        ddp(batch["x"], batch["labels"])["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 5 == 0 and dist.get_rank() == 0:
            torch.save({name: part.state_dict() for name, part in parts.items()}, run / "next.pt")
            (run / "next.pt").replace(run / "checkpoint.pt")

if dist.get_rank() == 0:
    torch.save(model.state_dict(), run / "weights.pt")
dist.barrier()
dist.destroy_process_group()
