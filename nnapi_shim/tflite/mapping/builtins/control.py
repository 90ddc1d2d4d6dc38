"""IF and WHILE. Their subgraphs become referenced models.

A constant that is passed to a body becomes the body's own, so that it is packed once. A resource
variable that a body touches becomes a further argument and, if it is assigned, a further result.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Builder, Callee
from nnapi_shim.tflite.mapping.builtins.table import builtin
from nnapi_shim.tflite.mapping.builtins.variables import stored, value_of
from nnapi_shim.tflite.model import constants
from nnapi_shim.tflite.model.graph import Body, Node, Tensor
from nnapi_shim.tflite.model.refusals import Declined, Unsupported
from nnapi_shim.tflite.model.variables import accesses, arguments_of, body_accesses, named_by

_LIMITS = "a subgraph with a declined node or recurrent state; any, for a driver or another library"


def check_types(inner: Sequence[Tensor | None], outer: Sequence[Tensor | None]) -> None:
    if len(inner) != len(outer):
        raise Unsupported(f"its body has {len(inner)} operands where it has {len(outer)}")
    for a, b in zip(inner, outer, strict=True):
        if a and b and (a.defect or a.storage != b.storage):
            raise Unsupported(f"tensor {b.index} has another type in its body")


class _Call:
    """The arguments of a node's bodies, by position: the node's own, and then its variables."""

    def __init__(self, builder: Builder, node: Node) -> None:
        self._builder = builder
        self._own = [x for x in arguments_of(node) if x]
        for body in node.bodies:
            check_types(body.inputs, self._own)
        touched = [(stored(builder, access), access.assigns) for access in accesses(node)]
        self._variables = list(dict.fromkeys(variable for variable, _ in touched))
        self.arguments = [*self._own, *(value_of(builder, v) for v in self._variables)]
        positions = {v: i for i, v in enumerate(self._variables, start=len(self._own))}
        self.assigned = {positions[v]: v for v, assigns in touched if assigns}

    def varying(self, positions: Collection[int]) -> list[int]:
        """Those of the positions that need an operand."""
        given = ((i, self.arguments[i]) for i in positions)
        return [i for i, x in given if i >= len(self._own) or not (x.is_constant or x.is_handle)]

    def function(
        self, body: Body, inputs: Sequence[int], outputs: Sequence[int], variables: Collection[int]
    ) -> Body:
        """A copy of the body that takes the arguments at `inputs`, and has the others built in.

        It returns its own results at `outputs`, and then the variables at these positions.
        """
        copies = _Copies()
        for position, (inner, outer) in enumerate(zip(body.inputs, self._own, strict=True)):
            if inner and outer.is_handle:
                copies[inner] = replace(inner, variable=named_by(outer))
            elif inner and position not in inputs:
                copies[inner] = replace(inner, load=outer.load, shape=outer.shape)
        own = [copies[x] if x else self._like(i) for i, x in enumerate(body.inputs)]
        nodes = list(map(copies.node, body.nodes))
        results = [copies[body.outputs[position]] for position in outputs]
        for position, variable in enumerate(self._variables, start=len(own)):
            handle = Tensor(np.dtype("void"), (), is_handle=True, variable=variable.variable)
            own.append(self._like(position))
            nodes.insert(0, Node(-1, "ASSIGN_VARIABLE", [handle, own[-1]], []))
            if position in variables:
                results.append(self._like(position))
                nodes.append(Node(-1, "READ_VARIABLE", [handle], [results[-1]]))
        return Body(tuple(nodes), tuple(own[position] for position in inputs), tuple(results))

    def new_values(self) -> list[Tensor]:
        """Results for the assigned variables, which have these values from now on."""
        values = {v: self._like(position) for position, v in sorted(self.assigned.items())}
        self._builder.states |= values
        return list(values.values())

    def _like(self, position: int) -> Tensor:
        argument = self.arguments[position]
        return self._builder.temporary(argument, argument.shape)


class _Copies(dict[Tensor, Tensor]):
    """Each call has a body's tensors to itself, but for the constants."""

    def __missing__(self, tensor: Tensor) -> Tensor:
        source = tensor.variable
        variable = self[source].variable if isinstance(source, Tensor) else source
        self[tensor] = tensor if tensor.is_constant else replace(tensor, variable=variable)
        return self[tensor]

    def node(self, node: Node) -> Node:
        operands = [tensor and self[tensor] for tensor in node.operands]
        copy = replace(node, operands=operands, outputs=[self[t] for t in node.outputs])
        if not (copy.is_folded or copy.defect):
            constants.fold(copy)
        return copy


@builtin("IF", limits=f"{_LIMITS}; branches whose shapes differ")
def if_(builder: Builder, node: Node) -> None:
    if any(result.is_handle for result in node.outputs):
        raise Unsupported("it returns a handle")
    call = _Call(builder, node)
    inputs = call.varying(range(len(call.arguments)))
    # NNAPI wants a model to have an input, so one with none is given the condition.
    spare = [] if inputs else [node.required(0)]
    arguments = [call.arguments[position] for position in inputs] + spare
    if not (node.outputs or call.assigned):
        return
    branches = []
    for body in node.bodies:
        check_types(body.outputs, node.outputs)
        function = call.function(body, inputs, range(len(node.outputs)), call.assigned)
        unread = (builder.temporary(x, x.shape) for x in spare)
        function = replace(function, inputs=(*function.inputs, *unread))
        branches.append(builder.model_operand(_branch(builder, function, arguments).model))
    results = [*node.outputs, *call.new_values()]
    builder.emit(Op.IF, [node.required(0), *branches, *arguments], results)


def _branch(builder: Builder, body: Body, arguments: Sequence[Tensor]) -> Callee:
    """A condition may keep out the shapes that its body cannot take, so only a run can fail."""
    try:
        return builder.callee(body, arguments)
    except Declined:
        if not any(map(builder.knows_shape, arguments)):
            raise
        return builder.callee(body, arguments, changing=range(len(arguments)))


@builtin("WHILE", limits=f"{_LIMITS}; a number of turns or a shape that depends on data")
def while_(builder: Builder, node: Node) -> None:
    condition, body = node.bodies
    call = _Call(builder, node)
    check_types(body.outputs, node.operands)
    check_types(node.outputs, node.operands)
    if any(access.assigns for access in body_accesses(condition)):
        raise Unsupported("its condition assigns to a variable")
    if any(result.is_handle and not result.variable for result in node.outputs):
        raise Unsupported("its body replaces a handle")
    carried = [i for i in carried_positions(body) if not node.outputs[i].is_handle]
    state = [*carried, *sorted(call.assigned)]
    if not state:
        raise Unsupported("its body changes nothing")
    inputs = state + call.varying(sorted({*range(len(call.arguments))} - {*state}))
    arguments = [call.arguments[position] for position in inputs]

    function = call.function(body, inputs, carried, call.assigned)
    turn, changing = _turn(builder, function, arguments)
    test = builder.callee(call.function(condition, inputs, [0], ()), arguments, changing)
    models = map(builder.model_operand, (test.model, turn.model))
    results = [*(node.outputs[position] for position in carried), *call.new_values()]
    builder.emit(Op.WHILE, [*models, *arguments], results)
    for position, result in enumerate(node.outputs):
        if not (position in carried or result.is_handle):
            builder.assign(result, call.arguments[position])


def carried_positions(body: Body) -> list[int]:
    """Of the values that a loop's body replaces. TFLite has it return the others too."""
    return [i for i, result in enumerate(body.outputs) if result is not body.inputs[i]]


def _turn(builder: Builder, body: Body, arguments: Sequence[Tensor]) -> tuple[Callee, set[int]]:
    """A model that serves every turn, and the positions whose shapes it must leave open."""
    changing: set[int] = set()
    turn = _branch(builder, body, arguments)
    while changed := {i for i, s in enumerate(turn.shapes) if s != arguments[i].shape} - changing:
        changing |= changed
        turn = builder.callee(body, arguments, changing)
    return turn, changing
