"""Rules for operand types, and for the graph as a whole."""

import numpy as np

from nnapi_shim._ffi import ffi
from nnapi_shim.client import OperandCode as Code
from nnapi_shim.client import OperandType, OperationCode, ResultCode
from nnapi_shim.client._levels import level
from nnapi_shim.conformance.suite.api.world import Check, World, floats

_IMPOSSIBLE_TYPES = (
    OperandType(-1),
    OperandType(9999),
    OperandType(Code.INT32, (1,)),
    OperandType(Code.FLOAT32, scale=1),
    OperandType(Code.TENSOR_FLOAT32, (1,), scale=1),
    OperandType(Code.TENSOR_FLOAT16, (1,), zero_point=1),
    OperandType(Code.TENSOR_BOOL8, (1,), scale=1),
    *(OperandType(Code.TENSOR_QUANT8_ASYMM, (1,), scale) for scale in (0, -1)),
    *(OperandType(Code.TENSOR_QUANT8_ASYMM, (1,), 1, zero) for zero in (-1, 256)),
    *(OperandType(Code.TENSOR_QUANT8_ASYMM_SIGNED, (1,), 1, zero) for zero in (-129, 128)),
    *(OperandType(Code.TENSOR_QUANT16_ASYMM, (1,), 1, zero) for zero in (-1, 65536)),
    OperandType(Code.TENSOR_QUANT8_SYMM, (1,), 1, 1),
    OperandType(Code.TENSOR_QUANT16_SYMM, (1,), 1, 1),
    OperandType(Code.TENSOR_QUANT8_SYMM_PER_CHANNEL, (1,), 1),
)
# Operations as (from, to), the inputs and the outputs.
_BROKEN_GRAPHS: dict[str, tuple[list[tuple[int, int]], list[int], list[int]]] = {
    "a cycle": ([(0, 3), (1, 2), (2, 1)], [0], [3]),
    "an operand that is read but never written": ([(1, 2), (0, 3)], [0], [2, 3]),
    "an output that is never written": ([(0, 1)], [0], [1, 2]),
    "an operand that is written twice": ([(0, 1), (0, 1)], [0], [1]),
    "an input that is written": ([(0, 1), (1, 2)], [0, 1], [2]),
    "no operation": ([], [0], [1]),
}


def refuses_type(world: World, type: OperandType) -> None:
    """The refused operand takes no number."""
    model = world.model()
    world.expect(ResultCode.BAD_DATA, "Model_addOperand", model, type, given=str(type))
    world.ok("Model_addOperand", model, floats(2))
    world.ok("Model_setOperandValue", model, 0, np.zeros(2, np.float32), 8)


def _refuses_impossible_types(world: World) -> None:
    for type in _IMPOSSIBLE_TYPES:
        refuses_type(world, type)


def _needs_whole_shape(world: World) -> None:
    for shape in ((), (2, 0)):
        arguments = (world.model(floats(*shape)), 0, world.array, 8)
        given = f"a constant of shape {list(shape)}"
        world.expect(ResultCode.BAD_DATA, "Model_setOperandValue", *arguments, given=given)


def _needs_fitting_scales(world: World) -> None:
    name = "Model_setOperandSymmPerChannelQuantParams"
    model = world.model(OperandType(Code.TENSOR_QUANT8_SYMM_PER_CHANNEL, (2, 0)))
    for axis, *scales in ((2, 1, 1), (0, 1), (0, 1, 1, 1), (0, 1, 0), (0, -1, 1), (1, 1)):
        given = f"the scales {scales} for axis {axis} of [2, unknown]"
        world.expect(ResultCode.BAD_DATA, name, model, 0, world.channels(axis, scales), given=given)


def _lists_operands_once(world: World) -> None:
    for inputs, outputs in (([0, 0], [1]), ([0], [1, 1])):
        arguments = (world.open_model, len(inputs), inputs, len(outputs), outputs)
        given = f"the inputs {inputs} and outputs {outputs}"
        world.expect(ResultCode.BAD_DATA, "Model_identifyInputsAndOutputs", *arguments, given=given)


def _refuses_broken_graphs(world: World) -> None:
    world.expect(ResultCode.BAD_DATA, "Model_finish", world.model(), given="an empty model")
    for fault, (edges, inputs, outputs) in _BROKEN_GRAPHS.items():
        model = world.model(*[floats(2)] * 4)
        for source, target in edges:
            world.ok("Model_addOperation", model, OperationCode.FLOOR, 1, [source], 1, [target])
        ends = (len(inputs), inputs, len(outputs), outputs)
        world.ok("Model_identifyInputsAndOutputs", model, *ends)
        world.expect(ResultCode.BAD_DATA, "Model_finish", model, given=fault)
        result = ffi.new("ANeuralNetworksCompilation**")
        world.expect(ResultCode.BAD_STATE, "Compilation_create", model, result, given=fault)


# Early runtimes checked less, so a rule may start at a later level than its function.
CHECKS = (
    Check("Model_addOperand", "types", _refuses_impossible_types, level(3)),
    Check("Model_setOperandValue", "shape", _needs_whole_shape, level(3)),
    Check("Model_setOperandSymmPerChannelQuantParams", "scales", _needs_fitting_scales, level(3)),
    Check("Model_identifyInputsAndOutputs", "repeats", _lists_operands_once),
    Check("Model_finish", "graphs", _refuses_broken_graphs, level(4)),
)
