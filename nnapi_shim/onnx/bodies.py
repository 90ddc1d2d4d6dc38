"""Branches and loops. A Python function of Values becomes a referenced model."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import chain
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
        self.results: list[Value] = []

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
    results = [blank(x.dtype, x.rank) for x in likes]
    writer().write(Call(op, operands, extended=True), results)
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


def _empty_stack(row: Value, turns: int | None) -> Values:
    """One that cannot be laid out beforehand grows flat, and has its shape beside it."""
    if turns is None:
        return full([0], 0, row.dtype), full([row.rank + 1], 0, np.int64)
    return [full([turns, *row.shape], 0, row.dtype)]


def _stacked(body: _Body, empty: Values, row: Value) -> Values:
    """Makes the stack a parameter of the body, and gives it with this turn's row."""
    index = body.parameters[0]
    if len(empty) == 1:
        stack, corner = body.parameter(empty[0]), vector(index, [0] * row.rank)
        return [emit(Op.DYNAMIC_UPDATE_SLICE, stack, unsqueeze(row, 0), corner)]
    flat, _ = body.parameter(empty[0], has_shape=False), body.parameter(empty[1])
    return concat([flat, reshape(row, [-1])], 0), vector(index + 1, shape_of(row))


def repeat(
    step: Callable[[Value, Values], Turn], state: Values, count: Value, begins: Value | None = None
) -> Turn:
    """Calls `step(index, state)` up to `count` times. Gives the last state, and the stacks."""
    body, turn = _trace(step, state)
    never_breaks = all(x.is_known and x.value.all() for x in (begins, turn.goes_on) if x)
    is_fixed = count.is_known and never_breaks and all(row.has_shape for row in turn.rows)
    turns = max(count.value.item(), 0) if is_fixed else None
    stacks = [_empty_stack(row, turns) for row in turn.rows]
    if turns == 0:
        return Turn(state, [*chain(*stacks)])
    with body.writer.writing():
        filled = chain(*map(partial(_stacked, body), stacks, turn.rows))
        body.returns([body.parameters[0] + 1, _flag(turn.goes_on), *turn.state, *filled])

    test = _Body()
    index, goes_on, *_ = map(test.parameter, body.parameters)
    with test.writer.writing():
        test.returns([(index < count) & goes_on])
    captures = list(dict.fromkeys(body.captures + test.captures))
    models = test.finish(captures), body.finish(captures)
    arguments = const(0, np.int64), _flag(begins), *state, *chain(*stacks), *captures
    ends = _call(Op.WHILE, [*models, *arguments], body.parameters)[2:]
    last, rest = ends[: len(state)], ends[len(state) :]
    return Turn(last, rest if is_fixed else list(map(reshape, rest[::2], rest[1::2])))
