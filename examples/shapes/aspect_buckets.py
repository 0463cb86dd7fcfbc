"""torchrun --nproc-per-node 2 aspect_buckets.py SHARDS RUN_FOLDER

Trains a tiny autoencoder on images of any shape, and crops little from each. It ends with the same
weights on 1, 2, 4 or 8 processes.
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist

import shardfeed

GLOBAL_BATCH = 8
SIZES = [(48, 24), (32, 32), (24, 48)]

urls, run = sys.argv[1], Path(sys.argv[2])
run.mkdir(exist_ok=True)
dist.init_process_group("gloo")
loader = shardfeed.Loader(
    shardfeed.Dataset(urls, fields={"image": "jpg;png;webp"}),
    GLOBAL_BATCH // dist.get_world_size(),
    buckets=shardfeed.Buckets.aspect("image", SIZES),
    image=shardfeed.Image("image", mean=0.5, std=0.5),
)

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 2, 2), torch.nn.ConvTranspose2d(4, 3, 2, 2))
ddp = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 0.1)

for batch in loader:
    images, is_pad = batch["image"], torch.as_tensor(batch["__pad__"])
    errors = (ddp(images) - images).square().mean((1, 2, 3))
    # This gives each sample the same weight, also in the short batches at the epoch's end.
    (errors.masked_fill(is_pad, 0).sum() / loader.batch_size).backward()
    optimizer.step()
    optimizer.zero_grad()
    if dist.get_rank() == 0:
        print(f"bucket {batch['__bucket__']}: {tuple(images.shape[2:])}", flush=True)

if dist.get_rank() == 0:
    torch.save(model.state_dict(), run / "weights.pt")
dist.barrier()
dist.destroy_process_group()
