"""Work that moves into the weights: batch normalisation, and quantisation."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from lanewise.torch._constants import is_constant
from lanewise.torch._nodes import (
    Traced,
    arguments,
    aten,
    calls,
    insert,
    is_float,
    name_of,
    only_user,
    replace,
    results,
    traced,
    until_mutation,
)
from lanewise.torch._values import dense_strides


def _insert_constant(
    before: Node, compute: Callable[..., Tensor], *args: object, dtype: torch.dtype, shape: Any
) -> Node:
    node = insert(before, compute, *args, like=Traced(dtype, shape, dense_strides(shape)))
    node.meta["constant"] = True
    return node


def fold_batch_norms(graph: Graph) -> None:
    for convolution in list(until_mutation(graph)):
        norm = only_user(convolution) if calls(convolution, aten.convolution.default) else None
        if norm is None or not calls(norm, aten._native_batch_norm_legit_no_training.default):
            continue
        x, weights, bias, *attributes = arguments(convolution)
        _, gain, shift, mean, variance, _, epsilon = arguments(norm)
        transposed, groups = attributes[3], attributes[5]
        fixed = [weights, *filter(None, [bias]), *norm.all_input_nodes[1:]]
        if (
            all(is_constant(each) and is_float(each) for each in fixed)
            and all(map(is_float, (x, convolution, *results(norm).values())))
            and list(results(norm)) == [0]
            and (groups == 1 or not transposed)
        ):
            dtype, shape, _ = traced(weights)
            f32: dict[str, Any] = {"dtype": torch.float32, "shape": traced(mean).shape}
            factors = _insert_constant(norm, _factors, gain, variance, epsilon, **f32)
            bias = _insert_constant(norm, _folded_bias, bias, factors, mean, shift, **f32)
            weights = _insert_constant(
                norm, _folded_weights, weights, factors, transposed, dtype=dtype, shape=shape
            )
            folded = x, weights, bias, *attributes
            replace(
                results(norm)[0],
                aten.convolution.default,
                *folded,
                stands_for="convolution + batch_norm",
            )


def _factors(gain: Tensor | None, variance: Tensor, epsilon: float) -> Tensor:
    return (1 if gain is None else gain.float()) / (variance.float() + epsilon).sqrt()


def _folded_bias(
    bias: Tensor | None, factors: Tensor, mean: Tensor, shift: Tensor | None
) -> Tensor:
    centred = (0 if bias is None else bias.float()) - mean.float()
    return centred * factors + (0 if shift is None else shift.float())


def _folded_weights(weights: Tensor, factors: Tensor, transposed: bool) -> Tensor:
    along_outputs = factors.view(-1, *[1] * (weights.dim() - 1 - transposed))
    return (weights * along_outputs).to(weights.dtype)


def quantized_linear(
    x: Node, bias: Node | None, rows: Node, scales: Node, zero_points: Node | None
) -> None:
    """Names a node that only Lanewise runs. `rows` has the integers of one output in each row."""
    raise NotImplementedError


def quantize_linear_weights(graph: Graph, kind: str) -> None:
    """To int8 with a scale for each output, or to int4 with a scale and a zero point by groups."""
    for node in list(until_mutation(graph)):
        if calls(node, aten.mm.default):
            bias, x, weights = None, *arguments(node)
        elif calls(node, aten.addmm.default) and arguments(node)[3:] == [1, 1]:
            bias, x, weights = arguments(node)[:3]
        elif calls(node, aten.bmm.default) and (shared := _shared_weights(node)):
            bias, x, weights = None, arguments(node)[0], shared
        else:
            continue
        takes = all(map(is_float, (node, *node.all_input_nodes)))
        if not (takes and is_constant(weights) and 0 not in traced(weights).shape):
            continue

        k, n = traced(weights).shape
        group = next((size for size in (64, 32) if kind == "int4" and k % size == 0), None)
        if group:
            shape = k // group, n
            scales = _insert_constant(
                node, _int4_scales, weights, group, dtype=torch.float32, shape=shape
            )
            zeros = _insert_constant(
                node, _int4_zeros, weights, scales, dtype=torch.uint8, shape=shape
            )
            rows = _insert_constant(
                node, _int4_rows, weights, scales, zeros, dtype=torch.uint8, shape=(n, k // 2)
            )
        else:
            zeros = None
            scales = _insert_constant(node, _int8_scales, weights, dtype=torch.float32, shape=(n,))
            rows = _insert_constant(
                node, _int8_rows, weights, scales, dtype=torch.int8, shape=(n, k)
            )
        name = f"{name_of(node)} ({'int4' if group else 'int8'})"
        replace(node, quantized_linear, x, bias, rows, scales, zeros, stands_for=name)


def _shared_weights(product: Node) -> Node | None:
    """A linear layer on a strided input is traced as a batch of products by one matrix."""
    batch = arguments(product)[1]
    if not (is_constant(batch) and is_float(batch)):
        return None
    dtype, shape, strides = traced(batch)
    if strides[0] != 0 or shape[0] == 0:
        return None
    matrix = insert(
        product, aten.select.int, batch, 0, 0, like=Traced(dtype, shape[1:], strides[1:])
    )
    matrix.meta["constant"] = True
    return matrix


_SMALLEST_SCALE = torch.finfo(torch.float32).tiny


def _int8_scales(weights: Tensor) -> Tensor:
    return (weights.abs().amax(0).float() / 127).clamp_min(_SMALLEST_SCALE)


def _int8_rows(weights: Tensor, scales: Tensor) -> Tensor:
    return (weights / scales).round_().t().to(torch.int8)


def _grouped(weights: Tensor, groups: int) -> Tensor:
    return weights.float().reshape(groups, -1, weights.shape[1])


def _int4_scales(weights: Tensor, group: int) -> Tensor:
    low, high = _grouped(weights, len(weights) // group).aminmax(dim=1)
    return ((high.clamp_min(0) - low.clamp_max(0)) / 15).clamp_min(_SMALLEST_SCALE)


def _int4_zeros(weights: Tensor, scales: Tensor) -> Tensor:
    low = _grouped(weights, len(scales)).amin(1).clamp_max(0)
    return (-low / scales).round_().nan_to_num_().clamp_(0, 15).to(torch.uint8)


def _int4_rows(weights: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    steps = (_grouped(weights, len(scales)) / scales[:, None]).round_().add_(zeros[:, None])
    rows = steps.clamp_(0, 15).to(torch.uint8).flatten(0, 1).t()
    return rows[:, 0::2] | (rows[:, 1::2] << 4)
