"""The rules of the gradients, but for those of the normalisations."""

import functools
from typing import Any

import torch
from torch.fx import Node

from lanewise.torch._nodes import aten
from lanewise.torch._operators import (
    average_pooling_op,
    convolution_op,
    max_pooling_op,
    resampling_op,
    unless_divisor,
    unless_scalar,
    unless_unbatched,
)
from lanewise.torch._plans import Op, Step
from lanewise.torch._pointwise import gelu_kind
from lanewise.torch._rules import Call, rule
from lanewise.torch._values import Dims, Value, channels_last


def _src_gradient(
    call: Call, forward: Op, gradient: Value, result: Value, **pointers: Value
) -> None:
    fields = {"dst_gradient": gradient, "src_gradient": result, "epilogue": call.epilogue()}
    call.run(Op("SrcGradient", forward=forward, **fields), **pointers)


@rule(aten.convolution_backward.default)
def _convolution(call: Call, gradient: Value, x: Value, weights: Value, *rest: Any) -> None:
    forward = convolution_op(x, weights, *rest[1:-1])
    bias_gradient = call.dense_result(2)
    if call.wants(1):
        fields = {"dst_gradient": gradient, "weights_gradient": call.result_like(weights, 1)}
        op = Op("WeightsGradient", forward=forward, bias_gradient=call.wants(2), **fields)
        call.run(op, bias_gradient=bias_gradient)
    elif bias_gradient:
        call.run(Op("Reduction", src=gradient, dst=bias_gradient, axes=[0, *range(2, x.rank)]))
    if call.wants(0):
        _src_gradient(call, forward, gradient, call.result(order=channels_last(x.rank)))


@rule(
    aten.max_pool2d_with_indices_backward.default,
    aten.max_pool3d_with_indices_backward.default,
    unless=unless_unbatched,
    integers=(torch.int64,),
)
def _max_pool(call: Call, gradient: Value, x: Value, *rest: Any) -> None:
    *attributes, indices = rest
    forward = max_pooling_op(*attributes, src=x, indices="flat", indices_tensor=indices)
    _src_gradient(call, forward, gradient, call.result_like(x), indices=indices)


@rule(aten.avg_pool2d_backward.default, aten.avg_pool3d_backward.default, unless=unless_divisor)
def _average_pool(call: Call, gradient: Value, x: Value, *attributes: Any) -> None:
    _src_gradient(call, average_pooling_op(*attributes, src=x), gradient, call.result_like(x))


@rule(
    aten._adaptive_avg_pool2d_backward.default,
    aten._adaptive_avg_pool3d_backward.default,
    unless=unless_unbatched,
)
def _adaptive_average_pool(call: Call, gradient: Value, x: Value) -> None:
    forward = Op("Pooling", src=x, kind="average", output_size=gradient.shape[2:])
    _src_gradient(call, forward, gradient, call.result_like(x))


@rule(
    aten.upsample_linear1d_backward.default,
    aten.upsample_bilinear2d_backward.default,
    aten.upsample_trilinear3d_backward.default,
)
def _linear(
    call: Call,
    gradient: Value,
    size: Dims,
    _: Dims,
    corners: bool,
    *factors: Any,
    linear: bool = True,
) -> None:
    result = call.result(order=gradient.order)
    forward = resampling_op(size, linear, corners, None not in factors and factors, src=result)
    _src_gradient(call, forward, gradient, result)


@rule(
    aten.upsample_nearest1d_backward.default,
    aten.upsample_nearest2d_backward.default,
    aten.upsample_nearest3d_backward.default,
)
def _nearest(call: Call, gradient: Value, size: Dims, shape: Dims, *factors: Any) -> None:
    _linear(call, gradient, size, shape, False, *factors, linear=False)


def _softmax(
    call: Call, gradient: Value, y: Value, axis: int, _: object, log: bool = False
) -> None:
    forward = Op("Softmax", src=y, dst=y, axis=axis, log=log)
    _src_gradient(call, forward, gradient, call.result_like(y), forward_dst=y)


rule(aten._softmax_backward_data.default, unless=unless_scalar)(_softmax)
rule(aten._log_softmax_backward_data.default, unless=unless_scalar)(
    functools.partial(_softmax, log=True)
)


def _activation(
    call: Call, gradient: Value, x: Value, *parameters: float, kind: str, from_dst: bool = False
) -> None:
    step = Step(kind, parameters)
    forward = Op(
        "Elementwise",
        src=x,
        dst=x if from_dst else None,
        epilogue=[step],
        gradient_from_dst=from_dst,
    )
    _src_gradient(call, forward, gradient, call.result_like(x), forward_dst=x)


for _target, _kind, _from_dst in (
    (aten.hardtanh_backward.default, "clip", False),
    (aten.silu_backward.default, "silu", False),
    (aten.hardsigmoid_backward.default, "hard_sigmoid", False),
    (aten.hardswish_backward.default, "hard_swish", False),
    (aten.mish_backward.default, "mish", False),
    (aten.sigmoid_backward.default, "sigmoid", True),
    (aten.tanh_backward.default, "tanh", True),
):
    rule(_target)(functools.partial(_activation, kind=_kind, from_dst=_from_dst))


def _unless_threshold(_: Node, gradient: Node, x: Node, threshold: float) -> str | None:
    return None if threshold == 0 else "its threshold is not 0"


@rule(aten.threshold_backward.default, unless=_unless_threshold)
def _relu(call: Call, gradient: Value, x: Value, _: float) -> None:
    _activation(call, gradient, x, kind="relu")


@rule(aten.leaky_relu_backward.default)
def _leaky_relu(call: Call, gradient: Value, x: Value, slope: float, _: bool) -> None:
    _activation(call, gradient, x, slope, kind="leaky_relu")


@rule(aten.gelu_backward.default)
def _gelu(call: Call, gradient: Value, x: Value, approximate: str) -> None:
    _activation(call, gradient, x, kind=gelu_kind(approximate))
