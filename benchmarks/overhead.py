"""Shows what the delegate adds to each `invoke`, with a model that has next to nothing to compute.

python -m benchmarks.overhead
"""

import timeit

from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, write_model

CALLS, TRIALS = 2000, 200


def main() -> None:
    graph = GraphWriter()
    x, y = (graph.input(TensorSpec((1, 4))) for _ in range(2))
    content = write_model(graph.returning(graph.add("ADD", [x, y], TensorSpec((1, 4)))))
    delegated, [report] = open_delegated(content)
    assert not report.declined
    interpreters = {
        "no delegate": open_plain(content, Kernels.BUILTIN),
        "XNNPACK": open_plain(content, Kernels.DEFAULT),
        "nnapi-shim": delegated,
    }
    trials = [
        [timeit.timeit(interpreter.invoke, number=CALLS) for interpreter in interpreters.values()]
        for _ in range(TRIALS)
    ]
    best = [1e6 * min(times) / CALLS for times in zip(*trials, strict=True)]
    for name, microseconds in zip(interpreters, best, strict=True):
        print(f"{name:<12}{microseconds:6.2f} µs an invoke, {microseconds - best[0]:+.2f}")


if __name__ == "__main__":
    main()
