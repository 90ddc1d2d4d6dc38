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
    def __init__(self, content: memoryview, path: Path | None, target: Target) -> None:
        self._model, self._target = read_model(content, path), target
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
        inputs = list(map(_input, signature.inputs, shapes, map(settings.get, range(len(shapes)))))
        writer, translation = Writer(self._target), Translation(self._model.functions)
        with writer.writing():
            results = translation.run(self._model.graph, inputs)
            named = dict(zip(self._model.graph.outputs, results, strict=True))
            outputs = list(map(writer.admit, named.values()))
        for port, y in zip(signature.outputs, outputs, strict=True):
            if y.dtype != port.dtype:
                raise ModelError(f"output {port.name!r} is {y.dtype}, not {port.dtype}")

        builder, origins = writer.builder, translation.operation_origins
        if writer.is_standard:
            builder, origins = _rewritten(writer, translation.origins, outputs)
        graph = _finished(builder, inputs, outputs)
        graph.nodes = [(node.index, node.name) for node in origins]
        is_resizable = not (writer.is_specialized or builder.is_shape_specialized)
        if self._target.is_ours:
            usual = list(map(_usual_shape, signature.inputs, shapes)) if is_resizable else shapes
            expect_shapes(graph.model, _model_shapes(graph.sources, usual))
        if is_resizable:
            written = [y.tensor for _, results in writer.calls for y in results]
            built = {builder.operand(y): y.shape for y in written if builder.knows_shape(y)}
            graph.serves = partial(_serves, shapes)
            graph.resize = partial(_resize, graph.model, graph.sources, graph.serves, built)
        return graph


def _input(port: TensorInfo, shape: Shape, setting: Array | None) -> Value:
    if setting is not None:
        return const(setting)
    is_open = port.shape != shape
    return Value(Tensor(port.dtype, shape), is_open=is_open, varies=is_open)


def _finished(builder: Builder, inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
    results = [y.tensor for y in outputs]
    for tensor in results:  # One may be an input that nothing has read.
        builder.operand(tensor)
    if not builder.inputs:  # NNAPI wants at least one.
        builder.require_input(Tensor(np.dtype(np.float32), (1,)))
    builder.finish(results)
    positions = {x.tensor: index for index, x in enumerate(inputs)}
    shapes = [y.shape if builder.knows_shape(y) else None for y in results]
    return Graph(list(map(positions.get, builder.inputs)), shapes, model=builder.model)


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


def _model_shapes(sources: Sequence[object], shapes: Sequence[Shape]) -> list[Shape]:
    return [shapes[source] or (1,) if isinstance(source, int) else (1,) for source in sources]


def _serves(built_for: Sequence[Shape], shapes: Sequence[Shape]) -> bool:
    """Of shapes that `check_shapes` has passed."""
    pairs = zip(built_for, shapes, strict=True)
    return all(len(old) == len(new) and 0 not in (*old, *new) for old, new in pairs)


def _resize(
    model: Model,
    sources: Sequence[object],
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
