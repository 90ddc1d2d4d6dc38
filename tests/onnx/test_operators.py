"""What the onnx package's cases leave out: constant weights, old opsets, patterns and loops."""

import math
import signal

import numpy as np
import pytest

from nnapi_shim import Session
from tests.support.onnx_models import check, kinds, normal, parse, session_of, watch_nodes


@pytest.mark.parametrize(
    ("node", "x", "w"),
    [
        ("Conv<group=2, dilations=[2, 1], pads=[0, 1, 2, 3]>", (2, 4, 7, 6), (6, 2, 2, 3)),
        ('Conv<group=3, auto_pad="SAME_LOWER", strides=[2, 2]>', (1, 3, 5, 6), (6, 1, 3, 3)),
        ("Conv<strides=[2], pads=[1, 2]>", (2, 3, 9), (4, 3, 3)),
        ("Conv<pads=[1, 0, 1, 1, 0, 0]>", (1, 2, 3, 4, 5), (3, 2, 2, 2, 2)),
        ("ConvTranspose<strides=[3], pads=[1, 0], output_padding=[2]>", (1, 3, 5), (3, 2, 4)),
        ("Gemm<transA=1, alpha=0.5>", (4, 3), (4, 5)),
        ("MatMul", (2, 3, 40), (40, 50)),
        ('Einsum<equation="...ij,kj">', (2, 3, 4), (5, 4)),
        ('Einsum<equation="abc,dca->db">', (2, 3, 4), (5, 4, 2)),
        ('Einsum<equation="ab,c->ca">', (2, 3), (4,)),
    ],
)
def test_products_with_weights(node, x, w):
    check(parse(f"g (float[] x) => (float[] y) {{ y = {node}(x, w) }}", w=normal(*w)), [normal(*x)])


def test_softmax_of_opset_11_takes_the_later_axes_as_one():
    model, x = parse("g (float[2, 3, 4] x) => (float[] y) { y = Softmax(x) }", 11), normal(2, 3, 4)
    expected = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    np.testing.assert_allclose(session_of(model).run([x])["y"], expected, rtol=1e-5)


def test_attributes_of_opset_11_that_became_inputs():
    model = parse(
        """g (float[2, 5] x) => (float[] y) { a = Unsqueeze<axes=[0, -1]>(x)
           b, c = Split<axis=2, split=[2, 3]>(a) d = ReduceSum<axes=[2]>(c)
        y = Squeeze<axes=[0]>(d) }""",
        11,
    )
    check(model, [normal(2, 5)])


@pytest.mark.parametrize("node", ["Max(x, z)", "Min(x, z)", "ReduceMax(z)", "Clip(x, low)"])
def test_nan_and_infinity_come_through(node):
    model = parse(f"g (float[3] x, float[3] z) => (float[] y) {{ y = {node} }}", low=np.float32(-1))
    check(model, [np.float32([np.nan, 1, -np.inf]), np.full(3, -np.inf, np.float32)])


def test_a_slice_backwards_from_before_the_start_takes_the_first_element():
    model = parse(
        "g (float[n] x) => (float[] y) { y = Slice(x, i, j, a, k) }", i=[-3], j=[-9], a=[0], k=[-1]
    )
    session = session_of(model)
    assert [session.run([x])["y"].tolist() for x in ([1, 2], [1, 2, 3, 4])] == [[1], [2, 1]]


def test_an_index_out_of_range_fails_the_run():
    text = "g (float[3] x, int64[1, 1] i, float[1] u) => (float[3] y) { y = ScatterND(x, i, u) }"
    session = session_of(parse(text))
    assert session.run([[1, 2, 3], [[-1]], [9]])["y"].tolist() == [1, 2, 9]
    with pytest.raises(Exception, match="out of range"):
        session.run([[1, 2, 3], [[3]], [9]])


@pytest.mark.parametrize(
    "product",
    [
        "p = Mul(x, gate) y = Mul(p, half)",
        "p = Mul(half, x) y = Mul(gate, p)",
        "p = Mul(gate, half) y = Mul(x, p)",
    ],
)
def test_gelu_is_found_in_any_order(product, monkeypatch):
    nodes = watch_nodes(monkeypatch)
    text = f"""g (float[9] x) => (float[9] y) {{ u = Div(x, root) e = Erf(u)
        gate = Add(e, one) {product} }}"""
    numbers = {"root": math.sqrt(2), "one": 1, "half": 0.5}
    check(parse(text, **{k: np.float32(v) for k, v in numbers.items()}), [normal(9) * 2])
    assert kinds(nodes) == {"GELU": 1}
    check(parse(text, **{k: np.float32(-v) for k, v in numbers.items()}), [normal(9) * 2])


GUARDED = """t = Transpose<perm=[0, 1, 3, 2]>(k) s = MatMul(q, t) m = Add(s, mask) p = Softmax(m)
    nan = IsNaN(p) zero = Constant<value_float=0.0>() safe = Where(nan, zero, p)
        a = MatMul(safe, v)"""


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("attention", [GUARDED, "a = Attention(q, k, v, mask)"])
def test_attention_and_norms_become_primitives(attention, monkeypatch):
    nodes = watch_nodes(monkeypatch)
    inputs = ", ".join(f"float[1, 2, t, 8] {name}" for name in "qkv")
    text = f"""g ({inputs}, float[t, t] mask) => (float[] y) {{ {attention}
        b = LayerNormalization(a, gain, gain) y = RMSNormalization(b, gain) }}"""
    mask = np.triu(np.full((5, 5), -np.inf, np.float32))  # It hides all of the first row.
    check(parse(text, 23, gain=normal(8)), [*(normal(1, 2, 5, 8, seed=i) for i in range(3)), mask])
    found = kinds(nodes)
    assert (found["Attention"], found["Norm"], found["Softmax"]) == (1, 2, 0)


def test_a_branch_reads_what_is_around_it():
    model = parse("""g (float[n] x) => (float[] y) {
        total = ReduceSum<keepdims=0>(x) zero = Constant<value_float=0.0>() c = Less(total, zero)
        y = If(c) <then_branch = a () => (float[] p) { p = Concat<axis=0>(x, x) },
                   else_branch = b () => (float[] q) { q = Mul(x, total) }> }""")
    check(model, [np.float32([1, 2])], [np.float32([1, -2])], [np.float32([1, 2, 3])])


def test_a_flag_may_keep_out_a_branch_that_does_not_fit():
    model = parse("""g (bool[1] c, float[n] x, float[3] z) => (float[] y) {
        y = If(c) <then_branch = a () => (float[] p) { p = Add(x, z) },
                   else_branch = b () => (float[] q) { q = Neg(x) }> }""")
    check(model, *([np.array([n == 3]), normal(n), normal(3)] for n in (2, 3)))


def test_a_loop_that_data_ends_and_whose_state_grows():
    model = parse("""g (float[1] x) => (float[] all, float[] sums) {
        yes = Constant<value=bool{1}>() limit = Constant<value_float=20.0>()
        all, sums = Loop("", yes, x) <body = b (int64 i, bool c, float[] old)
        => (bool on, float[] new, float total) {
            total = ReduceSum<keepdims=0>(old) on = Less(total, limit)
        new = Concat<axis=0>(old, old) }> }""")
    session = session_of(model)
    for start, expected in ((3, [3, 6, 12, 24]), (30, [30])):
        grown, sums = session.run([[start]]).values()
        assert (grown.tolist(), sums.tolist()) == ([start] * 2 ** len(expected), expected)


def test_a_signal_handler_that_raises_ends_an_endless_loop():
    model = parse("""g (float[1] x) => (float[1] y) {
        yes = Constant<value=bool{1}>() limit = Constant<value_floats=[0.0]>()
        y = Loop("", yes, x) <body = b (int64 i, bool c, float[1] old)
        => (bool[1] on, float[1] new) {
            new = Abs(old) on = Greater(new, limit) }> }""")
    session = session_of(model)
    session.run([[0]])
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            session.run([[1]])
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert session.run([[0]])["y"].tolist() == [0]


def test_nested_loops():
    model = parse("""g (int64 count, float[2] x) => (float[2] y) {
        y = Loop(count, "", x) <body = outer (int64 i, bool c, float[2] a) => (bool c, float[2] b) {
            b = Loop(i, "", a) <body = inner (int64 j, bool d, float[2] u) => (bool d, float[2] v) {
                v = Add(u, x) }> }> }""")
    session = session_of(model)
    assert [session.run([n, [1, 2]])["y"].tolist() for n in (0, 4)] == [[1, 2], [7, 14]]


@pytest.mark.parametrize(("name", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_each_sequence_of_a_batch_ends_at_its_own_length(name, gates):
    def layer(more):
        inputs = "float[t, n, 3] x" + (", int32[n] lengths" if more else "")
        node = f'{name}<hidden_size=2, direction="bidirectional">(x, w, r, b{more})'
        weights = {"w": normal(2, 2 * gates, 3), "r": normal(2, 2 * gates, 2)}
        text = f"g ({inputs}) => (float[] y, float[] h) {{ y, h = {node} }}"
        return parse(text, b=normal(2, 4 * gates), **weights)

    x, lengths = normal(4, 2, 3), [4, 2]
    y, h = session_of(layer(", lengths")).run([x, lengths]).values()
    alone = check(layer(""), [x], [x[:1]])
    for i, length in enumerate(lengths):
        steps, last = alone.run([x[:length, i : i + 1]]).values()
        np.testing.assert_allclose(y[:length, :, i], steps[:, :, 0], atol=1e-5)
        np.testing.assert_allclose(h[:, i], last[:, 0], atol=1e-5)
        assert not y[length:, :, i].any()


def test_suppression_of_many_classes_with_equal_scores():
    text = """g (float[2, n, 4] boxes, float[2, 3, n] scores) => (int64[] y) {
        y = NonMaxSuppression(boxes, scores, limit, overlap, least) }"""
    model = parse(text, limit=[2**62], overlap=np.float32([0.2]), least=np.float32([-0.5]))
    check(model, *([normal(2, n, 4), normal(2, 3, n).round()] for n in (12, 5)))


def test_suppression_of_the_boxes_that_a_mask_keeps():
    text = """g (float[1, 9, 4] boxes, float[1, 1, 9] scores, bool[9] mask) => (int64[] y) {
        b = Compress<axis=1>(boxes, mask) s = Compress<axis=2>(scores, mask)
        y = NonMaxSuppression(b, s, limit, overlap) }"""
    model = parse(text, limit=[2**63 - 1], overlap=np.float32([0.1]))
    check(model, *([normal(1, 9, 4), normal(1, 1, 9), np.arange(9) < n] for n in (7, 0, 3)))


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
@pytest.mark.parametrize(("overlap", "kept"), [(0.5, [3, 0, 1]), (1, [3, 0, 1, 2]), (0, [3, 0])])
def test_suppression_spares_an_equal_overlap_and_picks_no_box_twice(device, overlap, kept):
    text = """g (float[1, 4, 4] boxes, float[1, 1, 4] scores) => (int64[] y) {
        y = NonMaxSuppression(boxes, scores, limit, overlap) }"""
    model = parse(text, limit=[9], overlap=np.float32([overlap]))
    boxes = [[0, 0, 2, 1], [0, 0, 1, 1], [2, 1, 0, 0], [5, 5, 5, 5]]
    found = Session(model.SerializeToString(), device=device).run([[boxes], [[[1, 1, 1, 2]]]])
    assert found["y"].tolist() == [[0, 0, box] for box in kept]


@pytest.mark.parametrize(
    "node", ["ArgMax<axis=1>", "ArgMin<keepdims=0>", "ArgMax<axis=-1, select_last_index=1>", "Sign"]
)
def test_int64_keeps_all_its_bits(node):
    x = np.array([[2**40, 2**40 + 1, 0, 2**40 + 1], [-(2**32), 2**32, -1, -7]])
    check(parse(f"g (int64[2, 4] x) => (int64[] y) {{ y = {node}(x) }}"), [x])


def test_sizes_may_be_computed_with_in_float64():
    text = """g (float[n] x) => (float[n] y) { size = Shape(x) wide = Cast<to=11>(size)
        root = Sqrt(wide) unit = Cast<to=1>(root) y = Div(x, unit) }"""
    check(parse(text), [normal(3)], [normal(4)])


@pytest.mark.parametrize(
    ("mode", "scale", "expected"),
    [("asymmetric", 1.2, [0, 0, 1, 2, 3, 4, 5]), ("half_pixel", 0.6, [0, 2, 3])],
)
def test_the_nearest_element_does_not_slip_by_the_rounding_of_a_scale(mode, scale, expected):
    node = f'Resize<coordinate_transformation_mode="{mode}", nearest_mode="floor">(x, "", s)'
    model = parse(f"g (float[6] x) => (float[] y) {{ y = {node} }}", s=np.float32([scale]))
    assert session_of(model).run([[0, 1, 2, 3, 4, 5]])["y"].tolist() == expected


@pytest.mark.parametrize("node", ["Flatten(rows)", 'Einsum<equation="abc,dbc->ad">(rows, rows)'])
def test_sizes_that_data_decides_may_be_multiplied(node):
    text = f"""g (float[3, 2, 2] x, bool[3] kept) => (float[] y) {{
        rows = Compress<axis=0>(x, kept) y = {node} }}"""
    check(
        parse(text), *([normal(3, 2, 2), np.array(kept, bool)] for kept in ([1, 0, 1], [0, 1, 0]))
    )
