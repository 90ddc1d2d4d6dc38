"""Every rule, on random attributes and shapes: see `Tape.check`."""

from functools import partial

import numpy as np
import pytest

from nnapi_shim._enums import BinaryFunction, ReduceFunction, UnaryFunction
from nnapi_shim.graph import ABSENT, Element, TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.resizing import Sampling
from nnapi_shim.primitives import Primitive, Window
from nnapi_shim.primitives.convolution import Conv, DepthwiseConv, MatMul, TransposedConv
from nnapi_shim.primitives.elementwise import COMPARISONS, Binary, Cast, Clip, Select, Unary
from nnapi_shim.primitives.image import Pool, Pooling, ResizeBilinear
from nnapi_shim.primitives.indexing import Gather, Scatter
from nnapi_shim.primitives.movement import Concat, DynamicSlice, DynamicUpdateSlice, Pad
from nnapi_shim.primitives.reduction import CumulativeSum, Norm, Reduce, Softmax, WindowSum
from nnapi_shim.primitives.storage import Broadcast, Convert, Reshape, Slice, StridedCopy, Transpose
from nnapi_shim.train.gradients.table import RULES, why_no_rule
from tests.primitives.test_contracts import concrete
from tests.support.gradients import Tape

CASES = []  # A primitive, a name, what applies it on a tape, and how many quick seeds it gets.


def case(*primitives, seeds=3, each=(None,)):
    def register(build):
        for variant in each:
            name = build.__name__ + ("" if variant is None else f"-{variant.name}")
            apply = build if variant is None else partial(build, variant)
            CASES.append(pytest.param(primitives, apply, seeds, id=name))
        return build

    return register


def shape(t, rank=None):
    return tuple(t.between(1, 5) for _ in range(t.between(1, 4) if rank is None else rank))


def broadcastable(t, whole):
    return tuple(t.pick(1, n, n) for n in whole[t.pick(0, 0, 1, len(whole)) :])


def clamp(t):
    return t.pick(Clamp(), Clamp(low=0.0), Clamp(-0.25, 0.5))


def shaped(t, op, result, x, *others):
    inputs = [each.tensor for each in (x, *others)]
    return x.of(t.b.add(op, inputs, x.tensor.type.with_shape(result)))


@case(Unary, seeds=1, each=UnaryFunction)
def unary(function, t):
    is_partial = function.name in ("SQRT", "RSQRT", "LOG")
    return t.weight(3, 11, low=0.2 if is_partial else -4, high=4).apply(Unary(function, 0.7))


FLOAT_FUNCTIONS = sorted(set(BinaryFunction) - COMPARISONS - {BinaryFunction.FLOOR_DIV_OR_ZERO})


@case(Binary, seeds=2, each=FLOAT_FUNCTIONS)
def binary(function, t):
    whole = (*shape(t, 2), 9)
    low_a = 0.2 if function.name == "POW" else -1
    low_b = 0.2 if function.name in ("DIV", "FLOOR_DIV", "FLOOR_MOD") else -1
    shapes = t.pick((whole, broadcastable(t, whole)), (broadcastable(t, whole), whole))
    a, b = t.weight(*shapes[0], low=low_a), t.weight(*shapes[1], low=low_b)
    return a.apply(Binary(function, t.pick(Clamp(), Clamp(), Clamp(-0.25, 1.1))), b)


@case(Clip, Reshape)
def clip(t):
    return t.weight(4, 9).apply(Clip(clamp(t))).reshape((6, 6))


@case(Select)
def select(t):
    whole = shape(t)
    a, b, c = (t.weight(*broadcastable(t, whole)) for _ in range(3))
    return (a < b).select(a, c)


@case(Convert, Cast, seeds=1)
def conversions(t):
    x = t.weight(7)
    half = t.b.add(Convert(), [x.tensor], TensorType(Element.FLOAT16))
    return x.of(t.b.add(Cast(), [t.b.convert(half, x.tensor.type)]))


@case(Reduce, seeds=2, each=ReduceFunction)
def reduce(function, t):
    return t.weight(*shape(t, 3)).apply(Reduce(function))


@case(CumulativeSum)
def cumulative_sum(t):
    return t.weight(2, 5, 3).apply(CumulativeSum(t.pick(False, True), t.pick(False, True)))


@case(WindowSum, seeds=1)
def window_sum(t):
    return t.weight(3, 7).apply(WindowSum(t.between(1, 3)))


@case(Softmax, seeds=4)
def softmax(t):
    return t.weight(*shape(t, 1), 9).apply(Softmax(t.pick(1.0, 2.5), t.pick(False, True)))


@case(Norm, seeds=4)
def norm(t):
    x = t.weight(*shape(t, 2), 9)
    return x.apply(Norm(0.01, t.pick(False, True)), t.weight(9), t.weight(9))


@case(Transpose)
def transpose(t):
    x = t.weight(*shape(t, 4))
    return x.apply(Transpose(tuple(t.rng.permutation(4).tolist())))


@case(Slice, seeds=8)
def slices(t):
    def kept(size):
        start = t.between(0, size - 1)
        return range(start, t.between(start + 1, size), t.between(1, 3))[:: t.pick(1, 1, -1)]

    x = t.weight(*(n + 2 for n in shape(t)))
    return x.apply(Slice(tuple(map(kept, x.shape))))


@case(Broadcast)
def broadcast(t):
    whole = shape(t, 4)
    return t.weight(*broadcastable(t, whole)).apply(Broadcast(whole))


@case(StridedCopy, seeds=10)
def strided_copy(t):
    result = shape(t, t.between(1, 3))
    strides = tuple(t.pick(0, 1, -1, 2, 7, -9, 40) for _ in result)
    reach = [(n - 1) * stride for n, stride in zip(result, strides, strict=True)]
    before = t.between(0, 20)
    x = t.weight(before + sum(map(abs, reach)) + t.between(1, 3))
    return shaped(t, StridedCopy(strides, before - sum(min(r, 0) for r in reach)), result, x)


@case(Pad)
def pad(t):
    before, after = (tuple(t.between(0, 2) for _ in range(3)) for _ in range(2))
    return t.weight(*shape(t, 3)).apply(Pad(before, after), t.pick(ABSENT, t.weight(1)))


@case(Concat)
def concat(t):
    whole, axis = shape(t, 3), t.between(0, 2)
    x, other = t.weight(*whole), t.weight(*whole[:axis], 2, *whole[axis + 1 :])
    return x.apply(Concat(axis), other, x)


@case(DynamicSlice, DynamicUpdateSlice, seeds=2)
def dynamic_slices(t):
    starts = [t.input(np.int64([t.between(0, 2) * 6 + t.between(0, 3)])) for _ in range(2)]
    box = shaped(t, DynamicSlice((6, 1)), (2, 3), t.weight(4, 6), starts[0])
    return t.weight(4, 6).apply(DynamicUpdateSlice(), box, starts[1])


@case(Gather, seeds=5)
def gather(t):
    x, missing = t.weight(*shape(t, 4)), t.pick(None, 0)
    beyond = 2 * (missing is not None)
    indices = t.rng.integers(-beyond, x.shape[2] + beyond, (x.shape[0], 7))
    return x.apply(Gather(missing), t.input(indices.astype(t.pick(np.int32, np.int64))))


@case(Scatter, seeds=4)
def scatter(t):
    positions = t.input(t.rng.integers(-1, 5, 7))
    return t.weight(5, 3).apply(Scatter(add=t.pick(False, True)), positions, t.weight(7, 3))


@case(MatMul, seeds=12)
def matmul(t):
    op = MatMul(t.pick(False, True), t.pick(False, True), clamp(t))
    (m, n, k), batch = (t.between(1, 20) for _ in range(3)), t.between(1, 3)
    a = t.weight(batch, *((k, m) if op.transpose_a else (m, k)))
    b = (n, k) if op.transpose_b else (k, n)
    if t.pick(False, True):
        return a.apply(op, t.weight(batch, *b), ABSENT)
    return a.apply(op, t.weight(*b), t.pick(ABSENT, t.weight(n)))


def windows_and_image(t, channels, *, dilates=True, margin=None):
    """The last pixels may be in no window, and a window may hold only padding."""

    def window():
        plain = Window(t.between(1, 4), t.pick(1, 1, 2, 3), t.pick(1, 1, 2) if dilates else 1)
        most = plain.span if margin is None else plain.span - margin
        return plain._replace(before=t.between(0, most), after=t.between(0, most))

    over = t.pick((window(), window()), (window(),) * 2, (window(), window()), (Window(),) * 2)
    sizes = (max(w.span - w.before - w.after, 1) + t.between(0, 8) for w in over)
    return over, t.weight(t.between(1, 3), *sizes, channels)


@case(Conv, seeds=14)
def conv(t):
    groups, depth = t.pick(1, 1, 2, 3), t.pick(1, 3, 10)
    (rows, columns), x = windows_and_image(t, groups * depth)
    outputs = groups * t.between(1, 9)
    weights = t.weight(outputs, rows.size, columns.size, depth)
    return x.apply(Conv(rows, columns, clamp(t), groups), weights, t.weight(outputs))


@case(DepthwiseConv, seeds=14)
def depthwise(t):
    (rows, columns), x = windows_and_image(t, t.pick(1, 3, 16, 35))
    outputs = x.shape[3] * t.pick(1, 1, 2)
    weights = t.weight(1, rows.size, columns.size, outputs)
    return x.apply(DepthwiseConv(rows, columns, clamp(t)), weights, t.weight(outputs))


@case(TransposedConv, seeds=6)
def transposed_conv(t):
    rows, columns = (
        Window(t.between(1, 4), t.between(1, 3), 1, t.between(0, 1), t.between(-2, 1))
        for _ in range(2)
    )
    x, outputs = t.weight(2, t.between(3, 5), t.between(3, 5), t.between(1, 9)), t.between(1, 9)
    weights = t.weight(outputs, rows.size, columns.size, x.shape[3])
    return x.apply(TransposedConv(rows, columns, clamp(t)), weights, t.weight(outputs))


@case(Pool, seeds=4, each=Pooling)
def pool(kind, t):
    over, x = windows_and_image(t, t.pick(1, 11), dilates=False, margin=1)
    return x.apply(Pool(kind, *over, clamp(t)))


@case(Clip, Pool)
def clipped_and_pooled(t):
    over, x = windows_and_image(t, 5, dilates=False, margin=1)
    return x.apply(Clip(Clamp(0.0, 0.9))).apply(Pool(Pooling.MAX, *over, clamp(t)))


@case(ResizeBilinear, seeds=4)
def resize(t):
    x = t.weight(2, *shape(t, 3))
    sampling = t.pick(Sampling(), Sampling(align_corners=True), Sampling(half_pixel=True))
    result = 2, t.between(1, 11), t.between(1, 11), x.shape[3]
    return shaped(t, ResizeBilinear(sampling), result, x)


def check(primitives, build, seeds):
    for seed in seeds:
        tape = Tape(seed)
        y = build(tape)
        assert set(primitives) <= {type(node.op) for node in tape.b.nodes}
        tape.check(y)


@pytest.mark.parametrize(("primitives", "build", "seeds"), CASES)
def test_a_rule(primitives, build, seeds):
    check(primitives, build, range(seeds))


@pytest.mark.slow
@pytest.mark.parametrize(("primitives", "build", "seeds"), CASES)
def test_a_rule_on_more_seeds(primitives, build, seeds):
    check(primitives, build, range(seeds, 4 * seeds))


@pytest.mark.parametrize("primitive", concrete(Primitive), ids=lambda c: c.__name__)
def test_a_primitive_has_a_tested_rule_or_a_reason_for_none(primitive):
    assert (primitive in RULES) == (why_no_rule(primitive) is None)
    assert (primitive in RULES) == any(primitive in each.values[0] for each in CASES)
