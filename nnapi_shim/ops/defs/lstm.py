"""The float LSTM: for one time step, for a sequence, and in both directions."""

import math
from collections.abc import Callable
from functools import partial

from nnapi_shim._enums import OperationCode, RecurrentActivation
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array
from nnapi_shim.numerics.recurrence import FloatCell
from nnapi_shim.ops.defs.recurrence import (
    ACTIVATION,
    ASYMMETRIC,
    AUX_INPUT,
    DIRECTIONS,
    Layer,
    bidirectional_outputs,
    dynamic_range_weights,
    evaluate_layers,
    float_arithmetic,
    lstm_cell,
    output_shapes,
    walk,
)
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import FLOATS, Form, Slot, flag, float_scalar, parameter, trailing
from nnapi_shim.ops.schema.table import Op

GATES = ("input", "forget", "cell", "output")  # In the order of the operands.
CLIPS = (parameter("cell_clip", float_scalar), parameter("projection_clip", float_scalar))

# Makes a slot from its name and `omittable`.
SlotMaker = Callable[..., Slot]


class Parameters(NamedTuple):
    """The learned operands of an LSTM layer, given the slot that each kind of them has."""

    matrix: SlotMaker
    peephole: SlotMaker
    bias: SlotMaker

    def slots(self, prefix: str = "") -> Form:
        return (
            *per_gate(self.matrix, prefix + "input_to_{}"),
            *per_gate(self.matrix, prefix + "recurrent_to_{}"),
            *(self.peephole(f"{prefix}cell_to_{g}", omittable=True) for g in GATES if g != "cell"),
            *per_gate(self.bias, prefix + "{}_bias"),
            self.matrix(f"{prefix}projection", omittable=True),
            self.bias(f"{prefix}projection_bias", omittable=True),
        )


def per_gate(slot: SlotMaker, pattern: str, omittable: tuple[str, ...] = ("input",)) -> Form:
    """A layer without an input gate couples it to the forget gate."""
    return tuple(slot(pattern.format(gate), omittable=gate in omittable) for gate in GATES)


def float_cell(call: Call) -> FloatCell:
    clips = (clip or math.inf for clip in (call.cell_clip, call.projection_clip))
    return FloatCell(RecurrentActivation(call.activation), *clips)


def _run(layer: Layer) -> list[Array]:
    projection = layer["projection"] and float_arithmetic(layer.call, [layer["projection"]])
    return walk(
        layer,
        lambda pattern: float_arithmetic(layer.call, layer.each(pattern)),
        lstm_cell(layer, float_cell(layer.call), projection).step,
    )


def _states(prefix: str = "") -> Form:
    return Slot(f"{prefix}output_state"), Slot(f"{prefix}cell_state")


def _norms(prefix: str = "") -> Form:
    return per_gate(Slot, prefix + "{}_norm", omittable=GATES)


def _aux_weights(prefix: str) -> Form:
    return per_gate(dynamic_range_weights, prefix + "aux_to_{}", omittable=GATES)


def _both(slots: Callable[[str], Form]) -> Form:
    return tuple(slot for prefix in DIRECTIONS for slot in slots(prefix))


_PARAMETERS = Parameters(dynamic_range_weights, dynamic_range_weights, Slot)
_ONE_DIRECTION = (Slot("input"), *_PARAMETERS.slots(), *_states(), ACTIVATION, *CLIPS)
_lstm = partial(Op, types=FLOATS, shape=output_shapes, reference=partial(evaluate_layers, run=_run))

_lstm(
    code=OperationCode.LSTM,
    inputs=(*_ONE_DIRECTION, trailing(*_norms()), ASYMMETRIC),
    outputs=(Slot("scratch"), *_states("next_"), Slot("output")),
)
_lstm(
    code=OperationCode.UNIDIRECTIONAL_SEQUENCE_LSTM,
    inputs=(*_ONE_DIRECTION, flag("time_major"), *_norms(), ASYMMETRIC),
    outputs=(Slot("output"), trailing(*_states("next_"))),
)
_lstm(
    code=OperationCode.BIDIRECTIONAL_SEQUENCE_LSTM,
    inputs=(
        Slot("input"),
        *_both(_PARAMETERS.slots),
        *_both(_states),
        AUX_INPUT,
        *_both(_aux_weights),
        ACTIVATION,
        *CLIPS,
        flag("merge_outputs"),
        flag("time_major"),
        *_both(_norms),
        ASYMMETRIC,
    ),
    outputs=bidirectional_outputs("output_state", "cell_state"),
)
