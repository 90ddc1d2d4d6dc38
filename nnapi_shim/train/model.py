"""Opening a model to train: its file, any new classifier, and the weights that are to change."""

from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nnapi_shim import graph
from nnapi_shim._frontend import ModelError
from nnapi_shim._printable import printable
from nnapi_shim.session.bundle import open_bundle
from nnapi_shim.session.engine import naming_file
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.tflite.model.graph import Node, Tensor
from nnapi_shim.toolkit.data.labels import read_labels
from nnapi_shim.toolkit.data.metadata import packed_labels
from nnapi_shim.train.export import check, with_classifier
from nnapi_shim.train.gradients import NoGradientError
from nnapi_shim.train.network import Network
from nnapi_shim.train.weights import LAYERS, Trainable, choose

_ROUNDED_TOGETHER = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


class NewClassifier(NamedTuple):
    node: Node
    weights: list[Tensor]  # The matrix or filter, and then the bias if it has one.
    depth_axis: int
    classes: int
    early_features: int

    @property
    def depth(self) -> int:
        return self.weights[0].shape[self.depth_axis]

    @property
    def fan_in(self) -> int:
        """The features behind one score. A wide filter has more than its depth."""
        return self.weights[0].value.size // self.classes


class Model(NamedTuple):
    file: ModelFile  # With the new classifier.
    network: Network
    classifier: NewClassifier | None
    weights: list[Tensor]  # Those to train, of which the classifier's come first.
    integer_layers: list[Node]  # Those whose trained matrix or filter is stored as integers.

    @property
    def labels(self) -> list[str]:
        """Those of the trained output that are packed in the file, if they can be read."""
        for each in packed_labels(self.file.content, self.network.subgraph.index):
            if each.output == self.network.output_position:
                with suppress(ValueError):
                    return [name for _, name in sorted(read_labels(each.content).items())]
        return []

    @property
    def trains_only_classifier(self) -> bool:
        return self.classifier is not None and self.classifier.weights == self.weights


def naming(file: ModelFile) -> AbstractContextManager[None]:
    """Training also meets the compiler's own errors."""
    return naming_file(file.name, graph.ModelError, graph.ExecutionError, NoGradientError)


def read_model(given: Path | bytes) -> ModelFile:
    """A copy, since the file may be written over while its model trains."""
    bundle = open_bundle(given)
    if bundle.is_wired:
        raise ModelError(printable(f"{bundle.name} holds several models; name the one to train"))
    (file,) = bundle.models
    if file.format == "onnx":
        raise ModelError(printable(f"{file.name} is ONNX; only .tflite and circle models train"))
    is_private = isinstance(file.content.obj, bytes)
    return file if is_private else replace(file, content=memoryview(bytes(file.content)))


def open_model(
    file: ModelFile,
    classes: int | None,
    trainable: Trainable | None,
    signature: str | None,
    output: str | int | None,
) -> Model:
    network, classifier, weights = Network(file.content, signature, output), None, []
    if classes is not None:
        position = None if output is None else network.output_position
        content, found = with_classifier(
            file.content, network.subgraph.index, classes, position, looks_back=trainable is None
        )
        file = replace(file, content=memoryview(content))
        network = Network(file.content, signature, found.output)
        node = next(n for n in network.nodes if n.index == found.node and n.name in LAYERS)
        own = [network.subgraph.tensor(i) for i in (found.weights, found.bias) if i is not None]
        classifier = NewClassifier(node, own, found.depth_axis, classes, found.early_features)
        weights = own.copy()
    if trainable is not None or classifier is None:
        weights += choose(
            network.subgraph, network.nodes, "all" if trainable is None else trainable
        )
    if not weights:
        where = f"its last {trainable} ops" if isinstance(trainable, int) else "it"
        raise ModelError(f"there are no weights to train in {where}")
    distinct: dict[int, Tensor] = {}
    for weight in weights:
        distinct.setdefault(weight.index, weight)
    rounded = check(file.content, network.subgraph.index, distinct)  # `save` would refuse too late.
    layers = [
        node
        for node in network.nodes
        if node.name in _ROUNDED_TOGETHER and node.inputs[1].index in rounded
        if not node.inputs[0].is_constant
    ]
    return Model(file, network, classifier, list(distinct.values()), layers)
