"""The cases of IF and WHILE. Their subgraphs swap two tensors, which any type allows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from nnapi_shim import ops
from nnapi_shim._enums import FuseCode, OperandCode
from nnapi_shim._enums import OperationCode as Code
from nnapi_shim.conformance.cases import Case, Lifetime
from nnapi_shim.conformance.suite.draft import REACH, Step, generator
from nnapi_shim.conformance.suite.encoding import Quantization, encode
from nnapi_shim.conformance.suite.export import to_case
from nnapi_shim.conformance.suite.variants import case_name
from nnapi_shim.graph import Graph, Node, Tensor, TensorType
from nnapi_shim.ops import OPS, Operator
from nnapi_shim.ops.schema.operand_types import declared_type

_ITERATIONS = (0, 1, 4, 7)
_NO_ACTIVATION = Tensor(declared_type(OperandCode.INT32, ()), np.array(FuseCode.NONE, np.int32))


def control_cases(seed: int) -> Iterator[tuple[str, Callable[[], Case]]]:
    for code, make in ((Code.IF, _branch), (Code.WHILE, _loop)):
        for type in OPS[Code.CAST].types:
            for number in range(len(_ITERATIONS)):
                name = case_name(code, [type], number)
                yield name, partial(_case, name, make, type, number, seed)


def _case(
    name: str,
    make: Callable[[Tensor, Tensor, int], Step],
    type: OperandCode,
    number: int,
    seed: int,
) -> Case:
    rng = generator(seed, name)
    values = rng.uniform(-REACH, REACH, (2, rng.integers(2, 5), rng.integers(15, 70)))
    a = encode(values[0], type, None, rng)
    return to_case(name, [make(a, encode(values[1], type, Quantization.of(a), rng), number)])


def _step(
    code: Code, inputs: list[Tensor], results: Sequence[Tensor], constants: Sequence[Tensor]
) -> Step:
    outputs = [tensor.with_value(tensor.array) for tensor in results]
    lifetimes = {tensor: Lifetime.SUBGRAPH for tensor in inputs if tensor.subgraph}
    lifetimes |= dict.fromkeys(constants, Lifetime.CONSTANT)
    return Step(ops.bind(code, inputs, outputs), lifetimes)


def _model(inputs: Sequence[Tensor], *nodes: Node[Operator]) -> Tensor:
    graph = Graph(nodes, tuple(inputs), tuple(node.output for node in nodes))
    return Tensor(declared_type(OperandCode.MODEL, ()), subgraph=graph)


def _copy(x: Tensor) -> Node[Operator]:
    return ops.bind(Code.CAST, [x], [Tensor(x.type)])


def _branch(a: Tensor, b: Tensor, number: int) -> Step:
    swaps, is_constant = number % 2 == 1, number >= 2
    condition = Tensor.of(np.array([swaps]))
    branches = _model([a, b], _copy(b), _copy(a)), _model([a, b], _copy(a), _copy(b))
    inputs = [condition, *branches, a, b]
    return _step(Code.IF, inputs, (b, a) if swaps else (a, b), [condition] * is_constant)


def _loop(a: Tensor, b: Tensor, number: int) -> Step:
    """`a` and the count are results, `b` is only state, and the limit is only an input."""
    iterations = _ITERATIONS[number]
    count, limit, one = (Tensor.of(np.array([n], np.int32)) for n in (3, 3 + iterations, 1))
    state = [a, count, b, limit]
    condition = ops.bind(Code.LESS, [count, limit], [Tensor(TensorType.of(bool, (1,)))])
    increment = ops.bind(Code.ADD, [count, one, _NO_ACTIVATION], [Tensor(count.type)])
    models = _model(state, condition), _model(state, _copy(b), increment, _copy(a))
    return _step(Code.WHILE, [*models, *state], (b if iterations % 2 else a, limit), ())
