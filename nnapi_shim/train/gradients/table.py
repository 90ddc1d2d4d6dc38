"""The table of gradient rules, and why some primitives have none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from nnapi_shim._families import Registry
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.graph import Node
from nnapi_shim.primitives import Primitive, control, detection, fixed_point, gradients, padding
from nnapi_shim.primitives.attention import Attention
from nnapi_shim.primitives.convolution import TransposedDepthwiseConv
from nnapi_shim.primitives.elementwise import Lut
from nnapi_shim.primitives.fourier import Fourier
from nnapi_shim.primitives.indexing import NonZero, RavelIndex, ReversedPrefixes, Search, TopK
from nnapi_shim.primitives.recurrent import Gates, Recurrence, Svdf
from nnapi_shim.primitives.reduction import ArgReduce, Int16Softmax
from nnapi_shim.primitives.region import Region
from nnapi_shim.train.gradients.terms import Term

Op = TypeVar("Op", bound=Primitive)


class Site(Generic[Op]):
    """A forward node as its rule sees it."""

    def __init__(self, b: Builder, node: Node[Op], dy: Term) -> None:
        self.b, self.node, self.op = b, node, node.op
        self.y = Term(b, node.output)
        self.dy = dy  # It has passed back through the node's clamp already.

    def input(self, position: int = 0) -> Term:
        """Quantised weights come as real numbers."""
        return Term(self.b, self.b.real(self.node.inputs[position]))


# Gives the gradient of the input at a position, in any shape of its size, or None if it is zero.
Rule = Callable[[Site[Op], int], Term | None]

RULES: Registry[type[Primitive], Rule[Any]] = Registry("nnapi_shim.train.gradients")


def gradient_of(*primitives: type[Op]) -> Callable[[Rule[Op]], Rule[Op]]:
    def register(rule: Rule[Op]) -> Rule[Op]:
        for primitive in primitives:
            RULES.declare(primitive, rule)
        return rule

    return register


# Their results are indices, which do not change with a small change of the inputs.
DISCRETE = (ArgReduce, TopK, NonZero, RavelIndex, ReversedPrefixes, Search)

QUANTIZED = "it works on quantised or complex numbers"
_WITHOUT_RULE: dict[str, tuple[type[Primitive], ...]] = {
    QUANTIZED: (
        Lut,
        Int16Softmax,
        fixed_point.SplitBytes,
        fixed_point.RescaleSums,
        fixed_point.Int16Binary,
        Fourier,
    ),
    "its result is discrete": (*DISCRETE, detection.Detect, detection.Suppress),
    "recurrent layers can only be frozen": (Gates, Recurrence, Svdf),
    "control flow can only be frozen": (control.If, control.While),
    "only its parts have one": (control.Composite, Region, Attention),
    "training needs fixed shapes": (
        padding.AddPadding,
        padding.DropPadding,
        padding.Truncate,
        padding.FillPadding,
        padding.ExtentValue,
        padding.SetExtent,
    ),
    "it is part of a backward pass": (
        TransposedDepthwiseConv,
        gradients.ClampGradient,
        gradients.FilterGradient,
        gradients.DepthwiseFilterGradient,
        gradients.MaxPoolGradient,
    ),
}


def why_no_rule(primitive: type[Primitive]) -> str | None:
    return next((why for why, some in _WITHOUT_RULE.items() if issubclass(primitive, some)), None)
