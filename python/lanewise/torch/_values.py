"""Tensors of known sizes inside a program, and their views. None of them holds data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch.fx import Node

from lanewise._arrays import is_dense

Dims = tuple[int, ...]


class Layout(NamedTuple):
    dtype: str
    shape: Dims
    strides: Dims


@dataclass(eq=False, slots=True)
class Buffer:
    """Memory at the address in one of a program's slots. Slot 0 is the arena."""

    slot: int = 0
    size: int = 0  # In bytes, as is `start`. Both are for the arena alone.
    start: int = 0
    constant: Node | None = None  # What it holds, if that changes only with the weights.


_BYTES = {"uint8": 1, "int8": 1, "bfloat16": 2, "float16": 2, "float32": 4, "int64": 8}


class Value(NamedTuple):
    buffer: Buffer
    layout: Layout
    offset: int = 0  # In bytes.

    @property
    def shape(self) -> Dims:
        return self.layout.shape

    @property
    def strides(self) -> Dims:
        return self.layout.strides

    @property
    def rank(self) -> int:
        return len(self.layout.shape)

    @property
    def order(self) -> Dims:
        """Its dimensions as they are nested, outermost first."""
        return tuple(sorted(range(self.rank), key=lambda dim: -self.strides[dim]))

    @property
    def repeats(self) -> bool:
        return any(n > 1 and stride == 0 for n, stride in zip(*self.layout[1:], strict=True))

    @property
    def is_row_major(self) -> bool:
        return is_dense(self.shape, self.strides)

    def strided(self, shape: Sequence[int], strides: Sequence[int], skipped: int = 0) -> "Value":
        layout = Layout(self.layout.dtype, tuple(shape), tuple(strides))
        return Value(self.buffer, layout, self.offset + skipped * _BYTES[layout.dtype])

    def permuted(self, order: Sequence[int]) -> "Value":
        return self.strided([self.shape[d] for d in order], [self.strides[d] for d in order])

    def transposed(self, first: int, second: int) -> "Value":
        order = list(range(self.rank))
        if order:
            order[first], order[second] = order[second], order[first]
        return self.permuted(order)

    def broadcast(self, shape: Dims) -> "Value":
        own = [stride if n > 1 else 0 for n, stride in zip(*self.layout[1:], strict=True)]
        return self.strided(shape, [0] * (len(shape) - self.rank) + own)

    def sliced(self, dim: int, start: int, size: int, step: int = 1) -> "Value":
        shape, strides = list(self.shape), list(self.strides)
        shape[dim] = size
        strides[dim] *= step
        return self.strided(shape, strides, start * self.strides[dim] if size else 0)

    def viewed(self, shape: Dims) -> "Value | None":
        """Its elements in row-major order under another shape, if strides can say that."""
        if 0 in shape:
            return self.strided(shape, dense_strides(shape))

        runs: list[list[int]] = []  # The count and the stride of evenly spaced elements.
        for n, stride in zip(self.shape, self.strides, strict=True):
            if n > 1 and runs and runs[-1][1] == n * stride:
                runs[-1] = [runs[-1][0] * n, stride]
            elif n > 1:
                runs.append([n, stride])

        strides = [1] * len(shape)
        for dim in reversed(range(len(shape))):
            if shape[dim] > 1:
                count, strides[dim] = runs.pop()
                if count % shape[dim]:
                    return None
                if count > shape[dim]:
                    runs.append([count // shape[dim], strides[dim] * shape[dim]])
        return self.strided(shape, strides)


def dense_strides(shape: Dims, order: Sequence[int] | None = None) -> Dims:
    """Those without gaps, with the dimensions nested in that order; row-major by default."""
    strides = [0] * len(shape)
    stride = 1
    for dim in reversed(order or range(len(shape))):
        strides[dim] = stride
        stride *= max(shape[dim], 1)
    return tuple(strides)


def channels_last(rank: int) -> Dims:
    return (0, *range(2, rank), 1)


def scratch(dtype: str, shape: Dims, order: Sequence[int] | None = None) -> Value:
    """A new tensor in the arena."""
    buffer = Buffer(size=math.prod(shape) * _BYTES[dtype])
    return Value(buffer, Layout(dtype, shape, dense_strides(shape, order)))
