"""Single operations with open sizes, and random graphs that meet random sequences of shapes.

A result must be near that of a plan for its very shape, and be the bytes that a fresh compilation
gives on another number of threads.
"""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial

import numpy as np

from nnapi_shim import client, runtime
from nnapi_shim.compiler import Options
from nnapi_shim.compiler.extents.analysis import RULES
from nnapi_shim.devices import CpuDevice
from nnapi_shim.graph import ExecutionError, Graph, ModelError, Tensor
from nnapi_shim.ops.schema.slots import F32, S8, U8
from tests.fuzz.comparison import Subject, attempt, judge, opened, output_sizes
from tests.fuzz.operations import ENTRIES, draw_step, pick
from tests.support.chains import Chain
from tests.support.guard import guarded
from tests.support.plans import forced_cuts
from tests.support.sequences import OPEN, Sequences, to_model

_SHAPES, _OPERATIONS = 5, 20


def _images(rng):
    chain = Chain(pick(rng, (F32, F32, S8, U8)), rng.integers(1 << 30))
    nodes = chain.nodes[: rng.integers(1, len(chain.nodes) + 1)]
    inputs = [x for x in chain.feeds if any(x in node.inputs for node in nodes)]
    axes = pick(rng, ([0], [0], [1], [2], [0, 1], [0, 1, 2]))
    shape = tuple(OPEN if axis in axes else n for axis, n in enumerate(inputs[0].shape))
    return chain, Graph(tuple(nodes), tuple(inputs), nodes[-1].outputs), shape


def _sequences(rng):
    g = Sequences(rng.integers(1 << 30), pick(rng, (8, 16, 40)))
    shape = (*pick(rng, ((1, OPEN), (1, OPEN), (OPEN, OPEN), (2, OPEN), (OPEN, 5))), g.width)
    results = [g.open_input(F32, shape)]
    links = [link for name, link in vars(Sequences).items() if name.startswith("link_")]
    for _ in range(rng.integers(1, 5)):
        results.append(pick(rng, links)(g, results[-1]))
    return g, g.graph(*dict.fromkeys([results[-1], pick(rng, results[1:])])), shape


def _with_open_input(graph, shape):
    old, new = graph.inputs[0], Tensor(graph.inputs[0].type.with_shape(shape))
    nodes = (
        replace(n, inputs=tuple(new if x is old else x for x in n.inputs)) for n in graph.nodes
    )
    return Graph(tuple(nodes), (new, *graph.inputs[1:]), graph.outputs)


def _exact(compilation, arrays):
    try:
        return compilation.run(list(map(Tensor.of, arrays)), runtime.Limits())
    except (ModelError, ExecutionError):
        return None


def _assert_near(got, want):
    assert got.shape == want.shape
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-4 * abs(want).max(initial=1))
    else:
        np.testing.assert_array_equal(got, want)


def run_case(rng):
    if draw := pick(rng, (None, _images, _sequences, _sequences)):
        return _run_graph(rng, *draw(rng))
    return sum(_run_operation(rng) for _ in range(_OPERATIONS)) > 0


def _run_operation(rng):
    """Any that has a rule, with any types. Most of its sizes are below their bounds."""
    step = opened(draw_step(rng, [op for op in ENTRIES if op.code in RULES]))
    share = pick(rng, (0.3, 0.6, 1))
    is_open = cache(lambda size: rng.random() < share)
    subjects = [attempt(partial(Subject, step, is_open=is_open)), attempt(partial(Subject, step))]
    if any(isinstance(subject, client.NnapiError) for subject in subjects):
        return False
    sizes = output_sizes(step.node)
    return judge(step.node, *(attempt(partial(subject.run, sizes)) for subject in subjects))


def _run_graph(rng, g, graph, declared):
    graph = _with_open_input(graph, declared)
    model, exact = to_model(graph), runtime.Compilation(graph, [CpuDevice()], Options(1))
    others = [g.feeds[x].array for x in graph.inputs[1:]]
    used, answered = client.Compilation(model, threads=1), False
    limits = [6, *[pick(rng, (12, 40, 40, 140) if len(declared) == 3 else (12, 40))] * 3]
    for _ in range(_SHAPES):
        sizes = zip(declared, limits, strict=False)
        shape = tuple(int(rng.integers(most // 3, most)) if n == OPEN else n for n, most in sizes)
        x = guarded(g.random(graph.inputs[0].type.with_shape(shape)))
        if x.dtype.kind == "f":  # Leaves NaNs in the arena, where padding will be.
            attempt(partial(used.run, np.full_like(x, np.nan), *others))
        want, got = _exact(exact, [x, *others]), attempt(partial(used.run, x, *others))
        assert isinstance(got, client.NnapiError) == (want is None), (shape, got)
        if want is None:
            continue
        with pick(rng, (nullcontext, forced_cuts))():
            fresh = client.Compilation(model, threads=3).run(x, *others)
        for y, again, expected in zip(got, fresh, want, strict=True):
            _assert_near(y, expected)
            assert y.tobytes() == again.tobytes(), f"{shape} depends on history or threads"
        answered = True
    return answered
