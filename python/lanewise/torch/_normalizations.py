"""The rules of the normalisations and of their gradients.

PyTorch keeps 1 / sqrt(variance + epsilon) for the gradient, and Lanewise the variance.
"""

import math
from typing import Any

from lanewise.torch._nodes import aten
from lanewise.torch._plans import Op, Step
from lanewise.torch._rules import Call, rule
from lanewise.torch._values import Dims, Value, scratch


def _normalize(call: Call, kind: str, x: Value, pointers: dict[str, Value], **fields: Any) -> None:
    op = Op(kind, src=x, dst=call.result_like(x), epilogue=call.epilogue(), **fields)
    call.run(op, **pointers)


def _with_statistics(
    call: Call, kind: str, x: Value, shape: Dims, epsilon: float, **fields: Any
) -> dict[str, Value]:
    """Computes the statistics. Those that are wanted are results 1 and 2."""
    written = {}
    if any(map(call.wants, range(1, 5))):
        inverted = Step("linear", (1, epsilon)), Step("pow", (-0.5,))
        written["mean"] = call.dense_result(1) or scratch("float32", shape)
        written["variance"] = call.dense_result(2, *inverted) or scratch("float32", shape)
    statistics = "written" if written else "computed"
    _normalize(call, kind, x, written, epsilon=epsilon, statistics=statistics, **fields)
    return written


@rule(aten.native_layer_norm.default)
def _layer_norm(
    call: Call, x: Value, shape: Dims, weights: Value | None, bias: Value | None, epsilon: float
) -> None:
    axis = x.rank - len(shape)
    fields = {"axis": axis, "weights": weights, "bias": bias}
    _with_statistics(call, "LayerNormalization", x, x.shape[:axis], epsilon, **fields)


@rule(aten.rms_norm.default)
def _rms_norm(call: Call, x: Value, _: Dims, weights: Value | None, epsilon: float) -> None:
    _normalize(call, "RmsNormalization", x, {}, weights=weights, epsilon=epsilon)


@rule(aten.native_group_norm.default)
def _group_norm(
    call: Call, x: Value, weights: Value | None, bias: Value | None, *rest: Any
) -> None:
    *_, groups, epsilon = rest
    fields = {"groups": groups, "weights": weights, "bias": bias}
    _with_statistics(call, "GroupNormalization", x, (x.shape[0], groups), epsilon, **fields)


def _given(call: Call, mean: Value, variance: Value) -> dict[str, Value]:
    dense = call.builder.dense
    return {"mean": dense(mean, "float32"), "variance": dense(variance, "float32")}


@rule(aten._native_batch_norm_legit_no_training.default)
def _batch_norm(
    call: Call, x: Value, weights: Value | None, bias: Value | None, *rest: Any
) -> None:
    mean, variance, _, epsilon = rest
    fields = {"weights": weights, "bias": bias, "epsilon": epsilon}
    _normalize(call, "BatchNormalization", x, _given(call, mean, variance), **fields)


@rule(
    aten._native_batch_norm_legit_functional.default,
    aten._native_batch_norm_legit.no_stats,
    unless=lambda _, *arguments: None if arguments[-3] else "it is not in training",
)
def _batch_norm_in_training(
    call: Call, x: Value, weights: Value | None, bias: Value | None, *rest: Any
) -> None:
    *running, _, momentum, epsilon = rest
    fields = {"weights": weights, "bias": bias}
    batch = _with_statistics(call, "BatchNormalization", x, x.shape[1:2], epsilon, **fields)

    # The running variance is the unbiased one.
    count = x.shape[0] * math.prod(x.shape[2:])
    corrections = 1, count / max(count - 1, 1)
    for number, old, new, correction in zip(
        (3, 4), running, batch.values(), corrections, strict=False
    ):
        if call.wants(number):
            sources = [old, new.strided(old.shape, (1,))]
            scales = [1 - momentum, momentum * correction]
            call.run(Op("Sum", sources=sources, scales=scales, dst=call.result(number)))


def _gradients(
    call: Call, kind: str, gradient: Value, x: Value, pointers: dict[str, Value], **fields: Any
) -> None:
    weights_gradient, bias_gradient = call.dense_result(1), call.dense_result(2)
    op = Op(
        "Gradients",
        forward=Op(kind, src=x, bias=bias_gradient, **fields),
        dst_gradient=gradient,
        src_gradient=call.result_like(x),
        weights_gradient=weights_gradient is not None,
        bias_gradient=bias_gradient is not None,
    )
    call.run(op, weights_gradient=weights_gradient, bias_gradient=bias_gradient, **pointers)


def _saved_gradients(
    call: Call, kind: str, gradient: Value, x: Value, mean: Value, inverse: Value, **fields: Any
) -> None:
    """The variance is restored with epsilon in it."""
    variance = scratch("float32", inverse.shape)
    call.run(Op("Elementwise", src=inverse, dst=variance, epilogue=[Step("pow", (-2,))]))
    saved = _given(call, mean, variance)
    _gradients(call, kind, gradient, x, saved, epsilon=0, statistics="written", **fields)


@rule(aten.native_layer_norm_backward.default, fuses=False)
def _layer_norm_backward(call: Call, gradient: Value, x: Value, shape: Dims, *rest: Any) -> None:
    mean, inverse, weights, *_ = rest
    fields = {"axis": x.rank - len(shape), "weights": weights}
    _saved_gradients(call, "LayerNormalization", gradient, x, mean, inverse, **fields)


@rule(aten.native_group_norm_backward.default, fuses=False)
def _group_norm_backward(call: Call, gradient: Value, x: Value, *rest: Any) -> None:
    mean, inverse, weights, *_, groups, _ = rest
    fields = {"groups": groups, "weights": weights}
    _saved_gradients(call, "GroupNormalization", gradient, x, mean, inverse, **fields)


@rule(aten.native_batch_norm_backward.default, fuses=False)
def _batch_norm_backward(
    call: Call, gradient: Value, x: Value, weights: Value | None, *rest: Any
) -> None:
    running_mean, running_variance, mean, inverse, training, epsilon, _ = rest
    if training:
        _saved_gradients(call, "BatchNormalization", gradient, x, mean, inverse, weights=weights)
    else:
        given = _given(call, running_mean, running_variance)
        _gradients(call, "BatchNormalization", gradient, x, given, weights=weights, epsilon=epsilon)
