"""Makes arrays of the kind that the caller uses."""

import importlib
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lanewise._core import NumPyAllocator, Tensor
from lanewise._errors import InvalidArgumentError

_CACHE_LINE = 64
# NumPy aligns to 16 bytes. From this size on, whole cache lines repay the microseconds they cost.
_WORTH_ALIGNING = 1 << 17


def is_dense(
    shape: Sequence[Any], strides: Sequence[Any], order: Sequence[int] | None = None
) -> bool:
    """Whether the dimensions nest in that order, row-major by default, without gaps.

    The sizes may be symbolic. As in PyTorch, an empty dimension counts as one of size 1.
    """
    stride = 1
    for dim in reversed(order or range(len(shape))):
        if shape[dim] != 1 and strides[dim] != stride:
            return False
        stride *= shape[dim] or 1
    return True


def _usual_strides(tensor: Tensor) -> tuple[int, ...]:
    """Gives dimensions of size 1 strides too, since PyTorch tells memory formats by them."""
    shape, strides = tensor.shape, list(tensor.strides)
    outermost = True
    for dim, size in enumerate(shape):
        outermost = outermost and size == 1
        if outermost:
            strides[dim] = math.prod(shape)
        elif size == 1:
            inner = [(n, s) for n, s in zip(shape[dim:], strides[dim:], strict=True) if n != 1]
            strides[dim] = math.prod(inner[0]) if inner else 1
    return tuple(strides)


def _numpy_type(name: str) -> np.dtype[Any]:
    if hasattr(np, name):
        return np.dtype(name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
    except ImportError:
        raise TypeError(f"NumPy has no {name}. Install ml_dtypes, which adds it") from None
    return np.dtype(scalar)


def _aligned(tensor: Tensor, dtype: np.dtype[Any], strides: tuple[int, ...]) -> Any:
    memory = np.empty(tensor.nbytes + _CACHE_LINE, np.uint8)
    offset = -memory.ctypes.data % _CACHE_LINE
    return np.ndarray(tensor.shape, dtype, memory.data, offset, strides)


def allocator(tensor: Tensor, like: object) -> Callable[[], Any]:
    """What makes an array for the tensor: PyTorch's if `like` is, else NumPy's."""
    torch = sys.modules.get("torch")
    strides = _usual_strides(tensor)
    if torch is not None and isinstance(like, torch.Tensor):
        dtype = getattr(torch, tensor.dtype)
        return partial(torch.empty_strided, tensor.shape, strides, dtype=dtype, device=like.device)
    dtype = _numpy_type(tensor.dtype)
    strides = tuple(stride * dtype.itemsize for stride in strides)
    has_gaps = tensor.nbytes != math.prod(tensor.shape) * dtype.itemsize
    if has_gaps or tensor.nbytes >= _WORTH_ALIGNING:
        return partial(_aligned, tensor, dtype, strides)
    return NumPyAllocator(dtype, tensor.shape, strides)


def converter(like: object) -> Callable[[Any], Any] | None:
    """What turns an array from `allocator` into the kind of `like`; None if it stays as it is."""
    torch = sys.modules.get("torch")
    if isinstance(like, np.ndarray | np.generic) or (torch and isinstance(like, torch.Tensor)):
        return None
    if isinstance(like, memoryview):
        return memoryview
    if not hasattr(like, "__array_namespace__"):
        return None
    space = like.__array_namespace__()
    # NumPy does not export the types of ml_dtypes by DLPack.
    return lambda array: (space.from_dlpack if array.dtype.isbuiltin == 1 else space.asarray)(array)


def empty(tensor: Tensor, like: object = None) -> Any:
    """An uninitialised array with the type, the shape and the strides of a tensor.

    It is PyTorch's if `like` is a torch.Tensor, and else NumPy's. A tensor of 4 bits gets its
    bytes, as uint8.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"empty: tensor is a {type(tensor).__name__}, but must be a lanewise.Tensor, "
            "such as lanewise.Tensor.of(array)"
        )
    if any(stride < 0 for stride in tensor.strides):
        raise InvalidArgumentError(f"empty: {tensor} has a negative stride")
    if tensor.dtype in ("int4", "uint4"):
        tensor = Tensor("uint8", (tensor.nbytes,))
    return allocator(tensor, like)()
