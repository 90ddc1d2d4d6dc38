"""Spells out in TFLite's builtins what only circle has: four operators, and its forms of weights.

The compiler then finds the norms and the attention again, as it does in any converter's output.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnapi_shim.tflite.file.schemas import default_params
from nnapi_shim.tflite.model.codes import PRODUCTS
from nnapi_shim.tflite.model.constants import Dequantized
from nnapi_shim.tflite.model.graph import Node, Tensor, constant
from nnapi_shim.tflite.model.refusals import Unsupported

_INDEX_OPERANDS = {"GATHER": 1, "TRANSPOSE_CONV": 0}  # Integers, even if a file gives them a scale.
# What ONE's runtime takes an epsilon of 0 for.
_INSTANCE_EPSILON, _RMS_EPSILON = 1e-5, 1e-6
_GPT_NEOX = 0

_Operand = Tensor | list[int] | int | None  # Integers become an int32 constant.


class Spelling:
    """A subgraph's nodes in TFLite's terms. Each has the index of the one that it stands for."""

    def __init__(self, nodes: Sequence[Node], caches: Collection[Tensor]) -> None:
        """`caches` are the inputs that an operator may overwrite."""
        self.nodes: list[Node] = []
        self.overwritten: dict[Tensor, Tensor] = {}  # For each that one does, its new value.
        self._caches = caches
        for node in nodes:
            self._index, count = node.index, len(self.nodes)
            try:
                self._spell(node)
            except Unsupported as error:
                self.nodes[count:] = [replace(node, unreadable=str(error))]

    def add(self, name: str, *operands: _Operand, dtype: Any = None, **params: Any) -> Tensor:
        """Returns its result, which by default has the first operand's dtype."""
        first = operands[0]
        assert isinstance(first, Tensor)
        result = Tensor(np.dtype(dtype or first.dtype), ())
        self.write(name, operands, [result], **params)
        return result

    def write(
        self, name: str, operands: Sequence[_Operand], outputs: list[Tensor], **params: Any
    ) -> None:
        inputs = [_integers(x) if isinstance(x, list | int) else x for x in operands]
        self._spell(Node(self._index, name, inputs, outputs, default_params(name, **params)))

    def overwrite(self, cache: Tensor, value: Tensor) -> None:
        if cache not in self._caches or cache in self.overwritten:
            raise Unsupported("its caches must be inputs of the model that nothing else uses")
        self.overwritten[cache] = value

    def _spell(self, node: Node) -> None:
        if node.is_folded or node.custom_options is not None or node.defect:
            self.nodes.append(node)
        elif _needs_floats(node):
            self._in_float(node)
        elif spell := _OPERATORS.get(node.name) or _block_gather(node):
            if len(node.outputs) != 1:
                raise Unsupported(f"it has {len(node.outputs)} outputs")
            spell(self, node)
        else:
            self.nodes.append(node)

    def _in_float(self, node: Node) -> None:
        def real(x: Tensor | None) -> Tensor | None:
            if x is None or not _is_quantized(x):
                return x
            if x.is_constant:
                return Tensor(np.dtype(np.float32), x.shape, load=Dequantized(x), index=x.index)
            return self.add("DEQUANTIZE", x, dtype=np.float32)

        results = [
            Tensor(np.dtype(np.float32), y.shape) if _is_quantized(y) else y for y in node.outputs
        ]
        indices = _INDEX_OPERANDS.get(node.name)
        operands = [x if i == indices else real(x) for i, x in enumerate(node.operands)]
        self._spell(replace(node, operands=operands, outputs=results))
        for result, output in zip(results, node.outputs, strict=True):
            if result is not output:
                self.write("QUANTIZE", [result], [output])


def _integers(values: list[int] | int) -> Tensor:
    return constant(np.array(values, np.int32))


def _is_quantized(tensor: Tensor) -> bool:
    is_readable = not tensor.defect or tensor.block_scales is not None
    return is_readable and not tensor.is_float and bool(any(tensor.scales) or tensor.block_scales)


def _needs_floats(node: Node) -> bool:
    """Whether it is quantised in a way for which TFLite, and so we, have no integer kernel."""
    quantized = list(filter(_is_quantized, node.inputs + node.outputs))
    if node.name in _OPERATORS:
        return any(not tensor.is_constant or node.name != "ATTENTION" for tensor in quantized)
    x, weights = node.optional(2 if node.name == "TRANSPOSE_CONV" else 0), node.optional(1)
    if node.name in PRODUCTS and x and weights and weights.is_constant and weights in quantized:
        if weights.block_scales:
            return not (weights.packed_bits and x.is_float and node.name == "FULLY_CONNECTED")
        if x.dtype == np.uint8:
            return weights.dtype != np.uint8 or len(weights.scales) > 1
        return weights.dtype != np.int8 or any(weights.zero_points)
    if node.name == "GATHER" and x and x in quantized and x.is_constant:
        is_widened = len(x.scales) > 1 or any(y.is_float for y in node.outputs)
        return is_widened and not _block_gather(node)
    return node.name == "PRELU" and any(t.is_constant and len(t.scales) > 1 for t in quantized)


def _block_gather(node: Node) -> Callable[[Spelling, Node], None] | None:
    table = node.optional(0) if node.name == "GATHER" else None
    takes_rows = table and table.block_scales and not (node.params.axis or node.params.batch_dims)
    return _gather_rows if takes_rows else None


def _gather_rows(s: Spelling, node: Node) -> None:
    table, indices = node.required(0), node.required(1)
    lookups = s.add("CAST", s.add("RESHAPE", indices, [-1]), dtype=np.int32)
    rows = s.add("EMBEDDING_LOOKUP", lookups, table, dtype=np.float32)
    depth = list(table.shape[1:])
    if indices.rank:
        shape = s.add("CONCATENATION", s.add("SHAPE", indices, dtype=np.int32), depth)
    s.write("RESHAPE", [rows, shape if indices.rank else depth], node.outputs)


def _scaled(s: Spelling, x: Tensor, axes: list[int], epsilon: float) -> Tensor:
    """x over its root mean square."""
    mean_square = s.add("MEAN", s.add("MUL", x, x), axes, keep_dims=True)
    total = s.add("ADD", mean_square, constant(np.array([epsilon], x.dtype)))
    return s.add("MUL", x, s.add("RSQRT", total))


def _rms_norm(s: Spelling, node: Node) -> None:
    normal = _scaled(s, node.required(0), [-1], node.params.epsilon or _RMS_EPSILON)
    s.write("MUL", [normal, node.required(1)], node.outputs)


def _instance_norm(s: Spelling, node: Node) -> None:
    """Of [N, H, W, C] or [N, C, L]."""
    x, p = node.required(0), node.params
    if x.rank not in (3, 4):
        raise Unsupported(f"its input has rank {x.rank}, not 3 or 4")
    axes, column = ([1, 2], [-1]) if x.rank == 4 else ([2], [-1, 1])
    gamma, beta = (s.add("RESHAPE", node.required(i), column) for i in (1, 2))
    centered = s.add("SUB", x, s.add("MEAN", x, axes, keep_dims=True))
    scaled = s.add("MUL", _scaled(s, centered, axes, p.epsilon or _INSTANCE_EPSILON), gamma)
    activation = p.fused_activation_function
    s.write("ADD", [scaled, beta], node.outputs, fused_activation_function=activation)


def _rotation_terms(s: Spelling, x: Tensor, sin: Tensor, cos: Tensor) -> list[Tensor]:
    first, second = halves = [Tensor(x.dtype, ()) for _ in range(2)]
    s.write("SPLIT", [-1, x], halves, num_splits=2)
    turned = s.add("CONCATENATION", s.add("NEG", second), first, axis=-1)
    return [s.add("MUL", x, cos), s.add("MUL", turned, sin)]


def _rope(s: Spelling, node: Node) -> None:
    if node.params.mode != _GPT_NEOX:
        raise Unsupported("only its mode GPT_NEOX is defined")
    s.write("ADD", _rotation_terms(s, *map(node.required, range(3))), node.outputs)


def _attention(s: Spelling, node: Node) -> None:
    """One step of decoding. The caches are [1, T, heads, depth]."""
    x, wq, wk, wv, wo, cos, sin, mask, keys, values, position = map(node.required, range(11))
    if keys.rank != 4 or 0 in keys.shape:
        raise Unsupported(f"its cache has the shape {keys.shape}")
    heads, depth = keys.shape[2:]

    def project(weights: Tensor) -> Tensor:
        return s.add("RESHAPE", s.add("FULLY_CONNECTED", x, weights, None), [1, 1, heads, depth])

    def rotate(y: Tensor) -> Tensor:
        return s.add("ADD", *_rotation_terms(s, y, sin, cos))

    def by_head(y: Tensor) -> Tensor:
        return s.add("TRANSPOSE", y, [0, 2, 1, 3])

    step = s.add("CAST", s.add("RESHAPE", position, [1]), dtype=np.int32)
    start = s.add("CONCATENATION", _integers([0]), step, [0, 0])
    for cache, entry in ((keys, rotate(project(wk))), (values, project(wv))):
        s.overwrite(cache, s.add("DYNAMIC_UPDATE_SLICE", cache, entry, start))
    k, v = by_head(s.overwritten[keys]), by_head(s.overwritten[values])
    scores = s.add("BATCH_MATMUL", by_head(rotate(project(wq))), k, adj_y=True)
    scores = s.add("MUL", scores, constant(np.array([depth**-0.5], x.dtype)))
    weighted = s.add("BATCH_MATMUL", s.add("SOFTMAX", s.add("ADD", scores, mask), beta=1.0), v)
    rows = s.add("RESHAPE", weighted, [1, 1, heads * depth])
    s.write("FULLY_CONNECTED", [rows, wo, None], node.outputs, keep_num_dims=True)


_OPERATORS: dict[str, Callable[[Spelling, Node], None]] = {
    "ATTENTION": _attention,
    "INSTANCE_NORM": _instance_norm,
    "RMS_NORM": _rms_norm,
    "ROPE": _rope,
}
