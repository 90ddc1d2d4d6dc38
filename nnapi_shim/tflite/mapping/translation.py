"""Turning a run of nodes into one finished NNAPI model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from nnapi_shim.client import Device
from nnapi_shim.tflite.library.private import begin_node, expect_shapes, infer_shapes
from nnapi_shim.tflite.library.target import Target
from nnapi_shim.tflite.mapping.builder import Builder, Callee
from nnapi_shim.tflite.mapping.builtins import emit_node
from nnapi_shim.tflite.mapping.reasons import NodesDeclined, noting_refusal
from nnapi_shim.tflite.mapping.tensor_arrays import RowWrite, find_row_writes
from nnapi_shim.tflite.model.graph import Body, Node, Shape, Tensor, VariableName, free_tensors
from nnapi_shim.tflite.model.refusals import Unsupported
from nnapi_shim.tflite.model.variables import initializers

_Shapes = tuple[Shape | None, ...]


class Translation:
    """Raises NodesDeclined for the nodes that cannot take the shapes which the inputs have now.

    The model's outputs are `outputs` and then the new value of each of `states`. With our library
    the nodes' results get their true shapes. Another library needs them to have those already.
    `inputs` gives the order of the model's, which otherwise are what the nodes read.

    The tensor that `variables` has for a resource variable is among the inputs if its value is
    read, and among the states if it is assigned. The caller must have run `initializers` once.
    `unknown` is for a body: those of its inputs that may have any shape.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        outputs: Sequence[Tensor],
        target: Target,
        *,
        inputs: Sequence[Tensor] = (),
        relaxed: bool = False,
        has_host: bool = True,
        variables: dict[VariableName, Tensor] | None = None,
        unknown: Collection[Tensor] | None = None,
    ) -> None:
        variables = {} if variables is None else variables
        self._bodies = Bodies(target, relaxed=relaxed, has_host=has_host, variables=variables)
        builder = Builder(
            target,
            self._bodies.callee,
            has_host=has_host,
            is_body=unknown is not None,
            variables=variables,
        )
        for tensor in unknown or ():
            builder.forget_shape(tensor)
        for tensor in inputs:
            builder.require_input(tensor)
        self.nodes = nodes
        self.nodes_by_operation: list[Node] = []  # The node that each operation was made for.
        reasons: dict[Node, str] = {}
        computed: list[Tensor] = []
        for node, emit in steps(builder, nodes, outputs):
            if builder.has_extension:
                begin_node(builder.model, node.index)
            with noting_refusal(node, reasons):
                emit()
                _check_states(builder, node)
            computed += () if node.is_folded else (t for t in node.outputs if not t.is_handle)
            if node in reasons:
                builder.abandon(node.outputs)
            self.nodes_by_operation += [node] * (
                builder.operation_count - len(self.nodes_by_operation)
            )
        if reasons:
            raise NodesDeclined(reasons)

        # The shape of an unread input may have gone into the model. And NNAPI wants at least one.
        for tensor in free_tensors(nodes):
            builder.require_input(tensor)
        if not builder.inputs:
            builder.require_input(Tensor(np.dtype(np.float32), (1,)))
        states = {} if builder.is_body else builder.states  # A body returns them as outputs.
        builder.finish([*outputs, *states.values()], relaxed=relaxed)
        self.model = builder.model
        self.inputs = list(builder.inputs)
        self.outputs = list(outputs)
        self.states = list(states)
        self.initializers = initializers(nodes)
        self._builder = builder
        self._input_ranks = [tensor.rank for tensor in self.inputs]
        self._computed = {t: builder.operand(t) for t in (*computed, *states.values())}
        # Of what the nodes compute. None where it depends on data.
        self.shapes = {t: t.shape if builder.knows_shape(t) else None for t in self._computed}
        if target.is_ours:
            usual = (t.usual_shape if self.serves_other_sizes else () for t in self.inputs)
            pairs = zip(usual, self.input_shapes, strict=True)
            expect_shapes(self.model, [expected or shape for expected, shape in pairs])

    @property
    def input_shapes(self) -> list[Shape]:
        """As NNAPI sees them."""
        return list(map(self._builder.input_shape, self.inputs))

    @property
    def state_shapes(self) -> list[Shape | None]:
        """After a run. They differ from those before only for resource variables with no host."""
        return [self.shapes[self._builder.states[state]] for state in self.states]

    @property
    def serves_other_sizes(self) -> bool:
        """Whether no mapping has built on a size, here or in a body."""
        return not self._builder.is_shape_specialized and self._bodies.serve_other_sizes

    def shape_of(self, tensor: Tensor) -> Shape | None:
        """None if it depends on data."""
        return self.shapes.get(tensor, tensor.shape) if self._builder.knows_shape(tensor) else None

    def resize(self) -> bool:
        """Follows the inputs' new shapes, if the model serves them. It must be our library's.

        The mappings may have built on any rank, and on sizes that the library checks.
        """
        builder = self._builder
        if not self.serves_other_sizes or [t.rank for t in self.inputs] != self._input_ranks:
            return False
        known = filter(builder.knows_shape, self.inputs)
        inputs = [(builder.inputs[tensor], builder.input_shape(tensor)) for tensor in known]
        try:
            found = infer_shapes(self.model, inputs, list(self._computed.values()))
        except Unsupported:
            return False
        shapes = dict(zip(self._computed, found, strict=True))
        recurrent = (state for state in self.states if state.variable is None)
        if _ranks(shapes) != _ranks(self.shapes) or any(
            shapes[builder.states[state]] not in (None, state.shape) for state in recurrent
        ):
            return False
        self.shapes = shapes
        for tensor, shape in shapes.items():
            tensor.shape = tensor.shape if shape is None else shape
        return self._bodies.resize()

    def nodes_of(self, operations: Iterable[int]) -> tuple[Node, ...]:
        """Those behind the model's operations with these numbers."""
        sources = self.nodes_by_operation
        return tuple(dict.fromkeys(sources[n] for n in operations if n < len(sources)))

    def supported_nodes(self, devices: Sequence[Device]) -> set[Node]:
        supported = enumerate(self.model.supported_operations(devices))
        return set(self.nodes).difference(self.nodes_of(n for n, can in supported if not can))


class Bodies:
    """The translations of what a model's nodes call: one for each body and set of shapes."""

    def __init__(
        self,
        target: Target,
        *,
        relaxed: bool = False,
        has_host: bool = True,
        variables: dict[VariableName, Tensor] | None = None,
    ) -> None:
        self._translate = partial(
            Translation, target=target, relaxed=relaxed, has_host=has_host, variables=variables
        )
        self._translations: dict[tuple[Body, _Shapes], tuple[Translation, Callee]] = {}
        self._calls: list[tuple[Translation, Sequence[Tensor]]] = []

    @property
    def serve_other_sizes(self) -> bool:
        return all(each.serves_other_sizes for each, _ in self._translations.values())

    def callee(self, body: Body, arguments: Sequence[Tensor], unknown: Collection[int]) -> Callee:
        key = body, tuple(None if i in unknown else x.shape for i, x in enumerate(arguments))
        if key not in self._translations:
            inputs = [tensor for tensor in body.inputs if tensor]
            _set_shapes(inputs, _shapes(arguments))
            try:
                made = self._translate(
                    body.nodes, body.outputs, inputs=inputs, unknown=[inputs[i] for i in unknown]
                )
            except NodesDeclined as declined:
                raise declined.for_caller() from None
            shapes = list(map(made.shape_of, body.outputs))
            self._translations[key] = made, Callee(made.model, shapes)
        translation, callee = self._translations[key]
        self._calls.append((translation, arguments))
        return callee

    def resize(self) -> bool:
        """Whether each model serves the shapes that its arguments have now."""
        for translation, shapes in dict.fromkeys((t, _shapes(given)) for t, given in self._calls):
            _set_shapes(translation.inputs, shapes)
            if not translation.resize():
                return False
        return True


def _shapes(tensors: Sequence[Tensor]) -> tuple[Shape, ...]:
    return tuple(tensor.shape for tensor in tensors)


def _set_shapes(tensors: Sequence[Tensor], shapes: Sequence[Shape]) -> None:
    for tensor, shape in zip(tensors, shapes, strict=True):
        tensor.shape = shape


def steps(
    builder: Builder, nodes: Sequence[Node], outputs: Sequence[Tensor]
) -> Iterator[tuple[Node, Callable[[], None]]]:
    """The nodes and what emits them, each once those before it have been emitted.

    The last node of a row write stands for all three.
    """
    writes: dict[Node, RowWrite] = {n: w for w in find_row_writes(nodes, outputs) for n in w}
    for node in nodes:
        if (write := writes.get(node)) is None:
            yield node, partial(emit_node, builder, node)
        elif node is write.join and write.fits(builder):
            yield node, partial(write.emit, builder)
        elif node is write.join:
            yield from ((part, partial(emit_node, builder, part)) for part in write)


def _check_states(builder: Builder, node: Node) -> None:
    for variable in node.inputs:
        state = builder.states.get(variable)
        if state and builder.knows_shape(state) and state.shape != variable.shape:
            shapes = f"{variable.shape}, not {state.shape}"
            raise Unsupported(f"state tensor {variable.index} has shape {shapes}")


def _ranks(shapes: dict[Tensor, Shape | None]) -> list[int | None]:
    return [None if shape is None else len(shape) for shape in shapes.values()]
