"""Writing a trained model back into its file. Tensors keep their indices."""

from collections.abc import Collection, Mapping, Sequence

from nnapi_shim._frontend import Array
from nnapi_shim.toolkit.data.photos import Scaling
from nnapi_shim.toolkit.editing import type_name
from nnapi_shim.train.export import metadata, settings
from nnapi_shim.train.export.classifier import Classifier, replace_classifier
from nnapi_shim.train.export.document import Document
from nnapi_shim.train.export.early_features import drop_unused_early_features
from nnapi_shim.train.export.quantization import LIMITS
from nnapi_shim.train.export.ranges import Range
from nnapi_shim.train.export.rounding import Patches
from nnapi_shim.train.export.settings import Settings
from nnapi_shim.train.export.sharing import find_copies
from nnapi_shim.train.export.weights import plain_constant, store_weights

__all__ = [
    "Classifier",
    "Patches",
    "Range",
    "Settings",
    "check",
    "trained",
    "with_classifier",
]


def check(content: bytes | memoryview, subgraph: int, weights: Collection[int]) -> set[int]:
    """Raises now the ModelError that `trained` would for this file, whatever the values.

    Returns those of the weights that will be rounded to a few bits.
    """
    document = Document(content, subgraph)
    metadata.files_named(document)
    find_copies(document, weights)
    stored = {index: document.tensors[plain_constant(document, index)] for index in weights}
    return {index for index, tensor in stored.items() if type_name(tensor) in LIMITS}


def with_classifier(
    content: bytes | memoryview,
    subgraph: int,
    classes: int,
    output: int | None = None,
    *,
    looks_back: bool = False,
) -> tuple[bytes, Classifier]:
    """The file with a last layer of zeros for so many classes, and without the old labels.

    With `looks_back` it also reads features of earlier stages, where the network has any.
    """
    document = Document(content, subgraph)
    classifier = replace_classifier(document, classes, output, looks_back)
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
    patches: Mapping[int, Patches] | None = None,
) -> bytes:
    """The file with these real values for its constants, and these ranges for what follows them.

    `labels` are of that `output`, and `scaling` is how the first input takes a picture. Weights
    that have no `patches` are rounded to the nearest.
    """
    document = Document(content, subgraph)
    copies = find_copies(document, weights)
    stored = store_weights(document, weights, ranges, patches)
    for each in copies:
        each.become(document.tensors[stored[each.original]])
    operators = list(document.operators)  # As `training` numbers them.
    drop_unused_early_features(document, stored.values())
    if labels:
        metadata.set_labels(document, output, labels)
    if scaling:
        metadata.set_scaling(document, 0, scaling)
    if training and document.is_circle:
        ops = (document.operators.index(operators[n]) for n in training.trainable_ops)
        settings.set_settings(document, training._replace(trainable_ops=tuple(ops)))
    return document.content()
