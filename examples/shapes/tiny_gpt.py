"""torchrun --nproc-per-node 2 tiny_gpt.py PARQUET_FILES RUN_FOLDER [STEPS]

Trains a tiny GPT on the column "text". Kill it and start it again, on 1, 2, 4 or 8 processes: it
ends with the same weights.
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

import shardfeed

GLOBAL_BATCH, LENGTH = 8, 16

urls, run, steps = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 100
run.mkdir(exist_ok=True)
dist.init_process_group("gloo")

tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
loader = shardfeed.Loader(
    urls,
    GLOBAL_BATCH // dist.get_world_size(),
    tokens=shardfeed.Tokens("text", LENGTH, tokenizer=tokenizer),
    epoch_size=steps * GLOBAL_BATCH,
    num_workers=1,
)

torch.manual_seed(0)
# Dropout would differ between numbers of ranks. Without a cache, the model reads the documents'
# bounds from position_ids, and no document attends to another.
no_dropout = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
size = {"n_positions": LENGTH, "n_embd": 8, "n_layer": 1, "n_head": 2}
model = GPT2LMHeadModel(GPT2Config(**size, **no_dropout, use_cache=False))
optimizer = torch.optim.SGD(model.parameters(), 0.5, momentum=0.9)

parts = {"model": model, "optimizer": optimizer, "loader": loader}
if (run / "checkpoint.pt").exists():
    for name, state in torch.load(run / "checkpoint.pt").items():
        parts[name].load_state_dict(state)

ddp = torch.nn.parallel.DistributedDataParallel(model)
while loader.epoch == 0:
    for step, batch in enumerate(loader, 1):
        # A divisor that is the same on all ranks gives each token the same weight.
        loss = ddp(**batch, num_items_in_batch=batch["labels"].numel()).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 5 == 0:
            states = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            states["loader"] = loader.state_dict(gather=True)
            if dist.get_rank() == 0:
                torch.save(states, run / "next.pt")
                (run / "next.pt").replace(run / "checkpoint.pt")
                print(f"loss {loss.item():.3f}", flush=True)

if dist.get_rank() == 0:
    torch.save(model.state_dict(), run / "weights.pt")
dist.barrier()
dist.destroy_process_group()
