"""Finds what a model spells out in smaller operators: activations, RMS normalisation, attention."""

import math
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg

from lanewise.torch._nodes import (
    Traced,
    arguments,
    aten,
    calls,
    insert,
    is_float,
    is_traced,
    only_user,
    rank,
    replace,
    traced,
    until_mutation,
)
from lanewise.torch._views import RESHAPES

_MULTIPLY = aten.mul.Tensor, aten.mul.Scalar
_DIVIDE = aten.div.Tensor, aten.div.Scalar
_ADD = aten.add.Tensor, aten.add.Scalar
_CURVES = aten.tanh.default, aten.erf.default, aten.sigmoid.default
_ANALYTIC = (*_MULTIPLY, *_DIVIDE, *_ADD, *_CURVES, aten.pow.Tensor_Scalar)

_ACTIVATIONS: dict[str, tuple[Any, dict[str, str]]] = {
    "gelu": (aten.gelu.default, {}),
    "gelu_tanh": (aten.gelu.default, {"approximate": "tanh"}),
    "silu": (aten.silu.default, {}),
}


def _is_number(argument: object) -> bool:
    return isinstance(argument, (int, float))


def find_activations(graph: Graph) -> None:
    """GELU and SiLU have many spellings, so a formula is known by its values.

    Only smooth formulas are tried, since a piecewise one could differ between the points. Those
    reach from the bend out to millions.
    """
    points = torch.linspace(-9, 9, 73, dtype=torch.float64, device="cpu")
    points = torch.cat([points, points**3, points**7])
    for node in until_mutation(graph):
        found = _formula_of(node) if calls(node, *_MULTIPLY, *_DIVIDE) else None
        if found is None:
            continue
        x, formula = found
        values = {x: points}
        for each in formula:
            target: Any = each.target
            values[each] = target(*map_arg(each.args, values.__getitem__), **each.kwargs)
        for name, (target, options) in _ACTIVATIONS.items():
            if torch.allclose(values[node], target(points, **options), rtol=1e-7, atol=1e-7):
                replace(node, target, x, stands_for=name, **options)
                break


def _formula_of(end: Node) -> tuple[Node, list[Node]] | None:
    """The nearest tensor that a node is a curved function of, and the nodes between."""
    formula: list[Node] = []
    inputs = {end}
    while len(formula) < 12:
        node = max(inputs)  # Nodes compare by their place in the graph.
        if not (calls(node, *_ANALYTIC) and is_float(node)):
            return None
        formula.insert(0, node)
        inputs = inputs - {node} | set(node.all_input_nodes)
        if len(inputs) == 1 and any(calls(each, *_CURVES) for each in formula):
            [x] = inputs
            return (x, formula) if is_traced(x) and traced(x)[:2] == traced(end)[:2] else None
    return None


def find_rms_norms(graph: Graph) -> None:
    """x * rsqrt(mean(x ** 2, -1, keepdim=True) + epsilon)."""
    for node in until_mutation(graph):
        if not (calls(node, aten.mul.Tensor) and is_float(node)):
            continue
        for x, factor in (node.args, node.args[::-1]):
            epsilon = _rms_epsilon(x, factor)
            if epsilon is not None:
                replace(node, aten.rms_norm.default, x, [], None, epsilon, stands_for="rms_norm")


def _rms_epsilon(x: Any, factor: Any) -> float | None:
    total = arguments(factor)[0] if calls(factor, aten.rsqrt.default) else None
    if total is None or not calls(total, *_ADD) or not is_float(x):
        return None
    mean, epsilon, alpha = arguments(total)
    if not (calls(mean, aten.mean.dim) and _is_number(epsilon) and epsilon >= 0 and alpha == 1):
        return None
    squares, axes, keep_dims, _ = arguments(mean)
    is_square = calls(squares, aten.pow.Tensor_Scalar) and arguments(squares) == [x, 2]
    along_last = rank(x) > 0 and keep_dims and axes in ([-1], [rank(x) - 1])
    return float(epsilon) if is_square and along_last else None


def find_attention(graph: Graph) -> None:
    """softmax(query @ keys * scale + mask, -1) @ values, with nobody else reading the scores."""
    for node in until_mutation(graph):
        is_softmax = calls(node, aten._softmax.default, aten._safe_softmax.default) and is_float(
            node
        )
        if is_softmax and rank(node) >= 3 and arguments(node)[1] in (-1, rank(node) - 1):
            _replace_attention(node)


def _keeps_elements(node: Node) -> bool:
    """Whether it gives the same numbers in the same order, but for their type."""
    if calls(node, aten.expand.default) and is_traced(node):
        return traced(node).shape == traced(arguments(node)[0]).shape
    return calls(node, *RESHAPES, aten._to_copy.default) and is_float(node)


def _unbatched(matrices: Node, batch: tuple[Any, ...]) -> Node | None:
    """The tensor whose leading dimensions were joined into one, to suit bmm."""
    for candidate in (matrices, *matrices.all_input_nodes[: calls(matrices, *RESHAPES)]):
        if is_float(candidate) and traced(candidate).shape == batch + traced(matrices).shape[1:]:
            return candidate
    return None


def _replace_attention(softmax: Node) -> None:
    shape = traced(softmax).shape
    scale = 1.0
    mask = hidden = None
    node = arguments(softmax)[0]
    while not calls(node, aten.bmm.default):
        if only_user(node) is None or not is_float(node) or node.op != "call_function":
            return
        first, second, *rest = [*arguments(node), None]
        is_whole = is_traced(first) and traced(first).shape == traced(node).shape == shape
        is_unmasked = is_whole and mask is hidden is None and scale == 1
        if calls(node, *_MULTIPLY, *_DIVIDE) and _is_number(second) and 0 < second < math.inf:
            scale *= second if calls(node, *_MULTIPLY) else 1 / second
        elif calls(node, aten.add.Tensor) and is_unmasked and is_float(second) and rest[0] == 1:
            mask = second
        elif calls(node, aten.masked_fill.Scalar) and is_unmasked and rest[0] == -math.inf:
            hidden = second
        elif not _keeps_elements(node):
            return
        node = first

    probabilities, product = softmax, only_user(softmax)
    while product is not None and _keeps_elements(product):
        probabilities, product = product, only_user(product)
    if product is None or not calls(product, aten.bmm.default) or only_user(node) is None:
        return
    left, right = arguments(product)
    if left is not probabilities or right is left or not all(map(is_float, (node, left, product))):
        return
    if not traced(node).shape[1:] == traced(left).shape[1:] == shape[-2:]:
        return

    query, keys, values = (_unbatched(x, shape[:-2]) for x in (*arguments(node), right))
    result = product if len(shape) == 3 else only_user(product)
    if query is None or keys is None or values is None or result is None:
        return
    if not (result is product or calls(result, *RESHAPES)) or not is_traced(result):
        return
    if traced(result).shape != shape[:-1] + traced(values).shape[-1:]:
        return

    dtype, sizes, strides = traced(keys)
    swapped = [(*each[:-2], each[-1], each[-2]) for each in (sizes, strides)]
    keys = insert(result, aten.transpose.int, keys, -1, -2, like=Traced(dtype, *swapped))
    if hidden is not None:
        mask = insert(result, aten.logical_not.default, hidden, like=traced(hidden))
    attention = aten.scaled_dot_product_attention.default
    tensors = query, keys, values, mask
    replace(result, attention, *tensors, scale=scale, stands_for="attention (bmm, softmax, bmm)")
