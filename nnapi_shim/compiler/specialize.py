"""Specialises a source graph to its inputs: infers every shape and folds what is constant."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from nnapi_shim import ops
from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.folding import Folder
from nnapi_shim.graph import Element, ExecutionError, Graph, ModelError, Node, Tensor
from nnapi_shim.graph.limits import check_result
from nnapi_shim.graph.rewrite import remove_dead_nodes
from nnapi_shim.ops import Call, Operator
from nnapi_shim.ops.defs.control import check_condition, loop_state, subgraph
from nnapi_shim.ops.schema.binding import signature
from nnapi_shim.ops.schema.evaluation import with_output_shapes

# A computed parameter is a few sizes or flags. Anything larger is data, and makes a poor key.
_KEY_ELEMENTS = 32


class DataDependentError(Exception):
    """A shape depends on values that are only known while the graph runs."""


def key_inputs(graph: Graph[Operator]) -> tuple[int, ...]:
    """The inputs whose values decide parameters, and so belong in a plan's key."""
    parameters: set[Tensor] = set()
    needed: set[Tensor] = set()
    for node in reversed(graph.nodes):
        parameters.update([node.inputs[position] for position, _ in node.op.parameters])
        if not (needed.isdisjoint(node.outputs) and parameters.isdisjoint(node.outputs)):
            needed.update(node.inputs[position] for position in node.op.read)

    def is_small_integer(tensor: Tensor) -> bool:
        plain = not (tensor.type.is_float or tensor.type.is_quantized)
        return plain and tensor.type.has_shape and tensor.size <= _KEY_ELEMENTS

    return tuple(
        index
        for index, tensor in enumerate(graph.inputs)
        if tensor in parameters or (tensor in needed and is_small_integer(tensor))
    )


class Propagation:
    """Carries shapes and constants through nodes, which come in an order that they can run in."""

    def __init__(self, folder: Folder) -> None:
        self.known: dict[Tensor, Tensor] = {}  # Each source tensor with its shape, or value too.
        self._folder = folder

    def found(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(map(self.known.get, tensors, tensors))

    def add(self, source: Node[Operator]) -> Node[Operator] | None:
        """The node on tensors with shapes, or None if it is folded. Raises as `specialize` does."""
        node = specialize_node(source, self.found(source.inputs), self._folder)
        results = self._folder.fold(node)
        if not results and node.outputs == source.outputs:  # It has no new ones, with shapes.
            raise DataDependentError(node.origin)
        self.known.update(zip(source.outputs, results or node.outputs, strict=True))
        return None if results else node


def specialize(
    graph: Graph[Operator],
    inputs: Sequence[Tensor],
    folder: Folder | None = None,
    *,
    propagation: Propagation | None = None,
) -> Graph[Operator]:
    """A graph of new tensors, all with shapes. An input that has a value counts as a constant.

    Raises ModelError if the operands do not fit together, and DataDependentError.
    """
    propagation = propagation or Propagation(folder or Folder())
    known = propagation.known
    for declared, given in zip(graph.inputs, inputs, strict=True):
        if not (given.omitted or declared.type.admits(given.shape)):
            raise ModelError(f"{declared.name}, {declared.type}, cannot be {list(given.shape)}")
        shaped = declared.type.with_shape(given.type.dims)
        known[declared] = Tensor(shaped, given.data, declared.name, given.omitted)

    nodes, handed_over = [], set(graph.outputs)
    for source in graph.nodes:
        if node := propagation.add(source):
            nodes.append(node)
            for declared, result in zip(source.outputs, node.outputs, strict=True):
                if declared in handed_over:
                    check_result(node, result)
    inputs, outputs = propagation.found(graph.inputs), propagation.found(graph.outputs)
    return remove_dead_nodes(Graph(tuple(nodes), inputs, outputs))


def fold_weights(graph: Graph[Operator]) -> Graph[Operator]:
    """The graph without its extended DEQUANTIZEs of constants, whose results become constants."""
    propagation = Propagation(Folder())
    nodes: list[Node[Operator]] = []
    for node in graph.nodes:
        is_dequantize = node.op.extended and node.op.code == OperationCode.DEQUANTIZE
        if is_dequantize and node.inputs[0].is_constant:
            nodes += filter(None, [propagation.add(node)])
        else:
            nodes.append(replace(node, inputs=propagation.found(node.inputs)))
    return Graph(tuple(nodes), graph.inputs, propagation.found(graph.outputs))


def specialize_node(
    node: Node[Operator], inputs: Sequence[Tensor], folder: Folder
) -> Node[Operator]:
    for position, _ in node.op.parameters:
        if not (inputs[position].is_constant or inputs[position].omitted):
            raise DataDependentError(node.origin)
    node = ops.infer(node, inputs, folder.inferred)
    with_models = _CALLERS.get(node.op.code)
    return node if with_models is None else with_models(Call(node), folder)


def _specialize_models(
    call: Call, names: Sequence[str], arguments: Sequence[Tensor], folder: Folder
) -> Call:
    """The call with its model operands specialised to the arguments."""
    try:
        models = {name: specialize(subgraph(call, name), arguments, folder) for name in names}
    except (ModelError, ExecutionError) as error:
        # Only running the graph tells whether the faulty model is ever reached.
        raise DataDependentError(call.node.origin) from error
    return _with_models(call, models)


def _with_models(call: Call, models: Mapping[str, Graph[Operator]]) -> Call:
    slots = zip(call.node.op.input_slots, call.node.inputs, strict=True)
    inputs = (replace(t, subgraph=models[s.name]) if s.name in models else t for s, t in slots)
    return Call(replace(call.node, inputs=tuple(inputs)))


def _specialize_if(call: Call, folder: Folder) -> Node[Operator]:
    check_condition(call, call.node.inputs[0])
    names = ("then_model", "else_model")
    call = _specialize_models(call, names, call.arguments, folder)
    then, otherwise = ([t.shape for t in subgraph(call, name).outputs] for name in names)
    if then != otherwise:
        raise DataDependentError(call.node.origin)
    return with_output_shapes(call, then)


def _specialize_while(call: Call, folder: Folder) -> Node[Operator]:
    state = [tensor.with_shape(tensor.shape) for tensor in loop_state(call)]
    arguments = state + call.arguments[len(state) :]
    call = _specialize_models(call, ("condition_model", "body_model"), arguments, folder)
    check_condition(call, subgraph(call, "condition_model").outputs[0])
    shapes = [tensor.shape for tensor in state]
    if [tensor.shape for tensor in subgraph(call, "body_model").outputs] != shapes:
        raise DataDependentError(call.node.origin)
    return with_output_shapes(call, shapes)


def _body(source: Graph[Operator], arguments: Sequence[Tensor], folder: Folder) -> Graph[Operator]:
    key = source, signature(arguments, ())
    if key not in folder.bodies:
        folder.bodies[key] = specialize(source, arguments, folder)
    return folder.bodies[key]


def _is_vector(x: Tensor) -> bool:
    return x.element is Element.FLOAT32 and x.rank == 1 and x.size > 1


def _only_applies(body: Graph[Operator], constants: Iterable[Tensor]) -> bool:
    """Whether these inputs are just added to or multiplied by what varies, so that none folds."""
    fixed = set(constants)
    for node in body.nodes:
        if fixed.isdisjoint(node.inputs):
            continue
        if node.op.code == OperationCode.RESHAPE:
            fixed.add(node.output)
        elif node.op.code not in (OperationCode.ADD, OperationCode.MUL) or all(
            x.is_constant or x in fixed for x in node.inputs
        ):
            return False
    return fixed.isdisjoint(body.outputs)


def _specialize_composite(call: Call, folder: Folder) -> Node[Operator]:
    """Layers that differ only in vectors, such as a norm's gain, share one body that takes any."""
    source, arguments = subgraph(call, "body"), call.arguments
    constants = {k: x for k, x in zip(source.inputs, arguments, strict=True) if x.is_constant}
    if constants and all(map(_is_vector, constants.values())) and _only_applies(source, constants):
        arguments = [Tensor(x.type) if x.is_constant else x for x in arguments]
    body = _body(source, arguments, folder)
    shapes = [tensor.shape for tensor in body.outputs]
    return with_output_shapes(_with_models(call, {"body": body}), shapes)


_CALLERS = {
    OperationCode.IF: _specialize_if,
    OperationCode.WHILE: _specialize_while,
    OperationCode.COMPOSITE: _specialize_composite,
}
