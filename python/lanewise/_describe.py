"""The operators that PyTorch's arguments stand for. A function and its gradients share them."""

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from lanewise import ops, steps
from lanewise._arrays import is_dense
from lanewise._core import Tensor, plan
from lanewise._dispatch import BYTES, Dims, Task, with_batch
from lanewise._errors import InvalidArgumentError

Padding: TypeAlias = int | Sequence[int | Sequence[int]]
Mode: TypeAlias = Literal["nearest", "nearest-exact", "linear", "bilinear", "trilinear"]


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range)


def _sides(name: str, padding: Any) -> dict[str, Any]:
    """The padding in front of each axis and behind it."""
    axes = padding if _is_list(padding) else [padding]
    pairs = [axis if _is_list(axis) else (axis, axis) for axis in axes]
    if isinstance(padding, str) or any(len(pair) != 2 for pair in pairs):
        raise InvalidArgumentError(
            f"{name}: padding is {padding!r}, but must be a number, "
            "or for each axis a number or a pair (front, end)"
        )
    return {"padding": [pair[0] for pair in pairs], "padding_end": [pair[1] for pair in pairs]}


def _same_padding(w: Tensor, stride: Any, dilation: Any) -> Padding:
    if any(step != 1 for step in (stride if _is_list(stride) else [stride])):
        raise InvalidArgumentError(f"conv: stride is {stride}, but padding='same' needs 1")
    # NumPy's narrow integers would wrap around.
    gaps = list(map(operator.index, dilation if _is_list(dilation) else [dilation]))
    if len(gaps) == 1:
        gaps *= len(w.shape[2:])
    spans = [(taps - 1) * gap for taps, gap in zip(w.shape[2:], gaps, strict=False)]
    return [(span // 2, span - span // 2) for span in spans]


def check_product(name: str, first: Tensor, second: Tensor) -> None:
    """A matmul alone may multiply floating-point numbers by integers."""
    mixed = (first.dtype in BYTES) != (second.dtype in BYTES)
    if mixed and (name != "matmul" or first.dtype in BYTES):
        raise TypeError(
            f"{name}: it cannot multiply {first.dtype} by {second.dtype}. "
            "Convert the integers, as by x.astype(numpy.float32) or x.float()"
        )


def _with_bias(name: str, op: Any, bias: Tensor | None, unbatched: bool) -> Task:
    if bias is None:
        return Task(op, unbatched)
    channels, *space = plan(op).dst.shape[1:]
    if bias.shape != (channels,):
        raise InvalidArgumentError(
            f"{name}: bias has the shape {bias.shape}, but must have {(channels,)}"
        )
    if op.src.dtype in BYTES and bias.dtype == "int32":
        # An epilogue would round the sums to float32.
        def add_exactly(result: Any, vector: Any) -> None:
            result += vector.reshape(channels, *(1,) * len(space))

        return Task(op, unbatched, amend=add_exactly)
    dense = is_dense(bias.shape, bias.strides)
    step = steps.bias(bias.dtype) if dense else steps.add(_as_column(bias, len(space)))
    return Task(dataclasses.replace(op, epilogue=[step]), unbatched)


def _as_column(vector: Tensor, axes: int) -> Tensor:
    return Tensor(vector.dtype, vector.shape + (1,) * axes, vector.strides + (0,) * axes)


def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    stride: Dims,
    padding: Padding | str,
    dilation: Dims,
    groups: int,
) -> Task:
    check_product("conv", x, w)
    if isinstance(padding, str) and padding in ("same", "valid"):
        padding = _same_padding(w, stride, dilation) if padding == "same" else 0
    unbatched = len(x.shape) == len(w.shape) - 1
    op = ops.Convolution(
        src=with_batch(x, unbatched),
        weights=w,
        stride=stride,
        dilation=dilation,
        groups=groups,
        **_sides("conv", padding),
    )
    return _with_bias("conv", op, bias, unbatched)


def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    stride: Dims,
    padding: Padding,
    output_padding: Dims,
    dilation: Dims,
    groups: int,
) -> Task:
    check_product("conv_transpose", x, w)
    unbatched = len(x.shape) == len(w.shape) - 1
    op = ops.TransposedConvolution(
        src=with_batch(x, unbatched),
        weights=w,
        stride=stride,
        output_padding=output_padding,
        dilation=dilation,
        groups=groups,
        **_sides("conv_transpose", padding),
    )
    return _with_bias("conv_transpose", op, bias, unbatched)


def _pool(x: Tensor, sizes: Any, **fields: Any) -> Task:
    unbatched = len(x.shape) == 1 + (len(sizes) if _is_list(sizes) else 1)
    return Task(ops.Pooling(src=with_batch(x, unbatched), **fields), unbatched)


def _sliding_pool(
    x: Tensor,
    kind: str,
    kernel: Dims,
    stride: Dims | None,
    padding: Padding,
    dilation: Dims,
    ceil_mode: bool,
) -> Task:
    sides = _sides("max_pool" if kind == "max" else "avg_pool", padding)
    window = {"window": kernel, "stride": stride, "dilation": dilation, "ceil_mode": ceil_mode}
    return _pool(x, kernel, kind=kind, **window, **sides)


def max_pool(x: Tensor, *window: Any) -> Task:
    return _sliding_pool(x, "max", *window)


def avg_pool(x: Tensor, count_include_pad: bool, *window: Any) -> Task:
    return _sliding_pool(x, "average_with_padding" if count_include_pad else "average", *window)


def adaptive_pool(x: Tensor, kind: str, size: Dims) -> Task:
    return _pool(x, size, kind=kind, output_size=size)


def interpolate(
    x: Tensor,
    size: Dims | None,
    scale_factor: float | Sequence[float] | None,
    mode: str,
    align_corners: bool,
) -> ops.Resampling:
    kinds: dict[str, Any] = {"nearest": "nearest", "nearest-exact": "nearest_exact"}
    kinds |= dict.fromkeys(["linear", "bilinear", "trilinear"], "linear")
    if mode not in kinds:
        raise InvalidArgumentError(f"interpolate: mode is {mode!r}, but must be in {list(kinds)}")
    if (size is None) == (scale_factor is None):
        raise InvalidArgumentError("interpolate: give either size or scale_factor")
    return ops.Resampling(
        src=x,
        kind=kinds[mode],
        output_size=size,
        scale_factors=scale_factor,
        align_corners=align_corners,
    )


def local_response_norm(x: Tensor, size: int, alpha: float, beta: float, k: float) -> ops.Operator:
    return ops.LocalResponseNorm(src=x, size=size, alpha=alpha, beta=beta, k=k)


def layer_norm(x: Tensor, w: Tensor | None, bias: Tensor | None, axis: int, eps: float) -> Any:
    return ops.LayerNormalization(src=x, weights=w, bias=bias, axis=axis, epsilon=eps)


def rms_norm(x: Tensor, w: Tensor | None, bias: Tensor | None, axis: int, eps: float) -> Any:
    return ops.RmsNormalization(src=x, weights=w, bias=bias, axis=axis, epsilon=eps)


def group_norm(x: Tensor, w: Tensor | None, bias: Tensor | None, groups: int, eps: float) -> Any:
    return ops.GroupNormalization(src=x, weights=w, bias=bias, groups=groups, epsilon=eps)


def batch_norm(
    x: Tensor,
    w: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    eps: float,
) -> Any:
    if (mean is None) != (variance is None):
        raise InvalidArgumentError("batch_norm: give both mean and variance, or neither")
    statistics: Any = "computed" if mean is None else "given"
    return ops.BatchNormalization(src=x, weights=w, bias=bias, epsilon=eps, statistics=statistics)


def prelu(x: Tensor, slopes: Tensor) -> ops.Prelu:
    if len(slopes.shape) == 1:
        slopes = _as_column(slopes, max(len(x.shape) - 2, 0))
    return ops.Prelu(src=x, weights=slopes)


def elementwise(
    x: Tensor, operands: list[Tensor], chain: Sequence[tuple[str, bool, tuple[float, ...]]]
) -> ops.Elementwise:
    """The chain has each step's kind, whether it takes the next operand, and its parameters."""
    remaining = iter(operands)
    epilogue = [
        steps.Step(kind, next(remaining) if binary else None, p) for kind, binary, p in chain
    ]
    if any(step.kind == "add_dst" for step in epilogue):
        raise InvalidArgumentError("elementwise: add_dst is for plans. Give steps.add(out)")
    return ops.Elementwise(src=x, epilogue=epilogue)


def check_one_type(name: str, tensors: Sequence[Tensor]) -> None:
    types = sorted({tensor.dtype for tensor in tensors})
    if len(types) > 1:
        raise TypeError(f"{name}: the arrays are {' and '.join(types)}. Convert them to one type")
