"""Turning a run of nodes into one finished NNAPI model."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nnapi_shim.client import Device, OperationCode
from nnapi_shim.tflite.library.private import begin_node, infer_shapes
from nnapi_shim.tflite.library.target import Target
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.mapping.builtins import emit_node
from nnapi_shim.tflite.mapping.reasons import NodesDeclined, noting_refusal
from nnapi_shim.tflite.mapping.tensor_arrays import RowWrite, find_row_writes
from nnapi_shim.tflite.model.graph import Node, Shape, Tensor, free_tensors
from nnapi_shim.tflite.model.refusals import Unsupported


class Translation:
    """Raises NodesDeclined for the nodes that cannot take the shapes which the inputs have now.

    The model's outputs are `outputs` and then the new value of each of `states`. With our library
    the nodes' results get their true shapes. Another library needs them to have those already.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        outputs: Sequence[Tensor],
        target: Target,
        *,
        relaxed: bool = False,
        has_host: bool = True,
    ) -> None:
        builder = Builder(target, has_host=has_host)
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

        results = [_as_result(builder, tensor) for tensor in (*outputs, *builder.states.values())]
        # The shape of an unread input may have gone into the model. And NNAPI wants at least one.
        for tensor in free_tensors(nodes) or [Tensor(np.dtype(np.float32), (1,))]:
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
        return True

    def nodes_of(self, operations: Iterable[int]) -> tuple[Node, ...]:
        """Those behind the model's operations with these numbers."""
        sources = self.nodes_by_operation
        return tuple(dict.fromkeys(sources[n] for n in operations if n < len(sources)))

    def supported_nodes(self, devices: Sequence[Device]) -> set[Node]:
        supported = enumerate(self.model.supported_operations(devices))
        return set(self.nodes).difference(self.nodes_of(n for n, can in supported if not can))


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


def _as_result(builder: Builder, tensor: Tensor) -> Tensor:
    """Only what an operation has written can be an output of a model."""
    if not tensor.is_constant:
        return tensor
    copy = builder.temporary(tensor, tensor.shape)
    builder.emit(OperationCode.RESHAPE, [tensor, np.array(tensor.shape, np.int32)], [copy])
    return copy
