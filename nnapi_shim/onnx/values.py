"""What the mappings compute with: arithmetic on a Value adds NNAPI operations to the model.

Sizes that the file leaves open stay open: arithmetic on them goes into the model, and is followed
here as well. A mapping that reads such a `shape` or `value` makes the model right for the present
sizes alone, so mappings ask for no more than they need.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nnapi_shim._enums import FuseCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx.folding import TAKE_ONLY_DATA, can_fold, fold
from nnapi_shim.tflite.library.target import Target, own_target
from nnapi_shim.tflite.mapping.builder import Argument, Builder
from nnapi_shim.tflite.model.graph import Array, Shape, Tensor, constant
from nnapi_shim.tflite.model.refusals import Unsupported

_INTEGERS = np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16
DTYPES = frozenset(map(np.dtype, (np.bool_, np.float16, np.float32, *_INTEGERS)))
# These give the elements of their first operand, whatever its quantisation.
MOVES = {Op.RESHAPE, Op.EXPAND_DIMS, Op.SQUEEZE, Op.TRANSPOSE, Op.STRIDED_SLICE, Op.GATHER}
MOVES |= {Op.PAD, Op.MIRROR_PAD, Op.MAX_POOL_2D, Op.RESIZE_NEAREST_NEIGHBOR}
_MAX_DEPTH = 8  # A body may be written twice for each loop around it.
_FUSED = {Op.ADD, Op.SUB, Op.MUL, Op.DIV}  # These take an activation.
_COMPARISONS = {Op.EQUAL, Op.NOT_EQUAL, Op.LESS, Op.LESS_EQUAL}


class Call(NamedTuple):
    """An operation, with the keywords of `Builder.emit`."""

    op: Op
    operands: Sequence[Any]
    extended: bool = False
    dialect: bool = False

    @property
    def sources(self) -> list[Value]:
        return [x for x in self.operands if isinstance(x, Value)]

    @property
    def has_open_results(self) -> bool:
        """An operand that is not known to be data is taken for a setting, which decides a shape."""
        settings = () if self.op in TAKE_ONLY_DATA else self.operands[self.op != Op.RANGE :]
        is_set_by_sizes = any(isinstance(x, Value) and x.varies for x in settings)
        return self.op != Op.SHAPE and (is_set_by_sizes or any(x.is_open for x in self.sources))

    def add_to(self, builder: Builder, results: Sequence[Value]) -> None:
        operands: list[Argument] = [x.tensor if isinstance(x, Value) else x for x in self.operands]
        outputs = [result.tensor for result in results]
        builder.emit(self.op, operands, outputs, extended=self.extended, dialect=self.dialect)


class Writer:
    """Writes one model for our library, and keeps its calls so that another can be given them."""

    def __init__(self, target: Target, depth: int = 0) -> None:
        self.target, self._depth, is_body = target, depth, depth > 0
        own = target if target.is_ours else own_target()
        self.builder = Builder(own, has_host=False, is_body=is_body)
        self.is_standard = not target.has_only_our_devices  # So it keeps to NNAPI where it can.
        # Whether the model is right only for the present sizes.
        self.is_specialized = is_body or not (target.is_ours and target.leaves_sizes_open)
        self.calls: list[tuple[Call, Sequence[Value]]] = []
        self.read: dict[Value, None] = {}  # What it takes from outside, in order.
        self._written: set[Value] = set()

    def for_body(self) -> Writer:
        if self.is_standard:
            raise Unsupported("a branch or a loop needs this package's NNAPI library and devices")
        if self._depth == _MAX_DEPTH:
            raise Unsupported(f"its branches and loops are nested over {_MAX_DEPTH} deep")
        self.is_specialized = True
        return Writer(self.target, self._depth + 1)

    def admit(self, x: Value) -> Value:
        """x, as this model reads it."""
        if x.dtype not in DTYPES:
            raise Unsupported(f"it computes with {x.dtype}, which is not supported")
        if x.is_known:
            return const(x.value) if self.is_specialized and not x.is_constant else x
        if x not in self._written and x not in self.read:
            self.read[x] = None
            if not x.has_shape:
                self.builder.forget_shape(x.tensor)
        return x

    def write(self, call: Call, results: Sequence[Value]) -> Sequence[Value]:
        self._written.update(results)
        operands = [self.admit(x) if isinstance(x, Value) else x for x in call.operands]
        call = call._replace(operands=operands)
        call.add_to(self.builder, list(map(self.admit, results)))
        self.calls.append((call, results))
        for result in results:
            result.call, result.varies = call, any(x.varies for x in call.sources)
            result.is_open = call.has_open_results
            result.has_shape = not result.rank or self.builder.knows_shape(result.tensor)
        return results

    @contextmanager
    def writing(self) -> Iterator[None]:
        token = _writer.set(self)
        try:
            yield
        finally:
            _writer.reset(token)


_writer: ContextVar[Writer] = ContextVar("writer")
writer = _writer.get


@dataclass(eq=False)
class Value:
    """A tensor of the model. A Python number beside one takes its dtype."""

    tensor: Tensor
    is_open: bool = False  # Its shape may follow an open size.
    varies: bool = False  # Its shape or its value may.
    has_shape: bool = True  # False if data decides the sizes. The rank is always known.
    call: Call | None = None  # What computed it.
    stored: Value | None = None  # The quantised tensor that holds the same numbers.
    _present: Array | None = None  # Its value at the present sizes, if those alone decide it.

    __array_ufunc__ = None  # So that a NumPy number on the left defers to the methods below.

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tensor.dtype

    @property
    def rank(self) -> int:
        return self.tensor.rank

    @property
    def is_float(self) -> bool:
        return self.tensor.is_float

    @property
    def is_constant(self) -> bool:
        return self.tensor.is_constant

    @property
    def is_known(self) -> bool:
        """Whether it has a `value`."""
        return self.is_constant or self._present is not None

    @property
    def present_shape(self) -> Shape:
        """Enough for a size that decides a rank, or that the library checks."""
        if not self.has_shape:
            raise Unsupported("it needs a shape that depends on data")
        return self.tensor.shape

    @property
    def shape(self) -> Shape:
        writer().is_specialized |= self.is_open
        return self.present_shape

    @property
    def present_value(self) -> Array:
        """Enough for what cannot change while every tensor keeps its rank and has elements."""
        if not self.is_known:
            raise Unsupported("an input that has to be a constant is computed")
        return self.tensor.value if self._present is None else self._present

    @property
    def value(self) -> Array:
        writer().is_specialized |= self.varies
        return self.present_value

    @property
    def number(self) -> Any:
        """The one element of a constant, or else None."""
        is_one = self.is_constant and all(size == 1 for size in self.tensor.shape)
        return self.value.item() if is_one else None

    def made_by(self, *ops: Op) -> Sequence[Any]:
        """The operands of the operation that computed it, if that is one of these."""
        return self.call.operands if self.call and self.call.op in ops else ()

    def __add__(self, other: Operand) -> Value:
        return binary(Op.ADD, self, other)

    def __sub__(self, other: Operand) -> Value:
        return binary(Op.SUB, self, other)

    def __rsub__(self, other: Operand) -> Value:
        return binary(Op.SUB, other, self)

    def __mul__(self, other: Operand) -> Value:
        return binary(Op.MUL, self, other)

    def __truediv__(self, other: Operand) -> Value:
        """Truncates integers."""
        return binary(Op.DIV, self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return binary(Op.DIV, other, self)

    def __lt__(self, other: Operand) -> Value:
        return binary(Op.LESS, self, other)

    def __le__(self, other: Operand) -> Value:
        return binary(Op.LESS_EQUAL, self, other)

    def __gt__(self, other: Operand) -> Value:
        return binary(Op.LESS, other, self)

    def __ge__(self, other: Operand) -> Value:
        return binary(Op.LESS_EQUAL, other, self)

    def __and__(self, other: Operand) -> Value:
        return binary(Op.LOGICAL_AND, self, other)

    def __or__(self, other: Operand) -> Value:
        return binary(Op.LOGICAL_OR, self, other)

    def __invert__(self) -> Value:
        return emit(Op.LOGICAL_NOT, self)

    def __neg__(self) -> Value:
        return unary(Op.NEG, self)

    def __abs__(self) -> Value:
        return unary(Op.ABS, self)

    __radd__, __rmul__ = __add__, __mul__


Operand = Value | Array | float


def const(value: Any, dtype: DTypeLike | None = None) -> Value:
    """A Value stays as it is."""
    if isinstance(value, Value):
        return value
    with np.errstate(over="ignore"):
        return Value(constant(np.asarray(value, dtype)))


def blank(like: Tensor | DTypeLike, rank: int) -> Value:
    """A Value for an operation to write."""
    model = like if isinstance(like, Tensor) else Tensor(np.dtype(like), ())
    return Value(replace(model, shape=(1,) * rank, load=None))


def emit(
    op: Op,
    *operands: Any,
    like: Tensor | DTypeLike | None = None,
    rank: int | None = None,
    extended: bool = False,
    dialect: bool = False,
) -> Value:
    """The one result: by default of the first Value's type, and of the highest rank."""
    sources = [x for x in operands if isinstance(x, Value)]
    rank = max(x.rank for x in sources) if rank is None else rank
    result = blank(sources[0].tensor if like is None else like, rank)
    value = None
    if can_fold(op) and all(x.is_known and _can_fold_into(x, result, op) for x in sources):
        arrays = [x.present_value if isinstance(x, Value) else x for x in operands]
        value = fold(op, arrays, result.dtype)
    if value is not None and (writer().is_specialized or not any(x.varies for x in sources)):
        return Value(result.tensor.with_value(value))
    writer().write(Call(op, operands, extended, dialect), [result])
    if value is not None:
        result._present, result.tensor.shape, result.has_shape = value, value.shape, True
    return result


def _can_fold_into(x: Value, result: Value, op: Op) -> bool:
    """Folding works on stored values, which will do for a quantised tensor that only moves."""
    return not (x.tensor.scales or result.tensor.scales) or op in MOVES


def shape_of(x: Value) -> Value:
    if x.has_shape and (writer().is_specialized or not x.is_open or not x.rank):
        return const(x.tensor.shape, np.int64)
    result = emit(Op.SHAPE, x, like=np.int64, rank=1)
    result.tensor.shape, result.has_shape = (x.rank,), True
    result._present = np.array(x.tensor.shape, np.int64) if x.has_shape else None
    return result


def cast(x: Value, dtype: DTypeLike) -> Value:
    """Integers wrap around."""
    if x.dtype == dtype:
        return x
    result = emit(Op.CAST, x, like=dtype, dialect=x.dtype == np.int32 and dtype == np.uint8)
    return shaped_like(result, x)


def shaped_like(result: Value, *sources: Value) -> Value:
    """Our library knows no shape past one that depends on data, not even that of a shape."""
    if not result.has_shape and all(x.has_shape for x in sources):
        result.tensor.shape = np.broadcast_shapes(*(x.tensor.shape for x in sources))
        result.has_shape = True
    return result


def widened(x: Value) -> Value:
    """To NNAPI, integers of 8 and 16 bits are quantised numbers. So they are computed as int32."""
    return cast(x, np.int32) if x.dtype.kind in "iu" and x.dtype.itemsize <= 2 else x


def unary(op: Op, x: Value) -> Value:
    return cast(shaped_like(emit(op, widened(x)), x), x.dtype)


def binary(op: Op, a: Operand, b: Operand) -> Value:
    dtype = next(x.dtype for x in (a, b) if isinstance(x, Value))
    a, b = const(a, dtype), const(b, dtype)
    if a.dtype != b.dtype:
        raise Unsupported(f"it joins {a.dtype} and {b.dtype}")
    operands = widened(a), widened(b), *[FuseCode.NONE] * (op in _FUSED)
    if op in _COMPARISONS:
        return shaped_like(emit(op, *operands, like=np.bool_), a, b)
    result = emit(op, *operands, dialect=op == Op.DIV and not a.is_float)
    return cast(shaped_like(result, a, b), dtype)
