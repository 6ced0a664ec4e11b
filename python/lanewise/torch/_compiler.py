"""From the graph that Dynamo captured to a function. AOTAutograd makes ATen graphs of it first."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, GraphModule, Node

import lanewise
from lanewise.torch._constants import distrust_buffers, mark_constants
from lanewise.torch._folding import fold_batch_norms, quantize_linear_weights
from lanewise.torch._fusion import fuse
from lanewise.torch._interpolate import keep_interpolations
from lanewise.torch._patterns import find_activations, find_attention, find_rms_norms
from lanewise.torch._saved import partition, restore, saved_order
from lanewise.torch._schedule import Stage, schedule, write_graph
from lanewise.torch._simplify import drop_copies, merge_repeats
from lanewise.torch._sizes import annotate

# It is told the stages of each graph.
Observer = Callable[[list[Stage]], None]

_WEIGHTS = (None, "live", "int8", "int4")


def check_options(options: Mapping[str, object] | None) -> str | None:
    """Returns the option `weights`."""
    for name in options or {}:
        if name != "weights":
            raise ValueError(f"lanewise: there is no option {name!r}; the only one is 'weights'")
    weights = (options or {}).get("weights")
    if weights not in _WEIGHTS:
        raise ValueError(f"lanewise: the option 'weights' is {weights!r}, not one of {_WEIGHTS}")
    return None if weights is None else str(weights)


def compile_captured(
    module: GraphModule,
    inputs: Sequence[Any],
    weights: str | None,
    observer: Observer | None = None,
) -> Callable[..., Any]:
    def compiler(kind: str) -> Callable[..., Any]:
        return lambda graph, _: _Compiled(graph, kind, weights, observer)

    keep_interpolations(module)
    distrust_buffers(module, inputs)
    compiled: Callable[..., Any] = aot_autograd(
        inference_compiler=compiler("inference"),
        fw_compiler=compiler("forward"),
        bw_compiler=compiler("backward"),
        partition_fn=partition,
        keep_inference_input_mutations=True,
    )(module, inputs)
    return compiled


class _Compiled:
    """One ATen graph."""

    def __init__(
        self, module: GraphModule, kind: str, weights: str | None, observer: Observer | None
    ) -> None:
        graph = Graph()
        graph.output(graph.graph_copy(module.graph, {}))
        with unset_fake_temporarily():
            symbols = annotate(graph)
            _rewrite(graph, kind, weights)
        stages = schedule(graph, fuse(graph), symbols)
        if observer:
            observer(stages)
        self._boxed_call = True  # Tells AOTAutograd to pass the inputs as one list.
        self._original = module
        self._run = GraphModule(module, write_graph(stages, symbols)).forward

    def __call__(self, inputs: list[Any]) -> Any:
        try:
            return self._run(*inputs)
        except lanewise.Error as error:
            # Inputs are written only after the last segment, so the graph can start again.
            message = f"lanewise: PyTorch runs this call, since {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        orders = map(saved_order, self._original.graph.find_nodes(op="placeholder"))
        return self._original(*map(restore, inputs, orders))


def _rewrite(graph: Graph, kind: str, weights: str | None) -> None:
    passes: list[Callable[[Graph], None]] = []
    if kind == "inference":
        context = torch._guards.TracingContext.try_get()
        known = context and context.fw_metadata if weights != "live" else None
        mark_constants(graph, known.static_input_indices if known else ())
        passes += [merge_repeats, fold_batch_norms]
    passes += [find_activations, find_rms_norms, drop_copies, find_attention]
    if kind == "inference" and weights and weights != "live":
        passes.append(lambda graph: quantize_linear_weights(graph, weights))
    for each in passes:
        each(graph)
        graph.eliminate_dead_code(lambda node: node.is_impure() or _gives_symbol(node))


def _gives_symbol(node: Node) -> bool:
    return "size" in node.meta and node.target is torch.ops.aten.sym_size.int
