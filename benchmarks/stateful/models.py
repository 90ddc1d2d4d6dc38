"""The models, in the forms that TensorFlow's converter writes, with seeded weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant

_rng = np.random.default_rng(0)
_LOOP = {"cond_subgraph_index": 1, "body_subgraph_index": 2}


class Case(NamedTuple):
    graphs: Sequence[GraphWriter]
    draw: Callable[[np.random.Generator], list[Array]]  # The inputs of one run.


def _spec(*sizes: int, dtype: str = "float32") -> TensorSpec:
    """-1 is an open size."""
    return TensorSpec(tuple(map(abs, sizes)), dtype, signature=sizes if -1 in sizes else None)


def _noise(rng: np.random.Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


def _weights(*shape: int) -> TensorSpec:
    return constant(_noise(_rng, *shape) / np.float32(np.prod(shape[1:]) ** 0.5))


def _dense(g: GraphWriter, x: TensorSpec, matrix: TensorSpec) -> TensorSpec:
    sizes = (x.signature or x.shape)[0], matrix.shape[0]
    y = g.add("FULLY_CONNECTED", [x, matrix, _weights(sizes[1])], _spec(*sizes))
    return g.add("TANH", [y], _spec(*sizes))


def _layers(g: GraphWriter, x: TensorSpec, *widths: int) -> TensorSpec:
    for width in widths:
        x = _dense(g, x, _weights(width, x.shape[1]))
    return x


def _below(limit: int, *others: TensorSpec) -> GraphWriter:
    g = GraphWriter([_spec(dtype="int32"), *others])
    return g.returning(g.add("LESS", [g.inputs[0], constant(limit)], _spec(dtype="bool")))


def _next_turn(g: GraphWriter) -> TensorSpec:
    return g.add("ADD", [g.inputs[0], constant(1)], _spec(dtype="int32"))


def branch(width: int) -> Case:
    """An IF between two dense layers, whose weights are passed to it."""
    g = GraphWriter([_spec(1, width)])
    x = _layers(g, g.inputs[0], width)
    total = g.add("SUM", [x, constant([0, 1])], _spec())
    flag = g.add("GREATER", [total, constant(0.0)], _spec(dtype="bool"))
    operands = [flag, x, _weights(width, width), _weights(width, width)]
    y = g.add("IF", operands, _spec(1, width), then_subgraph_index=1, else_subgraph_index=2)
    graphs = [g.returning(_layers(g, y, 10))]
    for position in (1, 2):
        inner = GraphWriter([_spec(1, width), _spec(width, width), _spec(width, width)])
        graphs.append(inner.returning(_dense(inner, inner.inputs[0], inner.inputs[position])))
    return Case(graphs, lambda rng: [_noise(rng, 1, width)])


def recurrence(width: int, is_counted: bool = True) -> Case:
    """A WHILE over a sequence of 32, from its start or from a place that an input gives."""

    def state() -> list[TensorSpec]:
        return [_spec(dtype="int32"), _spec(1, width), _spec(32, 1, width), _spec(width, width)]

    body = GraphWriter(state())
    turn, h, sequence, matrix = body.inputs
    x = body.add("GATHER", [sequence, turn], _spec(1, width))
    h = _dense(body, body.add("ADD", [x, h], _spec(1, width)), matrix)
    body.returning(_next_turn(body), h, sequence, matrix)
    g = GraphWriter([_spec(32, 1, width), _spec(dtype="int32")])
    first = constant(0) if is_counted else g.inputs[1]
    start = [first, _weights(1, width), g.inputs[0], _weights(width, width)]
    g.returning(_layers(g, g.add("WHILE", start, state(), **_LOOP)[1], 10))
    graphs = g, _below(32, *state()[1:]), body
    return Case(graphs, lambda rng: [_noise(rng, 32, 1, width), np.array(0, np.int32)])


def wake_word() -> Case:
    """A streaming int8 network. Each convolution in time keeps its last frames in a variable."""

    def frames(count: int, channels: int) -> TensorSpec:
        return TensorSpec((1, count, 1, channels), "int8", 0.05, -3)

    def parameters(shape: tuple[int, ...], axis: int) -> list[TensorSpec]:
        scales = np.full(shape[axis], (np.prod(shape) / shape[axis]) ** -0.5 / 64)
        taps = constant(_rng.integers(-127, 128, shape, np.int8), scale=scales, axis=axis)
        return [taps, constant(np.zeros(shape[axis], np.int32), scale=scales * 0.05)]

    def with_history(x: TensorSpec, count: int) -> TensorSpec:
        _, new, _, channels = x.shape
        name = f"stream_{len(init.operators)}"
        here, there = (
            each.add("VAR_HANDLE", [], _spec(dtype="resource"), container="", shared_name=name)
            for each in (g, init)
        )
        kept = frames(count, channels)
        init.add("ASSIGN_VARIABLE", [there, replace(kept, value=np.full(kept.shape, -3, "i1"))], [])
        old = g.add("READ_VARIABLE", [here], kept)
        joined = g.add("CONCATENATION", [old, x], frames(count + new, channels), axis=1)
        bounds = map(constant, ([0, -count, 0, 0], [0] * 4, [1] * 4))
        masks = {"begin_mask": 13, "end_mask": 15}
        last = g.add("STRIDED_SLICE", [joined, *bounds], replace(kept), **masks)
        g.add("ASSIGN_VARIABLE", [here, last], [])
        return joined

    def convolve(x: TensorSpec, channels: int, length: int = 1, stride: int = 1) -> TensorSpec:
        operands = [x, *parameters((channels, length, 1, x.shape[3]), 0)]
        options = {"stride_h": stride, "stride_w": 1, "fused_activation_function": "RELU"}
        return g.add("CONV_2D", operands, frames(1, channels), padding="VALID", **options)

    g, init = GraphWriter([frames(3, 40)]), GraphWriter()
    g.add("CALL_ONCE", [], [], init_subgraph_index=1)
    x = convolve(with_history(g.inputs[0], 2), 32, length=5, stride=3)
    for length in (5, 9, 13, 21):
        operands = [with_history(x, length - 1), *parameters((1, length, 1, x.shape[3]), 3)]
        options = {"padding": "VALID", "stride_h": 1, "stride_w": 1, "depth_multiplier": 1}
        x = convolve(g.add("DEPTHWISE_CONV_2D", operands, frames(1, x.shape[3]), **options), 64)
    row = replace(x, shape=(1, 17 * 64))
    g.add("RESHAPE", [with_history(x, 16), constant(row.shape)], row)
    score = g.add("FULLY_CONNECTED", [row, *parameters(row.shape, 0)], replace(x, shape=(1, 1)))
    g.returning(g.add("LOGISTIC", [score], TensorSpec(score.shape, "int8", 1 / 256, -128)))
    return Case((g, init), lambda rng: [rng.integers(-30, 30, (1, 3, 1, 40), np.int8)])


def mask() -> Case:
    """Layers on the rows that a boolean mask keeps."""
    g = GraphWriter([_spec(1024, 16), _spec(1024)])
    kept = g.add("GREATER", [g.inputs[1], constant([1.0])], _spec(1024, dtype="bool"))
    places = g.add("WHERE", [kept], _spec(-1, 1, dtype="int64"))
    x = g.add("GATHER_ND", [g.inputs[0], places], _spec(-1, 16))
    g.returning(_layers(g, x, *[16] * 20))
    return Case([g], lambda rng: [_noise(rng, 1024, 16), _noise(rng, 1024) * rng.random(1, "f")])


def top_k() -> Case:
    """The best classes, of which an input gives the number."""
    g = GraphWriter([_spec(1, 128), _spec(dtype="int32")])
    scores = _layers(g, g.inputs[0], 128, 500)
    best, _ = g.add("TOPK_V2", [scores, g.inputs[1]], [_spec(1, -1), _spec(1, -1, dtype="int32")])
    g.returning(g.add("SOFTMAX", [best], _spec(1, -1), beta=1.0))
    return Case([g], lambda rng: [_noise(rng, 1, 128), np.array(rng.integers(1, 200), np.int32)])


def growing_loop(width: int) -> Case:
    """Decodes 40 steps, each of which attends to all those before."""

    def state() -> list[TensorSpec]:
        return [_spec(dtype="int32"), _spec(1, width), _spec(-1, width)]

    body = GraphWriter(state())
    _, x, past = body.inputs
    past = body.add("CONCATENATION", [past, x], _spec(-1, width), axis=0)
    scores = body.add("BATCH_MATMUL", [x, past], _spec(1, -1), adj_y=True)
    scores = body.add("SOFTMAX", [scores], _spec(1, -1), beta=1.0)
    x = body.add("BATCH_MATMUL", [scores, past], _spec(1, width))
    body.returning(_next_turn(body), _layers(body, x, 4 * width, width), past)
    g = GraphWriter([_spec(1, width)])
    g.returning(g.add("WHILE", [constant(0), *g.inputs * 2], state(), **_LOOP)[2])
    return Case((g, _below(40, *state()[1:]), body), lambda rng: [_noise(rng, 1, width)])


def detector(side: int) -> Case:
    """Three convolutions, a threshold on the scores, non-maximum suppression, and a gather."""
    g = GraphWriter([_spec(1, side, side, 3)])
    [x] = g.inputs
    for channels in (16, 32, 5):
        side //= 2
        operands = [x, _weights(channels, 3, 3, x.shape[3]), _weights(channels)]
        x = g.add("CONV_2D", operands, _spec(1, side, side, channels), stride_h=2, stride_w=2)
    count, indices = side * side, partial(_spec, dtype="int32")
    rows = g.add("RESHAPE", [x, constant([count, 5])], _spec(count, 5))
    parts = [_spec(count, 4), _spec(count, 1)]
    boxes, scores = g.add("SPLIT_V", [rows, constant([4, 1]), constant(1)], parts, num_splits=2)
    scores = g.add("RESHAPE", [scores, constant([count])], _spec(count))
    kept = g.add("GREATER", [scores, constant(1.0)], _spec(count, dtype="bool"))
    places = g.add("WHERE", [kept], _spec(-1, 1, dtype="int64"))
    boxes = g.add("GATHER_ND", [boxes, places], _spec(-1, 4))
    scores = g.add("GATHER_ND", [scores, places], _spec(-1))
    operands = [boxes, scores, constant(50), constant(0.3), constant(0.0)]
    chosen, found = g.add("NON_MAX_SUPPRESSION_V4", operands, [indices(50), indices()])
    size = g.add("RESHAPE", [found, constant([1])], indices(1))
    chosen = g.add("SLICE", [chosen, constant([0]), size], indices(-1))
    g.returning(g.add("GATHER", [boxes, chosen], _spec(-1, 4)))
    return Case([g], lambda rng: [_noise(rng, *g.inputs[0].shape)])


CASES: dict[str, Callable[[], Case]] = {
    "IF, 16 wide": partial(branch, 16),
    "IF, 256 wide": partial(branch, 256),
    "WHILE, 16 wide": partial(recurrence, 16),
    "WHILE, 128 wide": partial(recurrence, 128),
    "uncounted WHILE, 16 wide": partial(recurrence, 16, is_counted=False),
    "uncounted WHILE, 128 wide": partial(recurrence, 128, is_counted=False),
    "wake word": wake_word,
    "mask": mask,
    "run-time k": top_k,
    "growing loop, 16 wide": partial(growing_loop, 16),
    "growing loop, 256 wide": partial(growing_loop, 256),
    "detector with NMS, 32": partial(detector, 32),
    "detector with NMS, 192": partial(detector, 192),
}
