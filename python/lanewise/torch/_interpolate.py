"""Keeps `interpolate` whole. Tracing would break it into gathers, which are many times slower."""

from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.fx import GraphModule
from torch.nn import functional

from lanewise.torch._nodes import FLOATS, aten, calls

_LINEAR = ("linear", "bilinear", "trilinear")


def keep_interpolations(captured: GraphModule) -> None:
    nodes = [node for node in captured.graph.nodes if calls(node, functional.interpolate)]
    for node in nodes:
        node.target = _interpolate
    if nodes:
        captured.recompile()


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    like: Tensor = functional.interpolate(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )
    if (
        antialias
        or mode not in ("nearest", *_LINEAR)
        or not like.is_cpu
        or like.dtype not in FLOATS
        or torch._C._are_functorch_transforms_active()
    ):
        return like

    factors = [] if recompute_scale_factor or scale_factor is None else scale_factor
    if not isinstance(factors, (list, tuple)):
        factors = [factors] * (input.dim() - 2)
    attributes = like.shape[2:], mode in _LINEAR, bool(align_corners), list(map(float, factors))
    result: Tensor = _resample(input.to(like.dtype), *attributes)
    return result


def _upsample(
    suffix: str, x: Tensor, linear: bool, corners: bool, factors: Any, *sizes: Any
) -> Tensor:
    axes = x.dim() - 2
    operator = getattr(
        aten, f"upsample_{_LINEAR[axes - 1] if linear else 'nearest'}{axes}d{suffix}"
    )
    result: Tensor = operator.default(x, *sizes, *[corners][:linear], *factors)
    return result


def _in_pytorch(
    x: Tensor, size: list[int], linear: bool, corners: bool, factors: list[float]
) -> Tensor:
    result = _upsample("", x, linear, corners, factors, size)
    return result.contiguous(memory_format=suggest_memory_format(x))


def _like_result(x: Tensor, size: list[int], *_: object) -> Tensor:
    shape = *x.shape[:2], *size
    return torch.empty(
        shape, dtype=x.dtype, device=x.device, memory_format=suggest_memory_format(x)
    )


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, size, *attributes = inputs
    ctx.arguments = *attributes, size, x.shape


def _differentiate(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return _upsample("_backward", gradient, *context.arguments), None, None, None, None


_resample = torch.library.custom_op("lanewise::interpolate", _in_pytorch, mutates_args=())
_resample.register_fake(_like_result)
_resample.register_autograd(_differentiate, setup_context=_remember)

INTERPOLATE = torch.ops.lanewise.interpolate.default
