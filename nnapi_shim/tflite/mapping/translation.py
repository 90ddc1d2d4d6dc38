"""Turning a run of nodes into one finished NNAPI model."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from nnapi_shim._interruptions import pass_on_interruption
from nnapi_shim.client import Device, NnapiError, OperationCode
from nnapi_shim.tflite.library.target import Target, output_shapes
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.mapping.builtins import emit_node
from nnapi_shim.tflite.mapping.tensor_arrays import find_row_writes
from nnapi_shim.tflite.model.graph import Declined, Node, Shape, Tensor, free_tensors

# Each is told of a fault of ours that has become a refusal. Tests listen here, and fail.
fault_listeners: list[Callable[[Exception], None]] = []


class NodesDeclined(Exception):  # noqa: N818
    """These nodes stay with the host, each for its reason."""

    def __init__(self, reasons: dict[Node, str]) -> None:
        super().__init__("; ".join(f"node {n.index} ({n.name}): {r}" for n, r in reasons.items()))
        self.reasons = reasons


@contextmanager
def noting_refusal(node: Node, reasons: dict[Node, str]) -> Iterator[None]:
    """Whatever goes wrong with a node, even a fault of ours, only leaves it to the host."""
    try:
        yield
    except Exception as error:
        reasons[node] = as_refusal(error)


def as_refusal(error: Exception) -> str:
    """The reason for which nodes stay with the host after this error."""
    pass_on_interruption(error)
    if not isinstance(error, Declined | NodesDeclined | NnapiError):
        for listener in fault_listeners:
            listener(error)
    return explain(error)


def explain(error: Exception) -> str:
    if isinstance(error, NodesDeclined):
        return next(iter(error.reasons.values()))
    if not isinstance(error, Declined | NnapiError):
        return f"{type(error).__name__}: {error}"
    # The user knows the file's nodes, not the numbering of a model that we made.
    return re.sub(r" \(operation \d+\)", "", getattr(error, "reason", "") or str(error))


class Translation:
    """Raises NodesDeclined for the nodes that the library will not add.

    The model's outputs are `outputs` and then the new value of each of `states`.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        outputs: Sequence[Tensor],
        target: Target,
        *,
        extended: bool = False,
        unranked: Collection[Tensor] = (),
        relaxed: bool = False,
    ) -> None:
        builder = Builder(target, extended=extended, unranked=unranked)
        self._operations: dict[Node, slice] = {}
        reasons: dict[Node, str] = {}
        writes = [write for write in find_row_writes(nodes, outputs) if write.fits(builder)]
        write_of = {node: write for write in writes for node in write}
        for node in nodes:
            first = builder.operation_count
            with noting_refusal(node, reasons):
                if node not in write_of:
                    emit_node(builder, node)
                elif node is write_of[node].join:
                    write_of[node].emit(builder)
            self._operations[node] = slice(first, builder.operation_count)
        if reasons:
            raise NodesDeclined(reasons)

        results = [_as_result(builder, tensor) for tensor in (*outputs, *builder.states.values())]
        # NNAPI wants at least one input.
        for tensor in free_tensors(nodes) or [Tensor(np.dtype(np.float32), (1,))]:
            builder.require_input(tensor)
        builder.model.finish(
            list(builder.inputs.values()), [builder.operand(t) for t in results], relaxed=relaxed
        )
        self.model = builder.model
        self.inputs = list(builder.inputs)
        self.outputs = list(outputs)
        self.states = list(builder.states)
        self.is_pinned = builder.is_pinned

    @property
    def input_shapes(self) -> list[Shape]:
        """As NNAPI sees them."""
        return [tensor.shape or (1,) for tensor in self.inputs]

    def infer(self) -> list[Shape | None]:
        """Asks our library for the shapes of `outputs`, given those that the inputs have now."""
        shapes = output_shapes(self.model, self.input_shapes)
        for state, shape in zip(self.states, shapes[len(self.outputs) :], strict=True):
            if shape not in (None, state.shape):
                raise Declined(f"state tensor {state.index} has shape {state.shape}, not {shape}")
        return shapes[: len(self.outputs)]

    @cached_property
    def nodes_by_operation(self) -> list[Node]:
        """For each of the model's operations, the node that it was made for."""
        return [
            node for node, span in self._operations.items() for _ in range(span.start, span.stop)
        ]

    def nodes_of(self, operations: Iterable[int]) -> tuple[Node, ...]:
        """Those behind the model's operations with these numbers."""
        sources = self.nodes_by_operation
        return tuple(dict.fromkeys(sources[n] for n in operations if n < len(sources)))

    def supported_nodes(self, devices: Sequence[Device]) -> set[Node]:
        supported = self.model.supported_operations(devices)
        return {node for node, span in self._operations.items() if all(supported[span])}


def _as_result(builder: Builder, tensor: Tensor) -> Tensor:
    """Only what an operation has written can be an output of a model."""
    if not tensor.is_constant:
        return tensor
    copy = builder.temporary(tensor, tensor.shape)
    builder.emit(OperationCode.RESHAPE, [tensor, np.array(tensor.shape, np.int32)], [copy])
    return copy
