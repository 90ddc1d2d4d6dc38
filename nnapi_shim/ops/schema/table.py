"""The table of operations. Each is declared once, here; everything else reads its entry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from nnapi_shim._cached import cached_property
from nnapi_shim._enums import OperandCode, OperationCode
from nnapi_shim._families import Registry
from nnapi_shim._record import Record
from nnapi_shim.graph import Array, Shape
from nnapi_shim.ops.schema.slots import Form, Role, Signature, Slot, expand

if TYPE_CHECKING:
    from nnapi_shim.ops.schema.call import Call

ShapeRule = Callable[["Call"], Shape | list[Shape]]
Reference = Callable[["Call"], Array | Sequence[Array]]


class Op(Record, eq=False, kw_only=True):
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

    @cached_property
    def defaults(self) -> dict[str, object]:
        """What a call has for each slot that no operand fills."""
        return {s.name: s.default if s.repeated is None else [] for s in self.slots.values()}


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
    "lstm",
    "quantized_lstm",
)


class Operator(Record):
    """The `op` of a source node: a table entry, and the slot that each operand fills."""

    entry: Op
    input_slots: Form
    output_slots: Form
    extended: bool  # The extension's form, which lifts limits and changes no result.
    lenient: bool

    def __post_init__(self) -> None:
        """Nodes share their operators, so what each would look for among the slots is kept here."""
        self.code: OperationCode = self.entry.code
        self.slots: Form = self.input_slots + self.output_slots
        inputs = list(enumerate(self.input_slots))
        # These hold positions among the inputs.
        self.parameters = [(i, slot) for i, slot in inputs if slot.role is Role.PARAMETER]
        self.data = [i for i, slot in inputs if slot.role is not Role.PARAMETER]
        self.read = [i for i, slot in inputs if slot.role is not Role.SHAPE]
        self.ranked = [(i, s) for i, s in inputs if (s.rank, s.max_rank) != (None, None)]

    def __hash__(self) -> int:
        return hash(self.entry)

    def __str__(self) -> str:
        return self.entry.name
