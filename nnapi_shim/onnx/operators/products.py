"""Matrix products, and the attention that is made of them."""

import re

import numpy as np

from nnapi_shim._enums import FuseCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.onnx.arrays import (
    dims,
    full,
    is_nan,
    product,
    reduce,
    require,
    reshape,
    squeeze,
    transpose,
    unsqueeze,
    vector,
    where,
)
from nnapi_shim.onnx.operators.elementwise import add
from nnapi_shim.onnx.operators.table import inlined, operator
from nnapi_shim.onnx.values import Call, Value, blank, emit, writer

inlined("Attention GroupedMatMul LinearAttention RotaryEmbedding")

_REPEATED_LABEL = re.compile(r"([^ .,>-])[^,>]*\1")  # Within one term of an Einsum.


def dense(x: Value, weights: Value, bias: Value | None = None) -> Value:
    """The weights are [outputs, inputs]."""
    units, depth = weights.tensor.shape
    operands = weights, bias or full([units], 0, x.dtype), FuseCode.NONE
    if not writer().is_standard:
        return emit(Op.FULLY_CONNECTED, x, *operands, True, rank=x.rank)
    require(x.shape[-1] == depth, f"its rows must have {depth} elements")
    if x.rank == 2:
        return emit(Op.FULLY_CONNECTED, x, *operands)
    rows = emit(Op.FULLY_CONNECTED, reshape(x, [-1, depth]), *operands)
    return reshape(rows, [*x.shape[:-1], units])


def _is_weights(x: Value) -> bool:
    return x.is_constant and x.rank == 2 and 0 not in x.shape and x.is_float


def _by_output(weights: Value) -> Value:
    """[inputs, outputs] transposed. Our library does that while it packs, and so keeps no copy."""
    if weights.stored or writer().is_standard:
        return transpose(weights, (1, 0))
    call = Call(Op.TRANSPOSE, [weights, np.array([1, 0], np.int32)])
    return writer().write(call, [blank(weights.dtype, 2)])[0]


def _has_one_column(x: Value) -> bool:
    """Whatever the open sizes are."""
    if x.has_shape and not x.is_open:
        return x.shape[-1:] in ((), (1,))
    match x.made_by(Op.REDUCE_ANY, Op.REDUCE_MAX):
        case [_, axes, True]:
            return x.rank - 1 in axes
    operands = x.made_by(Op.EQUAL, Op.SELECT)
    return bool(operands) and all(map(_has_one_column, operands))


def _guarded_attention(guarded: Value, values: Value) -> Value | None:
    """Exporters put zeros in place of a softmax's rows that are masked whole, and so are NaN.

    The compiler finds attention only if nothing is in between, so here that follows the product.
    """
    match guarded.made_by(Op.SELECT):
        case [is_hidden, fill, weights] if fill.number == 0 and weights.rank == guarded.rank:
            if guarded.rank - 1 not in weights.made_by(Op.SOFTMAX)[2:]:
                return None
            if list(is_hidden.made_by(Op.NOT_EQUAL)) == [weights, weights]:
                result = matmul(weights, values)
                of_zeros = reduce(Op.REDUCE_SUM, values * 0, [values.rank - 2], True)
                return where(is_nan(result), of_zeros, result)
            return (
                where(is_hidden, 0, matmul(weights, values)) if _has_one_column(is_hidden) else None
            )
    return None


@operator("MatMul")
def matmul(a: Value, b: Value) -> Value:
    if b.rank == 1:
        return squeeze(matmul(a, unsqueeze(b, 1)), -1)
    if a.rank == 1:
        return squeeze(matmul(unsqueeze(a, 0), b), -2)
    if _is_weights(b):
        return dense(a, _by_output(b))
    return _guarded_attention(a, b) or emit(Op.BATCH_MATMUL, a, b, False, False)


def _swapped(x: Value) -> Value:
    return transpose(x, [*range(x.rank - 2), -1, -2]) if x.rank > 1 else x


@operator("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transa: int = 0,
    transb: int = 0,
) -> Value:
    a = _swapped(a) if transa else a
    c = None if beta == 0 else c * beta if c and beta != 1 else c
    is_dense = transb and _is_weights(b)
    result = dense(a, b) if is_dense else matmul(a, _swapped(b) if transb else b)
    result = result if alpha == 1 else result * alpha
    return add(result, c) if c else result


def _labels(term: str, rank: int) -> list[str]:
    """An axis under the ellipsis is labelled by its distance from the last of those."""
    before, dots, after = term.partition("...")
    hidden = range(rank - len(before) - len(after), 0, -1) if dots else ()
    return [*before, *map(str, hidden), *after]


def _arranged(x: Value, labels: list[str], *groups: list[str]) -> Value:
    """With its axes in the groups' order. It is summed along any other."""
    wanted = [label for group in groups for label in group]
    x = reduce(Op.REDUCE_SUM, x, (a for a, label in enumerate(labels) if label not in wanted))
    left = [label for label in labels if label in wanted]
    return transpose(x, [left.index(label) for label in wanted])


@operator("Einsum", refuses={"equation": ("a label twice in one term", _REPEATED_LABEL.search)})
def einsum(*operands: Value, equation: str) -> Value:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [_labels(t, x.rank) for t, x in zip(left.split(","), operands, strict=True)]
    for term, x in zip(terms, operands, strict=True):
        require(len(term) == x.rank, "a term has too few labels, or too many")
    hidden = max(sum(map(str.isdigit, term)) for term in terms)
    right = (
        right
        if arrow
        else "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    )
    result = _labels(right, hidden + len(right.replace("...", "")))

    a, own = operands[0], terms[0]
    for index, (b, other) in enumerate(zip(operands[1:], terms[1:], strict=True), start=2):
        needed = {*result, *(label for term in terms[index:] for label in term)}
        batch = [label for label in own if label in other and label in needed]
        inner = [label for label in own if label in other and label not in needed]
        rows = [label for label in own if label not in other and label in needed]
        columns = [label for label in other if label not in own and label in needed]
        a, b = _arranged(a, own, batch, rows, inner), _arranged(b, other, batch, inner, columns)
        first = len(batch)
        sums = matmul(
            _matrices(a, first, first + len(rows)), _matrices(b, first, first + len(inner))
        )
        sizes = dims(sums, 0, first), dims(a, first, first + len(rows)), dims(b, first + len(inner))
        a, own = reshape(sums, vector(*sizes)), batch + rows + columns
    return _arranged(a, own, result)


def _matrices(x: Value, first_row: int, first_column: int) -> Value:
    sizes = product(dims(x, first_row, first_column)), product(dims(x, first_column))
    return reshape(x, vector(dims(x, 0, first_row), *sizes))
