"""Relaxed cases: float16 cases in float32 operands.

A library may run a relaxed model in float16 or in float32. Values that float16 holds exactly, and
the bounds of float16 arithmetic, are fair to both.
"""

from dataclasses import replace

import numpy as np

from nnapi_shim.client import OperandCode
from nnapi_shim.conformance.cases import Case, Graph, Operand
from nnapi_shim.conformance.suite.levels import feature_level

_WIDER: dict[int, OperandCode] = {
    OperandCode.FLOAT16: OperandCode.FLOAT32,
    OperandCode.TENSOR_FLOAT16: OperandCode.TENSOR_FLOAT32,
}


def relaxed_name(name: str) -> str | None:
    """What an operation's case is called once relaxed, for one float16 case of each form."""
    _, operation, types, number = name.split(".")
    if "float16" not in types or "float32" in types or int(number) % 2 == 0:
        return None
    if operation == "lsh_projection":  # It hashes its operands' bytes, which depend on the type.
        return None
    return f"relaxed.{operation}.{types.replace('float16', 'float32')}.{number}"


def relax(case: Case, name: str) -> Case:
    main, *referenced = map(_widen_graph, (case.main, *case.referenced))
    case = replace(case, name=name, main=main, referenced=tuple(referenced), relaxed=True)
    return replace(case, feature_level=feature_level(case))


def _widen_graph(graph: Graph) -> Graph:
    return replace(graph, operands=tuple(map(_widen, graph.operands)))


def _widen(operand: Operand) -> Operand:
    if operand.type.code not in _WIDER:
        return operand
    data = np.frombuffer(operand.data, "<f2").astype("<f4").tobytes()
    return replace(operand, type=replace(operand.type, code=_WIDER[operand.type.code]), data=data)
