"""Which of a model's constants are trained."""

import math
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

import numpy as np

from nnapi_shim._frontend import ModelError
from nnapi_shim.tflite.file.reader import FileSubgraph
from nnapi_shim.tflite.model.constants import Dequantized
from nnapi_shim.tflite.model.graph import Array, Node, Tensor

Trainable = str | int | Collection[str] | Collection[int]

# The positions of an op's weights.
LAYERS = {
    "BATCH_MATMUL": (0, 1),
    "CONV_2D": (1, 2),
    "CONV_3D": (1, 2),
    "CONV_3D_TRANSPOSE": (1, 3),
    "Convolution2DTransposeBias": (1, 2),
    "DEPTHWISE_CONV_2D": (1, 2),
    "EMBEDDING_LOOKUP": (1,),
    "FULLY_CONNECTED": (1, 2),
    "GATHER": (0,),
    "PRELU": (1,),
    "TRANSPOSE_CONV": (1, 3),
}
# A vector here is a bias or a norm's gain. A scalar is a setting, such as an epsilon, and a larger
# table may be a mask or hold positions, so those are trained only by name.
_TAKE_VECTORS = ("ADD", "MUL", "STABLEHLO_COMPOSITE", "SUB")
_PRODUCTS = LAYERS.keys() - {"EMBEDDING_LOOKUP", "GATHER", "PRELU"}
_REARRANGING = ("CAST", "EXPAND_DIMS", "RESHAPE", "SQUEEZE", "TRANSPOSE")


def is_quantized(tensor: Tensor) -> bool:
    return not tensor.is_float and bool(any(tensor.scales) or tensor.block_scales)


def real_values(constant: Tensor) -> Array:
    """A new float32 array."""
    return Dequantized(constant)()


def bias_of(node: Node) -> Tensor | None:
    has_one = node.name in _PRODUCTS and node.name != "BATCH_MATMUL"
    return node.optional(LAYERS[node.name][1]) if has_one else None


def _holds_reals(x: Tensor, node: Node) -> bool:
    """Some files give a scale to indices too. Wide integers stand for reals only as a bias."""
    is_narrow = x.dtype.itemsize <= 2
    return x.is_float or (is_quantized(x) and (is_narrow or x is bias_of(node)))


def real_constants(node: Node) -> list[Tensor]:
    return [x for x in node.inputs if x.is_constant and _holds_reals(x, node)]


def no_gradient(node: Node) -> ModelError:
    return ModelError(
        f"{node.name} (node {node.index}) has no gradient; train only the ops after it"
    )


def _hides_layers(node: Node) -> bool:
    """Whether it is a recurrent layer, as one op or as a loop."""
    if node.name == "WHILE":
        return any(each.name in _PRODUCTS for body in node.bodies for each in body.nodes)
    return any(x.is_variable for x in node.inputs) and bool(real_constants(node))


def _layer_weights(nodes: Sequence[Node]) -> Iterator[tuple[Node, Tensor]]:
    """With the node that applies each, which may read it through a RESHAPE or the like."""
    sources: dict[Tensor, Tensor] = {}
    for node in nodes:
        sources |= {x: x for x in real_constants(node) if x.index >= 0}
        if node.name in _REARRANGING and node.inputs[0] in sources:
            sources[node.outputs[0]] = sources[node.inputs[0]]
        for position, x in enumerate(node.operands):
            if x is None or (weight := sources.get(x)) is None:
                continue
            is_vector = 1 < math.prod(weight.shape) == max(weight.shape, default=1)
            if position in LAYERS.get(node.name, ()) or (
                node.name in _TAKE_VECTORS and is_vector and np.isfinite(weight.value).all()
            ):
                yield node, weight


def _of_nodes(nodes: Sequence[Node], indices: Collection[object]) -> list[Tensor]:
    """A weight that another op uses too stays as it is, or that op would not be frozen."""
    for node in reversed(nodes):
        if node.index in indices and _hides_layers(node):
            raise no_gradient(node)
    found = list(_layer_weights(nodes))
    frozen = {weight.index for node, weight in found if node.index not in indices}
    return [weight for _, weight in found if weight.index not in frozen]


def _named(
    subgraph: FileSubgraph, nodes: Sequence[Node], patterns: Collection[str]
) -> list[Tensor]:
    names = {x: subgraph.name_of(x) for n in nodes for x in real_constants(n) if x.index >= 0}
    chosen = set()
    for pattern in patterns:
        exact = {x for x, name in names.items() if name == pattern}
        if not (found := exact or {x for x, name in names.items() if fnmatchcase(name, pattern)}):
            raise ModelError(f"the output depends on no weights named {pattern!r}")
        chosen |= found
    return [x for x in names if x in chosen]


def choose(subgraph: FileSubgraph, nodes: Sequence[Node], trainable: Trainable) -> list[Tensor]:
    """`nodes` are those that the output depends on. A weight may be listed more than once."""
    if isinstance(trainable, int | np.integer):
        if trainable < 1:
            raise ModelError(f"the number of ops to train must be 1 or more, not {trainable}")
        return _of_nodes(nodes, set(sorted({node.index for node in nodes})[-trainable:]))
    if trainable == "all":
        return _of_nodes(nodes, {node.index for node in nodes})
    items = [trainable] if isinstance(trainable, str) else list(trainable)
    names = [item for item in items if isinstance(item, str)]
    return _named(subgraph, nodes, names) + _of_nodes(nodes, set(items))


def users(nodes: Sequence[Node], weights: Collection[int]) -> list[int]:
    """The indices of the nodes that read the tensors with these indices."""
    return sorted({node.index for node in nodes if any(x.index in weights for x in node.inputs)})
