"""Work shared among the processes that torchrun starts. Alone, each function is trivial."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from rsa_caption.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

# A process waits while another works on a chunk, which may take a large model hours. One that
# dies is noticed at once, as its connections close.
TIMEOUT = timedelta(hours=24)

# Set by our command alone. A program with a process group of its own gives each rank its own work.
_world = ContextVar("world", default=(0, 1))


@contextmanager
def joined() -> Iterator[None]:
    """Be one of torchrun's processes. Each takes the GPU of its rank, if there are GPUs."""
    if torch.cuda.is_available():
        _take_a_gpu()
    dist.init_process_group(_backend(), timeout=TIMEOUT)
    alone = _world.set((dist.get_rank(), dist.get_world_size()))
    try:
        yield
    finally:
        _world.reset(alone)
        dist.destroy_process_group()


def _take_a_gpu() -> None:
    """Choose this process's GPU. If there are more processes than GPUs, they share."""
    local_rank = int(os.environ.get("LOCAL_RANK", 0))
    with suppress(RuntimeError):  # `choose_device` reports a GPU that cannot be used
        torch.cuda.set_device(local_rank % torch.cuda.device_count())


def _backend() -> str:
    """NCCL needs a GPU for each process, and some builds of torch lack it. Gloo always works."""
    local_processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    each_has_a_gpu = torch.cuda.is_available() and torch.cuda.device_count() >= local_processes
    return "cpu:gloo,cuda:nccl" if each_has_a_gpu and dist.is_nccl_available() else "gloo"


def is_main_process() -> bool:
    """Whether this is the one process that writes."""
    rank, _ = world()
    return rank == 0


def world() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return _world.get()


def from_main_process(value: Item) -> Item:
    """Give every process the main one's value."""
    box = [value]
    if not _is_alone():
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
    rank, processes = world()
    size = from_main_process(size)  # it may go by a device's free memory
    chunks = [items[first : first + size] for first in range(0, len(items), size)]
    for first in range(0, len(chunks), processes):
        turn = chunks[first : first + processes]  # the last may leave some processes idle
        own_result = work(turn[rank]) if rank < len(turn) else None
        results: list[Any] = [own_result] * processes
        if processes > 1:
            _together(dist.all_gather_object, results, own_result)
        yield from zip(turn, results, strict=False)


def add_up(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor with its sum over the processes."""
    if _is_alone():
        return
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    _together(dist.all_reduce, flat)
    totals = flat.split([tensor.numel() for tensor in tensors])
    for tensor, total in zip(tensors, totals, strict=True):
        tensor.copy_(total.view_as(tensor))


def _is_alone() -> bool:
    _, processes = world()
    return processes == 1


def _together(collective: Callable[..., object], *arguments: object) -> None:
    """Run an operation in which every process takes part."""
    try:
        collective(*arguments)
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"lost touch with the other processes ({cause}). "
            "If one has stopped, the same command goes on"
        ) from error
