"""usage: peer_trainer URL FOLDER. Under torchrun, trains and predicts with the Trainer mixin, first
as data-parallel ranks and then as tensor- and context-parallel peers. Saves what the model saw."""

import json
import sys
from pathlib import Path

import torch
import transformers

import shardfeed
from shardfeed.huggingface import TrainerMixin


class Trainer(TrainerMixin, transformers.Trainer):
    pass


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.trained = []

    def forward(self, labels):
        if self.training:
            self.trained.append(labels.tolist())
        return {"loss": self.weight.sum() * 0 + labels.float().mean(), "logits": labels}


class ContextTrainer(Trainer):
    """Context parallelism itself needs GPUs, so this only reports its size, as Trainer would."""

    def get_cp_size(self):
        return 2


def run(url, folder, trainer_class, tp_size):
    def loader():
        return shardfeed.Loader(url, 5, transform=lambda sample: {"labels": int(sample["cls"])})

    arguments = transformers.TrainingArguments(
        folder, use_cpu=True, max_steps=2, disable_tqdm=True, save_strategy="no"
    )
    model = Model()
    trainer = trainer_class(model, arguments, train_dataset=loader())
    model._tp_size = tp_size  # as from_pretrained(tp_plan=...) leaves it
    trainer.train()
    return {"trained": model.trained, "predicted": trainer.predict(loader()).predictions.tolist()}


if __name__ == "__main__":
    url, folder = sys.argv[1:]
    cases = {"data": (Trainer, None), "tensor": (Trainer, 2), "context": (ContextTrainer, None)}
    report = {name: run(url, folder, *case) for name, case in cases.items()}
    Path(folder, f"{torch.distributed.get_rank()}.json").write_text(json.dumps(report))
    torch.distributed.destroy_process_group()
