"""The operators as functions on arrays. Each stands behind the call that caches its plans."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

from lanewise import _describe, ops
from lanewise._core import Tensor
from lanewise._describe import Mode, Padding
from lanewise._dispatch import (
    ALL_FLOATS,
    BYTES,
    FLOATS,
    UP_TO_32_BITS,
    Array,
    Dims,
    Input,
    Task,
    function,
)
from lanewise._errors import InvalidArgumentError
from lanewise.steps import Step

_X = Input("src")
_IMAGE = Input("src", FLOATS + BYTES)
_FACTOR = Input("src", ALL_FLOATS + BYTES)
_WEIGHTS = Input("weights", ALL_FLOATS + BYTES)
_BIAS = Input("operands", (*ALL_FLOATS, "int32"), optional=True)
AFFINE = {"w": Input("weights", optional=True), "bias": Input("bias", optional=True)}
STATISTICS = {"mean": Input("mean", optional=True), "variance": Input("variance", optional=True)}

_conv = function("conv", x=_FACTOR, w=_WEIGHTS, bias=_BIAS)(_describe.conv)


def conv(
    x: Array,
    w: object,
    bias: object = None,
    *,
    stride: Dims = 1,
    padding: Padding | Literal["same", "valid"] = 0,
    dilation: Dims = 1,
    groups: int = 1,
    out: Array | None = None,
) -> Array:
    """Convolves x (N, C, space...) with w (OC, C / groups, filter...) over 1 to 3 axes.

    N may be absent. Each attribute is one number for all axes, or one for each; an axis's padding
    may also be a pair (front, end). 8-bit integers give int32, or with a floating-point bias
    float32.
    """
    return _conv((x, w, bias), (stride, padding, dilation, groups), out)


_conv_transpose = function("conv_transpose", x=_FACTOR, w=_WEIGHTS, bias=_BIAS)(
    _describe.conv_transpose
)


def conv_transpose(
    x: Array,
    w: object,
    bias: object = None,
    *,
    stride: Dims = 1,
    padding: Padding = 0,
    output_padding: Dims = 0,
    dilation: Dims = 1,
    groups: int = 1,
    out: Array | None = None,
) -> Array:
    """The transposed convolution of x with w (C, OC / groups, filter...); otherwise like `conv`."""
    return _conv_transpose((x, w, bias), (stride, padding, output_padding, dilation, groups), out)


@function("matmul", a=_FACTOR, b=_WEIGHTS)
def _matmul(a: Tensor, b: Tensor) -> ops.Operator:
    _describe.check_product("matmul", a, b)
    return ops.Matmul(src=a, weights=b)


def matmul(a: Array, b: object, *, out: Array | None = None) -> Array:
    """The matrix product, by NumPy's rules. It has a's type; 8-bit integers give int32."""
    return _matmul((a, b), (), out)


@function(
    "attention",
    q=Input("query"),
    k=Input("key"),
    v=Input("value"),
    mask=Input("mask", (*FLOATS, "uint8"), optional=True),
)
def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: Any, scale: float | None
) -> ops.Operator:
    if causal in (False, True):
        causal = "top_left" if causal else "none"
    return ops.Attention(query=q, key=k, value=v, mask=mask, causal=causal, scale=scale)


def attention(
    q: Array,
    k: object,
    v: object,
    mask: object = None,
    *,
    causal: bool | Literal["top_left", "bottom_right"] = False,
    scale: float | None = None,
    out: Array | None = None,
) -> Array:
    """softmax(scale q k^T + mask) v, for q (..., H, L, D), k (..., G, S, D) and v (..., G, S, E).

    H / G neighbouring heads of q share one of k and v. A boolean mask is true where a query sees a
    key. `causal=True` is PyTorch's is_causal, or "top_left"; with "bottom_right" the queries are
    the last L of S tokens, as in decoding. The scale is 1 / sqrt(D) by default.
    """
    return _attention((q, k, v, mask), (causal, scale), out)


_softmax = function("softmax", x=_X)(lambda x, axis, log: ops.Softmax(src=x, axis=axis, log=log))


def softmax(x: Array, axis: int = -1, *, out: Array | None = None) -> Array:
    """exp(x) over its sum along an axis. `out` may be x."""
    return _softmax((x,), (axis, False), out)


def log_softmax(x: Array, axis: int = -1, *, out: Array | None = None) -> Array:
    """The logarithm of the softmax. `out` may be x."""
    return _softmax((x,), (axis, True), out)


_max_pool = function("max_pool", x=_IMAGE)(_describe.max_pool)
_avg_pool = function("avg_pool", x=_IMAGE)(_describe.avg_pool)
_adaptive_pool = function("adaptive pooling", x=_IMAGE)(_describe.adaptive_pool)


def max_pool(
    x: Array,
    kernel: Dims,
    *,
    stride: Dims | None = None,
    padding: Padding = 0,
    dilation: Dims = 1,
    ceil_mode: bool = False,
    out: Array | None = None,
) -> Array:
    """The maximum of each window of x (N, C, space...), over 1 to 3 axes.

    The stride is the kernel by default. N may be absent if the kernel has a size for each axis.
    """
    return _max_pool((x,), (kernel, stride, padding, dilation, ceil_mode), out)


def avg_pool(
    x: Array,
    kernel: Dims,
    *,
    stride: Dims | None = None,
    padding: Padding = 0,
    dilation: Dims = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    out: Array | None = None,
) -> Array:
    """The average of each window; otherwise like `max_pool`. Integers round to nearest even."""
    return _avg_pool((x,), (count_include_pad, kernel, stride, padding, dilation, ceil_mode), out)


def adaptive_max_pool(x: Array, size: Dims, *, out: Array | None = None) -> Array:
    """Max pooling with the windows that give each spatial axis the size asked for."""
    return _adaptive_pool((x,), ("max", size), out)


def adaptive_avg_pool(x: Array, size: Dims, *, out: Array | None = None) -> Array:
    """Average pooling with the windows that give each spatial axis the size asked for."""
    return _adaptive_pool((x,), ("average", size), out)


_interpolate = function("interpolate", x=_IMAGE)(_describe.interpolate)


def interpolate(
    x: Array,
    size: Dims | None = None,
    *,
    scale_factor: float | Sequence[float] | None = None,
    mode: Mode = "nearest",
    align_corners: bool = False,
    out: Array | None = None,
) -> Array:
    """Resizes x (N, C, space...) to a size or by a factor. The three linear modes are one."""
    return _interpolate((x,), (size, scale_factor, mode, align_corners), out)


_local_response_norm = function("local_response_norm", x=_X)(_describe.local_response_norm)


def local_response_norm(
    x: Array,
    size: int,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    out: Array | None = None,
) -> Array:
    """x (k + alpha m)^-beta, where m is the mean of the squares of `size` neighbouring channels."""
    return _local_response_norm((x,), (size, alpha, beta, k), out)


_layer_norm = function("layer_norm", x=_X, **AFFINE)(_describe.layer_norm)
_rms_norm = function("rms_norm", x=_X, **AFFINE)(_describe.rms_norm)
_group_norm = function("group_norm", x=_X, **AFFINE)(_describe.group_norm)
_batch_norm = function("batch_norm", x=_X, **AFFINE, **STATISTICS)(_describe.batch_norm)


def layer_norm(
    x: Array,
    w: object = None,
    bias: object = None,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    out: Array | None = None,
) -> Array:
    """Normalises over the dimensions from `axis` to the last, whose shape w and the bias have."""
    return _layer_norm((x, w, bias), (axis, eps), out)


def rms_norm(
    x: Array,
    w: object = None,
    bias: object = None,
    *,
    axis: int = -1,
    eps: float = 2.0**-23,
    out: Array | None = None,
) -> Array:
    """Like `layer_norm`, but divides by the root mean square and subtracts no mean."""
    return _rms_norm((x, w, bias), (axis, eps), out)


def group_norm(
    x: Array,
    groups: int,
    w: object = None,
    bias: object = None,
    *,
    eps: float = 1e-5,
    out: Array | None = None,
) -> Array:
    """Normalises each group of channels in each image of x (N, C, space...). w and bias are (C)."""
    return _group_norm((x, w, bias), (groups, eps), out)


def batch_norm(
    x: Array,
    mean: object,
    variance: object,
    w: object = None,
    bias: object = None,
    *,
    eps: float = 1e-5,
    out: Array | None = None,
) -> Array:
    """Normalises each channel of x (N, C, space...). The other arrays are (C).

    If the mean and the variance are None, those of the batch are used, as in training.
    """
    return _batch_norm((x, w, bias, mean, variance), (eps,), out)


@function("reduce", x=_IMAGE)
def _reduce(x: Tensor, kind: Any, axis: Dims | None, keepdims: bool, p: float) -> ops.Operator:
    if isinstance(axis, Sequence) and not axis:
        raise InvalidArgumentError("reduce: axis is empty. Give None for all axes")
    return ops.Reduction(src=x, kind=kind, axes=axis, keep_dims=keepdims, p=p)


def reduce(
    x: Array,
    kind: Literal["sum", "mean", "maximum", "minimum", "product", "power_sum", "norm"],
    axis: Dims | None = None,
    *,
    keepdims: bool = False,
    p: float = 2.0,
    out: Array | None = None,
) -> Array:
    """Combines the elements along some axes, or all. A power_sum adds |x|^p; a norm is its root.

    Integers keep their type in a maximum or a minimum. Their sum is int32, and the rest float32.
    """
    return _reduce((x,), (kind, axis, keepdims, p), out)


_elementwise = function(
    "elementwise",
    x=Input("src", ALL_FLOATS),
    operand=Input("operands", UP_TO_32_BITS, repeats=True),
)(_describe.elementwise)


def split_steps(steps: Sequence[Step]) -> tuple[list[object], list[object]]:
    """The operands of the steps, and their other fields."""
    operands: list[object] = []
    chain: list[object] = []
    for step in steps:
        if type(step) is not Step:
            raise TypeError(f"elementwise: {step!r} is no step, such as lanewise.steps.relu()")
        kind, operand, parameters = step
        chain.append((kind, operand is not None, parameters))
        if operand is not None:
            operands.append(operand)
    return operands, chain


def elementwise(x: Array, *steps: Step, out: Array | None = None) -> Array:
    """Applies steps of `lanewise.steps`, whose operands are arrays, in one pass over memory.

    The arithmetic is float32, and the result has x's type. `out` may be x or an operand.
    """
    operands, chain = split_steps(steps)
    return _elementwise((x, *operands), (chain,), out)


@function(
    "where",
    x=Input("src", UP_TO_32_BITS),
    y=Input("other", UP_TO_32_BITS),
    mask=Input("mask", UP_TO_32_BITS),
)
def _where(x: Tensor, y: Tensor, mask: Tensor) -> ops.Operator:
    _describe.check_one_type("where", [x, y])
    return ops.Select(mask=mask, src=x, other=y)


def where(mask: object, x: Array, y: object, *, out: Array | None = None) -> Array:
    """x where the mask is not zero, else y. The three broadcast."""
    return _where((x, y, mask), (), out)


_weighted_sum = function("weighted_sum", arrays=Input("sources", ALL_FLOATS, repeats=True))(
    lambda arrays, scales: ops.Sum(sources=arrays, scales=scales)
)


def weighted_sum(
    arrays: Sequence[Array], scales: Sequence[float] | None = None, *, out: Array | None = None
) -> Array:
    """The sum of the arrays, each times its scale. They broadcast, and the first gives the type."""
    return _weighted_sum(tuple(arrays), (scales,), out)


_prelu = function("prelu", x=_X, slopes=Input("weights"))(_describe.prelu)


def prelu(x: Array, slopes: object, *, out: Array | None = None) -> Array:
    """x if x > 0, else its slope times x. A vector runs along dimension 1; others broadcast."""
    return _prelu((x, slopes), (), out)


@function("reorder", x=Input("src", (*UP_TO_32_BITS, "int64")))
def _reorder(x: Tensor, dtype: str | None) -> Task:
    if dtype in ("int4", "uint4"):
        raise TypeError(f"reorder: no array holds {dtype}. Plan ops.Reorder, which writes bytes")
    return Task(ops.Reorder(src=x, dst=dtype), any_result_type=dtype is None)


@functools.lru_cache(maxsize=64)
def _name_of(dtype: object) -> str:
    if "bool" in str(dtype):
        raise TypeError("reorder: dtype is bool, which is only read. Compare, as by x != 0")
    return Tensor(dtype, ()).dtype


def reorder(x: Array, *, dtype: object = None, out: Array | None = None) -> Array:
    """A row-major copy of x, in its own type or another; or one with the type and strides of `out`.

    Conversions round to nearest even. To integers they saturate, and NaN gives 0.
    """
    return _reorder((x,), (None if dtype is None else _name_of(dtype),), out)


@function("concat", arrays=Input("sources", UP_TO_32_BITS, repeats=True))
def _concat(arrays: list[Tensor], axis: int) -> ops.Operator:
    _describe.check_one_type("concat", arrays)
    return ops.Concat(sources=arrays, axis=axis)


def concat(arrays: Sequence[Array], axis: int = 0, *, out: Array | None = None) -> Array:
    """Joins arrays of one type along an axis."""
    return _concat(tuple(arrays), (axis,), out)


_channel_shuffle = function("channel_shuffle", x=Input("src", UP_TO_32_BITS))(
    lambda x, groups, axis: ops.Shuffle(src=x, groups=groups, axis=axis)
)


def channel_shuffle(x: Array, groups: int, *, axis: int = 1, out: Array | None = None) -> Array:
    """Cuts an axis into groups, and takes one element from each in turn."""
    return _channel_shuffle((x,), (groups, axis), out)
