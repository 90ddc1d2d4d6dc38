"""Random recurrent layers, described once for the tests of the kernels and of the delegate.

A layer is its operands by their names in the table. The scales keep gates away from saturation.
"""

from typing import NamedTuple

from nnapi_shim._enums import OperationCode
from nnapi_shim.ops import OPS
from nnapi_shim.ops.schema.operand_types import declared_type
from nnapi_shim.ops.schema.slots import F16, F32, FLOATS, I32, S8, S16, U8, Role
from tests.support.graphs import omitted, scalar, tensor_type


class Operand(NamedTuple):
    shape: tuple
    dtype: str = "float32"
    reach: float = 1.0  # Of the stored values, either side of the zero point.
    scale: float | None = None
    zero_point: int = 0

    @property
    def span(self):
        return self.zero_point - self.reach, self.zero_point + self.reach


def slots(op):
    """Those of the operation's longest form."""
    return max(OPS[OperationCode[op]].input_forms, key=len)


def matrix(shape, arithmetic, variety=0):
    """`variety` gives each gate a scale of its own."""
    reach = (1 + variety / 8) / shape[1] ** 0.5
    if arithmetic == "float":
        return Operand(shape, reach=reach)
    return Operand(shape, "int8", 127, reach / 127)


def layer(features="", *, batch, depth, units, arithmetic="float", prefix="", aux_depth=0, **_):
    """One direction without its input.

    features: any of rnn, cifg, peephole, projection, bias (of the projection) and norm.
    arithmetic: float, dynamic or integer.
    """
    features, is_integer = features.split(), arithmetic == "integer"
    gates = ["hidden"] if "rnn" in features else ["forget", "cell", "output", "input"]
    gates = gates[:3] if "cifg" in features else gates
    width = max(units - 3, 1) if "projection" in features else units

    def vector(size, integer, dynamic=None):
        if is_integer:
            return Operand((size,), *integer)
        return (
            Operand((size,), *dynamic) if dynamic and arithmetic == "dynamic" else Operand((size,))
        )

    operands = {}
    for index, gate in enumerate(gates):
        operands[f"input_to_{gate}"] = matrix((units, depth), arithmetic, index)
        operands[f"recurrent_to_{gate}"] = matrix((units, width), arithmetic, -index)
        operands[f"{gate}_bias"] = vector(units, ("int32", 2**18 if "norm" in features else 4000))
        if aux_depth:
            operands[f"aux_to_{gate}"] = matrix((units, aux_depth), arithmetic, 2 * index)
        if "peephole" in features and gate != "cell":
            scale = 1 + index / 4
            forms = ("int16", 30000, scale / 2**16), ("int8", 127, scale / 2**8)
            operands[f"cell_to_{gate}"] = vector(units, *forms)
        if "norm" in features:
            operands[f"{gate}_norm"] = vector(units, ("int16", 1000, (1 + index / 4) / 1000))
    if "projection" in features:
        operands["projection"] = matrix((width, units), arithmetic, 8)
    if "bias" in features:
        operands["projection_bias"] = vector(width, ("int32", 2000))

    states = Operand((batch, width)), Operand((batch, units))
    if is_integer:
        output_state = Operand((batch, width), "int8", 100, 1 / 150, -4)
        states = output_state, Operand((batch, units), "int16", 4000, 2**-11)
    operands["output_state"] = states[0]
    if "rnn" not in features:
        operands["cell_state"] = states[1]
    return {prefix + name: operand for name, operand in operands.items()}


def sequence(*, steps, batch, depth, time_major=True, arithmetic="float", **_):
    """An input, which has rank 2 if `steps` is None."""
    shape = (steps, batch, depth) if time_major else (batch, steps, depth)
    shape = (batch, depth) if steps is None else shape
    return Operand(shape, "int8", 120, 1 / 70, 5) if arithmetic == "integer" else Operand(shape)


def one_direction(features="", *, time_major=True, **sizes):
    return {"input": sequence(time_major=time_major, **sizes), **layer(features, **sizes)}


def two_directions(features="", *, aux=None, more_units=0, time_major=True, **sizes):
    """`aux` is None, "cross" (with weights of its own) or "parallel" (the backward input)."""
    aux_depth = sizes["depth"] if aux == "cross" else 0
    operands = {"input": sequence(time_major=time_major, **sizes)}
    if aux:
        operands["aux_input"] = sequence(time_major=time_major, **sizes)
    backward = sizes | {"units": sizes["units"] + more_units}
    operands |= layer(features, prefix="fw_", aux_depth=aux_depth, **sizes)
    return operands | layer(features, prefix="bw_", aux_depth=aux_depth, **backward)


def svdf(*, batch, depth, units, rank, memory, arithmetic="float", has_bias=True):
    filters, is_integer = units * rank, arithmetic == "integer"
    operands = {
        "input": sequence(steps=None, batch=batch, depth=depth, arithmetic=arithmetic),
        "feature_weights": matrix((filters, depth), arithmetic),
        "time_weights": matrix((filters, memory), arithmetic),
        "bias": Operand((units,)),
        "state": Operand((batch, filters * memory)),
    }
    if is_integer:
        operands["time_weights"] = Operand((filters, memory), "int16", 500, 1 / 1300)
        operands["bias"] = Operand((units,), "int32", 100000)
        operands["state"] = Operand((batch, filters * memory), "int16", 8000, 1 / 9000)
    return {name: operand for name, operand in operands.items() if has_bias or name != "bias"}


_CODES = {"float32": F32, "float16": F16, "uint8": U8, "int8": S8, "int16": S16, "int32": I32}


def add_layer(g, op, operands, *, fed=(), extended=False, values=(), **parameters):
    """Adds the operation to a GraphBuilder, and returns all its outputs by name.

    Inputs, states and the operands in `fed` come at run time. `values` replaces random ones.
    """
    lead, values = _CODES[operands["input"].dtype], dict(values)
    parameters = {"activation": 4, "cell_clip": 0.0, "projection_clip": 0.0} | parameters

    def operand(slot):
        code, *extended_codes = slot.codes(lead, extended=True)
        if slot.role is Role.PARAMETER:
            value = parameters.get(slot.name, 0)
            return omitted(code) if value is None else scalar(code, value)
        if slot.name not in operands:
            return omitted(code)
        given = operands[slot.name]
        code = extended_codes[0] if given.dtype != declared_type(code).dtype else code
        is_fed = slot.name in ("input", "aux_input", *fed) or slot.name.endswith("state")
        make = g.input if is_fed else g.constant
        value = values.get(slot.name, g.rng.uniform(*given.span, given.shape))
        return make(code, given.shape, given.scale or 0, given.zero_point, value=value)

    def result(slot):
        like = operands.get(slot.name.replace("next_", ""), operands.get("output_state"))
        like = like or Operand((), operands["input"].dtype, scale=0.01, zero_point=-9)
        quantization = () if lead in FLOATS else (like.scale, like.zero_point)
        return tensor_type(slot.codes(lead, extended)[0], None, *quantization)

    outputs = max(OPS[OperationCode[op]].output_forms, key=len)
    outputs = [
        s for s in outputs if not (parameters.get("merge_outputs") and s.name == "bw_output")
    ]
    inputs = [operand(slot) for slot in slots(op) if extended or not slot.extended_only]
    results = g.op(op, *inputs, out=list(map(result, outputs)), extended=extended)
    return {slot.name: tensor for slot, tensor in zip(outputs, results, strict=True)}


def quantized_scales(features):
    """The parameters of QUANTIZED_LSTM that suit an integer `layer`."""
    gates = enumerate(("input", "forget", "cell", "output"))
    scales = {f"{g}_scale": (1 + i / 8) / 5000 if "norm" in features else 2**-12 for i, g in gates}
    return scales | {"hidden_scale": 1 / 150, "hidden_zero_point": -4}


def basic_layer(*, batch, depth, units):
    """The operands of QUANTIZED_16BIT_LSTM."""
    operands = {
        "input": Operand((batch, depth), "uint8", 127, 1 / 128, 128),
        "output_state": Operand((batch, units), "uint8", 127, 1 / 128, 128),
        "cell_state": Operand((batch, units), "int16", 32767, 2**-11),
    }
    for gate in ("input", "forget", "cell", "output"):
        operands[f"input_to_{gate}"] = Operand((units, depth), "uint8", 120, 2**-8, 120)
        operands[f"recurrent_to_{gate}"] = Operand((units, units), "uint8", 120, 2**-8, 120)
        operands[f"{gate}_bias"] = Operand((units,), "int32", 20000, 2**-15)
    return operands
