"""Races models whose inputs change shape at every call against stock LiteRT, or ONNX Runtime.

    python -m benchmarks.shapes [--calls N] [--only TEXT] [--onnx MINILM]

Both run on one thread, and take turns at the same inputs. A call is a resize and a run.
Times are CPU times. The first pass has all planning but the first shape's, and the second none.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import nnapi_shim
from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit.interpreters import Interpreter, Kernels, open_delegated, open_plain
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model

Side = Callable[[Sequence[Array]], Array]
Draw = Callable[[np.random.Generator], list[Array]]

_WEIGHTS = np.random.default_rng(0)
_WIDTH, _HEADS, _LAYERS, _VOCABULARY = 384, 12, 6, 1000  # MiniLM's, but for the last.


def _spec(*sizes: int, dtype: str = "float32") -> TensorSpec:
    return TensorSpec(tuple(map(abs, sizes)), dtype, signature=sizes)


def _weights(*shape: int, is_int8: bool = False) -> TensorSpec:
    reach = 1.5 / np.sqrt(np.prod(shape[1:]))
    if is_int8:
        return constant(_WEIGHTS.integers(-127, 128, shape), "int8", scale=reach / 127)
    return constant(_WEIGHTS.uniform(-reach, reach, shape), "float32")


def _dense(g: GraphWriter, x: TensorSpec, units: int, is_int8: bool = False) -> TensorSpec:
    *rows, depth = x.signature
    operands = [x, _weights(units, depth, is_int8=is_int8), constant(np.zeros(units), "float32")]
    return g.add("FULLY_CONNECTED", operands, _spec(*rows, units), keep_num_dims=True)


def _norm(g: GraphWriter, x: TensorSpec) -> TensorSpec:
    rows, column = partial(_spec, *x.signature), partial(_spec, 1, -1, 1)
    centered = g.add(
        "SUB", [x, g.add("MEAN", [x, constant([2])], column(), keep_dims=True)], rows()
    )
    squares = g.add("MUL", [centered, centered], rows())
    variance = g.add("MEAN", [squares, constant([2])], column(), keep_dims=True)
    factor = g.add("RSQRT", [g.add("ADD", [variance, constant([1e-5])], column())], column())
    scaled = g.add("MUL", [g.add("MUL", [centered, factor], rows()), _weights(_WIDTH)], rows())
    return g.add("ADD", [scaled, _weights(_WIDTH)], rows())


def encoder(is_int8: bool) -> tuple[bytes, Draw]:
    """A BERT with a mask and mean pooling, whose reshapes are computed from the length."""
    g = GraphWriter([_spec(1, -1, dtype="int32"), _spec(1, -1)])
    (tokens, mask), rows, depth = g.inputs, partial(_spec, 1, -1, _WIDTH), _WIDTH // _HEADS
    shape = g.add("SHAPE", [tokens], _spec(2, dtype="int32"), out_type=2)
    length = g.add("SLICE", [shape, constant([1]), constant([1])], _spec(1, dtype="int32"))

    def sizes(*parts: TensorSpec | int) -> TensorSpec:
        vectors = [constant([n]) if isinstance(n, int) else n for n in parts]
        return g.add("CONCATENATION", vectors, _spec(len(parts), dtype="int32"), axis=0)

    def heads(x: TensorSpec) -> TensorSpec:
        operands = [_dense(g, x, _WIDTH, is_int8), sizes(1, length, _HEADS, depth)]
        split = g.add("RESHAPE", operands, _spec(1, -1, _HEADS, depth))
        return g.add("TRANSPOSE", [split, constant([0, 2, 1, 3])], _spec(1, _HEADS, -1, depth))

    def attention(x: TensorSpec, hidden: TensorSpec) -> TensorSpec:
        square = partial(_spec, 1, _HEADS, -1, -1)
        scores = g.add("BATCH_MATMUL", [heads(x), heads(x)], square(), adj_y=True)
        scores = g.add("MUL", [scores, constant([depth**-0.5])], square())
        weights = g.add("SOFTMAX", [g.add("ADD", [scores, hidden], square())], square(), beta=1.0)
        y = g.add("BATCH_MATMUL", [weights, heads(x)], _spec(1, _HEADS, -1, depth))
        y = g.add("TRANSPOSE", [y, constant([0, 2, 1, 3])], _spec(1, -1, _HEADS, depth))
        return _dense(g, g.add("RESHAPE", [y, sizes(1, length, _WIDTH)], rows()), _WIDTH, is_int8)

    x = g.add("GATHER", [_weights(_VOCABULARY, _WIDTH), tokens], rows())
    operands = [_weights(512, _WIDTH), constant([0, 0]), sizes(length, _WIDTH)]
    x = _norm(g, g.add("ADD", [x, g.add("SLICE", operands, _spec(-1, _WIDTH))], rows()))
    hidden = g.add("SUB", [mask, constant([1.0])], _spec(1, -1))
    hidden = g.add("MUL", [hidden, constant([1e9])], _spec(1, -1))
    for _ in range(_LAYERS):
        x = _norm(g, g.add("ADD", [x, attention(x, hidden)], rows()))
        wide = g.add("GELU", [_dense(g, x, 4 * _WIDTH, is_int8)], _spec(1, -1, 4 * _WIDTH))
        x = _norm(g, g.add("ADD", [x, _dense(g, wide, _WIDTH, is_int8)], rows()))
    pooled = g.add("MEAN", [x, constant([1])], _spec(1, _WIDTH))

    def draw(rng: np.random.Generator) -> list[Array]:
        tokens = _sentence(rng)
        return [tokens.astype(np.int32), np.ones(tokens.shape, np.float32)]

    return write_model(g.returning(pooled)), draw


def _sentence(rng: np.random.Generator) -> Array:
    """Most have 10 to 50 tokens."""
    return rng.integers(0, _VOCABULARY, (1, int(np.clip(rng.lognormal(3.1, 0.6), 5, 128))))


def decoder() -> tuple[bytes, Draw]:
    """One step, whose caches come back a token longer. Its mask covers the new token too."""
    depth = _WIDTH // _HEADS
    cache, row = partial(_spec, 1, _HEADS, -1, depth), partial(_spec, 1, 1, _WIDTH)
    g = GraphWriter([row(), _spec(1, -1), *(cache() for _ in range(2 * _LAYERS))])
    (x, mask, *pasts), lengths, presents = g.inputs, itertools.count(1), []
    head, scores = partial(_spec, 1, _HEADS, 1, depth), partial(_spec, 1, _HEADS, 1, -1)

    def heads(x: TensorSpec) -> TensorSpec:
        return g.add("RESHAPE", [_dense(g, x, _WIDTH), constant(head().shape)], head())

    for pair in zip(pasts[::2], pasts[1::2], strict=True):
        k, v = (g.add("CONCATENATION", [past, heads(x)], cache(), axis=2) for past in pair)
        y = g.add("BATCH_MATMUL", [heads(x), k], scores(), adj_y=True)
        y = g.add("SOFTMAX", [g.add("ADD", [y, mask], scores())], scores(), beta=depth**-0.5)
        y = g.add("RESHAPE", [g.add("BATCH_MATMUL", [y, v], head()), constant(row().shape)], row())
        x = g.add("ADD", [x, _dense(g, y, _WIDTH)], row())
        wide = g.add("GELU", [_dense(g, x, 4 * _WIDTH)], _spec(1, 1, 4 * _WIDTH))
        x = g.add("ADD", [x, _dense(g, wide, _WIDTH)], row())
        presents += k, v

    def draw(rng: np.random.Generator) -> list[Array]:
        past = rng.random((1, _HEADS, length := next(lengths), depth), "f")
        return [rng.random(row().shape, "f"), np.zeros((1, length + 1), "f"), *[past] * len(pasts)]

    return write_model(g.returning(x, *presents)), draw


def _noise(*sizes: int | range) -> Draw:
    return lambda rng: [
        rng.random([rng.choice(n) if isinstance(n, range) else n for n in sizes], "f")
    ]


def audio() -> tuple[bytes, Draw]:
    g = GraphWriter([_spec(1, 1, -1, 40)])
    [x] = g.inputs
    for stride in (2, 1, 1, 1):
        operands = [x, _weights(64, 1, 5, x.shape[3]), _weights(64)]
        x = g.add(
            "CONV_2D", operands, _spec(1, 1, -1, 64), padding="same", stride_w=stride, stride_h=1
        )
    return write_model(g.returning(x)), _noise(1, 1, range(100, 2000), 40)


def pictures() -> tuple[bytes, Draw]:
    g = GraphWriter([_spec(-1, 32, 32, 3)])
    [x] = g.inputs
    for channels, side in ((16, 32), (32, 16), (32, 16), (64, 8)):
        operands = [x, _weights(channels, 3, 3, x.shape[3]), _weights(channels)]
        strides = dict.fromkeys(("stride_w", "stride_h"), x.shape[1] // side)
        x = g.add("CONV_2D", operands, _spec(-1, side, side, channels), padding="same", **strides)
    x = g.add("MEAN", [x, constant([1, 2])], _spec(-1, 64))
    return write_model(g.returning(_dense(g, x, 10))), _noise(range(1, 33), 32, 32, 3)


def records() -> tuple[bytes, Draw]:
    g = GraphWriter([_spec(-1, 256)])
    [x] = g.inputs
    for units in (256, 128, 10):
        x = g.add("TANH", [_dense(g, x, units)], _spec(-1, units))
    return write_model(g.returning(x)), _noise(range(1, 513), 256)


CASES = {
    "encoder, float32": partial(encoder, is_int8=False),
    "encoder, dynamic int8": partial(encoder, is_int8=True),
    "a cache that grows": decoder,
    "audio frames": audio,
    "batches of pictures": pictures,
    "batches of records": records,
}


def _calling(interpreter: Interpreter) -> Side:
    inputs = [detail["index"] for detail in interpreter.get_input_details()]
    output = interpreter.get_output_details()[0]["index"]

    def call(arrays: Sequence[Array]) -> Array:
        for index, array in zip(inputs, arrays, strict=True):
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()
        for index, array in zip(inputs, arrays, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(output))

    return call


def _against_litert(make: Callable[[], tuple[bytes, Draw]]) -> tuple[Side, Side, Draw]:
    content, draw = make()
    ours, reports = open_delegated(content, rest=Kernels.DEFAULT)
    assert not any(report.declined for report in reports), "the host has a part of the model"
    return _calling(open_plain(content, Kernels.DEFAULT)), _calling(ours), draw


def _against_onnx_runtime(path: Path) -> tuple[Side, Side, Draw]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs, ours = onnxruntime.InferenceSession(path, options), nnapi_shim.Session(path, threads=1)
    names = [each.name for each in theirs.get_inputs()]

    def draw(rng: np.random.Generator) -> list[Array]:
        tokens = _sentence(rng)
        return [tokens, np.ones_like(tokens), np.zeros_like(tokens)]

    return (
        lambda arrays: theirs.run(None, dict(zip(names, arrays, strict=True)))[0],
        lambda arrays: next(iter(ours.run(arrays).values())),
        draw,
    )


def _seconds(sides: Sequence[Side], feeds: Sequence[Sequence[Array]]) -> Iterator[list[float]]:
    for feed in feeds:
        seconds, results = [], []
        for side in sides:
            start = time.process_time()
            results.append(side(feed))
            seconds.append(time.process_time() - start)
        np.testing.assert_allclose(*results, atol=0.02 * abs(results[0]).max())
        yield seconds


def race(name: str, theirs: Side, ours: Side, draw: Draw, calls: int) -> str:
    rng = np.random.default_rng(0)
    first, *feeds = (draw(rng) for _ in range(calls + 1))
    theirs(first), ours(first)
    cold, warm = (np.mean([*_seconds((theirs, ours), feeds)], axis=0) for _ in range(2))
    speeds = f"{cold[0] / cold[1]:12.2f}{warm[0] / warm[1]:13.2f}"
    return f"{name:24}{warm[0] * 1e3:12.3f}{warm[1] * 1e3:10.3f}{speeds}"


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=400)
    parser.add_argument("--only", default="")
    parser.add_argument("--onnx", type=Path, help="model.onnx of Xenova/all-MiniLM-L6-v2")
    args = parser.parse_args(words)
    races = {name: partial(_against_litert, make) for name, make in CASES.items()}
    if args.onnx:
        races["MiniLM from ONNX"] = partial(_against_onnx_runtime, args.onnx)
    print(f"{'':24}  Theirs, ms  Ours, ms  First pass  Second pass")
    for name, sides in races.items():
        if args.only in name:
            print(race(name, *sides(), args.calls), flush=True)


if __name__ == "__main__":
    main()
