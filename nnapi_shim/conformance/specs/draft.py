"""A model with its values, on the way from a spec through its variations to a case."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import NamedTuple

from nnapi_shim.client import OperationCode
from nnapi_shim.conformance import cases
from nnapi_shim.conformance.cases import Array, Lifetime
from nnapi_shim.conformance.specs.types import Type


@dataclass(frozen=True)
class State:
    """An operand as one variation has it."""

    name: str
    type: Type
    lifetime: Lifetime
    value: Array | None = None  # Flat, and as stored: quantised if the type is.
    model: Draft | None = None  # Of a SUBGRAPH.
    ignored: bool = False
    may_be_input: bool = True
    may_be_internal: bool = True


@dataclass(eq=False)
class Operand:
    """What a spec holds and names in its variations. It stays as declared; drafts differ."""

    declared: State

    def ShouldNeverBeInternal(self) -> Operand:
        self.declared = replace(self.declared, may_be_internal=False)
        return self

    def __deepcopy__(self, _: object) -> Operand:
        """Specs copy dictionaries of values, whose keys must stay these."""
        return self


class Step(NamedTuple):
    code: OperationCode
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...] = ()


@dataclass(frozen=True, eq=False)
class Draft:
    states: Mapping[Operand, State]  # In the order of their indices.
    steps: tuple[Step, ...]
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    relaxed: bool = False

    def state(self, operand: Operand) -> State:
        if operand not in self.states:
            raise ValueError(f"a variation names {operand.declared.name}, which its model lacks")
        return self.states[operand]

    def changed(self, operands: Iterable[Operand], change: Callable[[State], State]) -> Draft:
        changes = {operand: change(self.state(operand)) for operand in operands}
        return replace(self, states={**self.states, **changes})

    def graph(self, referenced: dict[Draft, cases.Graph | None]) -> cases.Graph:
        """Adds the models that this one calls to `referenced`, whose order numbers them."""
        index = {operand: position for position, operand in enumerate(self.states)}

        def indices(operands: Iterable[Operand]) -> tuple[int, ...]:
            return tuple(index[operand] for operand in operands)

        return cases.Graph(
            tuple(_operand(state, referenced) for state in self.states.values()),
            tuple(
                cases.Operation(s.code, indices(s.inputs), indices(s.outputs)) for s in self.steps
            ),
            indices(self.inputs),
            indices(self.outputs),
        )


def _operand(state: State, referenced: dict[Draft, cases.Graph | None]) -> cases.Operand:
    type = state.type.for_case()
    if state.model is None:
        data = b"" if state.value is None else state.type.encode(state.value)
        return cases.Operand(state.name, type, state.lifetime, data, ignored=state.ignored)
    if state.model not in referenced:
        referenced[state.model] = None  # Its number comes before those of its own models.
        referenced[state.model] = state.model.graph(referenced)
    number = list(referenced).index(state.model)
    return cases.Operand(state.name, type, state.lifetime, subgraph=number)


@dataclass
class Names:
    """Makes names unique by numbering the later ones."""

    separator: str
    first_number: int
    _taken: set[str] = field(default_factory=set)
    _numbers: dict[str, count[int]] = field(default_factory=dict)

    def unique(self, name: str) -> str:
        numbers = self._numbers.setdefault(name, count(self.first_number))
        candidates = chain([name], (f"{name}{self.separator}{number}" for number in numbers))
        self._taken.add(found := next(c for c in candidates if c not in self._taken))
        return found
