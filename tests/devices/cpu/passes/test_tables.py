"""Merging functions of one int8 tensor into a table."""

import numpy as np
import pytest

from nnapi_shim.devices.cpu.passes import tables
from nnapi_shim.ops.schema.slots import S8
from nnapi_shim.primitives.elementwise import Binary, Lut
from tests.support.graphs import ISAS, GraphBuilder, tensor_type

SHAPE = (2, 9, 71)


def swish(g, x):
    gate = g.op("LOGISTIC", x, out=tensor_type(S8, None, 2**-8, -128))
    return [g.op("MUL", x, gate, 0, out=tensor_type(S8, None, 0.03, -110))]


def spelled_out_hard_swish(g, x):
    three = g.constant(S8, (1, 1), 3 / 127, 0, value=127)
    gate = g.op("ADD", three, x, 3, out=tensor_type(S8, None, 6 / 255, -128))
    product = g.op("MUL", gate, x, 0, out=tensor_type(S8, None, 0.2, -100))
    return [g.op("TANH", product, out=tensor_type(S8, None, 2**-7))]


def shared_gate(g, x):
    gate = g.op("TANH", x, out=tensor_type(S8, None, 2**-7))
    return [gate, g.op("SUB", gate, x, 0, out=x.type)]


def two_sources(g, x):
    return [g.op("ADD", swish(g, x)[0], g.input(S8, SHAPE, 0.1, 0), 0)]


def gain_by_channel(g, x):
    return [g.op("MUL", swish(g, x)[0], g.constant(S8, SHAPE[-1:], 0.01, 0), 0)]


@pytest.mark.parametrize(
    ("build", "passes"),
    [
        (swish, [Lut]),
        (spelled_out_hard_swish, [Lut]),
        (shared_gate, [Lut, Lut]),
        (two_sources, [Lut, Binary]),
        (gain_by_channel, [Lut, Binary]),
    ],
)
def test_merging_changes_no_result(build, passes, monkeypatch):
    g = GraphBuilder()
    outputs = build(g, g.input(S8, SHAPE, 0.05, 9))
    nodes = tables.merge_tables(g.canonical(*outputs)).nodes
    assert [type(node.op) for node in nodes if node.output.shape == SHAPE] == passes

    merged = g.run_guarded(*outputs, isa=ISAS[-1], threads=3)
    monkeypatch.setattr(tables, "_MIN_SIZE", np.inf)
    np.testing.assert_array_equal(merged, g.run_guarded(*outputs, isa=ISAS[-1]))


def test_a_long_chain_starts_another_table(monkeypatch):
    monkeypatch.setattr(tables, "MAX_FUSED_OPERATIONS", 4)
    g = GraphBuilder()
    y = g.input(S8, SHAPE, 0.05, 9)
    for _ in range(10):
        y = g.op("HARD_SWISH", y)
    nodes = tables.merge_tables(g.canonical(y)).nodes
    assert [len(node.origin) for node in nodes if node.output.shape == SHAPE] == [4, 4, 2]
    g.check(y)
