"""The vocabulary in which an operation declares its operands."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from nnapi_shim._enums import FuseCode, OperandCode
from nnapi_shim._record import NamedTuple

if TYPE_CHECKING:
    from nnapi_shim.ops.schema.call import Call

F16 = OperandCode.TENSOR_FLOAT16
F32 = OperandCode.TENSOR_FLOAT32
I32 = OperandCode.TENSOR_INT32
I64 = OperandCode.TENSOR_INT64
C64 = OperandCode.TENSOR_COMPLEX64
BOOL8 = OperandCode.TENSOR_BOOL8
U8 = OperandCode.TENSOR_QUANT8_ASYMM
S8 = OperandCode.TENSOR_QUANT8_ASYMM_SIGNED
S8_SYMM = OperandCode.TENSOR_QUANT8_SYMM
S8_CHANNEL = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
U16 = OperandCode.TENSOR_QUANT16_ASYMM
S16 = OperandCode.TENSOR_QUANT16_SYMM
FLOATS = (F16, F32)
QUANT8 = (U8, S8)

Codes = OperandCode | tuple[OperandCode, ...]
# The types that a slot takes: fixed, or a function of the operation's leading type.
Types = Codes | Callable[[OperandCode], Codes]


def same(lead: OperandCode) -> OperandCode:
    """The leading type itself. The first slot with this rule is the one that sets it."""
    return lead


def float_scalar(lead: OperandCode) -> OperandCode:
    return OperandCode.FLOAT16 if lead == F16 else OperandCode.FLOAT32


class Role(Enum):
    DATA = auto()  # Read at run time.
    PARAMETER = auto()  # A plan is specialised to its value.
    SHAPE = auto()  # Only its shape is read.


class Slot(NamedTuple):
    """One named operand of an operation."""

    name: str
    types: Types = same
    extended_types: Types = ()  # What the extended form takes besides.
    role: Role = Role.DATA
    rank: int | None = None
    max_rank: int | None = None  # Lifted in the extended form and under NNAPI_SHIM_LENIENT.
    omittable: bool = False  # May be given without a value.
    extended_omittable: bool = False
    repeated: int | None = None  # Stands for this many operands or more.
    default: Any = None  # Of a parameter that is omitted or left off the end.
    choices: Sequence[int] | None = None  # Of a parameter.
    minimum: int | None = None  # Of a parameter.
    extended_only: bool = False
    # Of a parameter: whether it cannot change a shape in this call, and so is bound as data.
    is_data: Callable[[Call], bool] | None = None

    def codes(self, lead: OperandCode, extended: bool) -> tuple[OperandCode, ...]:
        own = _resolve(self.types, lead)
        return own + _resolve(self.extended_types, lead) if extended else own

    def is_optional(self, extended: bool) -> bool:
        return self.omittable or (extended and self.extended_omittable)


def _resolve(types: Types, lead: OperandCode) -> tuple[OperandCode, ...]:
    codes = types(lead) if callable(types) else types
    return codes if isinstance(codes, tuple) else (codes,)


def parameter(name: str, types: Types = OperandCode.INT32, **rules: Any) -> Slot:
    return Slot(name, types, role=Role.PARAMETER, **rules)


def flag(name: str) -> Slot:
    return parameter(name, OperandCode.BOOL, default=False)


ACTIVATION = parameter("activation", choices=tuple(FuseCode))
NCHW = flag("nchw")

Form = tuple[Slot, ...]


class OneOf(NamedTuple):
    """Alternative runs of operands, such as implicit and explicit padding."""

    forms: tuple[Form, ...]


class Trailing(NamedTuple):
    """Operands that may be left off the end, together and with all that follow them."""

    slots: Form


Signature = Sequence[Slot | OneOf | Trailing]


def one_of(*forms: Iterable[Slot]) -> OneOf:
    return OneOf(tuple(map(tuple, forms)))


def trailing(*slots: Slot, extended_only: bool = False) -> Trailing:
    return Trailing(tuple(slot._replace(extended_only=extended_only) for slot in slots))


def dialect(*names: str) -> Trailing:
    """Flags that each choose another rule than Android's. Being extended never changes a result."""
    return trailing(*map(flag, names), extended_only=True)


def expand(signature: Signature) -> tuple[Form, ...]:
    """Every flat list of operands that a signature allows."""
    complete: list[Form] = []
    growing: list[Form] = [()]
    for part in signature:
        if isinstance(part, Trailing):
            complete += growing
            options: tuple[Form, ...] = (part.slots,)
        else:
            options = part.forms if isinstance(part, OneOf) else ((part,),)
        growing = [head + tail for head, tail in itertools.product(growing, options)]
    return (*complete, *growing)


def fit(form: Form, count: int) -> Form | None:
    """The slot of each of `count` operands, or None if the form cannot have that many."""
    for index, slot in enumerate(form):
        if slot.repeated is not None:
            times = count - len(form) + 1
            fitted = form[:index] + (slot,) * times + form[index + 1 :]
            return fitted if times >= slot.repeated else None
    return form if len(form) == count else None
