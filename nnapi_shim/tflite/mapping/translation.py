"""Turning a run of nodes into one finished NNAPI model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from nnapi_shim.client import Device, Model, OperationCode
from nnapi_shim.tflite.library.private import begin_node, infer_shapes
from nnapi_shim.tflite.library.target import Target
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.mapping.builtins import emit_node
from nnapi_shim.tflite.mapping.reasons import NodesDeclined, noting_refusal
from nnapi_shim.tflite.mapping.tensor_arrays import RowWrite, find_row_writes
from nnapi_shim.tflite.model.graph import Body, Node, Shape, Tensor, free_tensors
from nnapi_shim.tflite.model.refusals import Unsupported


class Translation:
    """Raises NodesDeclined for the nodes that cannot take the shapes which the inputs have now.

    The model's outputs are `outputs` and then the new value of each of `states`. With our library
    the nodes' results get their true shapes. Another library needs them to have those already.
    `inputs` gives the order of the model's, which otherwise are what the nodes read.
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
    ) -> None:
        self._bodies = _Bodies(
            partial(Translation, target=target, relaxed=relaxed, has_host=has_host)
        )
        builder = Builder(target, self._bodies.model, has_host=has_host)
        for tensor in inputs:
            builder.require_input(tensor)
        self.nodes = nodes
        self.nodes_by_operation: list[Node] = []  # The node that each operation was made for.
        reasons: dict[Node, str] = {}
        computed: list[Tensor] = []
        for node, write in _steps(builder, nodes, outputs):
            if builder.has_extension:
                begin_node(builder.model, node.index)
            with noting_refusal(node, reasons):
                if write:
                    write.emit(builder)
                else:
                    emit_node(builder, node)
                _check_states(builder, node)
            computed += () if node.is_folded else node.outputs
            if node in reasons:
                builder.abandon(node.outputs)
            self.nodes_by_operation += [node] * (
                builder.operation_count - len(self.nodes_by_operation)
            )
        if reasons:
            raise NodesDeclined(reasons)

        results: dict[Tensor, None] = {}
        for tensor in (*outputs, *builder.states.values()):
            # An output of a model is written by an operation, and is listed only once.
            needs_copy = tensor.is_constant or tensor in builder.inputs or tensor in results
            results[_copy(builder, tensor) if needs_copy else tensor] = None
        # The shape of an unread input may have gone into the model. And NNAPI wants at least one.
        for tensor in free_tensors(nodes) or inputs or [Tensor(np.dtype(np.float32), (1,))]:
            builder.require_input(tensor)
        builder.model.finish(
            list(builder.inputs.values()), [builder.operand(t) for t in results], relaxed=relaxed
        )
        self.model = builder.model
        self.inputs = list(builder.inputs)
        self.outputs = list(outputs)
        self.states = list(builder.states)
        self._is_shape_specialized = builder.is_shape_specialized
        self._input_ranks = [tensor.rank for tensor in self.inputs]
        self._computed = {t: builder.operand(t) for t in computed}
        # Of what the nodes compute. None where it depends on data.
        self.shapes = {t: t.shape if builder.knows_shape(t) else None for t in computed}

    @property
    def input_shapes(self) -> list[Shape]:
        """As NNAPI sees them."""
        return [tensor.shape or (1,) for tensor in self.inputs]

    @property
    def serves_other_sizes(self) -> bool:
        """Whether the model is right for all sizes that the library takes, at the same ranks."""
        return not self._is_shape_specialized and self._bodies.serve_other_sizes

    def shape_of(self, tensor: Tensor) -> Shape | None:
        """None if it depends on data."""
        return self.shapes.get(tensor, tensor.shape)

    def resize(self) -> bool:
        """Follows the inputs' new shapes, if the model serves them. It must be our library's.

        The mappings may have built on any rank, and on sizes that the library checks.
        """
        if self._is_shape_specialized or [t.rank for t in self.inputs] != self._input_ranks:
            return False
        inputs = list(zip(self.model.inputs, self.input_shapes, strict=True))
        wanted = [*self._computed.values(), *self.model.outputs[len(self.outputs) :]]
        try:
            found = infer_shapes(self.model, inputs, wanted)
        except Unsupported:
            return False
        shapes = dict(zip(self._computed, found, strict=False))
        states = zip(self.states, found[len(shapes) :], strict=True)
        if _ranks(shapes) != _ranks(self.shapes) or any(
            s not in (None, t.shape) for t, s in states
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


class _Bodies:
    """The translations of what a model's composites call: one for each body and set of shapes."""

    def __init__(self, translate: Callable[..., Translation]) -> None:
        self._translate = translate
        self._translations: dict[tuple[Body, tuple[Shape, ...]], Translation] = {}
        self._calls: list[tuple[Translation, Sequence[Tensor]]] = []

    def model(self, body: Body, arguments: Sequence[Tensor]) -> Model:
        key = body, _shapes(arguments)
        if key not in self._translations:
            inputs = [tensor for tensor in body.inputs if tensor]
            _set_shapes(inputs, key[1])
            try:
                self._translations[key] = self._translate(body.nodes, body.outputs, inputs=inputs)
            except NodesDeclined as declined:
                raise declined.for_caller() from None
        self._calls.append((self._translations[key], arguments))
        return self._translations[key].model

    @property
    def serve_other_sizes(self) -> bool:
        return all(each.serves_other_sizes for each in self._translations.values())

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


def _steps(
    builder: Builder, nodes: Sequence[Node], outputs: Sequence[Tensor]
) -> Iterator[tuple[Node, RowWrite | None]]:
    """The nodes to emit, each once those before it have been. A row write stands for three."""
    writes = {node: write for write in find_row_writes(nodes, outputs) for node in write}
    for node in nodes:
        if (write := writes.get(node)) is None:
            yield node, None
        elif node is write.join and write.fits(builder):
            yield node, write
        elif node is write.join:
            yield from ((part, None) for part in write)


def _check_states(builder: Builder, node: Node) -> None:
    for variable in node.inputs:
        state = builder.states.get(variable)
        if state and builder.knows_shape(state) and state.shape != variable.shape:
            shapes = f"{variable.shape}, not {state.shape}"
            raise Unsupported(f"state tensor {variable.index} has shape {shapes}")


def _ranks(shapes: dict[Tensor, Shape | None]) -> list[int | None]:
    return [None if shape is None else len(shape) for shape in shapes.values()]


def _copy(builder: Builder, tensor: Tensor) -> Tensor:
    copy = builder.temporary(tensor, builder.fixed_shape(tensor))
    builder.emit(OperationCode.RESHAPE, [tensor, np.array(tensor.shape, np.int32)], [copy])
    return copy
