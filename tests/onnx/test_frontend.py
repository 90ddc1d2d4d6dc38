"""Open sizes, settings, functions and other libraries."""

import numpy as np
import pytest

from tests.support.libraries import wrapped_library
from tests.support.onnx_models import check, compilations, normal, parse, session_of

SIZES = (2, 5), (1, 1), (3, 7), (2, 6)


@pytest.mark.parametrize(
    "nodes",
    [
        "heads = Constant<value_ints=[0, 0, 2, -1]>() z = Reshape(x, heads) y = Flatten<axis=2>(z)",
        """s = Shape(x) i = Constant<value_int=-2>() n = Gather(s, i) one = Constant<value_int=1>()
           r = Range(i, n, one) f = Cast<to=1>(r) t = ReduceSum(f) y = Mul(x, t)""",
        """n = Shape<start=1, end=2>(x) zero = Constant<value_ints=[0]>()
           p = Slice(table, zero, n) y = Add(x, p)""",
        "s = Shape<start=1, end=2>(x) n = Squeeze(s) f = Cast<to=1>(n) y = Mul(x, f)",
        "s = Shape(x) e = Expand(row, s) y = Sub(e, x)",
        "a, b = Split<axis=2, num_outputs=2>(x) y = Concat<axis=1>(b, a)",
        "m = Einsum<equation='bqd,bkd->bqk'>(x, x) y = Trilu<upper=0>(m)",
        "pads = Constant<value_ints=[0, 2, 0, 0, 1, 0]>() y = Pad<mode='edge'>(x, pads)",
    ],
)
def test_arithmetic_on_open_sizes_follows_them(nodes):
    text = f"g (float[n, t, 4] x) => (float[] y) {{ {nodes} }}".replace("'", '"')
    model = parse(text, table=normal(9, 4), row=normal(4))
    session = check(model, *([normal(*size, 4)] for size in SIZES))
    assert compilations(session) == 1


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Squeeze(x)",
        "s = Shape(x) c = ConstantOfShape(s) y = Squeeze(c)",
        "y = MaxPool<kernel_shape=[2], strides=[2], ceil_mode=1>(x)",
        """n = Shape<start=0, end=1>(x) one = Constant<value_ints=[1]>() c = Equal(n, one)
           y = If(c) <then_branch = a () => (float[] p) { p = Neg(x) },
                      else_branch = b () => (float[] q) { q = Relu(x) }>""",
    ],
)
def test_a_model_that_is_built_on_a_size_is_built_again(nodes):
    model = parse(f"g (float[n, 3, t] x) => (float[] y) {{ {nodes} }}")
    check(model, *([normal(n, 3, t)] for n, t in ((2, 5), (1, 4), (3, 6))))


def test_a_computed_size_of_0_keeps_the_inputs():
    model = parse("""g (float[2, 6] x, float[n] z) => (float[] y) {
        n = Shape(z) one = Constant<value_ints=[1]>() less = Sub(n, one) rest = Neg(one)
        s = Concat<axis=0>(less, rest) y = Reshape(x, s) }""")
    check(model, *([normal(2, 6), normal(n)] for n in (4, 1, 5)))


def test_each_value_of_a_setting_gets_its_answer():
    model = parse("g (float[3, 4] x, int64[1] axes) => (float[] y) { y = ReduceSum(x, axes) }")
    session = check(model, *([normal(3, 4), np.int64([axis])] for axis in (0, 1, 0)))
    assert compilations(session) == 2


def test_outputs_may_be_inputs_constants_or_one_another():
    text = """g (float[2] x, float[1] unread) => (float[2] x, float[3] c, float[2] y, float[2] z) {
        y = Neg(x) z = Identity(y) }"""
    check(parse(text, c=normal(3)), [normal(2), normal(1)])


def test_shapes_that_depend_on_data():
    model = parse("""g (float[3, 4] x) => (float[] y, float[] z) {
        zero = Constant<value_float=0.0>() positive = Greater(x, zero) found = NonZero(positive)
        tuples = Transpose(found) picked = GatherND(x, tuples) s = Shape(picked)
        last = Constant<value_ints=[1]>() column = Concat<axis=0>(s, last)
        y = Reshape(picked, column) z = ScatterND(x, tuples, doubled)
        doubled = Add(picked, picked) }""")
    session = session_of(model)  # Its nodes are out of order too.
    for x in (normal(3, 4), normal(3, 4, seed=1)):
        y, z = session.run([x]).values()
        np.testing.assert_array_equal(y, x[x > 0][:, None])
        np.testing.assert_array_equal(z, np.where(x > 0, 2 * x, x))


@pytest.mark.parametrize(
    "nodes",
    [
        "tuples = Unsqueeze(rows, last) y = GatherND(x, tuples)",
        "r = Unsqueeze(rows, last) tuples = Concat<axis=-1>(r, r) y = GatherND(x, tuples)",
        "tuples = Reshape(rows, column) y = GatherND(x, tuples)",
        "r = Unsqueeze(rows, one) tuples = Cast<to=6>(r) y = GatherND(x, tuples)",
        "n = ReduceSum(rows) y = Expand(zero, n)",
        "s = Shape(rows) n = Reshape(s, last) y = Expand(zero, n)",
        'r = Gather(x, rows) y = Pad<mode="reflect">(r, margins)',
        'r = Gather(x, rows) s = Unsqueeze(r, one) y = Conv<auto_pad="SAME_UPPER">(s, w)',
    ],
)
def test_what_needs_only_fixed_sizes_of_a_shape_that_depends_on_data(nodes):
    text = f"""g (float[n, 4] x) => (float[] y) {{
        kept = Greater(x, zero) found = NonZero(kept) rows = Gather(found, first) {nodes} }}"""
    sizes = {"first": 0, "one": [1], "last": [-1], "column": [-1, 1], "margins": [0, 1, 0, 2]}
    model = parse(text, zero=np.float32(0), w=normal(2, 1, 2), **sizes)
    check(model, [normal(3, 4)], [normal(3, 4, seed=1)], [normal(4, 4)])


def test_same_padding_without_strides_serves_every_size():
    text = 'g (float[1, 2, n] x) => (float[] y) { y = Conv<auto_pad="SAME_LOWER">(x, w) }'
    model = parse(text, w=normal(3, 2, 4))
    assert compilations(check(model, *([normal(1, 2, n)] for n in (5, 1, 20)))) == 1


def test_a_float_is_cast_to_double_only_to_be_looked_at():
    head = "g (float[3] x) => (bool[3] y, float[3] z)"
    model = parse(f"{head} {{ d = Cast<to=11>(x) y = IsInf(d) z = Cast<to=1>(d) }}")
    check(model, [np.float32([-np.inf, 3e38, np.nan])])
    with pytest.raises(ValueError, match=r"\(Add\): it computes with float64"):
        session_of(parse(f"{head} {{ d = Cast<to=11>(x) s = Add(d, d) y = IsInf(s) z = Neg(x) }}"))


def test_functions_are_inlined_with_their_attributes():
    model = parse("""g (float[4] x) => (float[4] y, float[4] z) {
            y = local.outer<slope=0.5>(x) z = local.outer(x) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        outer <slope: float = 3.0> (a) => (b) { t = local.inner<k: float = @slope>(a) b = Neg(t) }
        <domain: "local", opset_import: ["": 21]>
        inner <k> (a) => (b) { b = LeakyRelu<alpha: float = @k>(a) }""")
    y, z = session_of(model).run([[-2, -1, 0, 1]]).values()
    assert (y.tolist(), z.tolist()) == ([1, 0.5, 0, -1], [6, 3, 0, -1])


@pytest.fixture(scope="module")
def other_library(tmp_path_factory):
    """It fails on any operation or operand of an extension."""
    return wrapped_library(
        tmp_path_factory.mktemp("library"),
        Model_addOperation="if (type > ANEURALNETWORKS_REVERSE) return ANEURALNETWORKS_BAD_DATA;",
        Model_addOperand="if (type->type > ANEURALNETWORKS_MODEL) return ANEURALNETWORKS_BAD_DATA;",
    )


def test_a_cnn_runs_on_standard_operations_alone(other_library):
    text = """g (float[n, 3, 12, 12] x) => (float[n, 5] y) {
        a = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(x, w, b) n1 = BatchNormalization(a, b, b, b, v)
        low = Constant<value_float=0.0>() high = Constant<value_float=6.0>() c = Clip(n1, low, high)
        d = Conv<group=8, pads=[1, 1, 1, 1]>(c, dw) e = HardSwish(d) f = LeakyRelu(e)
        pooled = GlobalAveragePool(f) gate = HardSigmoid(pooled) h = Mul(f, gate) i = Add(h, c)
        j = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(i)
        two = Constant<value_floats=[1.0, 1.0, 2.0, 2.0]>()
        k = Resize(j, "", two) l = Concat<axis=1>(k, i) m = AveragePool<kernel_shape=[6, 6]>(l)
        s = Shape<end=1>(m) rest = Constant<value_ints=[-1]>() flat = Concat<axis=0>(s, rest)
        o = Reshape(m, flat) p = Gemm<transB=1>(o, dense, bias) y = Softmax(p) }"""
    weights = {"w": normal(8, 3, 3, 3), "dw": normal(8, 1, 3, 3), "dense": normal(5, 16) / 9}
    model = parse(text, b=normal(8), v=normal(8) ** 2 + 1, bias=normal(5), **weights)
    check(model, [normal(1, 3, 12, 12)], [normal(2, 3, 12, 12)], library=other_library)


def test_so_does_a_quantised_one(other_library):
    text = """g (float[1, 3, 6, 6] x) => (float[1, 4, 3, 3] y) {
        q = QuantizeLinear(x, s, z) c = QLinearConv<pads=[1, 1, 1, 1]>(q, s, z, w, ws, wz, s, z)
        p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(c) y = DequantizeLinear(p, s, z) }"""
    weights = {"w": np.int8(normal(4, 3, 3, 3) * 30), "ws": np.float32(0.005), "wz": np.int8(0)}
    model = parse(text, s=np.float32(0.05), z=np.uint8(120), **weights)
    check(model, [normal(1, 3, 6, 6)], library=other_library)


def test_what_another_library_lacks_is_listed(other_library):
    model = parse("g (float[2] x) => (float[2] y) { e = Erf(x) y = Cos(e) }")
    with pytest.raises(ValueError, match=r"\(Erf\): ERF needs .*\(Cos\): COS needs"):
        session_of(model, library=other_library).run([normal(2)])
