"""Deep-learning primitives with kernels generated at run time."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from lanewise import _core, ops, steps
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
    "get_num_threads",
    "ops",
    "plan",
    "set_num_threads",
    "steps",
]
__version__ = _core.version()

if TYPE_CHECKING:
    from lanewise import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        """Imports `lanewise.torch`, and with it PyTorch, on first use."""
        if name == "torch":
            return importlib.import_module("lanewise.torch")
        raise AttributeError(f"module 'lanewise' has no attribute {name!r}")
