"""Finds this process's rank. torch is asked only if the program has imported it already."""

import os
import sys
from typing import Any

from shardfeed._base.arguments import check_int
from shardfeed._native import Error, detect_rank


def has_process_group() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def _awaits_lightning() -> bool:
    """Lightning's own launcher sets WORLD_SIZE but no RANK. Until Lightning starts the process
    group, each process counts as a job of one rank, like the first before it launches the rest."""
    return (
        "RANK" not in os.environ
        and "WORLD_SIZE" in os.environ
        and ("LOCAL_RANK" in os.environ or "NODE_RANK" in os.environ)
        and ("lightning.fabric" in sys.modules or "lightning_fabric" in sys.modules)
    )


def _detect() -> tuple[int, int]:
    if has_process_group():
        distributed = sys.modules["torch.distributed"]
        return distributed.get_rank(), distributed.get_world_size()
    try:
        return detect_rank()
    except Error:
        if _awaits_lightning():
            return 0, 1
        raise


def resolve_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if world_size is None:
        found_rank, world_size = _detect()
        rank = found_rank if rank is None else rank
    world_size = check_int("world_size", world_size, minimum=1)
    if rank is None:
        rank, found_size = (0, 1) if world_size == 1 else _detect()
        # With another world size the launcher's rank is not the data-parallel one.
        if found_size != world_size:
            raise Error(f"world_size is {world_size} but the job has {found_size}; pass rank too")
    return check_int("rank", rank, minimum=0), world_size


def gathered(value: Any) -> list[Any]:
    """Returns every process's value, or only this one's if there is no process group."""
    if not has_process_group():
        return [value]
    distributed = sys.modules["torch.distributed"]
    values = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values
