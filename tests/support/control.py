"""The models that IF and WHILE call."""

import json

from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.ops.schema.slots import BOOL8, I32, U8
from tests.support.graphs import GraphBuilder, model, omitted, tensor_type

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


def text(g, words):
    data = list(words if isinstance(words, bytes) else words.encode())
    return g.constant(U8, (len(data),), 1.0, value=data) if data else omitted(U8)


def composite(g, name, attributes, body, *arguments, out=None):
    model = function(body, *(x.type for x in arguments))
    attributes = attributes if isinstance(attributes, bytes) else json.dumps(attributes)
    operands = model, text(g, name), text(g, attributes), *arguments
    return g.op(
        "COMPOSITE", *operands, out=out or arguments[0].type.with_shape(None), extended=True
    )
