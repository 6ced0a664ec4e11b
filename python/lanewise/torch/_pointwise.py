"""PyTorch's element-wise operators as steps of an epilogue."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from lanewise.torch._nodes import arguments, aten, is_traced
from lanewise.torch._plans import Step


class Form(NamedTuple):
    """An operator as steps that are applied to one of its arguments."""

    src: Any
    steps: list[Step]


def forms_of(node: Node) -> list[Form]:
    """Each way to write the node. There is none if it is not element-wise, or has no such steps."""
    find = _FORMS.get(node.target) if node.op == "call_function" else None
    return [form for form in find(*arguments(node)) if is_traced(form.src)] if find else []


def is_pointwise(node: Node) -> bool:
    return node.target in _FORMS


def _step(kind: str, *parameters: float) -> Callable[..., list[Form]]:
    return lambda x, *given: [Form(x, [Step(kind, parameters or given)])]


def _either_way(kind: str) -> Callable[..., list[Form]]:
    return lambda x, y: [Form(x, [Step(kind, operand=y)]), Form(y, [Step(kind, operand=x)])]


def _copy(x: Node, *_: object) -> list[Form]:
    return [Form(x, [])]


def _add(x: Any, y: Any, alpha: Any) -> list[Form]:
    if alpha == 1:
        return _either_way("add")(x, y)
    return [Form(y, [Step("multiply", operand=alpha), Step("add", operand=x)])]


def _subtract(x: Any, y: Any, alpha: Any) -> list[Form]:
    scaled = [] if alpha == 1 else [Step("multiply", operand=alpha)]
    from_y = Form(y, [*scaled, Step("linear", (-1,)), Step("add", operand=x)])
    return [Form(x, [Step("subtract", operand=y)]), from_y] if alpha == 1 else [from_y]


def _multiply(x: Any, y: Any) -> list[Form]:
    return _step("square")(x) if x is y else _either_way("multiply")(x, y)


def _divide(x: Any, y: Any) -> list[Form]:
    return [Form(x, [Step("divide", operand=y)])]


def _clamp(x: Node, low: Any = None, high: Any = None) -> list[Form]:
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if isinstance(low, Node) or isinstance(high, Node) or not low <= high:
        return [Form(x, [Step("maximum", operand=low), Step("minimum", operand=high)])]
    return [Form(x, [Step("clip", (low, high))])]


def _power(x: Node, exponent: Any) -> list[Form]:
    return _step("square")(x) if exponent == 2 else _step("pow")(x, exponent)


def _elu(x: Node, alpha: float, scale: Any, input_scale: float) -> list[Form]:
    scaled = [] if scale == 1 else [Step("multiply", operand=scale)]
    return [Form(x, [Step("elu", (alpha,)), *scaled])] if input_scale == 1 else []


def _softplus(x: Node, beta: float, threshold: Any) -> list[Form]:
    # From 20 on, the line that PyTorch switches to is the function itself in f32.
    is_smooth = not isinstance(threshold, Node) and threshold >= 20
    return _step("softplus")(x, beta) if is_smooth else []


def gelu_kind(approximate: str) -> str:
    return "gelu_tanh" if approximate == "tanh" else "gelu"


_FORMS: dict[Any, Callable[..., list[Form]]] = {
    aten.relu.default: _step("relu"),
    aten.leaky_relu.default: _step("leaky_relu"),
    aten.hardtanh.default: _clamp,
    aten.clamp.default: _clamp,
    aten.clamp_min.default: _clamp,
    aten.clamp_max.default: lambda x, high: _clamp(x, None, high),
    aten.elu.default: _elu,
    aten.gelu.default: lambda x, approximate: _step(gelu_kind(approximate))(x),
    aten.silu.default: _step("silu"),
    aten.sigmoid.default: _step("sigmoid"),
    aten.hardsigmoid.default: _step("hard_sigmoid"),
    aten.hardswish.default: _step("hard_swish"),
    aten.mish.default: _step("mish"),
    aten.softplus.default: _softplus,
    aten.tanh.default: _step("tanh"),
    aten.exp.default: _step("exp"),
    aten.log.default: _step("log"),
    aten.sqrt.default: _step("sqrt"),
    aten.rsqrt.default: _step("pow", -0.5),
    aten.reciprocal.default: _step("pow", -1),
    aten.pow.Tensor_Scalar: _power,
    aten.abs.default: _step("abs"),
    aten.neg.default: lambda x: _multiply(x, -1),
    aten._prelu_kernel.default: lambda x, slopes: [Form(x, [Step("prelu", operand=slopes)])],
    aten.add.Tensor: _add,
    aten.add.Scalar: _add,
    aten.sub.Tensor: _subtract,
    aten.sub.Scalar: _subtract,
    aten.rsub.Tensor: lambda x, y, alpha: _subtract(y, x, alpha),
    aten.rsub.Scalar: lambda x, y, alpha: _subtract(y, x, alpha),
    aten.mul.Tensor: _multiply,
    aten.mul.Scalar: _multiply,
    aten.div.Tensor: _divide,
    aten.div.Scalar: _divide,
    aten.minimum.default: _either_way("minimum"),
    aten.maximum.default: _either_way("maximum"),
    aten.clone.default: _copy,
    aten._to_copy.default: _copy,
    torch.ops.prims.convert_element_type.default: _copy,
}
