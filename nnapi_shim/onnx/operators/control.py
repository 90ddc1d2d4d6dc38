"""If, Loop and Scan. An attribute that is a graph comes as a function of Values."""

from collections.abc import Callable, Sequence

import numpy as np

from nnapi_shim.onnx.arrays import dim, flip, move_axis, reshape, take
from nnapi_shim.onnx.bodies import Turn, Values, branch, repeat
from nnapi_shim.onnx.operators.table import operator
from nnapi_shim.onnx.values import Value, const

Body = Callable[..., Values]
_LIMITS = "a result whose rank changes; for a driver or another library"


@operator("If", limits=_LIMITS)
def if_(condition: Value, *, then_branch: Body, else_branch: Body) -> Values:
    return branch(condition, then_branch, else_branch)


@operator("Loop", settings=[0], limits=_LIMITS)
def loop(
    count: Value | None = None, begins: Value | None = None, *state: Value, body: Body
) -> Values:
    def step(index: Value, old: Values) -> Turn:
        goes_on, *results = body(index, const(True), *old)
        return Turn(results[: len(old)], results[len(old) :], goes_on if begins else None)

    limit = reshape(count, ()) if count else const(np.iinfo(np.int64).max, np.int64)
    end = repeat(step, state, limit, begins)
    return [*end.state, *end.rows]


@operator("Scan", since=9, limits=_LIMITS)
def scan(
    *inputs: Value,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Values:
    def nth(numbers: Sequence[int], index: int) -> int:
        return numbers[index] if numbers else 0

    def directed(x: Value, is_backward: int) -> Value:
        return flip(x, 0) if is_backward else x

    state = inputs[:-num_scan_inputs]
    sequences = [
        directed(move_axis(x, nth(scan_input_axes, i), 0), nth(scan_input_directions, i))
        for i, x in enumerate(inputs[-num_scan_inputs:])
    ]

    def step(index: Value, old: Values) -> Turn:
        results = body(*old, *(take(x, index, 0) for x in sequences))
        return Turn(results[: len(old)], results[len(old) :])

    end = repeat(step, state, dim(sequences[0], 0))
    stacks = (
        move_axis(directed(x, nth(scan_output_directions, i)), 0, nth(scan_output_axes, i))
        for i, x in enumerate(end.rows)
    )
    return [*end.state, *stacks]
