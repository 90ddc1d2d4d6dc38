"""Random nests of branches, loops and variables give the host's answers, whoever holds what."""

import numpy as np
import pytest

from nnapi_shim import Session
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from tests.support import subgraphs as s
from tests.support.faults import raising_faults
from tests.support.tflite import (
    HOSTS,
    GraphWriter,
    assert_close,
    constant,
    draw,
    tensor,
    weights,
    write_model,
)

NAMES = ("a", "b")


class Program:
    """Every value is one row. A scope is a graph, and the values and handles that it has."""

    def __init__(self, seed):
        self._rng = rng = np.random.default_rng(seed)
        self.is_shared = rng.random() < 0.5  # Whether the host has to keep some nodes.
        main = s.started([tensor(s.ROW), tensor(s.ROW), tensor((), "int32", low=0, high=2)])
        first_values = {name: weights(s.ROW, seed=i) for i, name in enumerate(NAMES)}
        self.graphs = [main, s.initializer(**first_values)]
        values = self._fill(main, main.inputs[:2], [], depth=0)
        main.returning(values[-1], *(s.read(main, s.handle(main, name)) for name in NAMES))

    def _pick(self, choices):
        return choices[self._rng.integers(len(choices))]

    def _fill(self, g, values, handles, depth):
        values, kinds = list(values), ["add", "add", "read", "assign"]
        kinds += ["host"] * self.is_shared + ["if", "while"] * (depth < 2)
        for _ in range(self._rng.integers(2, 6)):
            kind, x, y = self._pick(kinds), self._pick(values), self._pick(values)
            if kind == "add":
                values.append(g.add("TANH", [g.add("ADD", [x, y], s.row())], s.row()))
            elif kind == "host":
                wide = g.add("CAST", [x], s.row(dtype="float64"))
                values.append(g.add("CAST", [wide], s.row()))
            elif kind == "read":
                values.append(s.read(g, self._handle(g, handles)))
            elif kind == "assign":
                s.assign(g, self._handle(g, handles), x)
            else:
                passed = [self._handle(g, handles)] * int(self._rng.integers(2))
                y = self._pick([y, weights(s.ROW, seed=len(self.graphs))])
                call = self._branch if kind == "if" else self._loop
                values.append(call(g, [x, y], passed, depth + 1))
        return values

    def _handle(self, g, handles):
        return self._pick(handles) if handles else s.handle(g, self._pick(NAMES))

    def _enter(self, specs):
        self.graphs.append(GraphWriter(specs))
        return len(self.graphs) - 1, self.graphs[-1]

    def _branch(self, g, values, handles, depth):
        indices = []
        for _ in range(2):
            index, inner = self._enter([s.row(), s.row(), *(s.resource() for _ in handles)])
            inner.returning(self._fill(inner, inner.inputs[:2], inner.inputs[2:], depth)[-1])
            indices.append(index)
        total = g.add("SUM", [values[0], constant([0, 1])], s.row(()))
        flag = g.add("GREATER", [total, constant(0.1)], s.row((), dtype="bool"))
        return s.branch(g, flag, [*values, *handles], s.row(), *indices)

    def _loop(self, g, values, handles, depth):
        def state():
            return [s.counter(), s.row(), s.row(), *(s.resource() for _ in handles)]

        self.graphs.append(s.below(2, state()))
        index, body = self._enter(state())
        i, x, fixed, *passed = body.inputs
        new = body.add("NEG", self._fill(body, [x, fixed], passed, depth)[-1:], s.row())
        body.returning(s.next_turn(body, i), new, fixed, *passed)
        start = self._pick([constant(0), *g.inputs[2:3] * (depth == 1 and self.is_shared)])
        return s.loop(g, [start, *values, *handles], state(), index - 1, index)[1]


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 24))]
)
@raising_faults()
def test_random_program(seed):
    program, rng = Program(seed), np.random.default_rng(seed)
    content = write_model(*program.graphs)
    plain = open_plain(content, Kernels.REFERENCE)
    ours = [open_delegated(content, host=h, rest=Kernels.DEFAULT)[0] for h in HOSTS.values()]
    sessions = [] if program.is_shared else [Session(content)]
    for _ in range(4):
        feed = [draw(rng, x.shape, x.dtype, x.low, x.high) for x in program.graphs[0].inputs]
        desired = run(plain, feed)
        for results in [x.run(feed).values() for x in sessions] + [run(x, feed) for x in ours]:
            for pair in zip(results, desired, strict=True):
                assert_close(*pair, tolerance=1e-4)
