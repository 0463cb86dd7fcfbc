"""The task that the examples beside this file share. To write its shards: python toy.py FOLDER"""

import io
import json
import random
import sys
import tarfile
from pathlib import Path
from typing import Any

import torch

GLOBAL_BATCH = 16
EPOCHS = 3
LEARNING_RATE = 0.1
IGNORED = -100  # a label that cross_entropy leaves out


def shards(folder: str | Path) -> str:
    return f"{folder}/train-{{0..2}}.tar"


def write_shards(folder: Path) -> None:
    """Uneven shards, sorted by class, of 203 samples that no batch size divides."""
    rng = random.Random(0)
    folder.mkdir(parents=True, exist_ok=True)
    for label, count in enumerate([120, 13, 70]):
        with tarfile.open(folder / f"train-{label}.tar", "w") as tar:
            for i in range(count):
                point = [rng.gauss(axis == label, 0.5) for axis in range(4)]
                for field, text in [("json", json.dumps(point)), ("cls", str(label))]:
                    member = tarfile.TarInfo(f"{label}-{i}.{field}")
                    member.size = len(text)
                    tar.addfile(member, io.BytesIO(text.encode()))


def transform(sample: dict[str, Any]) -> dict[str, Any]:
    """Adds noise, which is the same on any rank or worker, and keeps pads out of the loss."""
    x = torch.tensor(sample["json"]) + 0.1 * torch.randn(4)
    return {"x": x, "labels": IGNORED if sample["__pad__"] else sample["cls"]}


class Model(torch.nn.Module):
    def __init__(self, replicas: int) -> None:
        super().__init__()
        # Averaged over the replicas, this gives a sample the same weight on any number of them.
        self.sample_weight = replicas / GLOBAL_BATCH
        self.linear = torch.nn.Linear(4, 3)
        for parameter in self.parameters():
            torch.nn.init.zeros_(parameter)

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        loss = torch.nn.functional.cross_entropy(self.linear(x), labels, reduction="sum")
        return {"loss": loss * self.sample_weight}


def optimizer_for(model: torch.nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), LEARNING_RATE, momentum=0.9)


if __name__ == "__main__":
    write_shards(Path(sys.argv[1]))
