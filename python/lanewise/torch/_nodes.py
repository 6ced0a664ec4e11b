"""What the passes ask about the nodes of an ATen graph."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.fx import Node

aten: Any = torch.ops.aten

FLOATS = (torch.float32, torch.bfloat16, torch.float16)

# An int, or a SymPy expression of the sizes that vary between calls.
Size = Any


class Traced(NamedTuple):
    """The tensor that PyTorch would make for a node."""

    dtype: torch.dtype
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]


def is_traced(node: object) -> bool:
    """Whether it is a node that gives a strided tensor on the CPU, of sizes that the inputs fix."""
    return isinstance(node, Node) and "traced" in node.meta


def traced(node: Node) -> Traced:
    result: Traced = node.meta["traced"]
    return result


def is_float(node: Any) -> bool:
    return is_traced(node) and traced(node).dtype in FLOATS


def rank(node: Node) -> int:
    return len(traced(node).shape)


def calls(node: object, *targets: object) -> bool:
    return isinstance(node, Node) and node.op == "call_function" and node.target in targets


def arguments(node: Node) -> list[Any]:
    """All of them, in the order of the operator's schema, with its defaults."""
    rest = _defaults(node.target)[len(node.args) :]
    return [*node.args, *(node.kwargs.get(name, default) for name, default in rest)]


@functools.lru_cache(maxsize=1024)
def _defaults(target: object) -> list[tuple[str, object]]:
    schema = getattr(target, "_schema", None)
    return [(each.name, each.default_value) for each in schema.arguments] if schema else []


def has_several_results(node: Node) -> bool:
    return isinstance(node.meta.get("val"), (tuple, list))


def results(node: Node) -> dict[int, Node]:
    """The nodes that stand for those results of an operator which are used, by their place."""
    if not has_several_results(node):
        return {0: node}
    return {arguments(user)[1]: user for user in node.users if calls(user, operator.getitem)}


def only_user(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def mutates(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return schema is not None and bool(schema.is_mutable)


def is_pure(node: Node) -> bool:
    """Whether it is one of PyTorch's own operators, whose results follow from its arguments."""
    if calls(node, operator.getitem):
        return is_pure(arguments(node)[0])
    target: Any = node.target
    return (
        getattr(target, "namespace", None) in ("aten", "prims")
        and torch.Tag.nondeterministic_seeded not in target.tags
        and "empty" not in target.__name__
        and not node.is_impure()
    )


def until_mutation(graph: torch.fx.Graph) -> Iterator[Node]:
    """The nodes in front of the first that writes to a tensor. PyTorch puts those at the end."""
    for node in graph.nodes:
        if mutates(node):
            return
        yield node


def name_of(node: Node) -> str:
    """For reports: "convolution", or what a rewritten node stands for."""
    name = getattr(node.target, "__name__", str(node.target)).split(".")[0].strip("_")
    return str(node.meta.get("stands_for", name))


def insert(before: Node, target: Callable[..., Any], *args: Any, like: Traced) -> Node:
    """Adds a call that gives one tensor."""
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, args)
    node.meta["traced"] = like
    return node


def replace(
    node: Node, target: Callable[..., Any], *args: object, stands_for: str, **kwargs: Any
) -> None:
    """Gives the users of a node another call with the same result, which only Lanewise can run.

    So it leaves a constant alone: PyTorch computes those.
    """
    if node.meta.get("constant"):
        return
    new = insert(node, target, *args, like=traced(node))
    new.kwargs = kwargs
    new.meta["stands_for"] = stands_for
    new.meta["saved_order"] = node.meta.get("saved_order")
    node.replace_all_uses_with(new)
