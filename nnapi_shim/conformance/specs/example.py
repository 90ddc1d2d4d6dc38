"""A spec's `Example`: values for a model, and the variations to make of them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partialmethod
from typing import Any

import numpy as np

from nnapi_shim.conformance.specs.draft import Draft, Operand, State
from nnapi_shim.conformance.specs.model import Model
from nnapi_shim.conformance.specs.types import numbers
from nnapi_shim.conformance.specs.variations import (
    AxisConverter,
    DefaultVariation,
    Variation,
    as_variation,
)

Values = Mapping[Operand, Any]

_NO_DEFAULT = {"includeDefault": False}


class Example:
    def __init__(
        self, value_sets: Iterable[Values | tuple[Values, Values]], model: Model, name: str | None
    ) -> None:
        self.model, self._name = model, name
        self.expect_failure = False
        self.multinomial_tolerance = 0.0
        self._value_sets = [v if isinstance(v, Mapping) else {**v[0], **v[1]} for v in value_sets]
        self._groups: list[list[Variation]] = []
        self._varies_lifetimes = True

    def ExpectFailure(self) -> Example:
        self.expect_failure = True
        return self

    def WithMultinomialDistributionTolerance(self, tolerance: float) -> Example:
        self.multinomial_tolerance = tolerance
        return self

    def DisableLifeTimeVariation(self) -> Example:
        self._varies_lifetimes = False
        return self

    def AddVariations(
        self, *variations: Any, includeDefault: bool = True, defaultName: str | None = None
    ) -> Example:
        """Adds a group. There is a case for each way to pick one variation from every group."""
        default = [DefaultVariation(defaultName)] if includeDefault else []
        self._groups.append([*default, *map(as_variation, variations)])
        return self

    def AddRelaxed(self, **options: Any) -> Example:
        return self.AddVariations("relaxed", **options)

    def _add_named(self, names: Sequence[str], *operands: Operand, **options: Any) -> Example:
        return self.AddVariations(*((name, operands) for name in names), **options)

    AddNchw = partialmethod(_add_named, ["nchw"], defaultName="nhwc")
    AddRelu = partialmethod(_add_named, ["relu"])
    AddAllActivations = partialmethod(_add_named, ["relu", "relu1", "relu6"], defaultName="none")

    # Axes. The operands are tensors of one rank, and any scalar that names the axis.

    def AddAxis(self, axes: int | Iterable[int], *operands: Operand, **options: Any) -> Example:
        targets = [axes] if isinstance(axes, int) else axes
        return self._add_axes([(axis, ()) for axis in targets], operands, options)

    def AddAllPositiveAxis(self, *operands: Operand, **options: Any) -> Example:
        return self.AddAxis(range(_rank(operands)), *operands, **_NO_DEFAULT | options)

    def AddAllAxis(self, *operands: Operand, **options: Any) -> Example:
        rank = _rank(operands)
        return self.AddAxis(range(-rank, rank), *operands, **_NO_DEFAULT | options)

    def AddDims(self, ranks: int | Iterable[int], *operands: Operand, **options: Any) -> Example:
        rank, origin = _rank(operands), _axis(operands)
        others = [axis for axis in range(rank) if axis != origin]
        wanted = [ranks] if isinstance(ranks, int) else ranks
        return self._add_axes([(origin, others[: rank - n]) for n in wanted], operands, options)

    def AddAllDims(self, *operands: Operand, **options: Any) -> Example:
        return self.AddDims(range(_rank(operands), 0, -1), *operands, **_NO_DEFAULT | options)

    def _add_ranks_and_axes(self, negative: bool, *operands: Operand, **options: Any) -> Example:
        rank = _rank(operands)
        moves = [
            (target, range(dropped))
            for dropped in range(rank)
            for axis in range(dropped, rank)
            for target in ([axis, axis - rank] if negative else [axis])
        ]
        return self._add_axes(moves, operands, _NO_DEFAULT | options)

    AddAllDimsAndPositiveAxis = partialmethod(_add_ranks_and_axes, False)
    AddAllDimsAndAxis = partialmethod(_add_ranks_and_axes, True)

    def _add_axes(
        self,
        moves: Iterable[tuple[int, Iterable[int]]],
        operands: Sequence[Operand],
        options: dict[str, Any],
    ) -> Example:
        rank, origin = _rank(operands), _axis(operands)
        converters = (AxisConverter(origin, target, rank, drop) for target, drop in moves)
        return self.AddVariations(*(c.Identify(operands) for c in converters), **options)

    # Reading it

    def drafts(self, lifetimes: Sequence[Variation]) -> Iterator[tuple[list[str], Draft]]:
        """Each variation, with the words of its name. `lifetimes` are tried on and off."""
        implied = [[DefaultVariation(), variation] for variation in lifetimes]
        groups = self._groups + implied if self._varies_lifetimes else self._groups
        for values in self._value_sets:
            plain = self.model.draft({})
            fed = {o: _fed(plain.states[o], values.get(o)) for o in plain.inputs + plain.outputs}
            for picks in itertools.product(*groups):
                draft: Draft | None = replace(plain, states={**plain.states, **fed})
                for variation in picks:
                    draft = draft and variation.apply(draft)
                if draft is not None:
                    words = [self.model.name, self._name, *(pick.name for pick in picks)]
                    yield [word for word in words if word], draft


def _fed(port: State, value: Any) -> State:
    """Of an ignored output only the size counts."""
    if value is None and not port.ignored:
        raise ValueError(f"an example has no value for {port.name}")
    return replace(port, value=numbers(np.zeros(port.type.shape) if port.ignored else value))


def _rank(operands: Sequence[Operand]) -> int:
    return max(len(operand.declared.type.shape) for operand in operands)


def _axis(operands: Sequence[Operand]) -> int:
    """Counted from the front. An operation without such a scalar works along the last."""
    scalars = [o.declared.value for o in operands if not o.declared.type.is_tensor]
    return int(numbers(scalars or -1)[0]) % _rank(operands)
