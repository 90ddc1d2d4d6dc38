"""Branches and loops. A Python function of Values becomes a referenced model."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.client import Operand
from nnapi_shim.onnx.arrays import concat, full, require, reshape, unsqueeze, vector
from nnapi_shim.onnx.values import Call, Value, blank, const, emit, shape_of, writer

Values = Sequence[Value]


class Turn(NamedTuple):
    """What a loop's body gives."""

    state: Values
    rows: Values = ()  # Those of all turns are stacked.
    goes_on: Value | None = None


class _Body:
    def __init__(self) -> None:
        self.writer = writer().for_body()
        self.parameters: list[Value] = []

    def parameter(self, like: Value, has_shape: bool = True) -> Value:
        """One without a shape takes any, of the same rank."""
        self.parameters.append(_shaped(like, has_shape))
        return self.parameters[-1]

    def returns(self, results: Values) -> None:
        self.results = list(map(self.writer.admit, results))

    @property
    def captures(self) -> list[Value]:
        return [x for x in self.writer.read if x not in self.parameters]

    def finish(self, captures: Values) -> Operand:
        builder, inputs = self.writer.builder, [*self.parameters, *captures]
        for x in inputs:
            self.writer.admit(x)
        builder.inputs = {x.tensor: builder.require_input(x.tensor) for x in inputs}
        builder.finish([x.tensor for x in self.results])
        return writer().builder.model_operand(builder.model)


def _shaped(like: Value, has_shape: bool) -> Value:
    result = blank(like.dtype, like.rank)
    result.has_shape = has_shape and like.has_shape
    result.tensor.shape = like.tensor.shape
    return result


def _is_alike(a: Value, b: Value) -> bool:
    """Whether they are known to have one shape. They must have one type and rank."""
    require((a.dtype, a.rank) == (b.dtype, b.rank), "a result changes its type or its rank")
    return a.has_shape and b.has_shape and a.tensor.shape == b.tensor.shape


def _call(op: Op, operands: Sequence[object], likes: Values) -> Values:
    results = writer().write(
        Call(op, operands, extended=True), [blank(x.dtype, x.rank) for x in likes]
    )
    for result, like in zip(results, likes, strict=True):
        if like.has_shape:
            result.tensor.shape, result.has_shape = like.tensor.shape, True
    return results


def branch(condition: Value, *functions: Callable[[], Values]) -> Values:
    """The results of the first function if the condition holds, and else of the second."""
    if condition.is_known:
        return functions[not condition.value.item()]()
    bodies = [_Body() for _ in functions]
    for body, function in zip(bodies, functions, strict=True):
        with body.writer.writing():
            body.returns(function())
    captures = list(dict.fromkeys([condition, *(x for body in bodies for x in body.captures)]))
    pairs = zip(*(body.results for body in bodies), strict=True)
    likes = [_shaped(a, _is_alike(a, b)) for a, b in pairs]
    return _call(Op.IF, [condition, *(body.finish(captures) for body in bodies), *captures], likes)


def _trace(
    step: Callable[[Value, Values], Turn], state: Values, changing: Collection[int] = ()
) -> tuple[_Body, Turn]:
    """A body that serves every turn: it leaves open each shape that a turn changes."""
    body = _Body()
    index, _ = body.parameter(const(0, np.int64)), body.parameter(const(True))
    given = [body.parameter(x, i not in changing) for i, x in enumerate(state)]
    with body.writer.writing():
        turn = step(index, given)
    pairs = enumerate(zip(given, turn.state, strict=True))
    changed = [i for i, (old, new) in pairs if not _is_alike(old, new) and old.has_shape]
    return _trace(step, state, [*changing, *changed]) if changed else (body, turn)


def _flag(given: Value | None) -> Value:
    return reshape(given, ()) if given else const(True)


def repeat(
    step: Callable[[Value, Values], Turn], state: Values, count: Value, begins: Value | None = None
) -> Turn:
    """Calls `step(index, state)` up to `count` times. Gives the last state, and the stacks."""
    body, turn = _trace(step, state)
    index, *_ = body.parameters
    is_counted = count.is_known and all(
        not x or (x.is_known and x.value.all()) for x in (begins, turn.goes_on)
    )
    is_fixed = is_counted and all(row.has_shape for row in turn.rows)
    turns = max(count.value.item(), 0) if is_fixed else 0
    stacks: list[Value] = []
    for row in turn.rows:  # Those that cannot be laid out beforehand grow flat, beside their shape.
        stacks += (
            [full([turns, *row.shape], 0, row.dtype)]
            if is_fixed
            else [full([0], 0, row.dtype), full([row.rank + 1], 0, np.int64)]
        )
    if is_fixed and not turns:
        return Turn(state, stacks)

    with body.writer.writing():
        results = [index + 1, _flag(turn.goes_on), *turn.state]
        for position, row in enumerate(turn.rows):
            if is_fixed:
                operands = (
                    body.parameter(stacks[position]),
                    unsqueeze(row, 0),
                    vector(index, [0] * row.rank),
                )
                results.append(emit(Op.DYNAMIC_UPDATE_SLICE, *operands))
            else:
                flat = body.parameter(stacks[2 * position], False)
                body.parameter(stacks[2 * position + 1])
                results += [concat([flat, reshape(row, [-1])], 0), vector(index + 1, shape_of(row))]
    body.returns(results)

    test = _Body()
    place, goes_on, *_ = map(test.parameter, body.parameters)
    with test.writer.writing():
        test.returns([(place < count) & goes_on])
    captures = list(dict.fromkeys(body.captures + test.captures))
    arguments = const(0, np.int64), _flag(begins), *state, *stacks, *captures
    operands = [test.finish(captures), body.finish(captures), *arguments]
    ends = _call(Op.WHILE, operands, body.parameters)[2:]
    last, rest = ends[: len(state)], ends[len(state) :]
    return Turn(last, rest if is_fixed else list(map(reshape, rest[::2], rest[1::2])))
