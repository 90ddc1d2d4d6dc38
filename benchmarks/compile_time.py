"""Shows how the time to compile grows with a model: it should be the same for each node.

python -m benchmarks.compile_time
"""

import time
from collections.abc import Callable

from nnapi_shim.toolkit.interpreters import open_delegated
from nnapi_shim.toolkit.samples import Network
from nnapi_shim.toolkit.writer import TensorSpec, constant, write_model

NODE_COUNTS = (200, 500, 1000, 2000)
TRIALS = 3


def residual_blocks(net: Network, x: TensorSpec, count: int) -> list[TensorSpec]:
    for _ in range(count // 4):
        y = net.convolve(net.convolve(x, 32, 1, 1, "RELU6"), None, 3, 1, "RELU6")
        x = net.add("ADD", [x, net.convolve(y, x.shape[3], 1, 1, "NONE")], x.shape)
    return [x]


def arithmetic(net: Network, x: TensorSpec, count: int) -> list[TensorSpec]:
    for _ in range(count // 2):
        x = net.add("TANH", [net.add("MUL", [x, net.bias(x.shape[3])], x.shape)], x.shape)
    return [x]


def all_fused(net: Network, x: TensorSpec, count: int) -> list[TensorSpec]:
    """The passes merge these into a few nodes."""
    for _ in range(count // 2):
        x = net.add("RELU", [x], x.shape)
    for _ in range(count // 2):
        x = net.add("TRANSPOSE", [x, constant([0, 2, 1, 3])], x.shape)
    return [x]


def all_alive(net: Network, x: TensorSpec, count: int) -> list[TensorSpec]:
    """Every result is needed until the end."""
    parts = [net.add("ADD", [x, net.bias(x.shape[3])], x.shape) for _ in range(count - 1)]
    return [net.add("CONCATENATION", parts, (len(parts), *x.shape[1:]), axis=0)]


def many_outputs(net: Network, x: TensorSpec, count: int) -> list[TensorSpec]:
    return [net.dense(x, 4) for _ in range(count)]


def seconds_to_compile(layers: Callable[..., list[TensorSpec]], count: int) -> float:
    """The least CPU time of a few trials."""
    net = Network()
    x = net.graph.input(TensorSpec((1, 8, 8, 16)))
    content = write_model(net.graph.returning(*layers(net, x, count)))
    times = []
    for _ in range(TRIALS):
        start = time.process_time()
        interpreter, [report] = open_delegated(content)
        times.append(time.process_time() - start)
        assert not report.declined
        del interpreter
    return min(times)


def main() -> None:
    print(f"{'ms for each node, of':<20}", *(f"{count:>6}" for count in NODE_COUNTS))
    for layers in (residual_blocks, arithmetic, all_fused, all_alive, many_outputs):
        each = (1e3 * seconds_to_compile(layers, count) / count for count in NODE_COUNTS)
        print(f"{layers.__name__:<20}", *(f"{ms:6.2f}" for ms in each), flush=True)


if __name__ == "__main__":
    main()
