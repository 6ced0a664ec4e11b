"""Where intermediate tensors lie: in one block of memory for each thread."""

import threading
from typing import NamedTuple

import torch

from lanewise.torch._values import Buffer, Value

_ALIGNMENT = 64


class Uses(NamedTuple):
    """The tensors of one run of a plan."""

    result: Value
    replaceable: list[Value]  # Those that may be exactly the result.
    others: list[Value]


def place_buffers(runs: list[Uses]) -> int:
    """Sets the start of each buffer of the arena, and returns the arena's size.

    A result takes the place of an input that ends with its run, if it can, since that is in the
    cache. Otherwise it takes the lowest gap.
    """
    buffers = [
        [value.buffer for value in (run.result, *run.replaceable, *run.others)] for run in runs
    ]
    last_run = {buffer: i for i, used in enumerate(buffers) for buffer in used}
    live: list[Buffer] = []
    size = 0
    for i, (run, used) in enumerate(zip(runs, buffers, strict=True)):
        ending = [buffer for buffer in live if last_run[buffer] == i]
        for buffer in used:
            if buffer.slot != 0 or buffer in live:
                continue
            heirs = [old for old in ending if buffer is run.result.buffer and _can_take(run, old)]
            buffer.start = heirs[0].start if heirs else _lowest_gap(live, buffer.size)
            live.append(buffer)
            size = max(size, buffer.start + buffer.size)
        live = [buffer for buffer in live if last_run[buffer] > i]
    return size


def _can_take(run: Uses, old: Buffer) -> bool:
    return (
        old.size == run.result.buffer.size
        and all(value.buffer is not old for value in run.others)
        and all(value[1:] == run.result[1:] for value in run.replaceable if value.buffer is old)
    )


def _lowest_gap(live: list[Buffer], size: int) -> int:
    start = 0
    for buffer in sorted(live, key=lambda each: each.start):
        if start + size <= buffer.start:
            break
        start = max(start, -(-(buffer.start + buffer.size) // _ALIGNMENT) * _ALIGNMENT)
    return start


_threads = threading.local()


def borrow_arena(size: int) -> torch.Tensor:
    """The calling thread's arena, which grows to the largest size that was asked for."""
    arena: torch.Tensor | None = getattr(_threads, "arena", None)
    if arena is None or arena.numel() < size:
        arena = _threads.arena = None  # The old one goes before the new one comes.
        arena = _threads.arena = torch.empty(size, dtype=torch.uint8, device="cpu")
    return arena


def free_arenas() -> None:
    global _threads
    _threads = threading.local()
