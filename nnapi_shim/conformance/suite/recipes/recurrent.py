"""Recurrent layers."""

from collections.abc import Callable

from nnapi_shim._enums import FuseCode, RecurrentActivation
from nnapi_shim._enums import OperationCode as Code
from nnapi_shim.conformance.suite.draft import Draft
from nnapi_shim.conformance.suite.encoding import Quantization
from nnapi_shim.conformance.suite.recipes.book import recipe
from nnapi_shim.graph import Array, Shape
from nnapi_shim.ops.defs.lstm import GATES
from nnapi_shim.ops.defs.recurrence import DIRECTIONS

_LSTM_ACTIVATIONS = [a for a in RecurrentActivation if a != RecurrentActivation.RELU1]
_SEQUENCE_ACTIVATIONS = (FuseCode.NONE, FuseCode.RELU, FuseCode.RELU6)
_INPUT = Quantization(1 / 128, 128)
_CELL = Quantization(2.0**-11)

# The shape of each of a layer's operands. None omits it.
Layout = dict[str, Shape | None]


def _weights(d: Draft, shape: Shape) -> Array:
    """A matrix shrinks what it multiplies, so that an error fades from one step to the next."""
    return d.noise(shape, shape[-1] ** -0.5 if len(shape) == 2 else 0.5)


def _layout(d: Draft, batch: int, depth: int, aux_depth: int | None) -> Layout:
    units = d.length(33, least=7)
    aux = (units, aux_depth) if aux_depth else None
    if "LSTM" not in d.code.name:
        return {
            "input_to_hidden": (units, depth),
            "recurrent_to_hidden": (units, units),
            "aux_to_hidden": aux,
            "hidden_bias": (units,),
            "output_state": (batch, units),
        }
    has_options = d.code != Code.QUANTIZED_16BIT_LSTM
    coupled, peephole, norm = (
        has_options and d.either(option) for option in ("coupled", "peephole", "norm")
    )
    projection = has_options and d.in_turn("projection", (None, "plain", "biased"))
    width = d.length(33) if projection else units
    layout: Layout = {
        "projection": (width, units) if projection else None,
        "projection_bias": (width,) if projection == "biased" else None,
        "output_state": (batch, width),
        "cell_state": (batch, units),
    }
    for gate in GATES:
        shapes: Layout = {
            f"input_to_{gate}": (units, depth),
            f"recurrent_to_{gate}": (units, width),
            f"aux_to_{gate}": aux,
            f"cell_to_{gate}": (units,) if peephole else None,
            f"{gate}_bias": (units,),
            f"{gate}_norm": (units,) if norm else None,
        }
        layout |= dict.fromkeys(shapes) if coupled and gate == "input" else shapes
    return layout


def _fill(d: Draft, layout: Layout, give: Callable[[str, Shape], object], prefix: str = "") -> None:
    for name, shape in layout.items():
        if prefix + name in d and shape is None:
            d.omit(prefix + name)
        elif prefix + name in d and shape is not None:
            give(prefix + name, shape)


@recipe("""RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN
    LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM""")
def _float_layers(d: Draft) -> None:
    batch, depth = d.pick(1, 1, 2, 5), d.length(33)
    steps: Shape = (batch,)
    if "time_major" in d:
        steps = (d.between(2, 4), batch)[:: 1 if d["time_major"] else -1]
    d.input((*steps, depth), reach=1)

    aux = None
    if "aux_input" in d:
        d.set(merge_outputs="bw_output" not in d)
        aux = d.in_turn("aux", (None, "weighted", "backward"))
        if aux:
            d.give("aux_input", d.noise((*steps, depth), 1), varies=True)
        else:
            d.omit("aux_input")

    def give(name: str, shape: Shape) -> None:
        is_state = name.endswith("state")
        d.give(name, d.noise(shape, 1) if is_state else _weights(d, shape), varies=is_state)

    for prefix in DIRECTIONS if "aux_input" in d else ("",):
        _fill(d, _layout(d, batch, depth, depth if aux == "weighted" else None), give, prefix)
    if "cell_clip" in d:
        d.set(activation=d.in_turn("activation", _LSTM_ACTIVATIONS))
        d.set(cell_clip=d.pick(0, 0.5), projection_clip=d.pick(0, 0.125))
    else:
        options = list(FuseCode) if d.code == Code.RNN else _SEQUENCE_ACTIVATIONS
        d.set(activation=d.in_turn("activation", options))


@recipe("SVDF")
def _svdf(d: Draft) -> None:
    batch, depth, units, memory = d.between(1, 3), d.length(), d.length(33), d.length(17, least=2)
    d.set(rank=d.in_turn("rank", (1, 2, 3)), activation=d.in_turn("activation", list(FuseCode)))
    filters = units * d["rank"]
    d.input((batch, depth))
    d.give("state", d.noise((batch, filters * memory)), varies=True)
    layout: Layout = {
        "feature_weights": (filters, depth),
        "time_weights": (filters, memory),
        "bias": (units,) if d.either("bias") else None,
    }
    _fill(d, layout, lambda name, shape: d.give(name, _weights(d, shape)))


@recipe("QUANTIZED_16BIT_LSTM")
def _basic_quantized(d: Draft) -> None:
    batch, depth = d.between(1, 3), d.length(33)
    weights = Quantization(2.0**-8, d.between(110, 145))
    d.give("input", d.noise((batch, depth), 1), _INPUT)

    def give(name: str, shape: Shape) -> None:
        if name.endswith("state"):
            d.give(name, d.noise(shape, 1), _CELL if name == "cell_state" else _INPUT, varies=True)
        else:
            bias = Quantization(weights.scale * _INPUT.scale)
            d.give(name, _weights(d, shape), bias if name.endswith("bias") else weights)

    _fill(d, _layout(d, batch, depth, None), give)
    d.quantize_output("next_cell_state", _CELL)


@recipe("QUANTIZED_LSTM")
def _quantized(d: Draft) -> None:
    """A projection gets zero points of 0: Android applies others in ways that it does not state."""
    batch, depth = d.between(1, 3), d.length(33)
    d.input((batch, depth), reach=1)
    layout = _layout(d, batch, depth, None)
    state = Quantization(1 / 128, 0 if layout["projection"] else d.between(-20, 20))

    def give(name: str, shape: Shape) -> None:
        if name.endswith("state"):
            d.give(name, d.noise(shape, 0.8), _CELL if name == "cell_state" else state, varies=True)
        elif name.endswith("bias"):
            d.give(name, d.rng.integers(-4000, 4000, shape))
        else:
            d.give(name, _weights(d, shape))

    _fill(d, layout, give)
    d.set(**{f"{gate}_scale": 2.0**-12 for gate in GATES})
    d.set(hidden_scale=state.scale, hidden_zero_point=state.zero_point)
    d.set(cell_clip=d.pick(0, 0.5), projection_clip=d.pick(0, 0.125))
    d.quantize_output("next_cell_state", _CELL)
    for name in ("output", "next_output_state"):
        d.quantize_output(name, state)
