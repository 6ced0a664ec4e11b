"""The compiled part of the package. Use the names that lanewise exports."""

from collections.abc import Callable, Sequence
from typing import Any


def version() -> str: ...

def set_num_threads(threads: int | None) -> None:
    """
    Sets the most threads that a function or a plan uses, for the whole process.

    None, the default, follows OpenMP: OMP_NUM_THREADS, or else one for each CPU.
    Results have the same bits for any number.
    """

def get_num_threads() -> int:
    """
    The most threads that a function or a plan uses. In a forked child it is 1.
    """

class Tensor:
    """
    Describes an array: its type, its shape and its strides. It holds no data.
    """

    def __init__(self, dtype: object, shape: Sequence[int], strides: Sequence[int] | None = None) -> None:
        """
        The dtype is a name, or a dtype of NumPy or PyTorch. Strides count elements, may be
        negative or zero, and are row-major by default.
        """

    @staticmethod
    def of(array: object) -> Tensor:
        """The description of an array."""

    @property
    def dtype(self) -> str:
        """The name of the type, such as 'float32'. Booleans are 'uint8'."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements. That of a dimension of size 1 is 0."""

    @property
    def nbytes(self) -> int:
        """
        The bytes from the element (0, 0, ...) to the end of the last in memory.
        """

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def __repr__(self) -> str: ...

class WeightsFormat:
    """
    The arrangement of packed weights, with their shape and type.

    Plans with equal formats can run on the same Packed.
    """

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    def __repr__(self) -> str: ...

class Packed:
    """
    An immutable copy of weights, arranged as a plan's kernels read them.

    The arrangement depends on the version and the CPU, so it is never pickled.
    """

    @property
    def format(self) -> WeightsFormat: ...

    @property
    def nbytes(self) -> int: ...

    def __repr__(self) -> str: ...

class Parameter:
    """An array that a plan's runs take."""

    @property
    def role(self) -> str:
        """Its keyword in Plan.run."""

    @property
    def number(self) -> int:
        """Its place among the sources or the operands."""

    @property
    def tensor(self) -> Tensor: ...

    @property
    def written(self) -> bool: ...

    def __repr__(self) -> str: ...

class Plan:
    """
    An operator with its strategy chosen and its kernels generated.

    It is immutable, and any number of threads may run it at once.
    """

    @property
    def dst(self) -> Tensor:
        """The result."""

    @property
    def parameters(self) -> list[Parameter]:
        """Every array of a run, the result first."""

    def tensor(self, role: str, number: int = 0) -> Tensor:
        """The tensor of one of the parameters."""

    def run(self, **arrays: object) -> None:
        """
        Computes the results into the arrays given for them, without the GIL.

        The keywords are the roles of the parameters, and each array has its parameter's
        type, shape and strides. `sources` and `operands` are lists. `weights` may be Packed.
        """

    def pack(self, weights: object) -> Packed:
        """
        Copies weights into the arrangement that the kernels read, so that runs need not.
        """

    @property
    def weights_format(self) -> WeightsFormat | None:
        """The format that `pack` gives; None if there is nothing to pack."""

    @property
    def target(self) -> str:
        """The instruction set."""

    @property
    def strategy(self) -> str:
        """Its name may change between versions."""

    def explain(self) -> str:
        """
        The problem, the strategy, its kernels, and why the other strategies lost.
        """

    def __repr__(self) -> str: ...

def plan(op: object, *, target: str | None = None, strategy: str | None = None, weights_format: WeightsFormat | None = None) -> Plan:
    """
    Checks an operator of lanewise.ops, chooses a strategy and generates its kernels.

    `target` names an instruction set, and `strategy` forces one, for experiments.
    `weights_format` makes the plan read weights that another has packed, such as one for
    another batch or image size.
    """

class NumPyAllocator:
    def __init__(self, arg0: object, arg1: Sequence[int], arg2: Sequence[int], /) -> None: ...

    def __call__(self) -> object: ...

class Function:
    def __init__(self, name: str, arguments: Sequence[str], prepare: Callable[..., object], /) -> None: ...

    def call(self, arrays: tuple[object, ...], attributes: tuple[object, ...], out: object, /) -> Any: ...

class OpenMpTeam:
    def __init__(self, threads: int, parallel: int = 0, thread_number: int = 0, team_size: int = 0) -> None: ...

class Program:
    def __init__(self) -> None: ...

    def append(self, plan: Plan, places: Sequence[tuple[int, int]]) -> None: ...

    def run(self, slots: Sequence[int], packed: Sequence[Packed], team: OpenMpTeam) -> None: ...

class Samples:
    def __init__(self, addresses: Sequence[int], sizes: Sequence[int]) -> None: ...

    @property
    def digests(self) -> list[int]: ...

    def unchanged(self) -> bool: ...

MOST_COMPARED_BYTES: int = 16384

def pack_at(plan: Plan, weights: int, team: OpenMpTeam) -> Packed: ...
