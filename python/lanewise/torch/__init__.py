"""The back end of `torch.compile(model, backend="lanewise")`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

try:
    from torch.fx import GraphModule
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "lanewise.torch needs PyTorch: pip install 'lanewise[torch]'", name="torch"
    ) from error

from lanewise.torch._arena import free_arenas
from lanewise.torch._compiler import check_options, compile_captured
from lanewise.torch._explain import Explanation, explain
from lanewise.torch._plans import forget_plans
from lanewise.torch._weights import forget_weights

__all__ = ["Explanation", "backend", "explain", "release"]


def backend(
    module: GraphModule,
    inputs: Sequence[Any],
    /,
    *,
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile` calls for `backend="lanewise"`.

    Args:
        module: A captured graph.
        inputs: Examples of its inputs.
        options: `{"weights": "int8"}` or `{"weights": "int4"}` stores the weights of linear layers
            in that type for inference. `{"weights": "live"}` keeps no copy of any weights, and
            reads them anew in each call: that is slower, but follows every write to them.
        mode: Ignored: the modes are Inductor's.
    """
    return compile_captured(module, inputs, check_options(options))


def release() -> None:
    """Frees the packed weights and the buffers of all compiled models.

    Their next calls read the weights anew. So this also follows a change that PyTorch does not
    record and that touches only a part of a large tensor, such as `weight.data[7, 7] = 0`.
    """
    forget_weights()
    forget_plans()
    free_arenas()
