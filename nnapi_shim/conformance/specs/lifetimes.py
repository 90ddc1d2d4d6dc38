"""The converters that leave a computation as it is, and change how its operands get there."""

from __future__ import annotations

from dataclasses import replace

from nnapi_shim.client import OperandCode, OperationCode
from nnapi_shim.conformance.cases import Lifetime
from nnapi_shim.conformance.specs.draft import Draft, Operand, State, Step
from nnapi_shim.conformance.specs.operands import Operands
from nnapi_shim.conformance.specs.variations import Variation

_CONSTANTS = (Lifetime.CONSTANT, Lifetime.CONSTANT_MEMORY)
# What an ADD of the first feature levels can pass through.
_ADDABLE = (
    OperandCode.TENSOR_FLOAT32,
    OperandCode.TENSOR_FLOAT16,
    OperandCode.TENSOR_QUANT8_ASYMM,
    OperandCode.TENSOR_QUANT8_ASYMM_SIGNED,
)
_ADDABLE_RANK = 4


class TensorsAsInputs(Variation):
    def __init__(self, name: str = "all_tensors_as_inputs") -> None:
        self.name = name

    def apply(self, draft: Draft) -> Draft | None:
        tensors = [o for o, s in draft.states.items() if _can_be_fed(s)]
        if not tensors or len(draft.steps) > 1:
            return None
        draft = draft.changed(tensors, lambda state: replace(state, lifetime=Lifetime.INPUT))
        return _with_ports_in_order(draft)


class AsInternal(Variation):
    """Makes the inputs or the outputs temporaries, by adding zero on the way in or out."""

    def __init__(self, operands: Operands, side: Lifetime, name: str | None = None) -> None:
        self.name = name or f"all_{side.value}s_as_internal"
        self._operands, self._side = operands, side

    def apply(self, draft: Draft) -> Draft | None:
        ports = draft.inputs if self._side is Lifetime.INPUT else draft.outputs
        chosen = [port for port in ports if _can_be_added_to(draft.states[port])]
        if not chosen or len(draft.steps) > 1:
            return None
        states, added = dict(draft.states), []
        for inner in chosen:
            state = states[inner]
            outer = Operand(replace(state, name=f"{state.name}_new"))
            source, result = (outer, inner) if self._side is Lifetime.INPUT else (inner, outer)
            type = state.type
            zero = self._operands.constant(
                "placeholder", (type.code.name, [1], type.scale, type.zero_point), type.zero_point
            )
            step = Step(OperationCode.ADD, (source, zero, self._operands.literal(0)), (result,))
            added.append(step)
            states[inner] = replace(state, lifetime=Lifetime.TEMPORARY, value=None, ignored=False)
            states |= {o: o.declared for o in (*step.inputs, result) if o is not inner}
        steps = (*added, *draft.steps) if self._side is Lifetime.INPUT else (*draft.steps, *added)
        return _with_ports_in_order(replace(draft, states=states, steps=steps))


def _can_be_fed(state: State) -> bool:
    return state.lifetime in _CONSTANTS and state.type.is_tensor and state.may_be_input


def _can_be_added_to(state: State) -> bool:
    has_value = state.value is not None and state.value.size > 0
    suits_add = state.type.code in _ADDABLE and len(state.type.shape) <= _ADDABLE_RANK
    return has_value and suits_add and state.may_be_internal


def _with_ports_in_order(draft: Draft) -> Draft:
    inputs, outputs = (
        tuple(operand for operand, state in draft.states.items() if state.lifetime is side)
        for side in (Lifetime.INPUT, Lifetime.OUTPUT)
    )
    return replace(draft, inputs=inputs, outputs=outputs)
