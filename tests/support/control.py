"""The models that IF and WHILE call."""

from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.ops.schema.slots import BOOL8, I32
from tests.support.graphs import GraphBuilder, model, tensor_type

COUNTER = tensor_type(I32, (1,))


def function(body, *types, builder=GraphBuilder):
    """The model that `body(g, *inputs)` builds."""
    g, inputs = builder(), tuple(map(Tensor, types))
    outputs = tuple(body(g, *inputs))
    return model(Graph(tuple(g.nodes), inputs, outputs))


def while_below(limit, *types):
    def condition(g, i, *_):
        return [g.op("LESS", i, [limit], out=tensor_type(BOOL8, (1,)))]

    return function(condition, COUNTER, *types)
