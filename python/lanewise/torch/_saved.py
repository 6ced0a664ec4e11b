"""Tensors that a forward graph saves for its backward graph alone keep Lanewise's layouts."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.partitioners import default_partition
from torch.fx import GraphModule, Node

from lanewise._arrays import is_dense
from lanewise.torch._values import Dims


def partition(*args: Any, num_fwd_outputs: int, **kwargs: Any) -> tuple[GraphModule, GraphModule]:
    """Cuts a joint graph in two as usual, and marks those tensors in both."""
    forward, backward = default_partition(*args, num_fwd_outputs=num_fwd_outputs, **kwargs)
    returned: Any = forward.graph.output_node().args[0]
    inputs = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    for node in set(returned[num_fwd_outputs:]) - set(returned[:num_fwd_outputs]):
        if node.op != "placeholder" and node.name in inputs:
            order = _dense_order(node.meta.get("val"))
            node.meta["saved_order"] = inputs[node.name].meta["saved_order"] = order
    return forward, backward


def saved_order(node: Node) -> Dims | None:
    """For a marked node, how PyTorch would have nested its dimensions, outermost first."""
    order: Dims | None = node.meta.get("saved_order")
    return order


def restore(x: Any, order: Sequence[int] | None) -> Any:
    """Gives a saved tensor the layout that PyTorch's own operators were traced with."""
    if order is None:
        return x
    return x.permute(*order).contiguous().permute(*sorted(range(len(order)), key=order.__getitem__))


def _dense_order(value: Any) -> Dims | None:
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_nested:
        return None
    shape, strides = (tuple(map(_example, sizes)) for sizes in (value.shape, value.stride()))
    if len(shape) < 3 or None in shape + strides:
        return None
    order = tuple(sorted(range(len(shape)), key=lambda dim: -strides[dim]))
    return order if is_dense(shape, strides, order) else None


def _example(size: Any) -> Any:
    return size if isinstance(size, int) else size.node.hint
