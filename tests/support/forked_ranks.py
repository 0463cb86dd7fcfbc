"""Runs jobs one after another as torchrun would, but imports torch only once for all their ranks.

usage: python -m tests.support.forked_ranks '[[RANKS, SCRIPT, ARGUMENT...], ...]'

An empty line follows each job's output.
"""

import json
import multiprocessing
import os
import runpy
import sys

import torch._dynamo  # noqa: F401 (an optimizer imports it, which takes seconds)

from tests.support.nginx import free_port


def run_rank(rank, command):
    os.environ["RANK"] = str(rank)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    context = multiprocessing.get_context("fork")
    for world_size, *command in json.loads(sys.argv[1]):
        os.environ.update(
            MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()), WORLD_SIZE=str(world_size)
        )
        ranks = [context.Process(target=run_rank, args=(i, command)) for i in range(world_size)]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
        if any(rank.exitcode for rank in ranks):
            sys.exit(f"failed: {command}")
        print(flush=True)
