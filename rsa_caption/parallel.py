"""Work shared among the processes that torchrun starts. Alone, each function is trivial."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch.distributed as dist

Item = TypeVar("Item")
Result = TypeVar("Result")


def world() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (
        (dist.get_rank(), dist.get_world_size())
        if dist.is_available() and dist.is_initialized()
        else (0, 1)
    )


def from_leader(value: Item) -> Item:
    """The first process's value."""
    box = [value]
    if world()[1] > 1:
        dist.broadcast_object_list(box)
    return box[0]


def spread(
    work: Callable[[Sequence[Item]], Result], items: Sequence[Item], size: int
) -> Iterator[tuple[Sequence[Item], Result]]:
    """Each chunk of `size` items with its result, in order, whichever process worked on it.

    The chunks do not depend on the number of processes, so neither do the results.
    """
    rank, ranks = world()
    chunks = [items[first : first + size] for first in range(0, len(items), size)]
    for first in range(0, len(chunks), ranks):
        turn = chunks[first : first + ranks]
        results: list[Any] = [work(turn[rank]) if rank < len(turn) else None] * ranks
        if ranks > 1:
            dist.all_gather_object(results, results[rank])
        yield from zip(turn, results, strict=False)
