"""Made-up indices span their table, and never leave it."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.interpreters import Kernels, open_plain, run
from nnapi_shim.toolkit.random_inputs import RandomInputs
from nnapi_shim.toolkit.signatures import put_first, read_signatures
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support.llm import language_model
from tests.support.packages import renamed

N = 512
TABLE = constant(np.zeros((20, 7), np.float32))


def ints(*shape):
    return TensorSpec(shape or (N,), "int32")


def gather(g, x, table=TABLE):
    return g.add("GATHER", [table, x], TensorSpec((*x.shape, 7)))


def wrapped(g, x):
    is_negative = g.add("LESS", [x, constant(0)], TensorSpec((N,), "bool"))
    from_the_end = g.add("ADD", [x, constant(20)], ints())
    return gather(g, g.add("SELECT_V2", [is_negative, from_the_end, x], ints()))


def column(g, x):
    return g.add("RESHAPE", [x, constant([N, 1])], ints(N, 1))


def twice(g, x):
    gather(g, x, constant(np.zeros((9, 7), np.float32)))
    return gather(g, x)


def also_written_at(g, x):
    first = g.add("SLICE", [x, constant([0]), constant([1])], ints(1))
    start = g.add("CONCATENATION", [first, constant([0])], ints(2))
    row = constant(np.ones((1, 7), np.float32))
    g.add("DYNAMIC_UPDATE_SLICE", [TABLE, row, start], TensorSpec((20, 7)))
    return gather(g, x)


def also_multiplied(g, x):
    gather(g, g.add("MUL", [x, constant(10)], ints()))
    return gather(g, x)


def spans(content, chosen=None):
    """Of one draw, on which the model must run."""
    values = RandomInputs(content, chosen).draw(np.random.default_rng(0))
    run(open_plain(content, Kernels.REFERENCE), values)
    return [(value.min(), value.max()) for value in values]


@pytest.mark.parametrize(
    ("dtype", "build", "span"),
    [
        ("int32", gather, (0, 19)),
        ("int32", lambda g, x: gather(g, g.add("FLOOR_MOD", [x, constant(20)], ints())), (0, 19)),
        ("int32", lambda g, x: g.add("GATHER", [TABLE, x], TensorSpec((20, N)), axis=-1), (0, 6)),
        ("int32", lambda g, x: g.add("EMBEDDING_LOOKUP", [x, TABLE], TensorSpec((N, 7))), (0, 19)),
        (
            "int32",
            lambda g, x: g.add("GATHER_ND", [TABLE, column(g, x)], TensorSpec((N, 7))),
            (0, 19),
        ),
        (
            "int32",
            lambda g, x: g.add(
                "ONE_HOT", [x, constant(5), constant(1.0), constant(0.0)], TensorSpec((N, 5))
            ),
            (0, 4),
        ),
        *(
            (dtype, lambda g, x: gather(g, g.add("CAST", [x], ints())), (0, 19))
            for dtype in ("int64", "int8", "float32")
        ),
        ("int32", lambda g, x: gather(g, g.add("ADD", [constant(2), x], ints())), (0, 17)),
        ("int32", lambda g, x: gather(g, g.add("SUB", [x, constant(1)], ints())), (1, 20)),
        ("int32", wrapped, (0, 19)),
        ("int32", twice, (0, 8)),
        ("int32", also_written_at, (0, 19)),
        ("int32", also_multiplied, (0, 1)),
        ("int32", lambda g, x: g.add("ADD", [x, x], ints()), (0, 1)),
    ],
)
def test_an_index_spans_its_table(dtype, build, span):
    g = GraphWriter()
    g.returning(build(g, g.input(TensorSpec((N,), dtype))))
    assert spans(write_model(g)) == [span]


def test_an_index_is_followed_into_a_composite():
    main, body = GraphWriter(), GraphWriter()
    body.returning(gather(body, body.input(ints())))
    main.returning(main.add("STABLEHLO_COMPOSITE", [main.input(ints())], TensorSpec((N, 7))))
    model = unpack(write_model(main, body))
    [op] = model.subgraphs[0].operators
    op.builtinOptionsType, op.builtinOptions = 0, None
    op.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    op.builtinOptions2 = schema.StableHLOCompositeOptionsT("test.look_up", 1, [0])
    assert spans(pack(model)) == [(0, 19)]


@pytest.fixture
def text_model():
    g = GraphWriter()
    tokens, kinds, mask, other = (g.input(ints(*s)) for s in [(8, 64)] * 3 + [(N,)])
    outputs = [gather(g, tokens), gather(g, kinds, constant(np.zeros((2, 7), np.float32)))]
    outputs += [g.add("CAST", [x], TensorSpec(x.shape)) for x in (mask, other)]
    return renamed(write_model(g.returning(*outputs)), "tokens", "kinds", "args_2", "other")


def test_a_mask_is_ones_and_then_zeros(text_model):
    mask = RandomInputs(text_model).draw(np.random.default_rng(0))[2]
    assert (mask[:, :32].min(), {*np.diff(mask).ravel()}) == (1, {-1, 0})


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({"": (5, 30)}, [(5, 19), (0, 1), (0, 1), (5, 30)]),
        ({"": (5, 9), "args_2": (1, 1), "other": (-3, 0)}, [(5, 9), (0, 1), (1, 1), (-3, 0)]),
    ],
)
def test_the_users_range(text_model, chosen, expected):
    assert spans(text_model, chosen) == expected


@pytest.mark.parametrize(
    ("length", "chosen", "first"),
    [(32, None, 16), (10, None, 2), (32, {"": (0, 7)}, 0), (32, {"input_pos": (20, 27)}, 20)],
)
@pytest.mark.parametrize("has_mask_input", [False, True])
def test_an_llm_gets_consecutive_positions_in_its_cache(length, chosen, first, has_mask_input):
    content = language_model(1, length, has_mask_input)
    content = put_first(content, read_signatures(content)[0])
    _, positions, third, *_ = RandomInputs(content, chosen).draw(np.random.default_rng(0))
    assert positions.tolist() == [*range(first, first + 8)]
    if has_mask_input:
        assert set(third.ravel()) == {0, -np.inf}
        assert np.array_equal(third[0] == 0, np.arange(length) <= positions[:, None])
