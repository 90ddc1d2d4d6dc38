"""What the RNN and LSTM operations share. Each is one or two layers, and an RNN has one gate.

A layer's operands have the same names in every operation. Those of a bidirectional one begin with
`fw_` or `bw_`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from nnapi_shim._cached import cached_property
from nnapi_shim._enums import RecurrentActivation
from nnapi_shim._record import Record
from nnapi_shim.graph import Array, Shape, Tensor
from nnapi_shim.numerics import recurrence
from nnapi_shim.numerics.quantization import real
from nnapi_shim.numerics.recurrence import (
    Arithmetic,
    DynamicRange,
    FixedPointCell,
    FloatCell,
    LstmCell,
    multiply,
)
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.operand_types import code_of
from nnapi_shim.ops.schema.slots import F32, S8, Signature, Slot, flag, one_of, parameter, trailing

_T = TypeVar("_T")

DIRECTIONS = ("fw_", "bw_")
ACTIVATION = parameter("activation", choices=tuple(RecurrentActivation))
OPTIONAL_ACTIVATION = ACTIVATION._replace(omittable=True, default=RecurrentActivation.NONE)
ASYMMETRIC = trailing(flag("asymmetric"), extended_only=True)
AUX_INPUT = Slot("aux_input", omittable=True)


def dynamic_range_weights(name: str, omittable: bool = False) -> Slot:
    """Weights that may be int8 in the extended form of a float32 operation."""
    return Slot(name, extended_types=lambda lead: S8 if lead == F32 else (), omittable=omittable)


def bidirectional_outputs(*states: str) -> Signature:
    next_states = (Slot(f"{prefix}next_{state}") for prefix in DIRECTIONS for state in states)
    return one_of([Slot("output")], [Slot("output"), Slot("bw_output")]), trailing(*next_states)


class Layer(Record):
    """One direction of a call."""

    call: Call
    prefix: str = ""

    def __getitem__(self, name: str) -> Any:
        """The layer's operand, or None if it is omitted or the operation has no such thing."""
        return getattr(self.call, self.prefix + name, None)

    @cached_property
    def gates(self) -> tuple[str, ...]:
        """The gates' names, in the order of the canonical primitives."""
        if self["cell_state"] is None:
            return ("hidden",)
        return ("cell", "forget", "output", *(("input",) if self["input_to_input"] else ()))

    def each(self, pattern: str) -> list[Tensor]:
        """The operands named by putting each gate into the pattern, if they are there."""
        return [tensor for gate in self.gates if (tensor := self[pattern.format(gate)])]

    def stacked(self, pattern: str) -> Array:
        return np.stack([tensor.array for tensor in self.each(pattern)])

    @property
    def is_sequence(self) -> bool:
        return self.call.operand("time_major") is not None

    @property
    def time_major(self) -> bool:
        return not self.is_sequence or bool(self.call.time_major)

    @property
    def reverse(self) -> bool:
        return self.prefix == "bw_"

    @property
    def feeds(self) -> dict[str, Tensor]:
        """The inputs, by the pattern that names their weights."""
        call, aux = self.call, getattr(self.call, "aux_input", None)
        if aux and self.each("aux_to_{}"):
            return {"input_to_{}": call.input, "aux_to_{}": aux}
        # An auxiliary input without weights is the input of the backward layer.
        return {"input_to_{}": aux if aux and self.reverse else call.input}

    @property
    def states(self) -> dict[str, Tensor]:
        return {name: self[name] for name in ("output_state", "cell_state") if self[name]}

    @property
    def steps_shape(self) -> Shape:
        """The input's sizes in time and batch, in its own order. Rank 2 counts as time major."""
        sizes: Shape = self.call.input.shape[:-1]
        return sizes if self.is_sequence else (1, *sizes)

    @property
    def batch(self) -> int:
        return self.steps_shape[self.time_major]

    @property
    def units(self) -> int:
        return self.each("recurrent_to_{}")[0].shape[0]

    @property
    def width(self) -> int:
        """The output's size: the number of units, unless there is a projection."""
        return self.each("recurrent_to_{}")[0].shape[1]


def layers(call: Call) -> list[Layer]:
    is_bidirectional = call.operand("merge_outputs") is not None
    return [Layer(call, prefix) for prefix in (DIRECTIONS if is_bidirectional else ("",))]


def arrange_outputs(
    call: Call,
    run: Callable[[Layer], Sequence[_T]],
    merge: Callable[[_T, _T], _T],
    zeros: Callable[[Shape], _T],
) -> list[_T]:
    """The call's outputs, from what `run` gives for each layer: its output and its next states."""
    results = {}
    for layer in layers(call):
        output, *states = run(layer)
        results["bw_output" if layer.reverse else "output"] = output
        names = (f"{layer.prefix}next_{name}" for name in layer.states)
        results.update(zip(names, states, strict=True))
        if layer["scratch"]:  # Its contents are unspecified.
            results["scratch"] = zeros((layer.batch, len(layer.gates) * layer.units))
    if getattr(call, "merge_outputs", False):
        results["output"] = merge(results["output"], results["bw_output"])
    return [results[slot.name] for slot in call.node.op.output_slots]


# Shapes


def require_shape(call: Call, name: str, shape: Shape | None) -> None:
    """None is the shape of an operand that must be omitted."""
    tensor = getattr(call, name, None)
    if shape is None:
        call.require(tensor is None, name, "must be omitted, like the operands that it goes with")
    else:
        call.require(tensor is not None, name, "is needed by the operands that it goes with")
        call.require(tensor and tensor.shape == shape, name, f"must have the shape {list(shape)}")


def require_matrix(call: Call, tensor: Tensor) -> None:
    call.require(tensor.rank == 2 and tensor.size, tensor, "must have rank 2 and not be empty")


def require_symmetric(call: Call, weights: Tensor) -> None:
    call.require(weights.type.zero_point == 0, weights, "must have a zero point of 0")


def _check_inputs(layer: Layer) -> None:
    call, rank = layer.call, 3 if layer.is_sequence else 2
    for tensor in layer.feeds.values():
        call.require(tensor.rank == rank, tensor, f"must have rank {rank}")
        call.require(tensor.shape[-1], tensor, "must have at least one feature")
        same_steps = tensor.shape[:-1] == call.input.shape[:-1]
        call.require(same_steps, tensor, "must have the input's batch and time sizes")
    if layer.prefix:
        fits = call.merge_outputs == (call.bw_output is None)
        call.require(fits, "merge_outputs", "does not agree with the number of outputs")


def _check_weights(layer: Layer) -> None:
    call, recurrent = layer.call, layer.each("recurrent_to_{}")[0]
    require_matrix(call, recurrent)
    units, width = recurrent.shape
    shapes: dict[str, Shape | None] = {"recurrent_to_{}": (units, width), "{}_bias": (units,)}
    shapes |= {pattern: (units, x.shape[-1]) for pattern, x in layer.feeds.items()}
    if any(other.each("aux_to_{}") for other in layers(call)):
        call.require(call.aux_input, "aux_input", "is needed by its weights")
        shapes["aux_to_{}"] = (units, call.aux_input.shape[-1])
    shapes["{}_norm"] = (units,) if layer.each("{}_norm") else None
    for gate in dict.fromkeys((*layer.gates, "input")):
        for pattern, shape in shapes.items():
            expected = shape if gate in layer.gates else None
            require_shape(call, layer.prefix + pattern.format(gate), expected)
    if layer.each("cell_to_{}"):
        for gate in layer.gates[1:]:
            require_shape(call, f"{layer.prefix}cell_to_{gate}", (units,))

    if layer["projection"]:
        require_shape(call, f"{layer.prefix}projection", (width, units))
    else:
        call.require(width == units, recurrent, "must be square unless there is a projection")
    if layer["projection_bias"]:
        shape = (width,) if layer["projection"] else None
        require_shape(call, f"{layer.prefix}projection_bias", shape)

    matrices = [w for pattern in (*layer.feeds, "recurrent_to_{}") for w in layer.each(pattern)]
    for weights in filter(None, [*matrices, layer["projection"]]):
        call.require(
            code_of(weights) == code_of(recurrent), weights, f"must be {code_of(recurrent).name}"
        )
        if call.input.type.is_float:
            require_symmetric(call, weights)


def _layer_shapes(layer: Layer) -> list[Shape]:
    call = layer.call
    _check_inputs(layer)
    _check_weights(layer)
    for (name, state), size in zip(layer.states.items(), (layer.width, layer.units), strict=False):
        if not (call.extended and state.size == layer.batch * size):  # TFLite only counts elements.
            require_shape(call, layer.prefix + name, (layer.batch, size))
    for name in ("cell_clip", "projection_clip"):
        call.require(getattr(call, name, 0) >= 0, name, "may not be negative")
    return [(*call.input.shape[:-1], layer.width), *(t.shape for t in layer.states.values())]


def output_shapes(call: Call) -> list[Shape]:
    return arrange_outputs(call, _layer_shapes, lambda a, b: (*a[:-1], a[-1] + b[-1]), tuple)


# Reference


def float_arithmetic(call: Call, weights: Sequence[Tensor]) -> Arithmetic:
    """How a float operation multiplies by these weights, one for each gate."""
    if not weights[0].type.is_quantized:
        return None
    return DynamicRange(tuple(tensor.type.scale for tensor in weights), call.asymmetric)


def walk(
    layer: Layer, arithmetic: Callable[[str], Arithmetic], step: Callable[..., Sequence[Array]]
) -> list[Array]:
    """A layer's output and next states.

    `arithmetic` is that of the weights with a given pattern. `step` takes the gates' sums as
    [B, G, U] and the cell state, if there is one, and gives the next states.
    """
    # A normalised gate gets its bias afterwards.
    bias = 0 if layer.each("{}_norm") else layer.stacked("{}_bias")
    sums: Any = 0
    for pattern, x in layer.feeds.items():
        steps = x.array.reshape(*layer.steps_shape, x.shape[-1])
        sums, bias = multiply(steps, layer.stacked(pattern), arithmetic(pattern), bias, sums), 0
    states = [tensor.array.reshape(layer.batch, -1) for tensor in layer.states.values()]
    weights, recurrent = layer.stacked("recurrent_to_{}"), arithmetic("recurrent_to_{}")
    return recurrence.walk(
        sums, weights, recurrent, states, step, time_major=layer.time_major, reverse=layer.reverse
    )


def lstm_cell(layer: Layer, cell: FloatCell | FixedPointCell, projection: Arithmetic) -> LstmCell:
    def stacked(parts: list[Array]) -> Array | None:
        return np.stack(parts) if parts else None

    is_float, norms = isinstance(cell, FloatCell), layer.each("{}_norm")
    return LstmCell(
        cell,
        layer.call.input.dtype,
        stacked([real(x) if is_float else x.array for x in layer.each("cell_to_{}")]),
        stacked([x.array for x in norms]),
        layer.stacked("{}_bias"),
        layer["projection"] and layer["projection"].array[np.newaxis],
        layer["projection_bias"] and layer["projection_bias"].array,
        projection,
    )


def evaluate_layers(call: Call, run: Callable[[Layer], Sequence[Array]]) -> list[Array]:
    return arrange_outputs(call, run, lambda *parts: np.concatenate(parts, -1), np.zeros)
