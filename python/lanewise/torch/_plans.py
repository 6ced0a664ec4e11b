"""Operators over values, and their plans, which are cached by layout."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import lanewise
from lanewise.torch._values import Layout, Value


class Step(NamedTuple):
    """A function of `lanewise.steps`, with its numbers or its operand."""

    kind: str
    parameters: tuple[Any, ...] = ()
    operand: Any = None


class Op:
    """A struct of `lanewise.ops`, with values in place of tensors. A field of None is left out."""

    def __init__(self, kind: str, /, **fields: Any) -> None:
        self.kind = kind
        self.fields = {name: field for name, field in fields.items() if field is not None}

    def values(self) -> Iterator[tuple[tuple[str, int], Value]]:
        """Each value under the role and the number that a plan's parameters give it."""
        for name, field in self.fields.items():
            if isinstance(field, Value):
                yield (name, 0), field
            elif isinstance(field, Op) and name == "forward":
                yield from field.values()
            elif name == "sources":
                yield from (((name, i), value) for i, value in enumerate(field))
            elif name == "epilogue":
                operands = [step.operand for step in field if step.operand is not None]
                yield from ((("operands", i), value) for i, value in enumerate(operands))


class Planned(NamedTuple):
    plan: lanewise.Plan
    parameters: tuple[tuple[str, int], ...]


def plan(op: Op) -> Planned:
    return _plan(_frozen(op))


def forget_plans() -> None:
    _plan.cache_clear()


class _FrozenOp(NamedTuple):
    kind: str
    fields: tuple[tuple[str, Any], ...]


def _frozen(field: Any) -> Any:
    """Its hashable description, without the buffers."""
    if isinstance(field, Value):
        return field.layout
    if isinstance(field, Op):
        return _FrozenOp(field.kind, tuple((k, _frozen(v)) for k, v in field.fields.items()))
    if isinstance(field, Step):
        return Step(field.kind, field.parameters, _frozen(field.operand))
    if isinstance(field, list):
        return tuple(map(_frozen, field))
    return field


def _thawed(field: Any) -> Any:
    if isinstance(field, Layout):
        return lanewise.Tensor(*field)
    if isinstance(field, _FrozenOp):
        return getattr(lanewise.ops, field.kind)(**{k: _thawed(v) for k, v in field.fields})
    if isinstance(field, Step):
        make = getattr(lanewise.steps, field.kind)
        if field.operand is None:
            return make(*field.parameters)
        return make(field.operand.dtype if field.kind == "bias" else _thawed(field.operand))
    if isinstance(field, tuple):
        return list(map(_thawed, field))
    return field


@functools.lru_cache(maxsize=2048)
def _plan(op: _FrozenOp) -> Planned:
    made = lanewise.plan(_thawed(op))
    return Planned(made, tuple((each.role, each.number) for each in made.parameters))
