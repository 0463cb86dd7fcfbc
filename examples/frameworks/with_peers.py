"""torchrun --nproc-per-node 4 with_peers.py SHARD_FOLDER RUN_FOLDER

Two data-parallel replicas of two peers each, as in tensor or pipeline parallelism. Peers pass the
same rank and get the same batches, though one is slower. Rank 0 alone validates in mid-epoch.
"""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import toy

import shardfeed

PEERS = 2

data, run = map(Path, sys.argv[1:])
run.mkdir(exist_ok=True)
dist.init_process_group("gloo")
replica, peer = divmod(dist.get_rank(), PEERS)
replicas = dist.get_world_size() // PEERS

settings = {"decode": True, "transform": toy.transform}
training = shardfeed.Loader(
    toy.shards(data),
    toy.GLOBAL_BATCH // replicas,
    rank=replica,
    world_size=replicas,
    num_workers=peer,
    **settings,
)
if dist.get_rank() == 0:
    validation = shardfeed.Loader(toy.shards(data), 64, shuffle=False, world_size=1, **settings)

# A real model would be split among the peers. Here each has all of it, and they never talk.
group, _ = dist.new_subgroups_by_enumeration(
    [list(range(first, dist.get_world_size(), PEERS)) for first in range(PEERS)]
)
model = toy.Model(replicas)
ddp = torch.nn.parallel.DistributedDataParallel(model, process_group=group)
optimizer = toy.optimizer_for(model)
for epoch in range(toy.EPOCHS):
    for step, batch in enumerate(training):
        time.sleep(0.02 * peer)
        ddp(batch["x"], batch["labels"])["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
        if step == 6 and dist.get_rank() == 0:
            hits = torch.cat([model.linear(b["x"]).argmax(1) == b["labels"] for b in validation])
            print(f"epoch {epoch}: {hits.sum()} of {len(hits)} right")

if replica == 0:
    torch.save(model.state_dict(), run / f"weights-{peer}.pt")
dist.barrier()
dist.destroy_process_group()
