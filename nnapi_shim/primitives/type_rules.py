"""What the primitives' type rules are written with."""

import math
from collections.abc import Sequence

from nnapi_shim.graph import Element, Shape, Tensor, TensorType
from nnapi_shim.graph.strides import broadcast_shapes

Inputs = Sequence[Tensor]
Types = Sequence[TensorType]


class TypeRuleError(TypeError):
    """A node's operands do not suit its primitive. The compiler is at fault, never the model."""


def require(condition: object, cause: str) -> None:
    if not condition:
        raise TypeRuleError(cause)


def expect(
    x: Tensor | TensorType, *elements: Element, shape: Shape | None = None, rank: int | None = None
) -> None:
    """That it has one of the elements, if any are given, and the shape or rank. ABSENT passes."""
    if isinstance(x, Tensor):
        if x.omitted:
            return
        x = x.type
    if elements and x.element not in elements:
        raise TypeRuleError(f"{x} is not {' or '.join(each.name.lower() for each in elements)}")
    if shape not in (None, x.dims) or (rank is not None and rank != len(x.shape)):
        raise TypeRuleError(f"{x} should have the {f'shape {shape}' if shape else f'{rank=}'}")


def require_alike(a: TensorType, b: TensorType) -> None:
    """That they differ in shape at most."""
    if a.element is not b.element or a.quantization != b.quantization:
        raise TypeRuleError(f"{a} is not stored as {b} is")


def broadcast(inputs: Inputs, like: TensorType) -> TensorType:
    """`like`, with the shape that the inputs broadcast to. It may leave out leading ones."""
    shapes = {x.shape for x in inputs}
    try:
        shape = shapes.pop() if len(shapes) == 1 else broadcast_shapes(*shapes)
    except ValueError as error:
        raise TypeRuleError(str(error)) from None
    fits = like.dims is not None and (1,) * (len(shape) - len(like.dims)) + like.dims == shape
    return like if fits else like.with_shape(shape)


def reshaped(x: Tensor, like: TensorType) -> TensorType:
    """`like`, which has as many elements as x. Without a shape it takes that of x."""
    result = like if like.has_shape else like.with_shape(x.shape)
    require(math.prod(result.shape) == x.size, "the result has another size than the input")
    return result
