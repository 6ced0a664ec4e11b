"""PyTorch's views. A program follows them down to their base, and reads that in place."""

import operator
from collections.abc import Callable
from typing import Any

from torch.fx import Node

from lanewise.torch._nodes import arguments, aten, calls, is_traced
from lanewise.torch._values import Dims, Value

# They keep the row-major order of the elements.
RESHAPES = (
    aten.view.default,
    aten._unsafe_view.default,
    aten.alias.default,
    aten.detach.default,
    aten.unsqueeze.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
)


def _slice(x: Value, shape: Dims, dim: int, start: int | None, _: int | None, step: int) -> Value:
    return x.sliced(dim, slice(start, None).indices(x.shape[dim])[0], shape[dim], step)


def _select(x: Value, shape: Dims, dim: int, index: int) -> Value:
    row = x.sliced(dim, index % x.shape[dim], 1)
    return row.strided(shape, [s for d, s in enumerate(row.strides) if d != dim % x.rank])


# Each takes the viewed value, the view's shape and the operator's other arguments.
_VIEWS: dict[Any, Callable[..., Value]] = {
    aten.permute.default: lambda x, _, order: x.permuted(order),
    aten.transpose.int: lambda x, _, first, second: x.transposed(first, second),
    aten.t.default: lambda x, _: x.transposed(0, -1),
    aten.expand.default: lambda x, shape, *_: x.broadcast(shape),
    aten.slice.Tensor: _slice,
    aten.select.int: _select,
}

# These give several views, so each also takes the number of the one that is meant.
_SPLITS: dict[Any, Callable[..., Value]] = {
    aten.split.Tensor: lambda x, shape, size, dim, i: x.sliced(dim, size * i, shape[dim]),
    aten.split_with_sizes.default: lambda x, shape, sizes, dim, i: x.sliced(
        dim, sum(sizes[:i]), shape[dim]
    ),
    aten.unbind.int: _select,
}


def is_split(node: Node) -> bool:
    return calls(node, *_SPLITS)


def view_arguments(node: Node) -> list[Any]:
    """What it views, and how."""
    if calls(node, operator.getitem):
        split, number = arguments(node)
        return [*arguments(split), number]
    return arguments(node)


def is_view(node: Node) -> bool:
    if "is_view" not in node.meta:
        of_split = calls(node, operator.getitem) and is_split(arguments(node)[0])
        call = arguments(node)[0] if of_split else node
        node.meta["is_view"] = (
            (of_split or calls(node, *RESHAPES, *_VIEWS))
            and is_traced(node)
            and all(is_traced(each) or "size" in each.meta for each in call.all_input_nodes)
        )
    return bool(node.meta["is_view"])


def base_of(node: Node) -> Node:
    while is_view(node):
        node = view_arguments(node)[0]
    return node


def readers_of(node: Node) -> list[Node]:
    """The nodes that use it or a view of it, and are no views themselves."""
    return [
        reader
        for user in node.users
        for reader in (readers_of(user) if is_view(user) or is_split(user) else [user])
    ]


def rearrange(view: Node, x: Value, shape: Dims, *others: object) -> Value:
    """Applies a view that is no reshape."""
    if calls(view, operator.getitem):
        return _SPLITS[arguments(view)[0].target](x, shape, *others)
    return _VIEWS[view.target](x, shape, *others)
