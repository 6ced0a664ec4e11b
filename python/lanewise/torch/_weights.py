"""Packed weights and computed constants: made once, shared by all graphs, and kept current."""

import itertools
import operator
import weakref
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.fx import Node
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

import lanewise
from lanewise import _core
from lanewise.torch._constants import Constant
from lanewise.torch._memory import span
from lanewise.torch._nodes import traced
from lanewise.torch._threads import executor
from lanewise.torch._values import Value


class Packing(NamedTuple):
    plan: lanewise.Plan
    weights: Value


@dataclass(eq=False)
class Needs:
    """What one program takes beside its inputs."""

    constants: list[Node]
    packings: list[Packing]


class Supplies(NamedTuple):
    addresses: list[int]
    packed: list[lanewise.Packed]
    owners: list[object]


@dataclass(eq=False)
class _Stored:
    tensor: torch.Tensor | None = None
    packed: lanewise.Packed | None = None


# By recipe, state of the sources, and format. An entry lasts while a _Snapshot holds it.
_store: weakref.WeakValueDictionary[Hashable, _Stored] = weakref.WeakValueDictionary()
_keepers: weakref.WeakSet["Weights"] = weakref.WeakSet()

_version = operator.attrgetter("_version")


def forget_weights() -> None:
    _store.clear()
    for keeper in list(_keepers):
        keeper.forget()


def _record_step(optimizer: Optimizer, *_: object) -> None:
    """Fused optimisers leave the versions of their parameters as they are."""
    for group in optimizer.param_groups:
        if group.get("fused") and not torch.compiler.is_compiling():
            changed = [each for each in group["params"] if each.grad is not None]
            torch.autograd.graph.increment_version(changed)


register_optimizer_step_post_hook(_record_step)


class _Snapshot:
    """A set of sources in one state, with all that was made from them."""

    def __init__(self, tensors: Sequence[torch.Tensor], addresses: list[int]) -> None:
        self._addresses = addresses
        self._is_versioned = [not tensor.is_inference() for tensor in tensors]
        self._versions = self._read_versions(tensors)

        # A write through `.data` or NumPy leaves the version as it is.
        sizes = [span(tensor) * tensor.element_size() for tensor in tensors]
        self._samples = _core.Samples(addresses, sizes)
        self.states = [
            (id(tensor), address, tensor.stride(), versioned and tensor._version, digest)
            for tensor, address, versioned, digest in zip(
                tensors, addresses, self._is_versioned, self._samples.digests, strict=True
            )
        ]
        self.stored: dict[Hashable, _Stored] = {}
        self.supplies: weakref.WeakKeyDictionary[Needs, Supplies] = weakref.WeakKeyDictionary()
        self.watchers: list[object] = []

    def _read_versions(self, tensors: Sequence[torch.Tensor]) -> list[int]:
        return list(map(_version, itertools.compress(tensors, self._is_versioned)))

    def is_current(self, tensors: Sequence[torch.Tensor], addresses: list[int]) -> bool:
        return (
            addresses == self._addresses
            and self._read_versions(tensors) == self._versions
            and self._samples.unchanged()
        )


class Weights:
    """Those of one segment. Modules of one class share graphs, so it may have several sets."""

    def __init__(self, sources: list[Node], constants: Mapping[Node, Constant]) -> None:
        self._sources = sources
        self._constants = constants
        self._snapshots: dict[tuple[int, ...], _Snapshot] = {}
        _keepers.add(self)

    def forget(self) -> None:
        self._snapshots.clear()

    def supply(self, needs: Needs, tensors: Sequence[torch.Tensor]) -> Supplies:
        addresses = list(map(torch.Tensor.data_ptr, tensors))
        key = tuple(map(id, tensors))
        # The old one keeps whatever has not changed in the store, until this call returns.
        snapshot = old = self._snapshots.get(key)
        if snapshot is None or not snapshot.is_current(tensors, addresses):
            snapshot = self._snapshots[key] = _Snapshot(tensors, addresses)
            snapshot.watchers = old.watchers if old else self._watch(key, tensors)
        if needs not in snapshot.supplies:
            snapshot.supplies[needs] = self._gather(needs, snapshot, tensors)
        return snapshot.supplies[needs]

    def _watch(self, key: tuple[int, ...], tensors: Sequence[torch.Tensor]) -> list[object]:
        """A snapshot goes with the first of its tensors, whose id may then be used again."""
        snapshots = self._snapshots
        return [weakref.ref(tensor, lambda _: snapshots.pop(key, None)) for tensor in tensors]

    def _gather(
        self, needs: Needs, snapshot: _Snapshot, tensors: Sequence[torch.Tensor]
    ) -> Supplies:
        sources = dict(zip(self._sources, tensors, strict=True))
        states = dict(zip(self._sources, snapshot.states, strict=True))

        def fetch(node: Node, *form: Hashable) -> _Stored:
            constant = self._constants[node]
            key = (constant.recipe, traced(node), *map(states.get, constant.sources), *form)
            snapshot.stored[key] = stored = _store.setdefault(key, _Stored())
            return stored

        supplies = Supplies([], [], [])
        with torch.no_grad():
            for node in needs.constants:
                stored = fetch(node)
                tensor = stored.tensor
                if tensor is None:
                    tensor = stored.tensor = self._constants[node].compute(sources)
                supplies.addresses.append(tensor.data_ptr())
                supplies.owners.append(tensor)

            for plan, (buffer, layout, offset) in needs.packings:
                assert buffer.constant is not None
                stored = fetch(buffer.constant, layout, offset, plan.weights_format)
                if stored.packed is None:
                    plain = self._constants[buffer.constant].compute(sources)
                    stored.packed = _core.pack_at(plan, plain.data_ptr() + offset, executor())
                supplies.packed.append(stored.packed)
        return supplies
