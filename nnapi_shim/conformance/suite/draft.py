"""One operation while a recipe chooses its operands."""

from __future__ import annotations

import random
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nnapi_shim import ops
from nnapi_shim._enums import OperandCode
from nnapi_shim.conformance.cases import Lifetime
from nnapi_shim.conformance.suite.encoding import Quantization, covering, encode
from nnapi_shim.conformance.suite.variants import Variant
from nnapi_shim.graph import Array, Node, Shape, Tensor
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops import Operator
from nnapi_shim.ops.defs.windows import TO_NCHW, TO_NHWC
from nnapi_shim.ops.schema.operand_types import declared_type, is_scalar
from nnapi_shim.ops.schema.slots import Role, Slot, same

_T = TypeVar("_T")

REACH = 4.0  # Most inputs are real numbers of up to this magnitude.
# Below, at and above the widths of vectors and of the tiles made from them.
_LENGTHS = (1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 63, 64, 65, 71)
_HIGHEST_RANK = 5  # Where the specification sets no limit.
# How data other than the first input, and how parameters, reach the library.
_SUPPLIES = (
    (Lifetime.CONSTANT, Lifetime.CONSTANT),
    (Lifetime.CONSTANT_MEMORY, Lifetime.CONSTANT),
    (Lifetime.INPUT, Lifetime.CONSTANT),
    (Lifetime.INPUT, Lifetime.INPUT),
)


class UnsuitableError(Exception):
    """What was drawn would make an unfair or an empty test, and must be drawn again."""


class Step(NamedTuple):
    """An operation whose operands all have values: those of its outputs are the expected ones."""

    node: Node[Operator]
    lifetimes: dict[Tensor, Lifetime]  # Of the inputs that were made for it.


def generator(*keys: object) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(str(key).encode()) for key in keys])


def rerun(node: Node[Operator], others: Mapping[Tensor, Tensor]) -> Node[Operator]:
    """The operation with some inputs replaced by others, and outputs of whatever shape results."""
    open_ended = tuple(Tensor(output.type.with_shape(None)) for output in node.outputs)
    node = ops.infer(replace(node, outputs=open_ended), [others.get(t, t) for t in node.inputs])
    return replace(node, outputs=ops.evaluate(node))


class Draft:
    """Operands are named by their slots. Setting one that this form lacks does nothing.

    In a random graph, `earlier` holds the tensors so far, and the last of them is the first input.
    """

    def __init__(
        self, variant: Variant, seed: int, rng: np.random.Generator, earlier: Sequence[Tensor] = ()
    ) -> None:
        self.variant = variant
        self.rng = rng
        self.earlier = earlier
        self.code = variant.op.code
        self.lead = variant.types[0]
        self._seed = seed
        self._slots = {slot.name: slot for slot in variant.inputs + variant.outputs}
        self._first = next(slot for slot in variant.inputs if slot.role is not Role.PARAMETER)
        self._operands: dict[str, list[Tensor]] = {}
        self._lifetimes: dict[Tensor, Lifetime] = {}
        self._outputs: dict[str, Quantization] = {}
        self._rescaled: str | None = None
        self._supply = self.in_turn("supply", _SUPPLIES)

    # Choices

    def pick(self, *options: _T) -> _T:
        return options[self.rng.integers(len(options))]

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high, endpoint=True))

    def in_turn(self, topic: str, options: Sequence[_T]) -> _T:
        """Consecutive variants get every option, in an order that is the topic's own."""
        lap, place = divmod(self.variant.number, len(options))
        key = f"{self._seed} {self.code.name} {self.lead.name} {topic} {lap}"
        return random.Random(key).sample(options, len(options))[place]

    def either(self, topic: str) -> bool:
        return self.in_turn(topic, (False, True))

    def length(self, most: int = _LENGTHS[-1], least: int = 1) -> int:
        return self.pick(*(length for length in _LENGTHS if least <= length <= most))

    def shape(self, least_rank: int = 1, most_rank: int | None = None) -> Shape:
        """One or two axes are long, and now and then long enough to be shared between threads."""
        highest = most_rank or self._first.max_rank or _HIGHEST_RANK
        rank = self.in_turn("rank", range(least_rank, highest + 1))
        sizes = [self.between(1, 3) for _ in range(rank)]
        sizes[-1] = self.length()
        sizes[self.between(0, rank - 1)] = self.length(least=7)
        if rank > 1 and self.rng.random() < 0.1:
            sizes = [min(size, 2) for size in sizes]
            sizes[0], sizes[-1] = self.between(60, 130), self.between(100, 260)
        return tuple(sizes)

    def axis(self, rank: int) -> int:
        """Counted from either end."""
        return self.between(-rank, rank - 1)

    def require(self, condition: object) -> None:
        if not condition:
            raise UnsuitableError

    # Operands

    def __contains__(self, name: str) -> bool:
        return name in self._slots

    def __getitem__(self, name: str) -> Any:
        """A parameter's value. Flags and enumerations that no recipe sets take theirs in turn."""
        if name not in self:
            return self.variant.op.slots[name].default
        if name not in self._operands:
            slot = self._slots[name]
            assert slot.choices or self.variant.codes[name] == OperandCode.BOOL, name
            self.give(name, self.in_turn(name, slot.choices or (False, True)))
        return self._operands[name][0].array.tolist()

    def set(self, **values: ArrayLike) -> None:
        for name, value in values.items():
            self.give(name, value)

    def give(
        self,
        name: str,
        values: ArrayLike,
        quantization: Quantization | None = None,
        *,
        varies: bool = False,
    ) -> Tensor:
        """Adds an operand: see `encode`. One that `varies` is never a constant."""
        tensor = encode(np.asarray(values), self.variant.codes[name], quantization, self.rng)
        if name in self:
            is_first = name == self._first.name and name not in self._operands
            supplied = self._supply[self._slots[name].role is Role.PARAMETER]
            self._lifetimes[tensor] = Lifetime.INPUT if varies or is_first else supplied
            self.reuse(name, tensor)
        return tensor

    def reuse(self, name: str, tensor: Tensor) -> Tensor:
        self._operands.setdefault(name, []).append(tensor)
        return tensor

    def omit(self, *names: str) -> None:
        for name in names:
            type = declared_type(self.variant.codes[name])
            tensor = Tensor(declared_type(type.code, scale=float(type.is_quantized)), omitted=True)
            self._lifetimes[self.reuse(name, tensor)] = Lifetime.OMITTED

    def noise(self, shape: Shape, reach: float = REACH) -> Array:
        return self.rng.uniform(-reach, reach, shape)

    def input(self, shape: Shape | None = None, reach: float = REACH) -> Tensor:
        """The first input, for a recipe that can work with any: in a graph it has its own shape."""
        if self.earlier:
            self.require(self.earlier[-1].rank <= (self._first.max_rank or _HIGHEST_RANK))
            return self.reuse(self._first.name, self.earlier[-1])
        return self.give(self._first.name, self.noise(shape or self.shape(), reach))

    def image(self, *nhwc: int) -> tuple[Tensor, Shape]:
        """`input` for an image, with its shape as NHWC. In a graph, `nchw` is seldom set."""
        if self.earlier:
            self.set(nchw=self.rng.random() < 0.1)
        x = self.input(self.in_layout(nhwc))
        self.require(x.rank == 4)
        return x, tuple(x.shape[axis] for axis in TO_NHWC) if self["nchw"] else x.shape

    def in_layout(self, nhwc: Shape) -> Shape:
        return tuple(nhwc[axis] for axis in TO_NCHW) if self["nchw"] else nhwc

    # Outputs. A quantised one is like the leading input unless a recipe says otherwise.

    def quantize_output(self, name: str, quantization: Quantization) -> None:
        self._outputs[name] = quantization

    def rescale_output(self, name: str = "output") -> None:
        """Gives an output a scale and zero point of its own, which suit the result."""
        if declared_type(self.variant.codes[name]).is_quantized:
            self._rescaled = name

    def finish(self) -> Step:
        for slot in self.variant.inputs:
            if slot.name not in self._operands:
                self[slot.name]
        inputs = [tensor for slot in self.variant.inputs for tensor in self._operands[slot.name]]
        if self._rescaled:
            self._fit_output(self._rescaled, inputs)
        return Step(self._evaluate(inputs), self._lifetimes)

    def _fit_output(self, name: str, inputs: list[Tensor]) -> None:
        """A rough run finds the result's range, whose ends are then left to saturate."""
        code = self.variant.codes[name]
        reach = max(float(np.abs(real(self._leader())).max()), 1)
        self._outputs[name] = covering(np.array([-4, 4]) * reach, code, self.rng)
        result = real(self._evaluate(inputs).outputs[0])
        # Steps far finer than the input's would ask more of fixed-point arithmetic than it has.
        span = np.array([result.min(), result.max()])
        span += np.array([-1, 1]) * max(reach - np.ptp(span), 0) / 2
        self._outputs[name] = covering(0.8 * span, code, self.rng)

    def _leader(self) -> Tensor:
        slot = next((slot for slot in self.variant.inputs if slot.types is same), self._first)
        return self._operands[slot.name][0]

    def _declared(self, slot: Slot) -> Tensor:
        declared = declared_type(self.variant.codes[slot.name])
        if is_scalar(declared):
            return Tensor(declared.with_shape(()))
        if declared.is_quantized:
            scale, zero_point, _ = self._outputs.get(slot.name) or Quantization.of(self._leader())
            declared = declared_type(declared.code, declared.dims, scale, zero_point)
        return Tensor(declared)

    def _evaluate(self, inputs: list[Tensor]) -> Node[Operator]:
        outputs = [
            self._declared(slot)
            for slot in self.variant.outputs
            for _ in range(1 if slot.repeated is None else self["count"])
        ]
        node = ops.infer(ops.bind(self.code, inputs, outputs), inputs)
        node = replace(node, outputs=ops.evaluate(node))
        self.require(all(output.size for output in node.outputs))
        return node
