"""The operators as immutable, hashable descriptions, for `lanewise.plan`.

They have the fields and the defaults of the C++ structs of the same names, whose headers have the
exact contracts. An attribute of the spatial axes is one value for all, or one for each.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias

from lanewise._core import Tensor
from lanewise.steps import Step

__all__ = [
    "Attention",
    "BatchNormalization",
    "Concat",
    "Convolution",
    "Elementwise",
    "Gradients",
    "GroupNormalization",
    "LayerNormalization",
    "LocalResponseNorm",
    "Matmul",
    "Operator",
    "Pooling",
    "Prelu",
    "Quantization",
    "Reduction",
    "Reorder",
    "Resampling",
    "RmsNormalization",
    "Select",
    "Shuffle",
    "Softmax",
    "SrcGradient",
    "Sum",
    "TransposedConvolution",
    "WeightsGradient",
]

_Dims: TypeAlias = int | Sequence[int] | None
_Epilogue: TypeAlias = Sequence[Step]
_Math: TypeAlias = Literal["strict", "allow_bf16"]
_Statistics: TypeAlias = Literal["computed", "written", "given"]
# What the caller fixes about a result: nothing (None), its dtype, or all of it (a Tensor).
_Output: TypeAlias = object


class Operator:
    """What `lanewise.plan` takes."""

    def __post_init__(self) -> None:
        fields = vars(self)
        for name, value in fields.items():
            if isinstance(value, list | range):
                fields[name] = tuple(value)


@dataclass(frozen=True)
class Quantization:
    """What the elements q of a tensor stand for: scale (q - zero_point).

    Shapes align with the tensor's at the end. Along each dimension there is one value for all, one
    for each, or one for each of several groups. Runs take the values as `src_scales`,
    `weights_zero_points` and the like.
    """

    scales: Tensor | None = None
    zero_points: Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class _Product(Operator):
    src: Tensor
    weights: Tensor
    dst: _Output = None
    epilogue: _Epilogue = ()
    constant_weights: bool = False
    """Whether the weights will be packed once for many runs, which the choice of strategy heeds."""
    math: _Math = "strict"
    src_quantization: Quantization | None = None
    weights_quantization: Quantization | None = None
    dst_quantization: Quantization | None = None


@dataclass(frozen=True, kw_only=True)
class _Filter(_Product):
    stride: _Dims = None
    padding: _Dims = None
    padding_end: _Dims = None
    """Behind each axis; `padding` by default."""
    dilation: _Dims = None
    groups: int = 1
    algorithm: Literal["automatic", "direct", "winograd"] = "automatic"


@dataclass(frozen=True, kw_only=True)
class Convolution(_Filter):
    """Of src (N, IC, space...) with weights (OC, IC / groups, filter...), over 1 to 3 axes."""


@dataclass(frozen=True, kw_only=True)
class TransposedConvolution(_Filter):
    """Of src (N, IC, space...) with weights (IC, OC / groups, filter...), over 1 to 3 axes."""

    output_padding: _Dims = None


@dataclass(frozen=True, kw_only=True)
class Matmul(_Product):
    """src (batch..., M, K) times weights (batch..., K, N), by the rules of NumPy's matmul."""

    quantize_rows: bool = False
    """Rounds each row of a floating-point src to int8, to multiply it by integer weights."""
    independent_rows: bool = False
    """Makes the bits of each row of dst independent of the others, and of how many there are."""


@dataclass(frozen=True, kw_only=True)
class Attention(Operator):
    """softmax(scale query key^T + mask) value. A uint8 mask is boolean."""

    query: Tensor
    key: Tensor
    value: Tensor
    dst: _Output = None
    mask: Tensor | None = None
    causal: Literal["none", "top_left", "bottom_right"] = "none"
    scale: float | None = None


@dataclass(frozen=True, kw_only=True)
class _Unary(Operator):
    src: Tensor
    dst: _Output = None
    epilogue: _Epilogue = ()


@dataclass(frozen=True, kw_only=True)
class Softmax(_Unary):
    """exp(x) over its sum along an axis, or the logarithm of that."""

    axis: int = -1
    log: bool = False
    masked: bool = False
    """Makes a row of only -inf give zeros."""
    relaxed: bool = False
    """Allows a cheaper exp, with a relative error of 2.5e-4."""
    src_quantization: Quantization | None = None
    dst_quantization: Quantization | None = None


@dataclass(frozen=True, kw_only=True)
class Pooling(_Unary):
    """The maximum or the average of each window of src (N, C, space...)."""

    kind: Literal["max", "average", "average_with_padding"] = "max"
    window: _Dims = None
    stride: _Dims = None
    """`window` by default."""
    padding: _Dims = None
    padding_end: _Dims = None
    dilation: _Dims = None
    ceil_mode: bool = False
    output_size: _Dims = None
    """Makes the pooling adaptive, in place of the six attributes above."""
    indices: Literal["none", "compact", "flat"] = "none"
    """Whether a run writes each maximum's place in its window or in its image, for the gradient."""
    indices_tensor: _Output = None


@dataclass(frozen=True, kw_only=True)
class Resampling(_Unary):
    """Resizes src (N, C, space...), as PyTorch's `interpolate` does without antialiasing."""

    kind: Literal["nearest", "nearest_exact", "linear"] = "nearest"
    output_size: _Dims = None
    scale_factors: float | Sequence[float] | None = None
    align_corners: bool = False


@dataclass(frozen=True, kw_only=True)
class LocalResponseNorm(_Unary):
    """src (k + alpha mean)^-beta, where `mean` is that of the squares in a window of `size`."""

    kind: Literal["across_channels", "within_channel"] = "across_channels"
    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0
    even_window: Literal["longer_in_front", "longer_behind", "shortened"] = "longer_in_front"


@dataclass(frozen=True, kw_only=True)
class _Normalization(_Unary):
    weights: Tensor | None = None
    bias: Tensor | None = None
    epsilon: float = 1e-5
    statistics: _Statistics = "computed"
    """Whether a run keeps `mean` and `variance` to itself, writes them or reads them."""
    dst_quantization: Quantization | None = None


@dataclass(frozen=True, kw_only=True)
class LayerNormalization(_Normalization):
    """Over the dimensions from `axis` to the last."""

    axis: int = -1


@dataclass(frozen=True, kw_only=True)
class RmsNormalization(_Normalization):
    """A layer normalisation whose mean is 0. `variance` holds the mean of the squares."""

    axis: int = -1
    epsilon: float = 2.0**-23


@dataclass(frozen=True, kw_only=True)
class GroupNormalization(_Normalization):
    """Over each group of neighbouring channels in each image of src (N, C, space...)."""

    groups: int = 1


@dataclass(frozen=True, kw_only=True)
class BatchNormalization(_Normalization):
    """Over each channel of all images of src (N, C, space...). It keeps no running averages."""

    statistics: _Statistics = "given"


@dataclass(frozen=True, kw_only=True)
class Reduction(_Unary):
    """Combines the elements along some axes, or along all if none are named."""

    kind: Literal["sum", "mean", "maximum", "minimum", "product", "power_sum", "norm"] = "sum"
    """A power_sum is max(sum of |x|^p + epsilon, at_least), and a norm the p-th root of that."""
    axes: _Dims = None
    keep_dims: bool = False
    p: float = 2.0
    epsilon: float = 0.0
    at_least: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Elementwise(_Unary):
    """An epilogue with nothing in front."""

    gradient_from_dst: bool = False
    """Makes the gradient read `forward_dst` in place of `src`."""


@dataclass(frozen=True, kw_only=True)
class Select(_Unary):
    """src where the mask is not zero, else `other`."""

    mask: Tensor
    other: Tensor


@dataclass(frozen=True, kw_only=True)
class Sum(Operator):
    """The sum of the sources, each times its scale."""

    sources: Sequence[Tensor]
    scales: Sequence[float] | None = None
    dst: _Output = None
    epilogue: _Epilogue = ()


@dataclass(frozen=True, kw_only=True)
class Prelu(Operator):
    """x if x > 0, else its slope times x. The slopes are the weights, which broadcast to src."""

    src: Tensor
    weights: Tensor
    dst: _Output = None


@dataclass(frozen=True, kw_only=True)
class Reorder(_Unary):
    """Copies into another layout or type, and quantises or dequantises on the way."""

    src_quantization: Quantization | None = None
    dst_quantization: Quantization | None = None


@dataclass(frozen=True, kw_only=True)
class Concat(Operator):
    """Joins the sources along an axis."""

    sources: Sequence[Tensor]
    axis: int = 0
    dst: _Output = None


@dataclass(frozen=True, kw_only=True)
class Shuffle(Operator):
    """Cuts an axis into groups, and takes one element from each in turn."""

    src: Tensor
    dst: _Output = None
    groups: int = 1
    axis: int = 1


@dataclass(frozen=True)
class SrcGradient(Operator):
    """The gradient with respect to src. The epilogue of `forward` is not differentiated."""

    forward: Operator
    _: KW_ONLY
    dst_gradient: _Output = None
    src_gradient: _Output = None
    epilogue: _Epilogue = ()


@dataclass(frozen=True)
class WeightsGradient(Operator):
    """The gradient with respect to a convolution's weights, and on request to its bias."""

    forward: Operator
    _: KW_ONLY
    dst_gradient: _Output = None
    weights_gradient: _Output = None
    bias_gradient: bool = False


@dataclass(frozen=True)
class Gradients(Operator):
    """The gradients of a normalisation or a Prelu: that of src, and on request the others."""

    forward: Operator
    _: KW_ONLY
    dst_gradient: _Output = None
    src_gradient: _Output = None
    weights_gradient: bool = False
    bias_gradient: bool = False
