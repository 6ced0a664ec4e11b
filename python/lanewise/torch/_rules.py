"""Which operators Lanewise takes. A rule says when, and how one becomes plans."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from lanewise.torch._builder import Builder, type_name
from lanewise.torch._nodes import FLOATS, arguments, is_traced, results, traced
from lanewise.torch._plans import Op, Step
from lanewise.torch._pointwise import forms_of, is_pointwise
from lanewise.torch._values import Dims, Value, scratch

# It takes a Call, and the operator's arguments with values in place of tensors.
Lowering = Callable[..., None]


@dataclass(frozen=True)
class Rule:
    lower: Lowering
    unless: Callable[..., str | None] | None = None  # From the node and its arguments: why not.
    fuses: bool = True  # Whether its first result has an epilogue.
    reshapes: bool = False  # Whether that result is row-major, and so has every reshape as a view.
    integers: tuple[torch.dtype, ...] = ()  # The types of its masks and indices.


RULES: dict[Any, Rule] = {}


def rule(*targets: object, **options: Any) -> Callable[[Lowering], Lowering]:
    def register(lower: Lowering) -> Lowering:
        RULES.update(dict.fromkeys(targets, Rule(lower, **options)))
        return lower

    return register


def refusal(node: Node) -> str | None:
    """Why the node stays with PyTorch, or None."""
    found = RULES.get(node.target) if node.op == "call_function" else None
    if found is None and not is_pointwise(node):
        return "Lanewise has no such operator"

    made = results(node)
    if node not in made.values() and len(made) != len(node.users):
        return "its results are used together"
    for each in (*node.all_input_nodes, *made.values()):
        if not is_traced(each) and "size" not in each.meta:
            return _why_untraced(each.meta.get("val"))
        if is_traced(each) and traced(each).dtype not in FLOATS + (found.integers if found else ()):
            return f"it works on {traced(each).dtype}"
    if 0 in made and traced(made[0]).dtype not in FLOATS:
        return f"it gives {traced(made[0]).dtype}"

    if found is None:
        return None if forms_of(node) else "no step of an epilogue takes these arguments"
    return found.unless(node, *arguments(node)) if found.unless else None


def _why_untraced(value: object) -> str:
    if not isinstance(value, torch.Tensor):
        return "it takes a number that is known only at run time"
    if value.device.type != "cpu":
        return f"a tensor is on {value.device.type}"
    return "a tensor is not strided, or its size depends on data"


@dataclass(eq=False)
class Operation:
    """An operator that Lanewise takes, with the element-wise nodes that are fused into it."""

    rule: Rule
    arguments: list[Any]
    results: dict[int, Node]  # The first is the last of the fused nodes.
    nodes: list[Node]  # The operator, and then what was fused.
    steps: list[tuple[Step, Node]] = field(default_factory=list)  # Each with the node it is from.

    def inputs(self) -> list[Node]:
        found: list[Node] = []
        torch.fx.map_arg((self.arguments, [step[1:] for step, _ in self.steps]), found.append)
        return found


class Call:
    """What a lowering has beside its arguments: the builder, the results and the epilogue."""

    def __init__(self, builder: Builder, operation: Operation) -> None:
        self.builder = builder
        self.run = builder.run
        self._operation = operation
        self._defined: set[int] = set()
        self._afterwards: list[Op] = []

    def lower(self) -> None:
        operation = self._operation
        operation.rule.lower(self, *map(self.builder.resolve, operation.arguments))
        for op in self._afterwards:
            self.run(op)
        for number in operation.results.keys() - self._defined:
            unwritten = self.result(number)
            assert 0 in unwritten.shape, f"result {number} of {operation.nodes[0]} is not written"

    def wants(self, number: int) -> bool:
        return number in self._operation.results

    def shape(self, number: int = 0) -> Dims:
        return self.builder.shape(self._operation.results[number])

    def result(self, number: int = 0, order: Sequence[int] | None = None) -> Value:
        """Where to write a result that is wanted. The order is a wish; row-major by default."""
        self._defined.add(number)
        return self.builder.define(self._operation.results[number], order)

    def result_like(self, x: Value, number: int = 0) -> Value:
        """The same for a result of the shape of x, which is written even if it is not wanted."""
        if self.wants(number):
            return self.result(number, x.order)
        return scratch(x.layout.dtype, x.shape, x.order)

    def dense_result(self, number: int, *steps: Step) -> Value | None:
        """Dense f32 to write a result to, if that is wanted. The steps are applied afterwards."""
        if not self.wants(number):
            return None
        result = self.result(number)
        if result.layout.dtype == "float32" and result.is_row_major and not steps:
            return result
        written = scratch("float32", result.shape)
        self._afterwards.append(Op("Elementwise", src=written, dst=result, epilogue=list(steps)))
        return written

    def epilogue(self, shape: Dims | None = None) -> list[Step]:
        """The fused steps. With a `shape`, their operands are reshaped to suit a result of it."""
        builder = self.builder
        steps = []
        for (kind, parameters, operand), node in self._operation.steps:
            if operand is not None:
                operand = builder.tensor(builder.resolve(operand))
                if shape is not None and builder.shape(node) != shape:
                    whole = math.prod(operand.shape) != 1
                    operand = operand.broadcast(builder.shape(node)) if whole else operand
                    operand = builder.reshape(operand, shape if whole else ())
            steps.append(Step(kind, tuple(builder.resolve(parameters)), operand))
        return steps

    def traced_order(self) -> Dims:
        """How PyTorch would nest the dimensions of the first result."""
        dtype, _, strides = traced(self._operation.results[0])
        like = scratch(type_name(dtype), self.shape())
        return like.strided(like.shape, self.builder.sizes.all(strides)).order
