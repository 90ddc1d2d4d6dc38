"""Rules for binding buffers and computing."""

from functools import partial
from typing import Any

import numpy as np

from nnapi_shim._ffi import ffi
from nnapi_shim.client import Burst, Compilation, ResultCode
from nnapi_shim.client._levels import level
from nnapi_shim.conformance.judge import TrialError
from nnapi_shim.conformance.suite.api.world import Check, World, floats

_SHORT = ResultCode.OUTPUT_INSUFFICIENT_SIZE


def _needs_everything_bound(world: World) -> None:
    x = world.array
    for inputs, outputs, given in ((1, 1, "an unset input"), (2, 0, "an unset output")):
        execution = world.execution(world.compilation, [x] * inputs, [x.copy()] * outputs)
        world.expect(ResultCode.BAD_DATA, "Execution_compute", execution, given=given)


def _binds_once(name: str, world: World) -> None:
    """A refusal does not count."""
    arguments = (name, world.open_execution, 0, None, world.array)
    world.expect(ResultCode.BAD_DATA, *arguments, 4, given="a short buffer")
    world.ok(*arguments, 8)
    world.expect(ResultCode.BAD_STATE, *arguments, 8, given="an operand that is set already")
    if world.has_level(5):
        padding = ("Execution_enableInputAndOutputPadding", arguments[1], True)
        world.expect(ResultCode.BAD_STATE, *padding, given="an execution with an operand set")


def _needs_whole_shape(world: World) -> None:
    execution = world.execution(world.compile(world.adder(0)))
    for type in (None, floats(0), floats()):
        arguments = (execution, 0, type, world.array, 8)
        world.expect(ResultCode.BAD_DATA, "Execution_setInput", *arguments, given="no full shape")


def _needs_its_own_burst(world: World) -> None:
    arguments = (world.bound_execution, Burst(world.compile(world.finished_model)))
    given = "the burst of another compilation"
    world.expect(ResultCode.BAD_DATA, "Execution_burstCompute", *arguments, given=given)


def _ending_call(
    world: World, name: str, compilation: Compilation, execution: Any
) -> tuple[Any, ...]:
    if name == "Event_wait":
        return (world.new("Event", "Execution_startCompute", execution),)
    return (execution, Burst(compilation)) if name == "Execution_burstCompute" else (execution,)


def _reports_short_output(name: str, world: World) -> None:
    """The caller learns the shape that was needed, and nothing is written past the buffer."""
    compilation = world.compile(world.adder(0, 0))
    ones, room = np.ones((2, 3), np.float32), np.full(8, 7, np.float32)
    execution = world.execution(compilation, outputs=[room[:5]])
    for index in range(2):
        world.ok("Execution_setInput", execution, index, floats(2, 3), ones, ones.nbytes)
    arguments = _ending_call(world, name, compilation, execution)
    world.expect(_SHORT, name, *arguments, given="room for 5 of 6 elements")
    sizes = ffi.new("uint32_t[2]")
    world.expect(_SHORT, "Execution_getOutputOperandDimensions", execution, 0, sizes)
    if list(sizes) != [2, 3]:
        raise TrialError(f"a short output reports the shape {list(sizes)}, expected [2, 3]")
    if (room[5:] != 7).any():
        raise TrialError("the bytes after a short output were overwritten")


def _needs_one_device(name: str, world: World) -> None:
    if name.startswith("Execution"):
        subject = world.execution(Compilation(world.finished_model))
    else:
        subject = world.new("Compilation", "Compilation_create", world.finished_model)
    world.expect(ResultCode.BAD_DATA, name, subject, 1, given="a compilation for no named device")


CHECKS = (
    Check("Execution_compute", "unset", _needs_everything_bound, level(3)),
    Check("Execution_setInput", "shape", _needs_whole_shape, level(3)),
    Check("Execution_burstCompute", "foreign", _needs_its_own_burst, level(3)),
    *(
        Check(name, "twice", partial(_binds_once, name), level(4))
        for name in ("Execution_setInput", "Execution_setOutput")
    ),
    *(
        Check(name, "short", partial(_reports_short_output, name), level(3))
        for name in ("Execution_compute", "Execution_burstCompute", "Event_wait")
    ),
    *(
        Check(name, "anywhere", partial(_needs_one_device, name), level(4))
        for name in ("Compilation_setTimeout", "Execution_setTimeout", "Execution_setMeasureTiming")
    ),
)
