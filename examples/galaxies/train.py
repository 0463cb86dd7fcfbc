"""Train a small GPT to predict each patch of a galaxy from those before it, as astroPT does.

    python look_alike.py galaxies
    torchrun --nproc-per-node 4 train.py galaxies run

The data may also be a repository on the Hub, such as hf://datasets/Smith42/galaxies@v2.0. Start it
again with more --steps, on any number of processes that divides 16, and it continues exactly.
"""

import argparse
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

import shardfeed

GLOBAL_BATCH = 16
SIDE, PATCH = 64, 16
PATCHES, PATCH_VALUES = (SIDE // PATCH) ** 2, PATCH * PATCH * 3
WIDTH = 32
CHECKPOINT_STEPS = 20


def patchify(sample: dict) -> dict:
    pixels = torch.from_numpy(np.array(sample["image"].resize((SIDE, SIDE)))) / 255
    # The loader seeds torch for each sample, so the flip is the same on any number of ranks.
    if torch.rand(()) < 0.5:
        pixels = pixels.flip(1)
    patches = pixels.unfold(0, PATCH, PATCH).unfold(1, PATCH, PATCH)
    return {"patches": patches.reshape(PATCHES, PATCH_VALUES), "key": sample["__key__"]}


class PatchGpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.predict = nn.Linear(PATCH_VALUES, WIDTH), nn.Linear(WIDTH, PATCH_VALUES)
        self.places = nn.Parameter(torch.randn(PATCHES - 1, WIDTH) * 0.02)
        block = nn.TransformerEncoderLayer(
            WIDTH, 4, 4 * WIDTH, dropout=0, activation="gelu", batch_first=True, norm_first=True
        )
        self.blocks = nn.TransformerEncoder(block, 2, enable_nested_tensor=False)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        """Returns each image's loss."""
        mask = nn.Transformer.generate_square_subsequent_mask(PATCHES - 1)
        hidden = self.blocks(self.embed(patches[:, :-1]) + self.places, mask, is_causal=True)
        losses = nn.functional.huber_loss(self.predict(hidden), patches[:, 1:], reduction="none")
        return losses.mean((1, 2))


def open_split(data: str, split: str, **settings: Any) -> shardfeed.Loader:
    dataset = shardfeed.Dataset(data, split=split, fields=["image"])
    batch_size = GLOBAL_BATCH // dist.get_world_size()
    return shardfeed.Loader(
        dataset, batch_size, seed=1337, decode="pil", transform=patchify, **settings
    )


@torch.no_grad()
def validate(model: PatchGpt, loader: shardfeed.Loader) -> str:
    totals = torch.zeros(2)
    for batch in loader:
        counts = ~batch["__pad__"]  # Repeats fill the last batch, so that the ranks stay in step.
        totals += torch.stack([model(batch["patches"])[counts].sum(), counts.sum()])
    dist.all_reduce(totals)
    return f"validation of {totals[1]:.0f} images: loss {totals[0] / totals[1]:.6f}"


def describe_step(keys: list[str], loss: float) -> str:
    """The checksum of the global batch's keys does not depend on the number of ranks."""
    ranks = [None] * dist.get_world_size()
    dist.all_gather_object(ranks, (keys, loss))
    checksum = zlib.crc32(" ".join(key for keys, _ in ranks for key in keys).encode())
    return f"batch {checksum:08x}: loss {np.mean([loss for _, loss in ranks]):.6f}"


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def main(options: argparse.Namespace) -> None:
    torch.manual_seed(0)
    model = PatchGpt()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    loader = open_split(options.data, "train", drop_last=True, num_workers=options.workers)

    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    checkpoint, step = options.run / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    ddp = nn.parallel.DistributedDataParallel(model)
    while step < options.steps:
        for batch in loader:
            loss = ddp(batch["patches"]).mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            step += 1
            report(f"step {step}, {describe_step(batch['key'], loss.item())}")
            if (step % CHECKPOINT_STEPS == 0 or step == options.steps) and dist.get_rank() == 0:
                states = {name: part.state_dict() for name, part in parts.items()}
                torch.save(states | {"step": step}, options.run / "next.pt")
                (options.run / "next.pt").replace(checkpoint)
            if step == options.steps:
                break
    loader.close()

    with open_split(options.data, "test", shuffle=False) as validation:
        report(validate(model, validation))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", help="a repository on the Hub, or a local copy of one")
    parser.add_argument("run", type=Path, help="the folder for the checkpoint")
    parser.add_argument("--steps", type=int, default=100, help="at which to stop")
    parser.add_argument("--workers", type=int, default=2, help="for each rank")
    arguments = parser.parse_args()
    arguments.run.mkdir(parents=True, exist_ok=True)
    dist.init_process_group("gloo")
    main(arguments)
    dist.destroy_process_group()
