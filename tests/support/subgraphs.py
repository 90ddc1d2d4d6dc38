"""Models with branches, loops and resource variables. Each function returns its subgraphs."""

from nnapi_shim.toolkit.writer import TensorSpec
from tests.support.tflite import GraphWriter, constant, tensor, weights

ROW = (1, 4)


def row(shape=ROW, **fields):
    return TensorSpec(shape, **fields)


def counter():
    return TensorSpec((), "int32")


def resource():
    return TensorSpec((), "resource")


def function(specs, compute):
    """A subgraph of these inputs. `compute` takes it and them, and returns its outputs."""
    graph = GraphWriter(list(specs))
    return graph.returning(*compute(graph, *graph.inputs))


def unary(op):
    return function([row()], lambda g, x: [g.add(op, [x], row())])


def branch(graph, flag, arguments, results, then=1, otherwise=2):
    indices = {"then_subgraph_index": then, "else_subgraph_index": otherwise}
    return graph.add("IF", [flag, *arguments], results, **indices)


def loop(graph, arguments, results, condition=1, body=2):
    indices = {"cond_subgraph_index": condition, "body_subgraph_index": body}
    return graph.add("WHILE", arguments, results, **indices)


def below(limit, specs):
    """A loop's condition: that the first input is less than a number."""
    flag = TensorSpec((), "bool")
    return function(specs, lambda g, i, *_: [g.add("LESS", [i, constant(limit)], flag)])


def next_turn(graph, i):
    return graph.add("ADD", [i, constant(1)], counter())


def counted_loop(turns, turn, start=None, result=row):
    """Applies `turn(graph, x)` while a counter from `start`, or 0, is below `turns`."""
    main = GraphWriter([tensor(ROW), *([start] if start else [])])
    _, y = loop(main, [start or constant(0), main.inputs[0]], [counter(), result()])
    body = function([counter(), result()], lambda g, i, x: [next_turn(g, i), turn(g, x)])
    return main.returning(y), below(turns, [counter(), result()]), body


def handle(graph, name="v"):
    return graph.add("VAR_HANDLE", [], resource(), container="", shared_name=name)


def read(graph, variable, like=None):
    return graph.add("READ_VARIABLE", [variable], like or row())


def assign(graph, variable, value):
    graph.add("ASSIGN_VARIABLE", [variable, value], [])


def initializer(**values):
    graph = GraphWriter()
    for name, value in (values or {"v": weights(ROW)}).items():
        assign(graph, handle(graph, name), value)
    return graph


def started(specs, init=1):
    """A subgraph that begins by calling the initializer."""
    graph = GraphWriter(list(specs))
    graph.add("CALL_ONCE", [], [], init_subgraph_index=init)
    return graph


def accumulate(graph, variable, x):
    """Adds to the variable, and returns its new value."""
    total = graph.add("ADD", [read(graph, variable), x], row())
    assign(graph, variable, total)
    return total
