"""The basic recurrent layer: for one time step, for a sequence, and in both directions."""

from functools import partial

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array
from nnapi_shim.numerics.recurrence import activate
from nnapi_shim.ops.defs.recurrence import (
    ACTIVATION,
    ASYMMETRIC,
    AUX_INPUT,
    DIRECTIONS,
    OPTIONAL_ACTIVATION,
    Layer,
    bidirectional_outputs,
    dynamic_range_weights,
    evaluate_layers,
    float_arithmetic,
    output_shapes,
    walk,
)
from nnapi_shim.ops.schema.slots import FLOATS, Form, Slot, flag, parameter, trailing
from nnapi_shim.ops.schema.table import Op


def _layer(prefix: str = "") -> Form:
    return (
        dynamic_range_weights(f"{prefix}input_to_hidden"),
        dynamic_range_weights(f"{prefix}recurrent_to_hidden"),
        Slot(f"{prefix}hidden_bias"),
        Slot(f"{prefix}output_state"),
    )


def _run(layer: Layer) -> list[Array]:
    return walk(
        layer,
        lambda pattern: float_arithmetic(layer.call, layer.each(pattern)),
        lambda sums: [activate(sums[:, 0], layer.call.activation)],
    )


_rnn = partial(Op, types=FLOATS, shape=output_shapes, reference=partial(evaluate_layers, run=_run))

_rnn(
    code=OperationCode.RNN,
    inputs=(Slot("input"), *_layer(), OPTIONAL_ACTIVATION, ASYMMETRIC),
    outputs=(Slot("next_output_state"), Slot("output")),
)
_rnn(
    code=OperationCode.UNIDIRECTIONAL_SEQUENCE_RNN,
    inputs=(
        Slot("input"),
        *_layer(),
        ACTIVATION,
        parameter("time_major", choices=(0, 1)),
        ASYMMETRIC,
    ),
    outputs=(Slot("output"), trailing(Slot("next_output_state"))),
)
_rnn(
    code=OperationCode.BIDIRECTIONAL_SEQUENCE_RNN,
    inputs=(
        Slot("input"),
        *(slot for prefix in DIRECTIONS for slot in _layer(prefix)),
        AUX_INPUT,
        *(dynamic_range_weights(f"{prefix}aux_to_hidden", omittable=True) for prefix in DIRECTIONS),
        ACTIVATION,
        flag("time_major"),
        flag("merge_outputs"),
        ASYMMETRIC,
    ),
    outputs=bidirectional_outputs("output_state"),
)
