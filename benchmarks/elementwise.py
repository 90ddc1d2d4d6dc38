"""Races lone element-wise operations and reductions against stock LiteRT, on one thread.

    python -m benchmarks.elementwise [--size ELEMENTS] [--rounds N] [--only TEXT]

The two take turns, and each keeps its best short run, which a busy machine disturbs least.
"""

import argparse
import math
import timeit
from collections.abc import Iterator
from typing import Any

import numpy as np

from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, set_inputs
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model

_RUN_SECONDS = 2e-4


def _lone(op: str, inputs: list[TensorSpec], output: TensorSpec, **options: Any) -> GraphWriter:
    graph = GraphWriter([x for x in inputs if x.value is None])
    return graph.returning(graph.add(op, inputs, output, **options))


def _chain(size: int) -> GraphWriter:
    y, term = TensorSpec((size,)), TensorSpec((size,))
    graph = GraphWriter([y, term])
    for _ in range(32):
        y = graph.add("ADD", [y, term], TensorSpec((size,)))
    return graph.returning(y)


def cases(size: int) -> Iterator[tuple[str, GraphWriter]]:
    def floats(*shape: int) -> TensorSpec:
        return TensorSpec(shape)

    def int8(scale: float, zero_point: int) -> TensorSpec:
        return TensorSpec((size,), "int8", scale, zero_point)

    yield "32 ADDs", _chain(size)
    yield "ADD", _lone("ADD", [floats(size), floats(size)], floats(size))
    for inner in (3, 10, 32, 100, 1000):
        shape = (4, max(size // 4 // inner, 1), inner)
        for other in ((inner,), (*shape[:2], 1), (4, 1, inner)):
            yield (
                f"MUL {shape} {other}",
                _lone("MUL", [floats(*shape), floats(*other)], floats(*shape)),
            )
    yield "MUL by a scalar", _lone("MUL", [floats(size), floats(1)], floats(size))
    yield "int8 ADD", _lone("ADD", [int8(0.02, 3), int8(0.03, -7)], int8(0.045, 1))
    yield "QUANTIZE float32", _lone("QUANTIZE", [floats(size)], int8(0.0123, -5))
    for scale in (0.013, 0.071):
        yield f"QUANTIZE int8 to {scale}", _lone("QUANTIZE", [int8(0.02, 3)], int8(scale, -5))
    yield "RSQRT", _lone("RSQRT", [floats(size)], floats(size))
    side = max(round(size ** (1 / 3)), 1)
    for op in ("REDUCE_ALL", "REDUCE_ANY"):
        for shape in ((size,), (max(size // 100, 1), 100), (max(size // 4, 1), 4), (side,) * 3):
            for axis in range(len(shape)):
                inputs = [TensorSpec(shape, "bool"), constant([axis])]
                result = TensorSpec(shape[:axis] + shape[axis + 1 :], "bool")
                yield f"{op} {shape} axis {axis}", _lone(op, inputs, result)


def race(name: str, graph: GraphWriter, rounds: int) -> list[float]:
    """The seconds of one inference: LiteRT's, and ours."""
    content, rng = write_model(graph), np.random.default_rng(0)
    ours, (report,) = open_delegated(content)
    assert not report.declined, name

    def sample(x: TensorSpec) -> Any:
        if x.dtype == "bool":  # No element decides the result early.
            return np.full(x.shape, name.startswith("REDUCE_ALL"))
        return rng.uniform(*((-128, 128) if x.dtype == "int8" else (0.1, 2)), x.shape).astype(
            x.dtype
        )

    inputs, timers = list(map(sample, graph.inputs)), []
    for interpreter in (open_plain(content, Kernels.DEFAULT), ours):
        set_inputs(interpreter, inputs)
        interpreter.invoke()
        timers.append(timeit.Timer(interpreter.invoke))
    count = math.ceil(_RUN_SECONDS / min(timers[0].repeat(3, 1)))
    times = [[timer.timeit(count) / count for timer in timers] for _ in range(rounds)]
    return [min(each) for each in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--only", default="")
    args = parser.parse_args()
    print(f"{'':44}{'LiteRT, us':>12}{'ours, us':>12}{'speed':>8}")
    for name, graph in cases(args.size):
        if args.only in name:
            theirs, ours = race(name, graph, args.rounds)
            print(f"{name:44}{theirs * 1e6:12.2f}{ours * 1e6:12.2f}{theirs / ours:8.2f}")


if __name__ == "__main__":
    main()
