"""PyTorch's threads."""

import ctypes
import functools

import torch

from lanewise import _core

_ENTRIES = ("GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads")


def executor() -> _core.OpenMpTeam:
    return _team(torch.get_num_threads())


@functools.cache
def _team(threads: int) -> _core.OpenMpTeam:
    """PyTorch may bring an OpenMP runtime of its own. A second one would spin on the same cores."""
    library = ctypes.CDLL(torch._C.__file__)
    if not all(hasattr(library, name) for name in _ENTRIES):
        return _core.OpenMpTeam(threads)
    entries = (ctypes.cast(getattr(library, name), ctypes.c_void_p).value for name in _ENTRIES)
    return _core.OpenMpTeam(threads, *(entry or 0 for entry in entries))
