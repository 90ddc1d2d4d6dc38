"""The table of operations. Each is declared once, here; everything else reads its entry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from nnapi_shim._enums import OperandCode, OperationCode
from nnapi_shim._families import Registry
from nnapi_shim.graph import Array, Shape
from nnapi_shim.ops.schema.slots import Form, Signature, Slot, expand

if TYPE_CHECKING:
    from nnapi_shim.ops.schema.call import Call

ShapeRule = Callable[["Call"], Shape | list[Shape]]
Reference = Callable[["Call"], Array | Sequence[Array]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    """An entry of the table. Creating one declares the operation."""

    code: OperationCode
    # The leading types: those that the first slot with the rule `same` may have.
    types: tuple[OperandCode, ...]
    extended_types: tuple[OperandCode, ...] = ()
    inputs: Signature
    outputs: Signature = (Slot("output"),)
    # What Model_addOperation checks beyond the slots. Shapes and values may still be unknown.
    check: Callable[[Call], None] | None = None
    # Checks the input shapes and the parameters, and gives each output's shape. A standard
    # operation's () becomes (1,). None if the shapes depend on data: the reference decides them.
    shape: ShapeRule | None
    # Computes the outputs with NumPy. They are reshaped and converted by `quantization.store`, so
    # real numbers will do for a quantised output. None for those that call a model.
    reference: Reference | None
    is_random: bool = False  # The same inputs may give other outputs, so it is never folded.

    def __post_init__(self) -> None:
        OPS.declare(self.code, self)

    @property
    def name(self) -> str:
        return self.code.name

    @cached_property
    def input_forms(self) -> tuple[Form, ...]:
        return expand(self.inputs)

    @cached_property
    def output_forms(self) -> tuple[Form, ...]:
        return expand(self.outputs)

    @cached_property
    def slots(self) -> dict[str, Slot]:
        return {slot.name: slot for form in self.input_forms + self.output_forms for slot in form}


OPS: Registry[OperationCode, Op] = Registry(
    "nnapi_shim.ops.defs",
    "convolution",
    "arithmetic",
    "dense",
    "shapes",
    "pooling",
    "padding",
    "normalization",
    "unary",
    "conversion",
    "reduction",
    "arrangement",
    "slicing",
    "resizing",
    "gathering",
    "logic",
)


class Operator(NamedTuple):
    """The `op` of a source node: a table entry, and the slot that each operand fills."""

    entry: Op
    input_slots: Form
    output_slots: Form
    extended: bool  # The extension's form, which lifts limits and changes no result.
    lenient: bool

    @property
    def code(self) -> OperationCode:
        return self.entry.code

    def __str__(self) -> str:
        return self.entry.name
