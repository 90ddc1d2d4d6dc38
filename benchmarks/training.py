"""Races a training step against PyTorch eager and, if it is named, Samsung's onert.

pip install torch
python -m benchmarks.training --threads 1 2 [--only PART...] [--onert PYTHON_THAT_HAS_IT]

Each engine has a process of its own, and they take turns. All start from the same weights and take
SGD steps on one batch. Memory is the peak's growth after imports.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import training_worker
from nnapi_shim.tflite.model.graph import Shape
from nnapi_shim.toolkit.samples import Network, mobilenet_v2_logits
from nnapi_shim.toolkit.timing import cpu_name
from nnapi_shim.toolkit.writer import TensorSpec, constant, write_model

_PAUSE_SECONDS = 0.05  # For the threads of the engine before to stop spinning.


def dense(net: Network, x: TensorSpec) -> TensorSpec:
    return net.dense(net.dense(x, 128, "RELU"), 10)


def cnn(net: Network, x: TensorSpec) -> TensorSpec:
    window = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2}
    for channels in (16, 32):
        x = net.convolve(x, channels, 3, 1, "RELU")
        shape = 1, x.shape[1] // 2, x.shape[2] // 2, channels
        x = net.add("MAX_POOL_2D", [x], shape, padding="VALID", **window)
    size = int(np.prod(x.shape))
    return net.dense(net.add("RESHAPE", [x, constant([-1, size])], (1, size)), 10)


class Task(NamedTuple):
    logits: Callable[[Network, TensorSpec], TensorSpec]
    batch_shape: Shape
    trained_ops: int = 0  # The last so many, or else all.


TASKS = {
    "dense": Task(dense, (32, 784)),
    "cnn": Task(cnn, (32, 28, 28, 1)),
    "mobilenet_v2_last_3": Task(mobilenet_v2_logits, (8, 224, 224, 3), 3),
    "mobilenet_v2_all": Task(mobilenet_v2_logits, (8, 224, 224, 3)),
}


def write(task: Task, path: Path) -> None:
    """The model, and beside it its layers, weights and batch in forms that need no LiteRT."""
    net, rng = Network(), np.random.default_rng(1)
    logits = task.logits(net, net.graph.input(TensorSpec((1, *task.batch_shape[1:]))))
    graph = net.graph.returning(net.add("SOFTMAX", [logits], logits.shape, beta=1.0))
    for op in graph.operators:
        if op.name == "DEPTHWISE_CONV_2D":
            op.options["depth_multiplier"] = 1  # Only onert does not take it from the shapes.
    path.write_bytes(write_model(graph))
    names = {tensor: f"t{index}" for index, tensor in enumerate(graph.tensors)}
    layers = [
        (op.name, [names[x] for x in op.inputs], names[op.outputs[0]], op.options)
        for op in graph.operators
    ]
    path.with_suffix(".json").write_text(json.dumps(layers))
    np.savez(
        path.with_suffix(".npz"),
        x=rng.uniform(-1, 1, task.batch_shape).astype(np.float32),
        y=rng.integers(logits.shape[-1], size=task.batch_shape[0]),
        **{name: tensor.value for tensor, name in names.items() if tensor.value is not None},
    )


def race(commands: dict[str, list[str]], rounds: int, seconds: float) -> dict[str, list[dict]]:
    """Each engine's answers, round by round."""

    def ask(engine: str, seconds: float) -> dict:
        time.sleep(_PAUSE_SECONDS)
        print(seconds, file=workers[engine].stdin, flush=True)
        return json.loads(workers[engine].stdout.readline() or sys.exit(f"{engine} has failed"))

    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers = {
            e: stack.enter_context(subprocess.Popen(c, **pipes)) for e, c in commands.items()
        }
        answers = {engine: [] for engine in workers}
        for engine in workers:  # So that none is still starting.
            ask(engine, 0)
        for number in range(rounds):
            for engine in list(workers)[:: -1 if number % 2 else 1]:
                answers[engine].append(ask(engine, seconds))
    return answers


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1])
    parser.add_argument("--only", nargs="+", default=[""], metavar="PART", help="of names")
    parser.add_argument("--onert", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of a turn")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    arguments = parser.parse_args(words)
    pythons = {"ours": sys.executable, "pytorch": find_spec("torch") and sys.executable}
    pythons = {e: python for e, python in (pythons | {"onert": arguments.onert}).items() if python}
    clock, speedups = "process_time" if arguments.cpu else "perf_counter", []
    print(f"{cpu_name()}. Each cell is {' / '.join(pythons)}.\n")
    print("| Network | Threads | A step, ms | Speed-up | Memory, MB | Second loss |")
    print(f"| --- |{' ---: |' * 5}")
    for name in (name for name in TASKS if any(part in name for part in arguments.only)):
        with tempfile.TemporaryDirectory() as folder:
            write(TASKS[name], model := Path(folder, "model.tflite"))
            for threads in arguments.threads:
                job = list(map(str, (model, threads, TASKS[name].trained_ops, clock)))
                commands = {
                    engine: [python, "-m", training_worker.__name__, engine, *job]
                    for engine, python in pythons.items()
                }
                answers = race(commands, arguments.rounds, arguments.seconds).values()
                times = np.array([[each["seconds"] for each in turns] for turns in answers])
                ratios = np.median(times / times[0], axis=1)[1:]
                speedups += ratios[:1].tolist()
                cells = (
                    (f"{seconds * 1e3:.4g}" for seconds in np.median(times, axis=1)),
                    (f"{ratio:.2f}x" for ratio in ratios),
                    (f"{turns[-1]['growth'] / 1e6:.1f}" for turns in answers),
                    (f"{turns[-1]['loss']:.4f}" for turns in answers),
                )
                print(
                    f"| `{name}` | {threads} | {' | '.join(map(' / '.join, cells))} |", flush=True
                )
    if speedups:
        mean = statistics.geometric_mean(speedups)
        print(f"\nThe geometric mean is {mean:.2f}x against {list(pythons)[1]}.")


if __name__ == "__main__":
    main()
