"""The converters that make several cases of one example."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from nnapi_shim.client import FuseCode, OperandCode
from nnapi_shim.conformance.specs.draft import Draft, Operand, State
from nnapi_shim.conformance.specs.types import Type, numbers

# What an unnamed DataTypeConverter is called: after the first of these among its targets.
_TYPE_NAMES = {
    "TENSOR_QUANT8_SYMM_PER_CHANNEL": "channelQuant8",
    "TENSOR_QUANT8_ASYMM": "quant8",
    "TENSOR_QUANT8_ASYMM_SIGNED": "quant8_signed",
    "TENSOR_INT32": "int32",
    "TENSOR_FLOAT16": "float16",
}
# What a DataTypeConverter that names no operands makes of every float32 tensor.
_BLANKET_TYPES = {name: code for code, name in _TYPE_NAMES.items() if "CHANNEL" not in code}
_RANGES = {"relu": (0, math.inf), "relu1": (-1, 1), "relu6": (0, 6)}


class Variation(ABC):
    name: str | None = None

    @abstractmethod
    def apply(self, draft: Draft) -> Draft | None:
        """None if there is no such variation of this draft."""


class DefaultVariation(Variation):
    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def apply(self, draft: Draft) -> Draft:
        return draft


class RelaxedModeConverter(Variation):
    def __init__(self, isRelaxed: bool = True, name: str | None = None) -> None:
        self._relaxed = isRelaxed
        self.name = name or ("relaxed" if isRelaxed else "float")

    def apply(self, draft: Draft) -> Draft:
        return replace(draft, relaxed=self._relaxed)


class DataTypeConverter(Variation):
    def __init__(
        self,
        targetType: str | None = None,
        name: str | None = None,
        scale: float = 0.0,
        zeroPoint: int = 0,
    ) -> None:
        self.name = name or targetType
        self._blanket = targetType and (_BLANKET_TYPES[targetType.lower()], scale, zeroPoint)
        self._targets: Mapping[Operand, Any] = {}

    def Identify(self, targets: Mapping[Operand, Any]) -> DataTypeConverter:
        """A target is a type without its shape or, for a subgraph, another converter."""
        self._targets = {o: (t,) if isinstance(t, str) else t for o, t in targets.items()}
        codes = set(self._codes())
        self.name = self.name or next((n for c, n in _TYPE_NAMES.items() if c in codes), "float32")
        return self

    def apply(self, draft: Draft) -> Draft:
        convert_model = cache(DataTypeConverter.apply)  # A model that is called twice stays one.
        for operand, target in (self._targets or self._blanket_targets(draft)).items():
            if model := draft.state(operand).model:
                change = partial(replace, model=convert_model(target, model))
            else:
                change = partial(_converted, target)
            draft = draft.changed([operand], change)
        return draft

    def _codes(self) -> Iterable[str]:
        for target in self._targets.values():
            yield from target._codes() if isinstance(target, DataTypeConverter) else target[:1]

    def _blanket_targets(self, draft: Draft) -> dict[Operand, Any]:
        if not self._blanket:
            raise ValueError("a DataTypeConverter has neither a type nor operands")
        targets = {OperandCode.TENSOR_FLOAT32: self._blanket, OperandCode.MODEL: self}
        if (scalar := self._blanket[0].removeprefix("TENSOR_")) in OperandCode.__members__:
            targets[OperandCode.FLOAT32] = (scalar,)
        return {o: targets[s.type.code] for o, s in draft.states.items() if s.type.code in targets}


def _converted(target: Any, state: State) -> State:
    type = Type.parse(target[0], state.type.shape, *target[1:])
    if state.value is None or not state.value.size:
        return replace(state, type=type)
    return replace(state, type=type, value=type.from_real(state.type.to_real(state.value)))


class _OperandConverter(Variation):
    """Changes some tensors, and sets the scalar that tells the operation so."""

    _operands: Sequence[Operand] = ()
    _setting: float

    def Identify(self, operands: Iterable[Operand]) -> _OperandConverter:
        self._operands = list(operands)
        return self

    def apply(self, draft: Draft) -> Draft:
        return draft.changed(self._operands, self._change)

    def _change(self, state: State) -> State:
        if state.type.is_tensor:
            return self._change_tensor(state)
        return replace(state, value=numbers(self._setting))

    @abstractmethod
    def _change_tensor(self, state: State) -> State: ...


class ActivationConverter(_OperandConverter):
    def __init__(self, act: str = "relu", name: str | None = None) -> None:
        self.name = name or act.lower()
        self._setting, self._range = FuseCode[act.upper()], numbers(_RANGES[act.lower()])

    def _change_tensor(self, state: State) -> State:
        if state.value is None:
            return state
        return replace(state, value=state.value.clip(*state.type.from_real(self._range)))


class DataLayoutConverter(_OperandConverter):
    def __init__(self, targetLayout: str = "nchw", name: str | None = None) -> None:
        self.name = name or targetLayout.lower()
        self._order = {"nchw": (0, 3, 1, 2), "nhwc": (0, 2, 3, 1)}[targetLayout.lower()]
        self._setting = targetLayout.lower() == "nchw"

    def _change_tensor(self, state: State) -> State:
        if len(state.type.shape) == 1:  # One value for each axis.
            return replace(state, value=numbers(state.value)[list(self._order)])
        return _rearranged(state, self._order)


class AxisConverter(_OperandConverter):
    """Moves the axis that an operation works along, then keeps index 0 of the axes in `drop`."""

    def __init__(
        self,
        origin: int,
        target: int,
        dim: int,
        drop: int | Iterable[int] = (),
        name: str | None = None,
    ) -> None:
        self._order = [axis for axis in range(dim) if axis != origin % dim]
        self._order.insert(target % dim, origin % dim)
        self._dropped = {axis % dim for axis in ([drop] if isinstance(drop, int) else drop)}
        rank = dim - len(self._dropped)
        axis = target % dim - sum(dropped < target % dim for dropped in self._dropped)
        self._setting = axis - rank if target < 0 else axis
        self.name = name or f"dim{rank}_axis{axis}{'_neg' if target < 0 else ''}"

    def _change_tensor(self, state: State) -> State:
        return _rearranged(state, self._order, self._dropped)


def _rearranged(state: State, order: Sequence[int], dropped: Iterable[int] = ()) -> State:
    kept = tuple(0 if axis in dropped else slice(None) for axis in range(len(order)))
    has_value = state.value is not None and state.value.size > 0
    moved = (
        np.reshape(numbers(state.value), state.type.shape)
        if has_value
        else np.empty(state.type.shape)
    )
    moved = moved.transpose(order)[kept]
    type = replace(state.type, shape=moved.shape)
    return replace(state, type=type, value=moved.ravel() if has_value else state.value)


def as_variation(given: Any) -> Variation:
    """A converter, from itself, its name, or its name and its operands."""
    if isinstance(given, Variation):
        return given
    name, *operands = [given] if isinstance(given, str) else given
    if name.lower() == "relaxed":
        return RelaxedModeConverter()
    if name.lower() in _BLANKET_TYPES:
        return DataTypeConverter(name)
    converter = ActivationConverter if name.lower() in _RANGES else DataLayoutConverter
    return converter(name).Identify(*operands)
