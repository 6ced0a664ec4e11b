"""Reports what the back end makes of a model."""

import inspect
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from lanewise.torch._compiler import check_options, compile_captured
from lanewise.torch._constants import is_constant
from lanewise.torch._nodes import has_several_results, is_traced, mutates, name_of
from lanewise.torch._rules import refusal
from lanewise.torch._schedule import Stage
from lanewise.torch._views import is_split, is_view


@dataclass(frozen=True)
class Explanation:
    """What `explain` found. Print it. The wording may change between versions.

    Attributes:
        fused: Each of Lanewise's operations in order, such as "convolution + batch_norm + relu".
        left: Each operator that stays with PyTorch, with the reason.
        graphs: The number of graphs. Each graph break adds one, and so does a backward pass.
        segments: The number of calls into Lanewise, each of which runs consecutive operations.
    """

    fused: tuple[str, ...]
    left: tuple[tuple[str, str], ...]
    graphs: int
    segments: int

    def __str__(self) -> str:
        lines = [f"Graphs: {self.graphs}. Calls into Lanewise: {self.segments}."]
        reasons = [f"{name}: {reason}" for name, reason in self.left]
        for title, entries in ("Lanewise runs", self.fused), ("PyTorch runs", reasons):
            lines.append(f"{title}:" if entries else f"{title} nothing.")
            lines += [f"{count:5} x {entry}" for entry, count in Counter(entries).items()]
        return "\n".join(lines)


def explain(
    model: Any,
    /,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    options: Mapping[str, object] | None = None,
) -> Explanation:
    """Compiles a module or a function, calls it once, and says what was fused and what was left.

    A module in training mode is explained with its backward pass, unless gradients are off. That
    changes no `.grad`. Anything else is explained as inference.

    Args:
        model: The module or function.
        inputs: Its positional arguments.
        kwargs: Its keyword arguments.
        options: As for `torch.compile`.
    """
    weights = check_options(options)
    graphs: list[list[Stage]] = []

    def lanewise(module: torch.fx.GraphModule, examples: list[Any]) -> Any:
        return compile_captured(module, examples, weights, graphs.append)

    # Otherwise each call would count against the model's limit of recompilations.
    can_isolate = "isolate_recompiles" in inspect.signature(torch.compile).parameters
    isolated: Any = {"isolate_recompiles": True} if can_isolate else {}
    model = getattr(model, "_orig_mod", model)
    with (
        torch.set_grad_enabled(torch.is_grad_enabled() and getattr(model, "training", False)),
        torch._functorch.config.patch(force_non_lazy_backward_lowering=True),
    ):
        torch.compile(model, backend=lanewise, dynamic=False, **isolated)(*inputs, **kwargs or {})
    return summarize(graphs)


def summarize(graphs: list[list[Stage]]) -> Explanation:
    stages = [stage for each in graphs for stage in each]
    segments = [stage for stage in stages if isinstance(stage, list)]
    return Explanation(
        fused=tuple(" + ".join(map(name_of, each.nodes)) for stage in segments for each in stage),
        left=tuple(
            (name_of(x), _reason(x)) for x in stages if isinstance(x, Node) and _computes(x)
        ),
        graphs=len(graphs),
        segments=len(segments),
    )


def _computes(node: Node) -> bool:
    """Whether it is an operator that gives tensors, and no view."""
    value = node.meta.get("val")
    gives_tensors = is_traced(node) or isinstance(value, torch.Tensor) or has_several_results(node)
    is_operator = hasattr(node.target, "_schema")
    return is_operator and gives_tensors and not (is_view(node) or is_split(node))


def _reason(node: Node) -> str:
    if mutates(node):
        return "it writes to an input"
    if is_constant(node):
        return "it depends on the weights alone, and only PyTorch reads it"
    return refusal(node) or "it follows a write to an input"
