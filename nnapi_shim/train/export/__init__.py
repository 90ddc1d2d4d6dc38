"""Writing a trained model back into its file. Nodes and tensors keep their indices."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nnapi_shim._frontend import Array
from nnapi_shim.toolkit.data.photos import Scaling
from nnapi_shim.toolkit.files import replace_files
from nnapi_shim.train.export import metadata, settings
from nnapi_shim.train.export.classifier import Classifier, replace_classifier
from nnapi_shim.train.export.document import Document
from nnapi_shim.train.export.ranges import Range
from nnapi_shim.train.export.settings import Settings
from nnapi_shim.train.export.sharing import shared_weights
from nnapi_shim.train.export.weights import plain_constant, store_weights

__all__ = ["Classifier", "Settings", "check", "trained", "with_classifier", "write"]


def check(content: bytes | memoryview, subgraph: int, weights: Iterable[int]) -> None:
    """Raises now the ModelError that `trained` would for this file, whatever the values."""
    document = Document(content, subgraph)
    metadata.files_named(document)
    for index in weights:
        plain_constant(document, index)


def with_classifier(
    content: bytes | memoryview, subgraph: int, classes: int, output: int | None = None
) -> tuple[bytes, Classifier]:
    """The file with a last layer of zeros for so many classes, and without the old labels."""
    document = Document(content, subgraph)
    classifier = replace_classifier(document, classes, output)
    for position in classifier.outputs:
        metadata.set_labels(document, position, ())
    return document.content(), classifier


def trained(
    content: bytes | memoryview,
    subgraph: int,
    weights: Mapping[int, Array],
    ranges: Mapping[int, Range],
    labels: Sequence[str] | None = None,
    training: Settings | None = None,
    *,
    output: int = 0,
    scaling: Scaling | None = None,
) -> bytes:
    """The file with these real values for its constants, and these ranges for what follows them.

    `labels` are of that `output`, and `scaling` is how the first input takes a picture.
    """
    document = Document(content, subgraph)
    for other, shared in list(shared_weights(document, weights)):
        store_weights(other, shared, {})
    store_weights(document, weights, ranges)
    if labels:
        metadata.set_labels(document, output, labels)
    if scaling:
        metadata.set_scaling(document, 0, scaling)
    if training and document.is_circle:
        settings.set_settings(document, training)
    return document.content()


def write(path: Path, content: bytes) -> None:
    """Whole or not at all. Whoever has the old file mapped keeps seeing it."""
    replace_files({path: content})
