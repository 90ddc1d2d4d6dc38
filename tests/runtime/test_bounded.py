"""Which shapes share a plan. tests/fuzz/extents.py judges the results of many more graphs."""

from contextlib import suppress
from itertools import chain, product
from operator import contains

import numpy as np
import pytest

from nnapi_shim import client, runtime
from nnapi_shim._ffi import ffi
from nnapi_shim.compiler import Options
from nnapi_shim.compiler.extents.analysis import analyze
from nnapi_shim.compiler.extents.buckets import coarse_buckets, fine
from nnapi_shim.compiler.extents.lowering import lower_bounded
from nnapi_shim.compiler.extents.site import RULES
from nnapi_shim.devices import REFERENCE, CpuDevice
from nnapi_shim.graph import Tensor
from nnapi_shim.ops.defs.arithmetic import broadcast_shape
from nnapi_shim.ops.defs.unary import input_shape
from nnapi_shim.ops.schema.slots import BOOL8, F32, I32
from nnapi_shim.ops.schema.table import OPS
from nnapi_shim.plan.extents import links_of
from nnapi_shim.primitives.attention import Attention
from nnapi_shim.primitives.padding import FillPadding
from nnapi_shim.runtime import bounded
from nnapi_shim.runtime.planner import InputKey
from nnapi_shim.tflite.library.private import expect_shapes
from tests.support.chains import SAME
from tests.support.graphs import omitted, tensor_type
from tests.support.guard import guarded
from tests.support.sequences import OPEN, Sequences, to_model


@pytest.fixture
def plannings(monkeypatch):
    """The shape of the first input, each time that C has asked Python for a plan."""
    shapes, plan_for = [], runtime.Compilation.shared_plan_for

    def noting(self, inputs):
        shapes.append(inputs[0].shape)
        return plan_for(self, inputs)

    monkeypatch.setattr(runtime.Compilation, "shared_plan_for", noting)
    return shapes


def check(graph, feeds, model=None):
    """One compilation gives the reference's results for each list of inputs in turn."""
    compilation = client.Compilation(model or to_model(graph))
    reference = runtime.Compilation(graph, [REFERENCE], Options(1))
    for arrays in feeds:
        expected = reference.run(list(map(Tensor.of, arrays)), runtime.Limits())
        for got, want in zip(compilation.run(*map(guarded, arrays)), expected, strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, atol=2e-5)


def noise(*shapes):
    rng = np.random.default_rng(0)
    return [[rng.uniform(-1, 1, shape).astype(np.float32)] for shape in shapes]


def encoder():
    g = Sequences()
    tokens, mask = g.open_input(I32, (OPEN, OPEN)), g.open_input(I32, (OPEN, OPEN))
    x = g.link_positions(g.op("GATHER", g.constant(F32, (50, g.width)), 0, tokens))
    kept = g.op("CAST", mask, out=F32)
    hidden = g.op("MUL", g.op("SUB", kept, np.ones(1, np.float32), 0), np.float32([1e9]), 0)
    x = g.attention(x, g.op("RESHAPE", hidden, g.shape(g.size(tokens, 0), 1, 1, -1)))
    return g.graph(x, g.op("MEAN", x, [1], 0))


def sentences(*shapes):
    rng = np.random.default_rng(0)
    for shape in shapes:
        mask = np.broadcast_to(np.arange(shape[1]) < shape[1] - 2, shape)
        yield [rng.integers(0, 50, shape, np.int32), mask.astype(np.int32)]


def test_an_encoder_has_a_plan_for_each_bucket_of_lengths(plannings):
    check(encoder(), sentences(*((1, n) for n in (5, 16, 7, 33, 64, 17, 65, 128, 97))))
    assert plannings == [(1, 5), (1, 33), (1, 65)]


def test_a_cache_keeps_a_plan_for_all_its_lengths(tmp_path, monkeypatch):
    model, cache = to_model(encoder()), (tmp_path, bytes(32))
    first, second = sentences((1, 20), (1, 50))
    [expected, _] = client.Compilation(model).run(*second)
    client.Compilation(model, cache=cache).run(*first)
    monkeypatch.setattr(bounded, "analyze", None)
    assert client.Compilation(model, cache=cache).run(*second)[0].tobytes() == expected.tobytes()


def test_padding_between_rows_is_kept_small(plannings):
    check(encoder(), sentences((3, 33), (4, 36), (3, 37), (5, 36), (8, 34)))
    assert plannings == [(3, 33), (3, 37), (5, 36)]


def test_attention_reads_no_padding_and_so_fills_none():
    graph = encoder()
    inputs = [x.with_shape((1, 64)) for x in graph.inputs]
    buckets = ((range(1, 2), range(33, 65)),) * 2
    nodes = lower_bounded(analyze(graph, inputs, buckets)).graph.nodes
    [attention] = (node.op for node in nodes if isinstance(node.op, Attention))
    assert attention.key_extent.bound == 64
    filled = [node.output.shape for node in nodes if isinstance(node.op, FillPadding)]
    assert [shape for shape in filled if len(shape) == 4] == []


@pytest.mark.parametrize(("shapes", "blamed"), [([(1, 20), (1, 21)], "ADD"), ([(1, 120)], "")])
def test_shapes_that_do_not_fit_are_refused_though_a_plan_is_near(shapes, blamed):
    g = Sequences()
    a, b = g.open_input(F32, (1, OPEN)), g.open_input(F32, (1, OPEN))
    table = g.op("SLICE", g.constant(F32, (100,)), [0], g.size(a, 1))
    compilation = client.Compilation(to_model(g.graph(g.op("ADD", g.op("ADD", a, b, 0), table, 0))))
    for length in (20, 100):
        assert compilation.run(*[np.ones((1, length))] * 2)[0].shape == (1, length)
    with pytest.raises(client.NnapiError, match=blamed or "SLICE"):
        compilation.run(np.ones(shapes[0]), np.ones(shapes[-1]))


def test_an_index_in_range_of_the_bound_is_still_out_of_range():
    g = Sequences()
    graph = g.graph(g.op("GATHER", g.open_input(F32, (OPEN,)), 0, [25]))
    compilation = client.Compilation(to_model(graph))
    assert compilation.run(np.arange(30))[0].tolist() == [25]
    with pytest.raises(client.NnapiError, match="out of range"):
        compilation.run(np.arange(20))


@pytest.mark.parametrize("reshapes", [False, True])
def test_a_slice_that_is_whole_at_the_bound_leaves_its_source_whole(reshapes):
    g = Sequences()
    x, fixed = g.open_input(F32, (OPEN,)), g.op("TANH", g.open_input(F32, (32, 1)))
    source = g.op("RESHAPE", fixed, [1, 32]) if reshapes else fixed
    sizes = (1, g.size(x, 0)) if reshapes else (g.size(x, 0), 1)
    largest = g.op("REDUCE_MAX", g.op("SLICE", source, [0, 0], g.shape(*sizes)), [0, 1], False)
    [[short], [whole]] = noise((20,), (32, 1))
    check(g.graph(largest, g.op("NEG", fixed)), [[short, whole]])


@pytest.mark.parametrize(
    ("name", "item", "options"),
    [
        ("FULLY_CONNECTED", (16,), (0, True)),
        ("CONV_2D", (3, 3, 4), (SAME, 1, 1, 0)),
        ("TRANSPOSE_CONV_2D", (3, 3, 4), (0, 0, 0, 0, 1, 1, 0, False)),
    ],
)
def test_an_input_may_be_its_own_weights(name, item, options):
    g = Sequences()
    x = g.open_input(F32, (OPEN, *item))
    y = g.op(name, x, x, omitted(F32), *options)
    check(g.graph(y), noise((6, *item), (8, *item)))


@pytest.mark.parametrize("rows", [77, 100])
def test_a_table_may_end_before_the_bound_though_its_rows_are_folded_lazily(rows):
    g = Sequences(width=64)
    x = g.open_input(F32, (1, OPEN, g.width))
    y = g.op("ADD", x, g.op("GATHER", g.constant(F32, (rows, g.width)), 0, g.positions(x)), 0)
    check(g.graph(y), noise(*((1, n, g.width) for n in (65, rows - 1, rows))))


def test_a_state_may_be_the_weights_too():
    g = Sequences()
    x, state = g.open_input(F32, (OPEN, 4)), g.open_input(F32, (OPEN, 20))
    operands = x, g.weights(20, 4), state, g.weights(20), state, 0
    graph = g.graph(*g.op("RNN", *operands, out=[tensor_type(F32)] * 2))
    compilation = client.Compilation(to_model(graph))
    assert compilation.run(np.ones((20, 4)), np.ones((20, 20)))[1].shape == (20, 20)
    with pytest.raises(client.NnapiError):
        compilation.run(np.ones((19, 4)), np.ones((19, 20)))


def decoder(layers, has_mask):
    """One step, which appends to each cache. The mask covers the new token too."""
    g = Sequences()
    x, caches = g.open_input(F32, (1, 2, 1, g.width)), []
    mask = g.open_input(F32, (1, OPEN)) if has_mask else None
    for _ in range(layers):
        pasts = (g.open_input(F32, (1, 2, OPEN, g.width)) for _ in "kv")
        k, v = (g.op("CONCATENATION", past, g.dense(x), 2) for past in pasts)
        scores = g.op("BATCH_MATMUL", x, k, False, True)
        if mask:
            seen = g.op("STRIDED_SLICE", mask, [0, 0], g.shape(1, g.size(k, 2)), [1, 1], 0, 0, 0)
            scores = g.op("ADD", scores, seen if layers > 1 else mask, 0)
        x = g.op("BATCH_MATMUL", g.op("SOFTMAX", scores, 0.25), v, False, False)
        caches += k, v
    return g.graph(x, *caches)


def decoder_feed(graph, past, lead=1):
    sizes = [[past + lead * (len(x.type.dims) == 2), x.type.dims] for x in graph.inputs]
    shapes = ([length if n == OPEN else n for n in dims] for length, dims in sizes)
    return [array for [array] in noise(*shapes)]


@pytest.mark.parametrize(("layers", "has_mask"), [(1, False), (1, True), (40, False), (3, True)])
def test_a_cache_that_grows_by_concatenation_keeps_its_plan(plannings, layers, has_mask):
    graph = decoder(layers, has_mask)
    check(graph, (decoder_feed(graph, past) for past in (17, 63, 30)))
    assert len(plannings) == 1


def test_a_mask_may_be_in_the_next_bucket(plannings):
    graph = decoder(1, has_mask=True)
    check(graph, (decoder_feed(graph, past) for past in (3, 4, 16, 5, 17, 64)))
    assert len(plannings) == 3


@pytest.mark.parametrize(
    ("layers", "usual_mask"), [(1, 1), (1, 10), (1, 17), (1, 18), (2, 1), (2, 17)]
)
def test_no_two_plans_serve_one_cache_and_mask(layers, usual_mask):
    """With two layers, the mask may also be longer than it need be."""
    graph = decoder(layers, has_mask=True)
    usual = [x.shape for x in decoder_feed(graph, 1, lead=usual_mask - 1)]
    planner = bounded.BoundedPlanner(graph, CpuDevice(), Options(1, usual_shapes=usual))
    served = {}
    for past, lead in product((3, 4, 5, 8, 9, 15, 16, 17), (1, 2, 20)[: 2 * layers - 1]):
        shapes = tuple(x.shape for x in decoder_feed(graph, past, lead))
        plan = planner.plan_for([InputKey(shape, None) for shape in shapes])
        served[shapes] = plan and plan.image
    for (shapes, own), (planned, image) in product(served.items(), repeat=2):
        assert image is None or serves(image, planned, shapes) == (image == own), shapes


def serves(image, planned, shapes):
    """Whether the plan that was made for some shapes is also one for others."""
    start = ffi.from_buffer(image)
    header = ffi.cast("shim_plan_header*", start)
    allowed = [[[n] for n in shape] for shape in planned]
    for n in ffi.cast("shim_open_input*", start + header.open_inputs)[0 : header.open_input_count]:
        allowed[n.axis.port][n.axis.axis] = range(n.low, n.high + 1, n.step)
    is_within = all(map(contains, chain(*allowed), chain(*shapes)))
    return is_within and all(link.holds(shapes) for link in links_of(image))


def test_a_mask_that_does_not_fit_the_cache_is_refused_though_a_plan_is_near():
    graph = decoder(1, has_mask=True)
    compilation = client.Compilation(to_model(graph))
    compilation.run(*decoder_feed(graph, 20))
    for lead in (0, 2):
        with pytest.raises(client.NnapiError, match="ADD"):
            compilation.run(*decoder_feed(graph, 20, lead))


def test_positions_may_begin_at_a_length(plannings):
    g = Sequences()
    graph = g.graph(g.link_new_tokens(g.open_input(F32, (1, OPEN, g.width))))
    check(graph, noise(*((1, n, g.width) for n in (17, 64, 30))))
    assert len(plannings) == 1


def test_padding_is_never_a_divisor():
    g = Sequences()
    graph = g.graph(g.op("FLOOR_DIV", np.int32([60]), g.open_input(I32, (2, OPEN))))
    check(graph, ([np.arange(1, 2 * n + 1, dtype=np.int32).reshape(2, n)] for n in (17, 30)))


def convolution(shape, stride):
    g = Sequences()
    x = g.open_input(F32, shape)
    return g.graph(g.op("CONV_2D", x, g.weights(8, 3, 3, 4), g.weights(8), SAME, stride, stride, 0))


def test_a_stride_has_a_plan_for_each_remainder_that_pads_differently(plannings):
    check(convolution((1, OPEN, 5, 4), 2), noise(*((1, n, 5, 4) for n in (40, 41, 50, 63, 18))))
    assert plannings == [(1, 40, 5, 4), (1, 41, 5, 4)]


def test_pictures_share_a_plan_only_with_their_own_size(plannings):
    shapes = (5, 20, 9, 4), (7, 20, 9, 4), (7, 21, 9, 4)
    check(convolution((OPEN, OPEN, OPEN, 4), 1), noise(*shapes))
    assert plannings == [shapes[0], shapes[2]]


def test_the_usual_size_has_a_plan_to_itself(plannings):
    graph = convolution((OPEN, 6, 6, 4), 1)
    model = to_model(graph)
    expect_shapes(model, [(12, 6, 6, 4)])
    check(graph, noise(*((n, 6, 6, 4) for n in (11, 12, 13, 9, 16))), model)
    assert [shape[0] for shape in plannings] == [11, 12, 13]


def test_a_size_may_be_data_and_an_output(plannings):
    g = Sequences()
    x = g.open_input(F32, (1, OPEN, 2))
    graph = g.graph(g.op("MUL", x, g.op("CAST", g.size(x, 1), out=F32), 0), g.size(x, 1))
    check(graph, noise((1, 20, 2), (1, 21, 2)))
    assert len(plannings) == 1


def test_a_size_that_cannot_be_followed_is_planned_for_each_value(plannings):
    g = Sequences()
    mirrored = g.op("MIRROR_PAD", g.open_input(F32, (1, OPEN)), [[0, 0], [0, 2]], 0)
    check(g.graph(mirrored), noise((1, 20), (1, 21)))
    assert len(plannings) == 2


@pytest.mark.parametrize(
    "ends", [(-1, -99, -1), (-2, -99, -3), (-3, 99, 2), (-4, -1, 1), (1, -2, 2)]
)
def test_a_slice_may_count_from_the_end(ends, plannings):
    g = Sequences()
    x = g.open_input(F32, (1, OPEN, 3))
    operands = ([other, end] for other, end in zip((0, 1, 1), ends, strict=True))
    check(g.graph(g.op("STRIDED_SLICE", x, *operands, 0, 0, 0)), noise((1, 17, 3), (1, 42, 3)))
    assert len(plannings) == 1


def test_every_elementwise_operation_has_a_rule():
    elementwise = {code for code, op in OPS.items() if op.shape in (input_shape, broadcast_shape)}
    assert len(elementwise) > 30
    assert elementwise <= RULES.keys()


def test_a_walk_through_time_ends_with_the_sequence(plannings):
    g = Sequences()
    graph = g.graph(g.recurrence(g.open_input(F32, (1, OPEN, g.width)), time_major=False))
    check(graph, noise(*((1, n, g.width) for n in (5, 6, 16, 11))))
    assert len(plannings) == 1


@pytest.fixture
def never_steered(monkeypatch):
    """Fails an execution that C hands to Python."""
    run = runtime.Compilation.run

    def only_reference(self, *arguments):
        assert self._planner is None
        return run(self, *arguments)

    monkeypatch.setattr(runtime.Compilation, "run", only_reference)


def test_layers_behind_a_mask_run_from_c(never_steered):
    g = Sequences()
    x, scores = g.open_input(F32, (40, g.width)), g.open_input(F32, (40,))
    places = g.where(g.op("GREATER", scores, np.zeros(1, np.float32), out=BOOL8))
    y = g.link_dense(g.op("GATHER_ND", x, places))
    [[rows]] = noise((40, g.width))
    feeds = ([rows, np.float32(np.arange(40)[::-1] < count)] for count in (7, 0, 40, 1))
    check(g.graph(y, g.op("CAST", places, out=I32), g.op("REDUCE_SUM", y, [0], False)), feeds)


def test_a_detector_that_filters_and_suppresses_runs_from_c(never_steered):
    g = Sequences()
    boxes, scores = g.open_input(F32, (30, 4)), g.open_input(F32, (30,))
    places = g.where(g.op("GREATER", scores, np.float32([0.5]), out=BOOL8))
    likely = g.op("GATHER_ND", boxes, places)
    indices, count = g.suppress(likely, g.op("GATHER_ND", scores, places))
    [[corners], [chances]] = noise((30, 4), (30,))
    feeds = ([corners, chances * factor] for factor in (1, 0, 9, 0.6))
    check(g.graph(g.op("GATHER", likely, 0, indices), count), feeds)


def test_a_mask_of_one_element_may_keep_none():
    g = Sequences()
    places = g.op("RESHAPE", g.where(g.open_input(BOOL8, (1,))), [-1])
    check(g.graph(g.op("CAST", places, out=I32)), [[np.array([kept])] for kept in (True, False)])


def test_an_output_that_a_count_sizes_needs_room_for_that_count_only():
    g = Sequences()
    places = g.where(g.open_input(BOOL8, (100,)))
    compilation, room = (
        client.Compilation(to_model(g.graph(places))),
        guarded(np.zeros(3, np.int64)),
    )

    def run(count):
        execution = client.Execution(compilation)
        execution.set_input(0, np.arange(100) >= 100 - count)
        execution.set_output(0, room.data)
        with suppress(client.NnapiError):
            execution.compute()
        return execution.output_shape(0), room.tolist()

    assert run(3) == ((3, 1), [97, 98, 99])
    assert run(4) == ((4, 1), [97, 98, 99])


@pytest.mark.parametrize("usual", [OPEN, 1, 24, 32, 33])
@pytest.mark.parametrize("axis", [0, 1])
def test_buckets_do_not_overlap(usual, axis):
    declared = Tensor(tensor_type(F32, (OPEN, OPEN)))

    def coarse(n):
        return coarse_buckets(declared, (n, n), (usual, usual))[axis]

    for bucket_of in (coarse, lambda n: fine(coarse(n), n)):
        for n in range(140):
            assert n in bucket_of(n)
            assert {bucket_of(other) for other in bucket_of(n)} == {bucket_of(n)}
