"""The steps of an epilogue: element-wise operations that run in registers, in float32.

Below, x is the value so far, and y an operand, which broadcasts by NumPy's rule. For a plan an
operand is a Tensor, and each run takes its array from the list `operands`. For
`lanewise.elementwise` it is the array itself.
"""

from typing import Any, NamedTuple

from lanewise._core import Tensor

__all__ = [
    "Step",
    "abs",
    "add",
    "add_dst",
    "bias",
    "clip",
    "divide",
    "elu",
    "exp",
    "gelu",
    "gelu_tanh",
    "hard_sigmoid",
    "hard_swish",
    "is_equal",
    "is_greater",
    "is_greater_equal",
    "is_less",
    "is_less_equal",
    "is_not_equal",
    "leaky_relu",
    "linear",
    "log",
    "maximum",
    "minimum",
    "mish",
    "multiply",
    "pow",
    "prelu",
    "relu",
    "round",
    "sigmoid",
    "silu",
    "softplus",
    "sqrt",
    "square",
    "subtract",
    "tanh",
]


class Step(NamedTuple):
    """One step of an epilogue, made by a function of `lanewise.steps`."""

    kind: str
    """The name of that function."""
    operand: Any = None
    parameters: tuple[float, ...] = ()
    """The numbers given to that function, in order."""


def relu() -> Step:
    """max(x, 0)."""
    return Step("relu")


def leaky_relu(slope: float = 0.01) -> Step:
    """x if x > 0, else slope x."""
    return Step("leaky_relu", None, (slope,))


def clip(low: float, high: float) -> Step:
    """min(max(x, low), high), for low <= high. Either may be infinite."""
    return Step("clip", None, (low, high))


def linear(scale: float, shift: float = 0.0) -> Step:
    """scale x + shift."""
    return Step("linear", None, (scale, shift))


def elu(alpha: float = 1.0) -> Step:
    """x if x > 0, else alpha (e^x - 1)."""
    return Step("elu", None, (alpha,))


def gelu() -> Step:
    """x (1 + erf(x / sqrt 2)) / 2."""
    return Step("gelu")


def gelu_tanh() -> Step:
    """x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2."""
    return Step("gelu_tanh")


def silu() -> Step:
    """x sigmoid(x), also called swish."""
    return Step("silu")


def sigmoid() -> Step:
    """1 / (1 + e^-x)."""
    return Step("sigmoid")


def hard_sigmoid(alpha: float = 1 / 6, beta: float = 0.5) -> Step:
    """min(max(alpha x + beta, 0), 1). The defaults are PyTorch's; ONNX's alpha is 0.2."""
    return Step("hard_sigmoid", None, (alpha, beta))


def hard_swish() -> Step:
    """x min(max(x + 3, 0), 6) / 6."""
    return Step("hard_swish")


def mish() -> Step:
    """x tanh(softplus(x))."""
    return Step("mish")


def softplus(beta: float = 1.0) -> Step:
    """ln(1 + e^(beta x)) / beta."""
    return Step("softplus", None, (beta,))


def tanh() -> Step:
    """The hyperbolic tangent."""
    return Step("tanh")


def exp() -> Step:
    """e^x."""
    return Step("exp")


def log() -> Step:
    """ln x: -infinity at 0, and NaN below."""
    return Step("log")


def sqrt() -> Step:
    """The square root; NaN below 0."""
    return Step("sqrt")


def square() -> Step:
    """x x."""
    return Step("square")


def abs() -> Step:
    """|x|."""
    return Step("abs")


def pow(exponent: float) -> Step:
    """x^exponent."""
    return Step("pow", None, (exponent,))


def round() -> Step:
    """To the nearest whole number, ties to even."""
    return Step("round")


def bias(dtype: object = "float32") -> Step:
    """Adds a dense vector with one value for each output channel."""
    return Step("bias", Tensor(dtype, ()))


def add(operand: object) -> Step:
    """x + y."""
    return Step("add", operand)


def subtract(operand: object) -> Step:
    """x - y."""
    return Step("subtract", operand)


def multiply(operand: object) -> Step:
    """x y."""
    return Step("multiply", operand)


def divide(operand: object) -> Step:
    """x / y."""
    return Step("divide", operand)


def minimum(operand: object) -> Step:
    """The smaller of x and y; NaN if either is."""
    return Step("minimum", operand)


def maximum(operand: object) -> Step:
    """The larger of x and y; NaN if either is."""
    return Step("maximum", operand)


def is_equal(operand: object) -> Step:
    """1 if x == y, else 0."""
    return Step("is_equal", operand)


def is_not_equal(operand: object) -> Step:
    """1 if x != y, else 0."""
    return Step("is_not_equal", operand)


def is_less(operand: object) -> Step:
    """1 if x < y, else 0."""
    return Step("is_less", operand)


def is_less_equal(operand: object) -> Step:
    """1 if x <= y, else 0."""
    return Step("is_less_equal", operand)


def is_greater(operand: object) -> Step:
    """1 if x > y, else 0."""
    return Step("is_greater", operand)


def is_greater_equal(operand: object) -> Step:
    """1 if x >= y, else 0."""
    return Step("is_greater_equal", operand)


def prelu(slopes: object) -> Step:
    """x if x > 0, else y x. A slope for each channel of an image has the shape (C, 1, 1)."""
    return Step("prelu", slopes)


def add_dst(scale: float = 1.0, zero_point: float = 0.0) -> Step:
    """x + scale (d - zero_point), where d is what the destination held before the run."""
    return Step("add_dst", None, (scale, zero_point))
