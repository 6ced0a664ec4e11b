"""Deep-learning primitives with kernels generated at run time.

The functions take anything that speaks the buffer protocol or DLPack, read it where it lies, and
return the kind of array that they were given. `grad` has their gradients. `plan` takes an operator
of `ops`, with packed weights, quantisation and an epilogue of `steps`. `lanewise.torch` is the back
end of torch.compile.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from lanewise import _core, grad, ops, steps
from lanewise._arrays import empty
from lanewise._core import (
    Packed,
    Parameter,
    Plan,
    Tensor,
    WeightsFormat,
    get_num_threads,
    plan,
    set_num_threads,
)
from lanewise._errors import Error, InvalidArgumentError, OutOfMemoryError, UnsupportedError
from lanewise._functions import (
    adaptive_avg_pool,
    adaptive_max_pool,
    attention,
    avg_pool,
    batch_norm,
    channel_shuffle,
    concat,
    conv,
    conv_transpose,
    elementwise,
    group_norm,
    interpolate,
    layer_norm,
    local_response_norm,
    log_softmax,
    matmul,
    max_pool,
    prelu,
    reduce,
    reorder,
    rms_norm,
    softmax,
    weighted_sum,
    where,
)
from lanewise.steps import Step

__all__ = [
    "Error",
    "InvalidArgumentError",
    "OutOfMemoryError",
    "Packed",
    "Parameter",
    "Plan",
    "Step",
    "Tensor",
    "UnsupportedError",
    "WeightsFormat",
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "attention",
    "avg_pool",
    "batch_norm",
    "channel_shuffle",
    "concat",
    "conv",
    "conv_transpose",
    "elementwise",
    "empty",
    "get_num_threads",
    "grad",
    "group_norm",
    "interpolate",
    "layer_norm",
    "local_response_norm",
    "log_softmax",
    "matmul",
    "max_pool",
    "ops",
    "plan",
    "prelu",
    "reduce",
    "reorder",
    "rms_norm",
    "set_num_threads",
    "softmax",
    "steps",
    "weighted_sum",
    "where",
]
__version__ = _core.version()


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if TYPE_CHECKING:
    from lanewise import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        """Imports `lanewise.torch`, and with it PyTorch, on first use."""
        if name == "torch":
            return importlib.import_module("lanewise.torch")
        raise AttributeError(f"module 'lanewise' has no attribute {name!r}")
