"""The rules of the forward operators, but for the normalisations."""

import functools
from typing import Any

import torch
from torch.fx import Node

from lanewise.torch._folding import quantized_linear
from lanewise.torch._interpolate import INTERPOLATE
from lanewise.torch._nodes import aten, rank, results
from lanewise.torch._plans import Op, Step
from lanewise.torch._rules import Call, Rule, rule
from lanewise.torch._values import Dims, Layout, Value, channels_last, dense_strides


def convolution_op(
    x: Value,
    weights: Value,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    **fields: object,
) -> Op:
    return Op(
        "TransposedConvolution" if transposed else "Convolution",
        src=x,
        weights=weights,
        stride=stride,
        padding=padding,
        dilation=dilation,
        output_padding=output_padding if transposed else None,
        groups=groups,
        **fields,
    )


@rule(aten.convolution.default)
def _convolution(call: Call, x: Value, weights: Value, bias: Value | None, *others: Any) -> None:
    first = [Step("bias", operand=call.builder.dense(bias))] if bias else []
    fields: dict[str, Any] = {
        "dst": call.result(order=channels_last(x.rank)),
        "epilogue": first + call.epilogue(),
        "constant_weights": weights.buffer.constant is not None,
    }
    call.run(convolution_op(x, weights, *others, **fields))


def _product(
    call: Call, x: Value, weights: Value, bias: Value | None, alpha: float = 1, **quantization: Any
) -> None:
    shape = (*x.shape[:-1], weights.shape[-1])
    if weights.rank == 3 and weights.strides[0] == 0:
        weights = weights.strided(weights.shape[1:], weights.strides[1:])

    first = [] if alpha == 1 else [Step("multiply", operand=call.builder.tensor(alpha))]
    if bias:
        is_vector = bias.shape == shape[-1:] and bias.is_row_major
        first.append(Step("bias" if is_vector else "add", operand=bias))
    op = Op(
        "Matmul",
        src=x,
        weights=weights,
        dst=call.result().strided(shape, dense_strides(shape)),
        epilogue=first + call.epilogue(shape),
        constant_weights=weights.buffer.constant is not None and weights.rank == 2,
        weights_quantization=Op("Quantization", **quantization) if quantization else None,
    )
    call.run(op, **{f"weights_{name}": value for name, value in quantization.items()})


@rule(aten.mm.default, aten.bmm.default, reshapes=True)
def _multiply(call: Call, x: Value, weights: Value) -> None:
    _product(call, x, weights, None)


@rule(
    aten.addmm.default,
    aten.baddbmm.default,
    reshapes=True,
    unless=lambda _, bias, x, weights, beta, alpha: (
        None if beta in (0, 1) else "beta is not 0 or 1"
    ),
)
def _multiply_and_add(
    call: Call, bias: Value, x: Value, weights: Value, beta: float, alpha: float
) -> None:
    _product(call, x, weights, bias if beta else None, alpha)


@rule(quantized_linear, reshapes=True, integers=(torch.int8, torch.uint8))
def _quantized_linear(
    call: Call, x: Value, bias: Value | None, rows: Value, scales: Value, zero_points: Value | None
) -> None:
    k, n = x.shape[-1], rows.shape[0]
    layout = Layout("uint4" if zero_points else "int8", (k, n), (1, k))
    _product(call, x, rows._replace(layout=layout), bias, scales=scales, zero_points=zero_points)


@rule(aten.scaled_dot_product_attention.default, fuses=False, integers=(torch.bool,))
@rule(
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    fuses=False,
    unless=lambda node, *_: "its gradient is needed" if 1 in results(node) else None,
)
def _attention(call: Call, query: Value, key: Value, value: Value, *others: Any) -> None:
    if len(others) == 4:
        _, is_causal, mask, scale = others
    else:
        mask, _, is_causal, scale, _ = others
    # The heads of a token lie side by side, as the next product reads them.
    dst = call.result(order=(0, 2, 1, 3) if query.rank == 4 else None)
    causal = "top_left" if is_causal else None
    tensors = {"query": query, "key": key, "value": value, "mask": mask, "dst": dst}
    call.run(Op("Attention", **tensors, causal=causal, scale=scale))


def unless_scalar(_: Node, x: Node, *others: object) -> str | None:
    return "it works on a scalar" if rank(x) == 0 else None


def _softmax(call: Call, x: Value, axis: int, _: object, **flags: bool) -> None:
    dst = call.result_like(x)
    call.run(Op("Softmax", src=x, dst=dst, axis=axis, epilogue=call.epilogue(), **flags))


rule(aten._softmax.default, unless=unless_scalar)(_softmax)
rule(aten._log_softmax.default, unless=unless_scalar)(functools.partial(_softmax, log=True))
rule(aten._safe_softmax.default, unless=unless_scalar)(functools.partial(_softmax, masked=True))


def unless_unbatched(node: Node, x: Node, *_: object) -> str | None:
    """For an operator whose name counts its spatial axes."""
    return None if f"{rank(x) - 2}d" in str(node.target) else "its input has no batch dimension"


def unless_divisor(node: Node, x: Node, *others: object) -> str | None:
    return "it has a divisor_override" if others[-1] is not None else unless_unbatched(node, x)


def max_pooling_op(
    window: Dims, stride: Dims, padding: Dims, dilation: Dims, ceil_mode: bool, **fields: object
) -> Op:
    attributes = {"window": window, "stride": stride, "padding": padding, "dilation": dilation}
    return Op("Pooling", **attributes, ceil_mode=ceil_mode, **fields)


def average_pooling_op(
    window: Dims, stride: Dims, padding: Dims, ceil_mode: bool, padded: bool, _: None, **fields: Any
) -> Op:
    attributes = {"window": window, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}
    return Op(
        "Pooling", kind="average_with_padding" if padded else "average", **attributes, **fields
    )


@rule(
    aten.max_pool2d_with_indices.default,
    aten.max_pool3d_with_indices.default,
    unless=lambda node, x, *_: unless_unbatched(node, x) if 0 in results(node) else "no maxima",
    integers=(torch.int64,),
)
def _max_pool(call: Call, x: Value, *attributes: Any) -> None:
    indices = call.result(1, x.order) if call.wants(1) else None
    fields: dict[str, Any] = {
        "src": x,
        "dst": call.result(order=x.order),
        "epilogue": call.epilogue(),
    }
    kind = "flat" if indices else None
    op = max_pooling_op(*attributes, **fields, indices=kind, indices_tensor=indices)
    call.run(op, indices=indices)


@rule(aten.avg_pool2d.default, aten.avg_pool3d.default, unless=unless_divisor)
def _average_pool(call: Call, x: Value, *attributes: Any) -> None:
    dst = call.result(order=x.order)
    call.run(average_pooling_op(*attributes, src=x, dst=dst, epilogue=call.epilogue()))


@rule(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default, unless=unless_unbatched)
def _adaptive_average_pool(call: Call, x: Value, size: list[int]) -> None:
    fields = {"src": x, "dst": call.result(order=x.order), "epilogue": call.epilogue()}
    call.run(Op("Pooling", kind="average", output_size=size, **fields))


def resampling_op(size: Dims, linear: bool, corners: bool, factors: Any, **fields: object) -> Op:
    attributes = {"output_size": size, "align_corners": corners, "scale_factors": factors or None}
    return Op("Resampling", kind="linear" if linear else "nearest", **attributes, **fields)


@rule(INTERPOLATE)
def _interpolate(call: Call, x: Value, *attributes: Any) -> None:
    dst = call.result(order=x.order)
    call.run(resampling_op(*attributes, src=x, dst=dst, epilogue=call.epilogue()))


def _reduce(
    call: Call, x: Value, axes: Any = None, keep: bool = False, *_: None, kind: str
) -> None:
    dst = call.result(order=x.order if keep else None)
    axes = axes if isinstance(axes, list) else None  # Without axes, that argument is the type.
    fields = {"src": x, "dst": dst, "epilogue": call.epilogue()}
    call.run(Op("Reduction", kind=kind, axes=axes, keep_dims=keep, **fields))


for _kind, _targets in {
    "sum": (aten.sum.default, aten.sum.dim_IntList),
    "mean": (aten.mean.default, aten.mean.dim),
    "maximum": (aten.amax.default,),
    "minimum": (aten.amin.default,),
}.items():
    rule(*_targets, unless=unless_scalar)(functools.partial(_reduce, kind=_kind))


@rule(aten.cat.default, fuses=False)
def _concatenate(call: Call, sources: list[Value], axis: int) -> None:
    # PyTorch lets an empty vector join tensors of any shape.
    sources = [source for source in sources if source.shape != (0,)]
    if sources:
        largest = max(sources, key=lambda source: source.shape[axis])
        dst = call.result(order=_order_among(call, largest, whole=False))
        call.run(Op("Concat", sources=sources, axis=axis, dst=dst))


@rule(aten.constant_pad_nd.default, fuses=False, unless=unless_scalar)
def _pad(call: Call, x: Value, amounts: list[int], filler: float) -> None:
    dst = call.result(order=x.order)

    def fill(part: Value) -> None:
        if 0 not in part.shape:
            call.run(Op("Reorder", src=call.builder.tensor(filler).broadcast(part.shape), dst=part))

    for i, front in enumerate(amounts[::2]):
        dim = x.rank - 1 - i
        start = min(max(front, 0), dst.shape[dim])
        size = max(min(x.shape[dim] - max(-front, 0), dst.shape[dim] - start), 0)
        fill(dst.sliced(dim, 0, start))
        fill(dst.sliced(dim, start + size, dst.shape[dim] - start - size))
        x, dst = x.sliced(dim, max(-front, 0), size), dst.sliced(dim, start, size)
    call.run(Op("Reorder", src=x, dst=dst))


def _order_among(call: Call, *inputs: Value | None, whole: bool = True) -> Dims:
    """That of the first input that is not broadcast, or else PyTorch's."""
    for x in inputs:
        if x and not x.repeats and (x.shape == call.shape() or not whole):
            return x.order
    return call.traced_order()


@rule(aten.where.self, integers=(torch.bool,))
def _where(call: Call, mask: Value, x: Value | float, other: Value) -> None:
    x = call.builder.tensor(x)
    dst = call.result(order=_order_among(call, x, other))
    call.run(Op("Select", mask=mask, src=x, other=other, dst=dst, epilogue=call.epilogue()))


@rule(aten.masked_fill.Scalar, aten.masked_fill.Tensor, integers=(torch.bool,))
def _masked_fill(call: Call, x: Value, mask: Value, filler: Value | float) -> None:
    _where(call, mask, filler, x)


def _elementwise(call: Call, x: Value) -> None:
    steps = call.epilogue()
    dst = call.result(order=_order_among(call, x, *(step.operand for step in steps)))
    call.run(Op("Elementwise" if steps else "Reorder", src=x, dst=dst, epilogue=steps))


# For element-wise nodes that have no operator in front to be fused into.
ELEMENTWISE = Rule(_elementwise)
