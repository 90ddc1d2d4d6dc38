"""The feature level that a case needs: that of its operands' types, or a later one for a value."""

from nnapi_shim.client import FeatureLevelCode, OperationCode
from nnapi_shim.client._levels import first_level_of_form, level
from nnapi_shim.conformance.cases import Case, Graph, Operation

_LSH_SPARSE_WITH_OFFSET = (3).to_bytes(4, "little")
# The places of the auxiliary input, and of weights that it has unless the layers are parallel.
_AUXILIARY = {
    OperationCode.BIDIRECTIONAL_SEQUENCE_LSTM: (39, 41),
    OperationCode.BIDIRECTIONAL_SEQUENCE_RNN: (9, 10),
}


def feature_level(case: Case) -> FeatureLevelCode:
    graphs = (case.main, *case.referenced)
    levels = (_level(graph, operation) for graph in graphs for operation in graph.operations)
    return max(level(2 if case.relaxed else 1), *levels)


def _level(graph: Graph, operation: Operation) -> FeatureLevelCode:
    code, inputs = operation.code, [graph.operands[index] for index in operation.inputs]
    outputs = [graph.operands[index].type for index in operation.outputs]
    of_types = first_level_of_form(code, [operand.type for operand in inputs], outputs)
    if code == OperationCode.LSH_PROJECTION and inputs[3].data == _LSH_SPARSE_WITH_OFFSET:
        return max(of_types, level(3))
    if code in _AUXILIARY:
        auxiliary, weights = (inputs[place].data for place in _AUXILIARY[code])
        if auxiliary and not weights:
            return max(of_types, level(4))
    return of_types
