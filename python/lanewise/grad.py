"""The gradients of the functions of the same names.

Each takes dy, the gradient of the function's result, and then the function's own arguments. It
returns the gradient of x, which `out` receives if it is given. Those of the normalisations and of
`prelu` return a tuple, in which the gradients of the further arrays follow, as float32.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from lanewise import _describe, ops
from lanewise._core import Tensor
from lanewise._describe import Mode, Padding
from lanewise._dispatch import Array, Call, Dims, Input, Task, function, with_batch
from lanewise._functions import AFFINE, STATISTICS, split_steps
from lanewise.steps import Step

__all__ = [
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "avg_pool",
    "batch_norm",
    "channel_shuffle",
    "conv",
    "conv_transpose",
    "conv_transpose_weights",
    "conv_weights",
    "elementwise",
    "group_norm",
    "interpolate",
    "layer_norm",
    "local_response_norm",
    "log_softmax",
    "max_pool",
    "prelu",
    "rms_norm",
    "softmax",
]

_DY = Input("dst_gradient")
_X = Input("src")
_W = Input("weights")


def _gradient(
    name: str, describe: Callable[..., Any], kind: Any = ops.SrcGradient, **inputs: Input
) -> Call:
    """The call for a gradient of the operator that `describe` gives."""

    def describe_gradient(dy: Tensor, *arguments: object) -> Task:
        forward = describe(*arguments)
        op, unbatched = forward[:2] if isinstance(forward, Task) else (forward, False)
        return Task(kind(op, dst_gradient=with_batch(dy, unbatched)), unbatched)

    return function(f"grad.{name}", dy=_DY, **inputs)(describe_gradient)


def _gradients(name: str, describe: Callable[..., Any], **inputs: Input) -> Any:
    """The call for the gradients of x and of those weights and biases that are given."""
    roles = [each.role for each in inputs.values() if each.role in ("weights", "bias")]

    def describe_gradients(dy: Tensor, *arguments: object) -> Task:
        op = describe(*arguments)
        wanted: Any = {f"{role}_gradient": getattr(op, role) is not None for role in roles}
        results = tuple(role if present else None for role, present in wanted.items())
        return Task(ops.Gradients(op, dst_gradient=dy, **wanted), further_results=results)

    return function(f"grad.{name}", dy=_DY, **inputs)(describe_gradients)


def _convolution(name: str, describe: Callable[..., Task], kind: Any) -> Call:
    return _gradient(name, lambda x, w, *rest: describe(x, w, None, *rest), kind, x=_X, w=_W)


_conv = _convolution("conv", _describe.conv, ops.SrcGradient)
_conv_weights = _convolution("conv_weights", _describe.conv, ops.WeightsGradient)
_transpose = _convolution("conv_transpose", _describe.conv_transpose, ops.SrcGradient)
_transpose_weights = _convolution(
    "conv_transpose_weights", _describe.conv_transpose, ops.WeightsGradient
)


def conv(
    dy: Array,
    x: object,
    w: object,
    *,
    stride: Dims = 1,
    padding: Padding | Literal["same", "valid"] = 0,
    dilation: Dims = 1,
    groups: int = 1,
    out: Array | None = None,
) -> Array:
    """The gradient of x, whose elements are not read."""
    return _conv((dy, x, w), (stride, padding, dilation, groups), out)


def conv_weights(
    dy: Array,
    x: object,
    w: object,
    *,
    stride: Dims = 1,
    padding: Padding | Literal["same", "valid"] = 0,
    dilation: Dims = 1,
    groups: int = 1,
    out: Array | None = None,
) -> Array:
    """The gradient of w, whose elements are not read. That of a bias is a sum of dy."""
    return _conv_weights((dy, x, w), (stride, padding, dilation, groups), out)


def conv_transpose(
    dy: Array,
    x: object,
    w: object,
    *,
    stride: Dims = 1,
    padding: Padding = 0,
    output_padding: Dims = 0,
    dilation: Dims = 1,
    groups: int = 1,
    out: Array | None = None,
) -> Array:
    """The gradient of x, whose elements are not read."""
    return _transpose((dy, x, w), (stride, padding, output_padding, dilation, groups), out)


def conv_transpose_weights(
    dy: Array,
    x: object,
    w: object,
    *,
    stride: Dims = 1,
    padding: Padding = 0,
    output_padding: Dims = 0,
    dilation: Dims = 1,
    groups: int = 1,
    out: Array | None = None,
) -> Array:
    """The gradient of w, whose elements are not read."""
    return _transpose_weights((dy, x, w), (stride, padding, output_padding, dilation, groups), out)


_softmax = _gradient(
    "softmax",
    lambda y, axis, log: ops.Softmax(src=y, dst=y, axis=axis, log=log),
    y=Input("forward_dst"),
)


def softmax(dy: Array, y: object, axis: int = -1, *, out: Array | None = None) -> Array:
    """The gradient of x, from the result y in place of x."""
    return _softmax((dy, y), (axis, False), out)


def log_softmax(dy: Array, y: object, axis: int = -1, *, out: Array | None = None) -> Array:
    """The gradient of x, from the result y in place of x."""
    return _softmax((dy, y), (axis, True), out)


def _maxima(name: str, describe: Callable[..., Task]) -> Call:
    """The gradient of a max pooling, which first pools again to find the winners."""

    def with_indices(x: Tensor, indices: Tensor | None, *attributes: object) -> Task:
        task = describe(x, *attributes)
        op: Any = task.op
        given = indices and with_batch(indices, task.unbatched)
        op = dataclasses.replace(op, indices="compact", indices_tensor=given)
        return Task(op, task.unbatched, ("indices",))

    forward: Any = function(f"grad.{name}", x=_X)(lambda x, *rest: with_indices(x, None, *rest))
    backward = _gradient(name, with_indices, x=_X, indices=Input("indices", ("uint8", "int32")))

    def call(arrays: tuple[object, ...], attributes: tuple[object, ...], out: Any) -> Any:
        _, indices = forward(arrays[1:], attributes, None)
        return backward((*arrays, indices), attributes, out)

    return call


_max_pool = _maxima("max_pool", _describe.max_pool)
_adaptive_max_pool = _maxima("adaptive_max_pool", _describe.adaptive_pool)
_avg_pool = _gradient("avg_pool", _describe.avg_pool, x=_X)
_adaptive_avg_pool = _gradient("adaptive_avg_pool", _describe.adaptive_pool, x=_X)
_interpolate = _gradient("interpolate", _describe.interpolate, x=_X)
_local_response_norm = _gradient("local_response_norm", _describe.local_response_norm, x=_X)


def max_pool(
    dy: Array,
    x: object,
    kernel: Dims,
    *,
    stride: Dims | None = None,
    padding: Padding = 0,
    dilation: Dims = 1,
    ceil_mode: bool = False,
    out: Array | None = None,
) -> Array:
    """The gradient of x. It pools again; plans can keep the indices of the forward run instead."""
    return _max_pool((dy, x), (kernel, stride, padding, dilation, ceil_mode), out)


def avg_pool(
    dy: Array,
    x: object,
    kernel: Dims,
    *,
    stride: Dims | None = None,
    padding: Padding = 0,
    dilation: Dims = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    out: Array | None = None,
) -> Array:
    """The gradient of x, whose elements are not read."""
    return _avg_pool(
        (dy, x), (count_include_pad, kernel, stride, padding, dilation, ceil_mode), out
    )


def adaptive_max_pool(dy: Array, x: object, size: Dims, *, out: Array | None = None) -> Array:
    """The gradient of x. It pools again; plans can keep the indices of the forward run instead."""
    return _adaptive_max_pool((dy, x), ("max", size), out)


def adaptive_avg_pool(dy: Array, x: object, size: Dims, *, out: Array | None = None) -> Array:
    """The gradient of x, whose elements are not read."""
    return _adaptive_avg_pool((dy, x), ("average", size), out)


def interpolate(
    dy: Array,
    x: object,
    size: Dims | None = None,
    *,
    scale_factor: float | Sequence[float] | None = None,
    mode: Mode = "nearest",
    align_corners: bool = False,
    out: Array | None = None,
) -> Array:
    """The gradient of x, whose elements are not read."""
    return _interpolate((dy, x), (size, scale_factor, mode, align_corners), out)


def local_response_norm(
    dy: Array,
    x: object,
    size: int,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    out: Array | None = None,
) -> Array:
    """The gradient of x."""
    return _local_response_norm((dy, x), (size, alpha, beta, k), out)


_Three: TypeAlias = Callable[..., tuple[Any, Any, Any]]
_layer_norm: _Three = _gradients("layer_norm", _describe.layer_norm, x=_X, **AFFINE)
_rms_norm: _Three = _gradients("rms_norm", _describe.rms_norm, x=_X, **AFFINE)
_group_norm: _Three = _gradients("group_norm", _describe.group_norm, x=_X, **AFFINE)
_batch_norm: _Three = _gradients("batch_norm", _describe.batch_norm, x=_X, **AFFINE, **STATISTICS)
_prelu: Callable[..., tuple[Any, Any]] = _gradients("prelu", _describe.prelu, x=_X, slopes=_W)


def layer_norm(
    dy: Array,
    x: object,
    w: object = None,
    bias: object = None,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    out: Array | None = None,
) -> tuple[Array, Array | None, Array | None]:
    """The gradients of x, w and the bias; None for an array that is absent."""
    return _layer_norm((dy, x, w, bias), (axis, eps), out)


def rms_norm(
    dy: Array,
    x: object,
    w: object = None,
    bias: object = None,
    *,
    axis: int = -1,
    eps: float = 2.0**-23,
    out: Array | None = None,
) -> tuple[Array, Array | None, Array | None]:
    """The gradients of x, w and the bias; None for an array that is absent."""
    return _rms_norm((dy, x, w, bias), (axis, eps), out)


def group_norm(
    dy: Array,
    x: object,
    groups: int,
    w: object = None,
    bias: object = None,
    *,
    eps: float = 1e-5,
    out: Array | None = None,
) -> tuple[Array, Array | None, Array | None]:
    """The gradients of x, w and the bias; None for an array that is absent."""
    return _group_norm((dy, x, w, bias), (groups, eps), out)


def batch_norm(
    dy: Array,
    x: object,
    mean: object,
    variance: object,
    w: object = None,
    bias: object = None,
    *,
    eps: float = 1e-5,
    out: Array | None = None,
) -> tuple[Array, Array | None, Array | None]:
    """The gradients of x, w and the bias. A given mean and variance count as constants."""
    return _batch_norm((dy, x, w, bias, mean, variance), (eps,), out)


def prelu(dy: Array, x: object, slopes: object, *, out: Array | None = None) -> tuple[Array, Array]:
    """The gradients of x and of the slopes."""
    return _prelu((dy, x, slopes), (), out)


_elementwise = _gradient(
    "elementwise", _describe.elementwise, x=_X, operand=Input("operands", repeats=True)
)
_channel_shuffle = _gradient(
    "channel_shuffle", lambda x, groups, axis: ops.Shuffle(src=x, groups=groups, axis=axis), x=_X
)


def elementwise(dy: Array, x: object, step: Step, *, out: Array | None = None) -> Array:
    """The gradient of x, for one step without an operand."""
    operands, chain = split_steps([step])
    return _elementwise((dy, x, *operands), (chain,), out)


def channel_shuffle(
    dy: Array, x: object, groups: int, *, axis: int = 1, out: Array | None = None
) -> Array:
    """The gradient of x, whose elements are not read."""
    return _channel_shuffle((dy, x), (groups, axis), out)
