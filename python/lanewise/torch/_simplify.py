"""Removes work that a graph repeats, or that Lanewise does not need."""

import torch
from torch.fx import Graph, Node

from lanewise.torch._constants import is_constant
from lanewise.torch._nodes import arguments, aten, calls, is_pure, until_mutation
from lanewise.torch._rules import refusal
from lanewise.torch._views import readers_of


def merge_repeats(graph: Graph) -> None:
    """Such as the mask that each layer of a transformer makes anew."""
    returned = _memory_of(graph.output_node().all_input_nodes)
    first: dict[tuple[object, str], Node] = {}
    for node in until_mutation(graph):
        # Two results must not come to share memory.
        if is_pure(node) and "val" in node.meta and returned.isdisjoint(_memory_of([node])):
            earlier = first.setdefault((node.target, repr((node.args, node.kwargs))), node)
            if earlier is not node:
                node.replace_all_uses_with(earlier)


def _memory_of(nodes: list[Node]) -> set[int]:
    values = [node.meta.get("val") for node in nodes]
    parts = [
        part for each in values for part in (each if isinstance(each, (list, tuple)) else [each])
    ]
    tensors = [part for part in parts if isinstance(part, torch.Tensor)]
    return {x.untyped_storage()._cdata for x in tensors if x.layout == torch.strided}


def drop_copies(graph: Graph) -> None:
    """Lanewise reads any strides, so a clone is needed only if PyTorch reads it."""
    early = list(until_mutation(graph))
    taken = {node for node in early if not is_constant(node) and refusal(node) is None}
    for node in reversed(early):
        if calls(node, aten.clone.default) and node in taken and taken.issuperset(readers_of(node)):
            node.replace_all_uses_with(arguments(node)[0])
            graph.erase_node(node)
