"""The trained part of a model, in float32 and with its weights as inputs, as a canonical graph.

It is built through the mappings and the C API, as any model is.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnapi_shim import abi, graph
from nnapi_shim._frontend import ModelError, Shape
from nnapi_shim.compiler.lowering import declines, lower
from nnapi_shim.compiler.specialize import DataDependentError, specialize
from nnapi_shim.primitives import Primitive
from nnapi_shim.tflite.file.schemas import default_params
from nnapi_shim.tflite.library.target import own_target
from nnapi_shim.tflite.mapping.builtins.table import Activation
from nnapi_shim.tflite.mapping.reasons import NodesDeclined
from nnapi_shim.tflite.mapping.translation import Translation
from nnapi_shim.tflite.model.constants import Dequantized
from nnapi_shim.tflite.model.graph import Array, Node, Tensor, constant
from nnapi_shim.train.endings import Ending, find_ending
from nnapi_shim.train.network import Parts, needed_for
from nnapi_shim.train.weights import bias_of, is_quantized, real_constants
from nnapi_shim.train.whitening import Whitening

_FLOAT = np.dtype(np.float32)


class Lowered(NamedTuple):
    graph: graph.Graph[Primitive]  # Its inputs are the weights and then the features.
    model: object  # Holds the constants.


def _implied_activation(node: Node) -> Activation:
    """Converters drop a RELU or a RELU6 where the result's quantisation does the same."""
    y = node.outputs[0]
    if y.dtype.itemsize > 1 or not y.scale or y.zero_point != np.iinfo(y.dtype).min:
        return Activation.NONE
    return Activation.RELU6 if abs(255 * y.scale - 6) < y.scale else Activation.RELU


class TrainedPart:
    """For the shapes that the file's tensors have now."""

    def __init__(
        self, parts: Parts, weights: Sequence[Tensor], classifier: Node | None, target_shape: Shape
    ) -> None:
        """`classifier` is the node of a new one. `target_shape` is the output's for one example."""
        self._output, self._target_shape = parts.output, target_shape
        self._nodes: list[Node] = []
        self._weights = {weight.index: Tensor(_FLOAT, weight.shape) for weight in weights}
        self._features = list(map(copy, parts.features))
        self._twins = dict(zip(parts.features, self._features, strict=True))
        self._classifier: Node | None = None  # The twin of that node.
        self._forward: tuple[Whitening | None, Lowered, Ending] | None = None
        for feature in parts.features:
            if is_quantized(feature) or feature.dtype == np.float16:
                name = "CAST" if feature.is_float else "DEQUANTIZE"
                stored, self._twins[feature] = self._twins[feature], Tensor(_FLOAT, feature.shape)
                self._nodes.append(_node(-1, name, [stored], self._twins[feature]))
        for node in parts.trained:
            self._add(node, is_new=node is classifier)

    def forward(self, whitening: Whitening | None) -> tuple[Lowered, Ending]:
        """The graph of the model's output, and what that is."""
        if self._forward is None or self._forward[0] is not whitening:
            lowered = self.lowered([self._output], whitening)
            self._forward = whitening, lowered, find_ending(lowered.graph, self._target_shape)
        return self._forward[1:]

    def lowered(self, outputs: Sequence[Tensor], whitening: Whitening | None) -> Lowered:
        """`outputs` are tensors of the file."""
        results = [self._twins[y] for y in outputs]
        nodes = [each for node in self._nodes for each in self._whitened(node, whitening)]
        inputs = [*self._weights.values(), *self._features]
        try:
            translation = Translation(
                needed_for(nodes, results), results, own_target(), inputs=inputs, has_host=False
            )
        except NodesDeclined as declined:
            node, reason = next(iter(declined.reasons.items()))
            label = f"{node.name} (node {node.index}): "
            raise ModelError(f"cannot train {label}{reason.removeprefix(label)}") from None
        source = abi.graph_of(translation.model._handle)
        shaped = list(map(graph.Tensor.with_shape, source.inputs, translation.input_shapes))
        try:
            specialized = specialize(source, shaped)
        except DataDependentError as error:
            raise ModelError(f"cannot train {error}: its shape depends on data") from None
        for operation in specialized.nodes:
            if objection := declines(operation):
                raise ModelError(f"cannot train {operation.origin}: {objection}")
        return Lowered(lower(specialized), translation.model)

    def _add(self, node: Node, *, is_new: bool) -> None:
        if node.name == "SHAPE":
            (x,), (y,) = node.inputs, node.outputs
            self._twins[y] = constant(np.array(x.shape, y.dtype))
            return
        reals = real_constants(node)
        operands = [x and self._operand(x, is_real=x in reals) for x in node.operands]
        if (bias := bias_of(node)) and bias.rank != 1:  # The mapping flattens only a constant.
            position, flat = node.operands.index(bias), Tensor(_FLOAT, ())
            given = [self._operand(bias, is_real=True), constant(np.array([-1], np.int32))]
            self._nodes.append(_node(node.index, "RESHAPE", given, flat))
            operands[position] = flat
        if node.name in ("DEQUANTIZE", "QUANTIZE") and operands[0] and operands[0].is_float:
            self._twins[node.outputs[0]] = operands[0]
            return
        for y in node.outputs:
            self._twins[y] = Tensor(_FLOAT, y.shape) if y.is_float or is_quantized(y) else copy(y)
        params = copy(node.params)
        is_linear = getattr(params, "fused_activation_function", None) == Activation.NONE
        if is_linear and not is_new and node.name != "CONCATENATION":
            params.fused_activation_function = _implied_activation(node)
        outputs = [self._twins[y] for y in node.outputs]
        self._nodes.append(replace(node, operands=operands, outputs=outputs, params=params))
        self._classifier = self._nodes[-1] if is_new else self._classifier

    def _operand(self, x: Tensor, *, is_real: bool) -> Tensor:
        if x.is_constant and x.index in self._weights:
            return self._weights[x.index]
        if x.is_constant and is_real and x.dtype != _FLOAT:
            return self._twins.setdefault(x, Tensor(_FLOAT, x.shape, load=Dequantized(x)))
        return x if x.is_constant else self._twins[x]

    def _whitened(self, node: Node, whitening: Whitening | None) -> list[Node]:
        if whitening is None or node is not self._classifier:
            return [node]
        nodes: list[Node] = []

        def add(name: str, x: Tensor, y: Tensor | Array) -> Tensor:
            operands = [x, y if isinstance(y, Tensor) else constant(y)]
            nodes.append(_node(node.index, name, operands, Tensor(_FLOAT, ())))
            return nodes[-1].outputs[0]

        x, (mean, gain, damping) = node.required(0), whitening
        rows = add("RESHAPE", x, np.array([-1, len(gain)], np.int32))
        rows = add("MUL", add("SUB", rows, mean), gain)
        if len(damping):
            lengths = add("FULLY_CONNECTED", rows, damping)
            rows = add("SUB", rows, add("FULLY_CONNECTED", lengths, damping.T.copy()))
        x = add("RESHAPE", rows, np.array(x.shape, np.int32))
        return [*nodes, replace(node, operands=[x, *node.operands[1:]])]


def _node(index: int, name: str, operands: Sequence[Tensor], result: Tensor) -> Node:
    return Node(index, name, [*operands], [result], default_params(name))
