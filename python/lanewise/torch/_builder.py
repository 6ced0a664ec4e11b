"""Turns operations on tensors of known sizes into a program: a list of plans with their memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from lanewise import _core
from lanewise.torch._arena import Uses, place_buffers
from lanewise.torch._constants import is_constant
from lanewise.torch._nodes import calls, traced
from lanewise.torch._plans import Op, Planned, plan
from lanewise.torch._sizes import Sizes
from lanewise.torch._values import Buffer, Dims, Layout, Value, dense_strides, scratch
from lanewise.torch._views import RESHAPES, is_view, rearrange, view_arguments
from lanewise.torch._weights import Needs, Packing

# The operators whose src may be exactly dst.
_IN_PLACE = {
    "Elementwise",
    "Softmax",
    "LayerNormalization",
    "RmsNormalization",
    "GroupNormalization",
    "BatchNormalization",
}

# The slots are the arena, the literals, the inputs, the outputs and the constants, in this order.
_LITERALS = 1
_FIRST_INPUT = 2
_PACKED = -1


def type_name(dtype: torch.dtype) -> str:
    return "uint8" if dtype == torch.bool else str(dtype).removeprefix("torch.")


@dataclass(frozen=True, slots=True)
class Program:
    plans: _core.Program
    arena_size: int
    literals: torch.Tensor
    outputs: list[tuple[Dims, Dims, torch.dtype]]
    needs: Needs


class Builder:
    def __init__(
        self, sizes: Sizes, inputs: Mapping[Node, tuple[Dims, Dims]], outputs: Mapping[Node, bool]
    ) -> None:
        """`inputs` has the shape and the strides of each that is not constant."""
        self.sizes = sizes
        self._values: dict[Node, Value] = {}
        for slot, (node, (shape, strides)) in enumerate(inputs.items(), _FIRST_INPUT):
            layout = Layout(type_name(traced(node).dtype), tuple(shape), strides)
            self._values[node] = Value(Buffer(slot), layout)

        self._is_exact = outputs
        self._output_slots = {
            node: _FIRST_INPUT + len(inputs) + i for i, node in enumerate(outputs)
        }
        self._first_constant = _FIRST_INPUT + len(inputs) + len(outputs)
        self._literals: list[float] = []
        self._runs: list[tuple[Planned, list[Value], Op]] = []

    def shape(self, node: Node) -> Dims:
        return self.sizes.all(traced(node).shape)

    def resolve(self, argument: Any) -> Any:
        """An operator's argument, with a value or a number in place of each node."""
        if isinstance(argument, Node):
            return self._resolve_node(argument)
        return (
            list(map(self.resolve, argument)) if isinstance(argument, (list, tuple)) else argument
        )

    def _resolve_node(self, node: Node) -> Any:
        if "size" in node.meta:
            return self.sizes(node.meta["size"])
        if node not in self._values:
            self._values[node] = self._view(node) if is_view(node) else self._constant(node)
        return self._values[node]

    def _view(self, node: Node) -> Value:
        viewed, *others = view_arguments(node)
        if calls(node, *RESHAPES):
            return self.reshape(self.resolve(viewed), self.shape(node))
        return rearrange(node, self.resolve(viewed), self.shape(node), *map(self.resolve, others))

    def _constant(self, node: Node) -> Value:
        assert is_constant(node), f"{node} is used before it is made"
        dtype, shape, strides = traced(node)
        # It gets a slot only if some plan reads it unpacked.
        return Value(Buffer(_PACKED, constant=node), Layout(type_name(dtype), shape, strides))

    def define(self, node: Node, order: Sequence[int] | None) -> Value:
        """Makes room for a node's tensor, nested in that order unless its strides are fixed."""
        value = scratch(type_name(traced(node).dtype), self.shape(node), order)
        if node in self._output_slots:
            value.buffer.slot = self._output_slots[node]
            if self._is_exact[node]:
                value = value.strided(value.shape, self.sizes.all(traced(node).strides))
        self._values[node] = value
        return value

    def tensor(self, argument: Value | float) -> Value:
        if isinstance(argument, Value):
            return argument
        self._literals.append(float(argument))
        return Value(Buffer(_LITERALS), Layout("float32", (), ()), 4 * (len(self._literals) - 1))

    def copy(self, x: Value, order: Sequence[int] | None = None, dtype: str | None = None) -> Value:
        result = scratch(dtype or x.layout.dtype, x.shape, order)
        self.run(Op("Reorder", src=x, dst=result))
        return result

    def reshape(self, x: Value, shape: Dims) -> Value:
        return x.viewed(shape) or self.copy(x).strided(shape, dense_strides(shape))

    def dense(self, x: Value, dtype: str | None = None) -> Value:
        """Itself if it is row-major and of that type, or else such a copy."""
        is_right = x.is_row_major and dtype in (None, x.layout.dtype)
        return x if is_right else self.copy(x, dtype=dtype)

    def run(self, op: Op, **pointers: Value | None) -> None:
        """Appends a run. `pointers` are the plan's tensors that are no fields of the operator."""
        planned = plan(op)
        values = dict(op.values())
        values.update({(role, 0): value for role, value in pointers.items() if value is not None})
        self._runs.append((planned, [values[each] for each in planned.parameters], op))

    def finish(self) -> Program:
        arena_size = place_buffers([_uses(*run) for run in self._runs])
        needs = Needs([], [])

        def place(planned: Planned, role: str, value: Value, op: Op) -> tuple[int, int]:
            buffer = value.buffer
            if role == "weights" and op.fields.get("constant_weights"):
                needs.packings.append(Packing(planned.plan, value))
                return _PACKED, len(needs.packings) - 1
            if buffer.slot == _PACKED and buffer.constant is not None:
                buffer.slot = self._first_constant + len(needs.constants)
                needs.constants.append(buffer.constant)
            return buffer.slot, buffer.start + value.offset

        plans = _core.Program()
        for planned, values, op in self._runs:
            roles = zip(planned.parameters, values, strict=True)
            plans.append(planned.plan, [place(planned, role, x, op) for (role, _), x in roles])

        outputs = [
            (self._values[node].shape, self._values[node].strides, traced(node).dtype)
            for node in self._output_slots
        ]
        literals = torch.tensor(self._literals, dtype=torch.float32, device="cpu")
        return Program(plans, arena_size, literals, outputs, needs)


def _uses(planned: Planned, values: list[Value], op: Op) -> Uses:
    uses = Uses(values[0], [], [])
    for (role, _), value in zip(planned.parameters[1:], values[1:], strict=True):
        in_place = role == "operands" or (role == "src" and op.kind in _IN_PLACE)
        (uses.replaceable if in_place else uses.others).append(value)
    return uses
