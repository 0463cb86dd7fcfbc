"""Runs jobs one after another as torchrun would, but imports torch only once for all their ranks.

usage: python -m tests.support.forked_ranks '[[RANKS, MOST_BATCHES, SCRIPT, ARGUMENT...], ...]' \
    [MODULE...]

A rank is killed when it asks for more than MOST_BATCHES, unless that is null. Each job's output
ends with a line that says whether it failed. The modules are imported only once too.
"""

import importlib
import json
import multiprocessing
import os
import runpy
import sys

import torch._dynamo  # noqa: F401 (an optimizer imports it, which takes seconds)

from tests.support.nginx import free_port


def run_rank(rank, world_size, most_batches, command):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), LOCAL_WORLD_SIZE=str(world_size))
    if most_batches is not None:
        os.environ["MOST_BATCHES"] = str(most_batches)
        importlib.import_module("tests.support.doomed.sitecustomize")
    sys.argv = command
    sys.path.insert(0, os.path.dirname(command[0]))
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    context = multiprocessing.get_context("fork")
    for module in sys.argv[2:]:
        importlib.import_module(module)
    for world_size, most_batches, *command in json.loads(sys.argv[1]):
        os.environ.update(
            MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()), WORLD_SIZE=str(world_size)
        )
        ranks = [
            context.Process(target=run_rank, args=(i, world_size, most_batches, command))
            for i in range(world_size)
        ]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
        print("<failed>" if any(rank.exitcode for rank in ranks) else "<done>", flush=True)
