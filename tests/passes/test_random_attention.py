"""Attention in seeded layouts and sizes, with steps between its products that may not suit it."""

import pytest

from nnapi_shim.ops.schema.slots import BOOL8, F32
from tests.support.attention import raised
from tests.support.filters import NONE, RELU
from tests.support.graphs import GraphBuilder, tensor_type


class RandomAttention(GraphBuilder):
    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def floats(self, name, *inputs):
        return self.op(name, *inputs, out=tensor_type(F32), extended=True)

    def either(self, code, shape):
        return self.pick(self.input, self.constant)(code, shape)

    def matrices(self, source, heads, rows, columns):
        """Part of a tensor whose axes are in any order."""
        shape, order = [2, heads, rows, columns], self.rng.permutation(4).tolist()
        margins = self.pick([0, 0, 0, 0], [0, 1, 2, 3])
        x = source(F32, [shape[order.index(i)] + margins[order.index(i)] for i in range(4)])
        return self.floats("SLICE", self.floats("TRANSPOSE", x, order), margins, shape)

    def product(self, a, heads, depth, columns):
        transposed = self.pick(False, True)
        sizes = (columns, depth) if transposed else (depth, columns)
        b = self.matrices(self.either, heads, *sizes)
        return self.floats("BATCH_MATMUL", a, b, False, transposed)

    def mask(self, code, shape):
        return self.either(code, [self.pick(1, n) for n in shape][self.pick(0, 0, 1, 3) :])

    def step(self, x, shape):
        """It may see the scores in another shape, whose rows are not theirs."""
        seen = self.pick(shape, shape, self.rng.permutation(shape).tolist())
        x, order = self.floats("RESHAPE", x, seen), self.pick(1, -1)
        match name := self.pick("ADD", "ADD", "MUL", "SELECT", "TANH"):
            case "ADD":
                x = self.floats(name, *[x, self.mask(F32, seen)][::order], NONE)
            case "MUL":
                x = self.floats(name, x, self.constant(F32, (1,)), self.pick(NONE, NONE, RELU))
            case "SELECT":
                fill = self.constant(F32, (1,), value=self.pick(-3, -1e9))
                x = self.floats(name, self.mask(BOOL8, seen), *[x, fill][::order])
            case _:
                x = self.floats(name, x)
        return self.floats("RESHAPE", x, shape)

    def attend(self):
        heads, keys = self.pick(1, 2, 3), self.pick(1, 2, 15, 64, 130)
        queries = self.pick(1, 2, 5, 13, 70)
        depth, shared = self.pick(1, 3, 17), self.pick(1, heads)
        x = self.product(self.matrices(self.input, heads, queries, depth), shared, depth, keys)
        for _ in range(self.pick(0, 1, 2, 3)):
            x = self.step(x, [2, heads, queries, keys])
        y = self.product(self.floats("SOFTMAX", x, 1.0), shared, keys, self.pick(1, 2, 16, 33))
        return self.floats("TRANSPOSE", y, self.rng.permutation(4).tolist())


SEEDS = range(60)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_answer_is_right(seed):
    g = RandomAttention(seed)
    g.check(g.attend())


def test_most_are_raised():
    count = sum("Attention" in raised(g, g.attend()) for g in map(RandomAttention, SEEDS))
    assert count > len(SEEDS) // 2
