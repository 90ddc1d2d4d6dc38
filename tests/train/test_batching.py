"""A batched graph gives what its calls give one by one."""

from functools import partial

import numpy as np
import pytest

from nnapi_shim._enums import BinaryFunction, ReduceFunction
from nnapi_shim.compiler.lowering import lower
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.graph import ABSENT, Graph, Tensor, TensorType
from nnapi_shim.graph.verify import verify
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.convolution import Conv, MatMul
from nnapi_shim.primitives.elementwise import Binary
from nnapi_shim.primitives.indexing import Gather, Scatter
from nnapi_shim.primitives.interpreter import interpret
from nnapi_shim.primitives.movement import Concat, Pad
from nnapi_shim.primitives.reduction import Norm, Reduce, Softmax
from nnapi_shim.primitives.storage import Reshape, StridedCopy
from nnapi_shim.train.batching import add_batched

CALLS = 3
SUB = Binary(BinaryFunction.SUB)
# A primitive, its inputs' shapes, of which a list is for indices, and its result's if that is free.
CASES = [
    (SUB, [(1, 4), (1, 4)], None),
    (SUB, [(3, 4), (4,)], None),
    (SUB, [(3, 1), (1, 4)], None),
    (SUB, [(3, 4), (3, 4)], None),
    (SUB, [(), (3,)], None),
    (SUB, [(), ()], None),
    (Reshape(), [(1, 6)], (2, 3)),
    (StridedCopy((1, 3)), [(2, 3)], (3, 2)),
    (StridedCopy((0, -1), 4), [(2, 3)], (1, 4)),
    (StridedCopy((), 4), [(2, 3)], ()),
    (Pad((0, 1), (0, 2)), [(2, 3), (1,)], None),
    (Pad((1, 0), (1, 2)), [(2, 3), (1,)], None),
    (Concat(0), [(1, 3), (2, 3)], None),
    (Concat(1), [(2, 1), (2, 3)], None),
    (MatMul(transpose_b=True), [(1, 2, 4), (5, 4), (5,)], None),
    (MatMul(), [(1, 2, 4), (1, 4, 5), None], None),
    (MatMul(), [(2, 3, 4), (2, 4, 5), None], None),
    (Conv(Window(2), Window(2)), [(1, 3, 3, 2), (4, 2, 2, 2), (4,)], None),
    (Gather(), [(1, 1, 4, 2), [1, 5]], None),
    (Gather(), [(1, 2, 4, 2), [1, 5]], None),
    (Gather(), [(2, 2, 4, 2), [2, 5]], None),
    (Scatter(add=True), [(4, 2), [5], (5, 2)], None),
    (Reduce(ReduceFunction.SUM), [(1, 3, 2)], None),
    (Softmax(), [(2, 3)], None),
    (Norm(1e-5, centered=True), [(4,), (4,), (4,)], None),
]


def values(random, shape):
    if isinstance(shape, list):
        return random.randint(4, size=(CALLS, *shape)).astype(np.int64)
    return random.normal(size=(CALLS, *shape)).astype(np.float32)


@pytest.mark.parametrize(("op", "shapes", "result"), CASES, ids=lambda case: str(case)[:24])
def test_with_any_of_the_inputs_shared(op, shapes, result):
    stacks = [values(np.random.RandomState(k), s) for k, s in enumerate(shapes) if s is not None]
    inputs = tuple(Tensor(TensorType.of(x.dtype, x.shape[1:])) for x in stacks)
    b = Builder(partial(lower, nested=True))
    like = None if result is None else TensorType.of(np.float32, result)
    output = b.add(op, [*inputs, ABSENT][: len(shapes)], like)
    graph = Graph(tuple(b.nodes), inputs, (output,))

    for bits in range(2 ** len(inputs)):
        is_shared = [bits >> k & 1 for k in range(len(inputs))]
        b = Builder(partial(lower, nested=True))
        shared = {x for x, shares in zip(inputs, is_shared, strict=True) if shares}
        ends = add_batched(b, graph, CALLS, shared)
        verify(batched := Graph(tuple(b.nodes), *map(tuple, ends)))
        pairs = list(zip(stacks, is_shared, strict=True))
        given = [x[0, ...] if shares else x for x, shares in pairs]
        arrays = (x.reshape(like.shape) for x, like in zip(given, batched.inputs, strict=True))
        (found,) = interpret(batched, list(map(Tensor.of, arrays)))
        for call, part in enumerate(found.array.reshape(CALLS, *output.shape)):
            arguments = [Tensor.of(x[0 if shares else call, ...]) for x, shares in pairs]
            np.testing.assert_allclose(part, interpret(graph, arguments)[0].array, atol=1e-6)
