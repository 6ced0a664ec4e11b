"""Consecutive operations, which run in one call."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.fx import Node

from lanewise.torch._arena import borrow_arena
from lanewise.torch._builder import Builder, Program
from lanewise.torch._constants import Constant, is_constant
from lanewise.torch._memory import readable
from lanewise.torch._nodes import Size, is_traced
from lanewise.torch._rules import Call, Operation
from lanewise.torch._sizes import Sizes, symbols_of
from lanewise.torch._threads import executor
from lanewise.torch._views import base_of, is_view, view_arguments
from lanewise.torch._weights import Weights

_MOST_PROGRAMS = 64


def bases_of(operation: Operation) -> list[Node]:
    """The tensors that it reads, whole or through views."""
    return [base_of(node) for node in operation.inputs() if is_traced(node)]


class Segment:
    """It has a program for each set of sizes and strides that it has lately been called with."""

    def __init__(
        self,
        operations: list[Operation],
        outputs: Mapping[Node, bool],
        symbols: Mapping[Size, Node],
    ) -> None:
        """`outputs` tells of each whether it must have the strides that PyTorch would give it."""
        self._operations = operations
        self._outputs = outputs

        made = {node for operation in operations for node in operation.results.values()}
        read = dict.fromkeys(x for each in operations for x in bases_of(each) if x not in made)
        constants = {node: Constant(node) for node in read if is_constant(node)}
        sources = list(dict.fromkeys(x for each in constants.values() for x in each.sources))
        self._weights = Weights(sources, constants)
        self._varying = [node for node in read if node not in constants]
        self._source_count = len(sources)

        used = (
            x for each in operations for x in (*each.nodes, *each.results.values(), *each.inputs())
        )
        self._symbols = list(_symbols_under(used))
        self.inputs = sources + self._varying + [symbols[symbol] for symbol in self._symbols]
        self._program = functools.lru_cache(_MOST_PROGRAMS)(self._build)

    def _build(self, layouts: tuple[Any, ...], *sizes: int) -> Program:
        inputs = dict(zip(self._varying, layouts, strict=True))
        builder = Builder(Sizes(self._symbols, sizes), inputs, self._outputs)
        for operation in self._operations:
            Call(builder, operation).lower()
        return builder.finish()

    def run(self, *inputs: Any) -> list[torch.Tensor]:
        start, end = self._source_count, self._source_count + len(self._varying)
        tensors = list(map(readable, inputs[start:end]))
        program = self._program(tuple([(x.shape, x.stride()) for x in tensors]), *inputs[end:])

        supplies = self._weights.supply(program.needs, inputs[:start])
        arena = borrow_arena(program.arena_size)
        outputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
            for shape, strides, dtype in program.outputs
        ]
        slots = list(map(torch.Tensor.data_ptr, (arena, program.literals, *tensors, *outputs)))
        program.plans.run(slots + supplies.addresses, supplies.packed, executor())
        return outputs


def _symbols_under(nodes: Iterable[Node]) -> set[Size]:
    """Those of the nodes, and of all views between them and their bases."""
    symbols: set[Size] = set()
    for node in nodes:
        symbols |= symbols_of(node)
        if is_view(node):
            parts: list[Node] = []
            torch.fx.map_arg(view_arguments(node), parts.append)
            symbols |= _symbols_under(parts)
    return symbols
