"""What a lowering rule writes its canonical nodes with."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim._families import Registry
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array, Element, Graph, Node, Origin, Shape, Tensor, TensorType, derive
from nnapi_shim.graph.strides import strided_view
from nnapi_shim.graph.types import plain_type
from nnapi_shim.numerics import quantization
from nnapi_shim.ops import Call, Operator
from nnapi_shim.ops.defs.windows import TO_NCHW, TO_NHWC
from nnapi_shim.ops.schema.operand_types import undeclared
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.elementwise import Lut, every_value
from nnapi_shim.primitives.storage import Broadcast, Convert, Move, Reshape, Slice, Transpose

# A rule sees operands of their working types. What it returns is reshaped and converted to the
# outputs' types, so it may answer in float32 for a quantised output.
Lowering = Callable[["Builder", Call], Tensor | Sequence[Tensor]]
# Why a rule cannot take a node, judged by types alone. None if it can.
Objection = Callable[[Node[Operator]], str | None]
_L = TypeVar("_L", bound=Lowering)


class Rule(NamedTuple):
    lower: Lowering
    declines: Objection


RULES: Registry[OperationCode, Rule] = Registry(
    "nnapi_shim.compiler.lowering",
    "convolution",
    "movement",
    "elementwise",
    "reduction",
    "image",
    "recurrent",
)


def lowers(*codes: OperationCode, declines: Objection = lambda node: None) -> Callable[[_L], _L]:
    """Registers the function that lowers these operations."""

    def register(lower: _L) -> _L:
        for code in codes:
            RULES.declare(code, Rule(lower, declines))
        return lower

    return register


def working_type(stored: TensorType) -> TensorType:
    """The type that stands for `stored` inside a canonical graph."""
    type = undeclared(stored)
    if type.element is Element.FLOAT16:
        return plain_type(Element.FLOAT32, type.dims)
    return type if type.element is Element.INT8 else quantization.as_int8(type) or type


def _strided(x: Tensor, shape: Shape, strides: Shape, offset: int) -> Array:
    return strided_view(x.array, shape, strides, offset).copy()


def _are_empty(types: Sequence[TensorType]) -> bool:
    return bool(types) and 0 in (types[0].dims or ()) and all(0 in (t.dims or ()) for t in types)


class Builder:
    """Appends canonical nodes. Changes of storage are applied to constants at once."""

    source_node: Node[Operator]  # The one being lowered.

    def __init__(self, subgraph: Callable[..., Graph[Primitive]]) -> None:
        self.nodes: list[Node[Primitive]] = []
        self.origin = Origin()
        self.subgraph = subgraph  # Lowers a model that an operation calls.
        self.bodies: dict[Graph[Operator], Graph[Primitive]] = {}  # Of composites, as lowered.

    @property
    def source(self) -> Call:
        """The call being lowered, with its operands as the caller typed them."""
        return Call(self.source_node)

    def add_many(
        self, op: Primitive, inputs: Sequence[Tensor], like: Sequence[TensorType] = ()
    ) -> tuple[Tensor, ...]:
        """`like` gives what the inputs do not decide of the outputs' types, and may lack shapes."""
        types = like if _are_empty(like) else op.output_types(inputs, like)
        if _are_empty(types):
            return tuple(Tensor(t, np.zeros(t.shape, t.dtype)) for t in types)
        self.nodes.append(Node(op, tuple(inputs), tuple(map(Tensor, types)), self.origin))
        return self.nodes[-1].outputs

    def add(
        self, op: Primitive, inputs: Sequence[Tensor], like: TensorType | None = None
    ) -> Tensor:
        return self.add_many(op, inputs, [] if like is None else [like])[0]

    def retype(self, x: Tensor, to: TensorType) -> Tensor:
        """The same bytes, read as another type."""
        if x.type == to:
            return x
        if x.is_constant:
            return x.with_type(to)
        return self.add(Reshape(), [x], to)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x if x.shape == shape else self.retype(x, x.type.with_shape(tuple(shape)))

    def _move(self, op: Move, x: Tensor) -> Tensor:
        shape, copy = op.result_shape(x.shape), op.strided(x.shape)
        if copy.is_reshape(x.size, shape):
            return self.reshape(x, shape)
        if x.is_constant and math.prod(shape) <= x.size:
            return derive(x.type.with_shape(shape), _strided, x, shape, copy.strides, copy.offset)
        return self.add(op, [x])

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        return self._move(Transpose(tuple(order)), x)

    def slice(self, x: Tensor, indices: Iterable[range]) -> Tensor:
        return self._move(Slice(tuple(indices)), x)

    def broadcast(self, x: Tensor, shape: Shape) -> Tensor:
        return self._move(Broadcast(shape), x)

    def truncate(self, x: Tensor, shape: Shape) -> Tensor:
        """As many of the first elements of `x` as fill this shape."""
        if (size := math.prod(shape)) < x.size:
            x = self.slice(self.reshape(x, (x.size,)), [range(size)])
        return self.reshape(x, shape)

    def to_nhwc(self, x: Tensor, nchw: bool) -> Tensor:
        return self.transpose(x, TO_NHWC) if nchw else x

    def from_nhwc(self, x: Tensor, nchw: bool) -> Tensor:
        return self.transpose(x, TO_NCHW) if nchw else x

    def convert(self, x: Tensor, like: TensorType) -> Tensor:
        """The same real numbers, stored as `like` stores them. The shape stays that of `x`."""
        if x.type is like:
            return x
        to = like.with_shape(x.shape)
        same_scale = not to.is_quantized or x.type.quantization == to.quantization
        if x.element is to.element and same_scale:
            return self.retype(x, to)
        if x.is_constant:
            return quantization.converted(x, to)
        if x.type.is_quantized and to.is_quantized and not quantization.is_sign_flip(x.type, to):
            values = every_value(x.type)
            return self.add(Lut(), [x, quantization.converted(values, to.with_shape(values.shape))])
        return self.add(Convert(), [x], to)

    def real(self, x: Tensor) -> Tensor:
        """`x` as float32 if it is quantised, else itself."""
        return self.convert(x, TensorType(Element.FLOAT32)) if x.type.is_quantized else x
