"""Attention as one launch. Sizes and settings are few, since each costs a compilation."""

import numpy as np
import pytest

from nnapi_shim import Session
from nnapi_shim.ops.schema.slots import F16, F32, I32
from tests.passes.test_norms import Rows
from tests.passes.test_random_attention import RandomAttention
from tests.support import cuda, llm
from tests.support.attention import attend, floats, hiding, operands
from tests.support.graphs import GraphBuilder, tensor_type

LOWEST, KEYS = float(np.finfo(np.float32).min), 320
slow = pytest.mark.slow
longest = [slow, pytest.mark.longest]
# The keys are shared by a cluster, by blocks that meet in global memory, or by one block's warps.
each_way = pytest.mark.parametrize(
    ("queries", "keys", "capability"),
    [
        (3, KEYS, 90),
        pytest.param(9, KEYS + 70, 80, marks=slow),
        pytest.param(19, 250, 90, marks=slow),
    ],
)


def check(g, y, atol=1e-5, launches=("attention",), **settings):
    assert cuda.launches(g, y, **settings) == list(launches)
    return cuda.check(g, y, atol=3e-3 if settings.get("relaxed") else atol, **settings)[0]


def masked(g, queries, visible, fill, is_boolean=False):
    inputs = operands(g, queries, visible.shape[-1])
    visible = np.broadcast_to(visible, (queries, visible.shape[-1])).copy()
    return *inputs, attend(g, *inputs, hiding(g, visible, fill, is_boolean))


@pytest.mark.parametrize(
    ("heads", "queries", "keys", "depth", "settings"),
    [
        (1, 1, 1, 1, {}),
        (2, 17, 49, 30, {"relaxed": True}),
        pytest.param(1, 5, 70, 18, {"relaxed": True, "capability": 75}, marks=slow),
        pytest.param(1, 2, 1025, 7, {}, marks=slow),
        pytest.param(1, 3, 300, 254, {"capability": 120}, marks=longest),
        pytest.param(70, 33, 130, 14, {"relaxed": True}, marks=longest),
    ],
)
def test_sizes(heads, queries, keys, depth, settings):
    g = GraphBuilder()
    y = attend(g, *operands(g, queries, keys, depth, (heads,)), lambda x: floats(g, "MUL", x, 0.2))
    check(g, y, **settings)


@slow
@pytest.mark.parametrize(
    ("transposed", "depth", "keys", "relaxed"),
    [(False, 16, 40, True), (True, 8, 33, True), (True, 3, 24, False)],
)
def test_keys_and_values_in_float16_are_read_as_they_are(transposed, depth, keys, relaxed):
    g, shape = GraphBuilder(), (2, depth, keys) if transposed else (2, keys, depth)
    k, v = (g.op("CAST", g.input(F16, shape), out=tensor_type(F32)) for _ in range(2))
    y = attend(g, g.input(F32, (2, 18, depth)), k, v, transposed=transposed)
    check(g, y, relaxed=relaxed)


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=longest if n > 2 else slow) for n in range(24)]
)
def test_any_layout_and_masks(seed):
    g = RandomAttention(seed)
    cuda.check(g, g.attend(), **({"relaxed": True, "atol": 1e-2} if seed % 2 else {}))


@each_way
@pytest.mark.parametrize(
    ("fill", "is_boolean"),
    [(-np.inf, False), (LOWEST, False), (-1e9, False), pytest.param(-1e4, True, marks=slow)],
)
def test_hidden_keys_are_not_read_unless_a_row_sees_none(
    queries, keys, capability, fill, is_boolean
):
    g, keys = GraphBuilder(), np.arange(keys)
    visible = (keys >= 67) & (keys <= 126 + np.arange(queries)[:, None])
    _, k, v, y = masked(g, queries, visible, fill, is_boolean)
    want = check(g, y, capability=capability)
    for cache in (k, v):
        g.feeds[cache].array[:, (keys < 64) | (keys >= 192)] = np.nan
    np.testing.assert_array_equal(cuda.run(g, y, capability=capability)[0], want)

    g, visible[1] = GraphBuilder(), False
    got = check(g, masked(g, queries, visible, fill, is_boolean)[-1], capability=capability)
    assert np.isnan(got[:, 1]).all() == (fill == -np.inf)


@each_way
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("operand", range(4))
def test_what_is_not_finite_spreads_as_it_does_spelled_out(
    queries, keys, capability, operand, value
):
    g = GraphBuilder()
    *_, y = masked(g, queries, np.full(keys, True), 0.0)
    list(g.feeds.values())[operand].array.flat[-7] = value
    check(g, y, capability=capability)


def test_a_score_can_outweigh_a_mild_mask():
    g = GraphBuilder()
    q, k, v, y = masked(g, 3, np.arange(KEYS) < 9, -1e4)
    g.feeds[q].array[..., 0], g.feeds[k].array[:, -1, 0] = 1, 2e4
    np.testing.assert_allclose(check(g, y)[:, 0], g.feeds[v].array[:, -1], rtol=1e-6)


@slow
@pytest.mark.parametrize("score", [-60, -298, -400])
def test_a_mild_fill_counts_beside_scores_as_low(score):
    g = GraphBuilder()
    q, k, _, y = masked(g, 3, np.arange(KEYS) < 9, -300.0, is_boolean=True)
    g.feeds[q].array[..., 0], g.feeds[k].array[..., 0] = 1, score
    check(g, y, atol=5e-5)


@slow
@pytest.mark.parametrize(
    ("first", "second"), [((-1e9,), (1e9,)), ((LOWEST,), (-LOWEST,)), ((-np.inf,), (-1.0, True))]
)
def test_a_later_mask_can_uncover_what_an_earlier_one_hid(first, second):
    g, seen = GraphBuilder(), np.arange(KEYS) < 64
    first, second = hiding(g, seen, *first), hiding(g, seen, *second)
    check(g, attend(g, *operands(g, 3, KEYS), lambda scores: second(first(scores))))


@pytest.mark.parametrize(("depth", "capability"), [(255, 90), (5, 75)])
def test_what_the_kernel_cannot_serve_stays_spelled_out(depth, capability):
    g = GraphBuilder()
    y = attend(g, *operands(g, 3, 20, depth))
    assert cuda.launches(g, y, capability=capability) == ["gemm", "softmax", "gemm"]


def test_a_layer_normalises_once_and_projects_once():
    g = Rows((20, 8))
    plain = g.mul(g.x, g.scale(g.mean(g.square(g.x))))
    scaled = g.add(g.mul(plain, g.gain), g.shift)

    def heads(x):
        y = g.op("FULLY_CONNECTED", x, g.constant(F32, (8, 8)), g.constant(F32, (8,)), 0)
        return g.op("TRANSPOSE", g.op("RESHAPE", y, [20, 2, 4]), [1, 0, 2])

    seen = g.op("TRANSPOSE", attend(g, heads(plain), heads(scaled), heads(plain)), [1, 0, 2])
    y = g.add(g.op("RESHAPE", seen, [20, 8]), scaled)
    check(g, y, atol=1e-4, launches=["layer_norm", "gemm", "attention"])


@pytest.mark.parametrize(("tokens", "maps"), [(1, 0), pytest.param(50, 1, marks=slow)])
def test_few_new_keys_and_values_are_stored_by_attention_itself(tokens, maps):
    g = GraphBuilder()
    q, *old = operands(g, 3, KEYS)
    start = g.input(I32, (3,), value=[0, 150, 0])
    k, v = (
        g.op("DYNAMIC_UPDATE_SLICE", x, g.op("NEG", g.input(F32, (2, tokens, x.shape[2]))), start)
        for x in old
    )
    y = attend(g, q, k, v, hiding(g, np.arange(KEYS) < 150 + tokens, -np.inf))
    assert cuda.launches(g, y, k, v) == ["map"] * maps + ["attention"]
    cuda.check(g, y, k, v)


@slow
@pytest.mark.longest
@cuda.in_own_process
def test_a_language_model_in_each_layout(_):
    pairs = {name: name for name in ("kv_cache_k_0", "kv_cache_v_0")}
    for layout, has_mask in llm.LAYOUTS.items():
        content = llm.language_model(layers=1, length=KEYS, layout=layout)
        sessions = [Session(content, device=d, pairs=pairs) for d in ("shim-cuda", "shim-cpu")]
        for signature, first, count in [("prefill_8", 0, 8), ("decode", 8, 1), ("decode", 9, 1)]:
            positions = np.arange(first, first + count)
            inputs = {"tokens": positions[None], "input_pos": positions}
            if has_mask:
                seen = np.arange(KEYS) <= positions.reshape(1, 1, -1, 1)
                inputs["mask"] = seen if "composites" in layout else np.where(seen, 0, -np.inf)
            got, want = (session.run(inputs, signature) for session in sessions)
            for name in want:
                np.testing.assert_allclose(got[name], want[name], atol=1e-5, err_msg=layout)
