"""The nodes of an inference graph that change only when the weights do."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg

from lanewise import _core
from lanewise.torch._memory import readable
from lanewise.torch._nodes import is_pure, is_traced, mutates, traced
from lanewise.torch._sizes import symbols_of


def distrust_buffers(captured: GraphModule, inputs: Sequence[Any]) -> None:
    """Keeps large tensors that were made in inference mode from being constants, unless parameters.

    They have no version, and such a buffer is often a cache that changes by one row at a time.
    Small vectors, such as running statistics, are compared whole in each call.
    """
    for node, x in zip(captured.graph.find_nodes(op="placeholder"), inputs, strict=False):
        is_buffer = isinstance(x, torch.Tensor) and not isinstance(x, torch.nn.Parameter)
        if (
            is_buffer
            and x.is_inference()
            and (x.dim() > 1 or x.numel() * x.itemsize > _core.MOST_COMPARED_BYTES)
        ):
            node.meta.get("tensor_dict", {}).pop("_dynamo_static_input_type", None)


def mark_constants(graph: Graph, static_inputs: Collection[int]) -> None:
    """`static_inputs` are the places of a module's parameters and buffers among the inputs."""
    inputs = graph.find_nodes(op="placeholder")
    sources = {inputs[i] for i in static_inputs} | set(graph.find_nodes(op="get_attr"))
    for node in graph.nodes:
        if node in sources:
            is_fixed = is_traced(node) and not any(map(mutates, node.users))
        else:
            is_fixed = is_pure(node) and all(map(is_constant, node.all_input_nodes))
        node.meta["constant"] = is_fixed and not symbols_of(node)


def is_constant(node: object) -> bool:
    return isinstance(node, Node) and bool(node.meta.get("constant"))


def _is_source(node: Node) -> bool:
    """Whether it is a constant that the graph is given, and does not compute."""
    return is_constant(node) and node.op != "call_function"


def _ancestry(constant: Node) -> dict[Node, int]:
    """It and all that it is computed from, numbered so that each follows its inputs."""
    places: dict[Node, int] = {}

    def visit(node: Node) -> None:
        if node not in places:
            for each in node.all_input_nodes:
                visit(each)
            places[node] = len(places)

    visit(constant)
    return places


def sources_of(constant: Node) -> list[Node]:
    return list(filter(_is_source, _ancestry(constant)))


class Constant:
    """How to compute a constant from its sources."""

    def __init__(self, node: Node) -> None:
        self._places = _ancestry(node)
        self.sources = list(filter(_is_source, self._places))

        # Equal for any two graphs that do the same to their sources.
        self.recipe = repr(
            [
                (each.target, map_arg((each.args, each.kwargs), lambda x: [self._places[x]]))
                for each in self._places
                if not _is_source(each)
            ]
        )

    def compute(self, sources: Mapping[Node, torch.Tensor]) -> torch.Tensor:
        """Plans can read the result, which has the strides that were traced."""
        known: dict[Node, Any] = {source: sources[source] for source in self.sources}
        for node in self._places:
            if node not in known:
                target: Any = node.target
                args, kwargs = map_arg((node.args, node.kwargs), known.__getitem__)
                known[node] = target(*args, **kwargs)

        result: torch.Tensor = known[node]
        dtype, shape, strides = traced(node)
        if _is_source(node) or result.stride() == strides:
            return readable(result.detach())  # A view would keep its parameter alive.
        return torch.empty_strided(shape, strides, dtype=dtype, device="cpu").copy_(result)
