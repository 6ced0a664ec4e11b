"""Turns a description of an operator into a function on arrays, with a cache of plans.

python/src/function.cpp reads the arrays and runs. It comes here only for a call whose types,
shapes, strides and attributes it has not seen.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from lanewise import _core, ops
from lanewise._arrays import allocator, converter, is_dense
from lanewise._core import Plan, Tensor, plan
from lanewise._errors import InvalidArgumentError

Array = TypeVar("Array")
Dims: TypeAlias = int | Sequence[int]

FLOATS = ("float32", "bfloat16", "float16")
ALL_FLOATS = (*FLOATS, "float8_e4m3fn", "float8_e5m2")
BYTES = ("int8", "uint8")
UP_TO_32_BITS = (*ALL_FLOATS, *BYTES, "int32")


class Input(NamedTuple):
    """An array that a function takes."""

    role: str
    types: tuple[str, ...] = FLOATS
    optional: bool = False
    repeats: bool = False
    """Whether any number of arrays come here. The description gets their tensors as one list."""


class Task(NamedTuple):
    """An operator, with what its function needs to know besides."""

    op: ops.Operator
    unbatched: bool = False
    """Whether the operator's images have a first dimension that the arrays lack."""
    further_results: tuple[str | None, ...] = ()
    any_result_type: bool = False
    amend: Callable[[Any, Any], None] | None = None
    """What follows the run. It gets the bits of the result and of the last array, in NumPy."""


class Recipe(NamedTuple):
    """How to serve all calls of one sort."""

    plan: Plan
    inputs: list[tuple[str | None, Callable[[Any], Any] | None]]
    """For each array its role, if the plan reads it, and what converts it, if it does not fit."""
    results: list[tuple[str | None, Callable[[], Any] | None]]
    """For each result its role, unless it is None, and what allocates it."""
    amend: Callable[[Any, Any], None] | None
    finish: Callable[[Any], Any] | None
    """What gives a new result the kind of the first array."""


class Call(Protocol):
    """Runs the plan for the arrays and the attributes, and returns the result."""

    def __call__(
        self, arrays: tuple[object, ...], attributes: tuple[object, ...], out: Array | None, /
    ) -> Array: ...


def with_batch(tensor: Tensor, wanted: bool = True) -> Tensor:
    """The tensor with a first dimension of size 1, if that is wanted."""
    return Tensor(tensor.dtype, (1, *tensor.shape), (0, *tensor.strides)) if wanted else tensor


def _check_input(subject: str, tensor: Tensor | None, wanted: Input) -> None:
    if tensor is None and not wanted.optional:
        raise TypeError(f"{subject} is None, but must be an array")
    if tensor is not None and tensor.dtype not in wanted.types:
        raise TypeError(
            f"{subject} is {tensor.dtype}, but must be one of {', '.join(wanted.types)}. "
            f"Convert it, as by x.astype(numpy.{wanted.types[0]}) or x.to(torch.{wanted.types[0]})"
        )


def _shown(task: Task, tensor: Tensor, role: str) -> Tensor:
    """A result as the caller sees it."""
    if task.unbatched and role in ("dst", "src_gradient", "indices"):
        return Tensor(tensor.dtype, tensor.shape[1:], tensor.strides[1:])
    return tensor


def _plan_for(name: str, task: Task, out: Tensor | None) -> Plan:
    """The plan that writes `out`. Without one, a row-major src gives a row-major result."""
    op: Any = task.op
    planned = plan(op)
    role = planned.parameters[0].role
    dst = planned.dst
    if out is not None:
        wanted = _shown(task, dst, role)
        if out.shape != wanted.shape:
            raise InvalidArgumentError(
                f"{name}: out has the shape {out.shape}, but the result has {wanted.shape}"
            )
        if out.dtype != dst.dtype and not task.any_result_type:
            raise TypeError(
                f"{name}: out is {out.dtype}, but the result is {dst.dtype}. "
                "Give an array of that type, and convert it by lanewise.reorder"
            )
        dst = with_batch(out, wanted.shape != dst.shape)
    elif role != "weights_gradient":
        src = getattr(getattr(op, "forward", op), "src", None)
        if src is not None and is_dense(src.shape, src.strides):
            dst = Tensor(dst.dtype, dst.shape)
    return planned if dst == planned.dst else plan(dataclasses.replace(op, **{role: dst}))


def _copier(subject: str, given: Tensor, wanted: Tensor) -> Callable[[Any], Any] | None:
    """What copies statistics into the dense float32 that plans read, if they are not that."""
    if given.shape != wanted.shape:
        raise InvalidArgumentError(
            f"{subject} has the shape {given.shape}, but must have {wanted.shape}"
        )
    if given == wanted:
        return None
    reorder = plan(ops.Reorder(src=given, dst=wanted))
    allocate = allocator(wanted, None)

    def copy(array: object) -> object:
        result = allocate()
        reorder.run(src=array, dst=result)
        return result

    return copy


def function(name: str, **inputs: Input) -> Callable[[Callable[..., ops.Operator | Task]], Call]:
    """Makes `call(arrays, attributes, out)` of `describe(*tensors, *attributes)`."""
    listed = list(inputs.items())
    fixed = len(listed) - listed[-1][1].repeats

    def decorate(describe: Callable[..., ops.Operator | Task]) -> Call:
        def prepare(first: object, tensors: list[Any], attributes: tuple[Any, ...]) -> Recipe:
            *tensors, out = tensors
            given = [(*listed[min(i, fixed)], tensor) for i, tensor in enumerate(tensors)]
            for argument, wanted, tensor in given:
                _check_input(f"{name}: {argument}", tensor, wanted)
            repeated = [tensors[fixed:]] if fixed < len(listed) else []
            described = describe(*tensors[:fixed], *repeated, *attributes)
            task = described if isinstance(described, Task) else Task(described)
            planned = _plan_for(name, task, out)

            recipe = Recipe(planned, [], [], task.amend, converter(first))
            read = {each.role for each in planned.parameters if not each.written}
            for argument, (role, *_), tensor in given:
                copy = None
                if role in read and role in ("mean", "variance"):
                    copy = _copier(f"{name}: {argument}", tensor, planned.tensor(role))
                recipe.inputs.append((role if role in read else None, copy))
            shapes = {f"{wanted.role}_gradient": each.shape for _, wanted, each in given if each}
            for result in (planned.parameters[0].role, *task.further_results):
                allocate = None
                if result is not None and (out is None or recipe.results):
                    shown = _shown(task, planned.tensor(result), result)
                    # The plan may have seen a vector as a column.
                    if shapes.get(result, shown.shape) != shown.shape:
                        shown = Tensor(shown.dtype, shapes[result])
                    allocate = allocator(shown, first)
                recipe.results.append((result, allocate))
            return recipe

        return _core.Function(name, list(inputs), prepare).call

    return decorate
