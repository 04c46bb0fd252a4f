"""Work shared among the processes that torchrun starts. Alone, each function is trivial."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from rsa_caption.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Set by our command alone. A program with a process group of its own gives each rank its own work.
_world = ContextVar("world", default=(0, 1))


@contextmanager
def joined() -> Iterator[None]:
    """Be one of torchrun's processes. Each takes the GPU of its rank, if there are GPUs."""
    if on_gpus := torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo")
    alone = _world.set((dist.get_rank(), dist.get_world_size()))
    try:
        yield
    finally:
        _world.reset(alone)
        dist.destroy_process_group()


def is_main_process() -> bool:
    """Whether this is the one process that writes."""
    return world()[0] == 0


def world() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return _world.get()


def from_main_process(value: Item) -> Item:
    """The first process's value."""
    box = [value]
    if world()[1] > 1:
        _together(dist.broadcast_object_list, box)
    return box[0]


def spread(
    work: Callable[[Sequence[Item]], Result], items: Sequence[Item], size: int
) -> Iterator[tuple[Sequence[Item], Result]]:
    """Each chunk of `size` items with its result, in order, whichever process worked on it.

    The chunks do not depend on the number of processes, so neither do the results.
    """
    if not items:
        return
    rank, ranks = world()
    size = from_main_process(size)  # it may go by a device's free memory
    chunks = [items[first : first + size] for first in range(0, len(items), size)]
    for first in range(0, len(chunks), ranks):
        turn = chunks[first : first + ranks]
        results: list[Any] = [work(turn[rank]) if rank < len(turn) else None] * ranks
        if ranks > 1:
            _together(dist.all_gather_object, results, results[rank])
        yield from zip(turn, results, strict=False)


def add_up(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor with its sum over the processes."""
    if world()[1] > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        _together(dist.all_reduce, flat)
        for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))


def _together(collective: Callable[..., object], *arguments: object) -> None:
    try:
        collective(*arguments)
    except RuntimeError as error:
        raise InputError("another process has stopped: the same command goes on") from error
