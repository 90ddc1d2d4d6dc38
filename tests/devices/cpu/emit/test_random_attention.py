"""Attention in seeded layouts and sizes, with any steps between its products."""

import math

import pytest

from nnapi_shim.devices.cpu import passes
from nnapi_shim.devices.cpu.passes.attention import Attention, fuse_attention
from nnapi_shim.ops.schema.slots import BOOL8, F32
from tests.support.filters import NONE, RELU
from tests.support.graphs import ISAS, GraphBuilder, tensor_type


class RandomAttention(GraphBuilder):
    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def floats(self, name, *inputs):
        return self.op(name, *inputs, out=tensor_type(F32), extended=True)

    def either(self, code, shape):
        return self.pick(self.input, self.constant)(code, shape)

    def matrices(self, source, heads, rows, columns):
        match self.pick("whole", "interleaved", "sliced"):
            case "interleaved":
                return self.floats(
                    "TRANSPOSE", source(F32, (2, rows, heads, columns)), [0, 2, 1, 3]
                )
            case "sliced":
                larger = source(F32, (2, heads, rows + 2, columns + 3))
                return self.floats("SLICE", larger, [0, 0, 1, 2], [2, heads, rows, columns])
        return source(F32, (2, heads, rows, columns))

    def product(self, a, heads, depth, columns):
        transposed = self.pick(False, True)
        sizes = (columns, depth) if transposed else (depth, columns)
        b = self.matrices(self.either, heads, *sizes)
        return self.floats("BATCH_MATMUL", a, b, False, transposed)

    def mask(self, code, shape):
        return self.either(code, [self.pick(1, n) for n in shape][self.pick(0, 0, 1, 3) :])

    def step(self, x, shape):
        """It may see the scores in another shape, whose rows are not theirs."""
        seen = self.pick(shape, self.rng.permutation(shape).tolist())
        x = self.floats("RESHAPE", x, seen)
        pair = [x, self.mask(F32, seen)][:: self.pick(1, -1)]
        match name := self.pick("ADD", "SUB", "MUL", "MAXIMUM", "SELECT", "TANH", "ABS"):
            case "ADD" | "SUB" | "MUL":
                x = self.floats(name, *pair, self.pick(NONE, RELU))
            case "MAXIMUM":
                x = self.floats(name, *pair)
            case "SELECT":
                x = self.floats(name, self.mask(BOOL8, seen), *pair)
            case _:
                x = self.floats(name, x)
        return self.floats("RESHAPE", x, shape)

    def attend(self):
        heads, keys = self.pick(1, 2, 5), self.pick(2, 15, 16, 33, 64, 257, 700)
        queries = max(math.ceil(2**14 / heads / keys), 24) + self.pick(0, 1, 101)
        depth, shared = self.pick(1, 3, 17), self.pick(1, heads)
        x = self.product(self.matrices(self.input, heads, queries, depth), shared, depth, keys)
        for _ in range(self.pick(0, 1, 2, 4)):
            x = self.step(x, [2, heads, queries, keys])
        y = self.product(self.floats("SOFTMAX", x, 1.0), shared, keys, self.pick(1, 2, 16, 33))
        return self.floats("TRANSPOSE", y, self.pick([0, 1, 2, 3], [0, 2, 1, 3]))


@pytest.mark.parametrize("seed", range(40))
def test_bands_give_the_right_answer_and_the_bytes_of_whole_scores(seed, monkeypatch):
    g = RandomAttention(seed)
    y = g.attend()
    assert any(isinstance(node.op, Attention) for node in passes.fuse(g.canonical(y)).nodes)
    g.check(y)
    banded = [g.run_guarded(y, isa=isa, threads=g.pick(2, 7, 64)) for isa in ISAS]
    monkeypatch.setattr(passes, "PASSES", [p for p in passes.PASSES if p != fuse_attention])
    for isa, (got,) in zip(ISAS, banded, strict=True):
        assert got.tobytes() == g.run_guarded(y, isa=isa)[0].tobytes()
