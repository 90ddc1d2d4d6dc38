"""An ONNX model for a Session."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nnapi_shim._frontend import Array, Frontend, Graph, ModelError, Shape, Signature, TensorInfo
from nnapi_shim.client import Model, NnapiError, Operand
from nnapi_shim.onnx import survey
from nnapi_shim.onnx.model import Node
from nnapi_shim.onnx.reader import read_model
from nnapi_shim.onnx.translation import Translation
from nnapi_shim.onnx.values import Value, Writer, const
from nnapi_shim.tflite.library.private import expect_shapes, infer_shapes
from nnapi_shim.tflite.library.target import Target
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.model.graph import Tensor
from nnapi_shim.tflite.model.refusals import Declined


class OnnxFrontend(Frontend):
    def __init__(self, content: memoryview, folder: Path | None, target: Target) -> None:
        self._model, self._target = read_model(content, folder), target
        self._operators = survey.count_operators(self._model)
        self._settings = survey.settings(self._model)
        self.signatures = [Signature("main", self._model.inputs, self._model.outputs)]

    def operators(self) -> Counter[str]:
        return self._operators.copy()

    def settings(self, signature: Signature) -> Collection[int]:
        return self._settings

    def check_shapes(self, signature: Signature, shapes: Sequence[Shape]) -> None:
        """An exporter builds on the sizes that it declares."""
        for port, shape in zip(signature.inputs, shapes, strict=True):
            if any(a not in (None, b) for a, b in zip(port.shape or (), shape, strict=False)):
                raise ModelError(f"input {port.name!r} has the shape {port.shape}, not {shape}")

    def build(
        self, signature: Signature, shapes: Sequence[Shape], settings: Mapping[int, Array]
    ) -> Graph:
        is_open = [
            port.shape != shape for port, shape in zip(signature.inputs, shapes, strict=True)
        ]
        inputs = [
            const(np.array(settings[i]))
            if i in settings
            else Value(Tensor(port.dtype, shapes[i]), is_open[i], is_open[i])
            for i, port in enumerate(signature.inputs)
        ]
        writer, translation = Writer(self._target), Translation(self._model.functions)
        with writer.writing():
            results = translation.run(self._model.graph, inputs)
            named = dict(zip(self._model.graph.outputs, results, strict=True))
            for port in signature.outputs:
                if (found := named[port.name].dtype) != port.dtype:
                    raise ModelError(f"output {port.name!r} is {found}, not {port.dtype}")
            outputs = list(map(writer.admit, named.values()))

        builder, origins = writer.builder, translation.operation_origins
        if writer.is_standard:
            builder, origins = _rewritten(writer, translation.origins, outputs)
        positions = {x.tensor: i for i, x in enumerate(inputs)}
        for x in outputs:
            builder.operand(x.tensor)
        if not builder.inputs:  # NNAPI wants at least one.
            builder.require_input(Tensor(np.dtype(np.float32), (1,)))
        builder.finish([x.tensor for x in outputs])
        sources = list(map(positions.get, builder.inputs))
        known = [x.tensor.shape if builder.knows_shape(x.tensor) else None for x in outputs]
        graph = Graph(builder.model, sources, known, nodes=[(n.index, n.name) for n in origins])
        is_resizable = not (writer.is_specialized or builder.is_shape_specialized)
        if self._target.is_ours:
            usual = [
                _usual_shape(p, shape) if is_resizable else shape
                for p, shape in zip(signature.inputs, shapes, strict=True)
            ]
            expect_shapes(graph.model, _model_shapes(sources, usual))
        if is_resizable:
            written = [y.tensor for _, results in writer.calls for y in results]
            built = {builder.operand(y): y.shape for y in written if builder.knows_shape(y)}
            graph.serves = partial(_serves, shapes, is_open)
            graph.resize = partial(_resize, graph.model, sources, graph.serves, built)
        return graph


def _rewritten(
    writer: Writer, origins: Sequence[Node], outputs: Sequence[Value]
) -> tuple[Builder, list[Node]]:
    """For another library or a driver: the operations that the outputs need, and their nodes."""
    needed, live = set(outputs), []
    for (call, results), node in reversed(list(zip(writer.calls, origins, strict=True))):
        if not needed.isdisjoint(results):
            needed.update(call.sources)
            live.append((call, results, node))
    builder = Builder(writer.target, has_host=False)
    nodes: list[Node] = []
    refusals: dict[str, Node] = {}
    for call, results, node in reversed(live):
        try:
            if not all(y.has_shape for y in results) and not writer.target.is_ours:
                raise Declined("a shape that depends on data needs this package's NNAPI library")
            call.add_to(builder, results)
        except (Declined, NnapiError) as error:
            refusals.setdefault(str(error), node)
        nodes += [node] * (builder.operation_count - len(nodes))
    if refusals:
        raise ModelError("; ".join(f"{node}: {cause}" for cause, node in refusals.items()))
    return builder, nodes


def _usual_shape(port: TensorInfo, shape: Shape) -> Shape:
    """With 0 for each size that the file leaves open."""
    declared = port.shape or (None,) * len(shape)
    return tuple(size if size == given else 0 for size, given in zip(shape, declared, strict=True))


def _model_shapes(sources: Sequence[int | None], shapes: Sequence[Shape]) -> list[Shape]:
    return [(1,) if source is None else shapes[source] or (1,) for source in sources]


def _serves(built_for: Sequence[Shape], is_open: Sequence[bool], shapes: Sequence[Shape]) -> bool:
    return all(
        len(old) == len(new) and 0 not in (*old, *new) and (old == new or may_change)
        for old, new, may_change in zip(built_for, shapes, is_open, strict=True)
    )


def _resize(
    model: Model,
    sources: Sequence[int | None],
    serves: Callable[[Sequence[Shape]], bool],
    built: Mapping[Operand, Shape],
    shapes: Sequence[Shape],
) -> list[Shape | None] | None:
    """The model is right for other sizes while each tensor keeps its rank and its empty axes."""
    if not serves(shapes):
        return None
    inputs = list(zip(model.inputs, _model_shapes(sources, shapes), strict=True))
    try:
        found = infer_shapes(model, inputs, [*built, *model.outputs])
    except Declined:
        return None
    pairs = zip(found, built.values(), strict=False)
    fits = all(new is not None and [*map(bool, new)] == [*map(bool, old)] for new, old in pairs)
    return found[len(built) :] if fits else None
