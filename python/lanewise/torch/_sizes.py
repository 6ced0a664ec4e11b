"""Sizes that vary between calls. PyTorch traces them as expressions of a few symbols."""

import functools
import math
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._sympy.printers import PythonPrinter

from lanewise.torch._nodes import Size, Traced, aten, calls, is_traced, traced


class Sizes:
    """Evaluates expressions for one call."""

    def __init__(self, symbols: Iterable[Size], values: Iterable[int]) -> None:
        self._values = dict(zip(map(str, symbols), values, strict=True))
        self._known: dict[tuple[Size, ...], tuple[int, ...]] = {}

    def __call__(self, size: Size) -> int:
        return self.all((size,))[0]

    def all(self, sizes: tuple[Size, ...]) -> tuple[int, ...]:
        known = self._known.get(sizes)
        if known is None:
            known = eval(_as_python(sizes), {"math": math, "torch": torch}, self._values)
            self._known[sizes] = known
        return known


@functools.lru_cache(maxsize=4096)
def _as_python(sizes: tuple[Size, ...]) -> CodeType:
    """SymPy's own substitution takes a hundred times as long."""
    text = "".join(f"int({PythonPrinter().doprint(size)})," for size in sizes)
    return compile(f"({text})", "<sizes>", "eval")


def symbols_in(sizes: Iterable[Size]) -> set[Size]:
    return {symbol for size in sizes for symbol in getattr(size, "free_symbols", ())}


def symbols_of(node: Node) -> set[Size]:
    if is_traced(node):
        return symbols_in((*traced(node).shape, *traced(node).strides))
    return symbols_in([node.meta.get("size")])


def annotate(graph: Graph) -> dict[Size, Node]:
    """Gives each node that Lanewise can describe meta["traced"] or meta["size"].

    Returns the node that gives each symbol its value. Afterwards no node asks an intermediate
    tensor for its size, since that tensor may never exist.
    """
    symbols = _find_symbols(graph)
    for node in graph.nodes:
        value = node.meta.get("val")
        if isinstance(value, (int, torch.SymInt)):
            size = _expression(value)
            if symbols_in([size]) <= symbols.keys():
                node.meta["size"] = size
        elif _is_plain(value):
            shape, strides = (tuple(map(_expression, x)) for x in (value.shape, value.stride()))
            if symbols_in(shape + strides) <= symbols.keys():
                node.meta["traced"] = Traced(value.dtype, shape, strides)

    for node in graph.nodes:
        asks = calls(node, aten.sym_size.int, aten.sym_stride.int, aten.sym_numel.default)
        if asks and "size" in node.meta and node not in symbols.values():
            needed = tuple(symbols_of(node))
            node.target = _formula(node.meta["size"], needed)
            node.args = tuple(symbols[symbol] for symbol in needed)
    return symbols


def _expression(size: int | torch.SymInt) -> Size:
    if isinstance(size, int):
        return size
    expression = size.node.expr
    return int(expression) if expression.is_number else expression


def _is_plain(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.device.type == "cpu"
        and value.layout == torch.strided
        and not (value.is_nested or value.is_neg())
    )


def _find_symbols(graph: Graph) -> dict[Size, Node]:
    inputs = graph.find_nodes(op="placeholder")
    symbols = {}
    for node in inputs:
        value = node.meta.get("val")
        if isinstance(value, torch.SymInt) and getattr(_expression(value), "is_Symbol", False):
            symbols[_expression(value)] = node

    for node in inputs:
        value = node.meta.get("val")
        for dim, size in enumerate(value.shape if _is_plain(value) else ()):
            symbol = _expression(size)
            if getattr(symbol, "is_Symbol", False) and symbol not in symbols:
                with graph.inserting_after(inputs[-1]):
                    symbols[symbol] = graph.call_function(aten.sym_size.int, (node, dim))
                symbols[symbol].meta["val"] = size
    return symbols


def _formula(size: Size, symbols: tuple[Size, ...]) -> Callable[..., int]:
    @functools.lru_cache(maxsize=256)
    def evaluate(*values: int) -> int:
        return Sizes(symbols, values)(size)

    return evaluate
