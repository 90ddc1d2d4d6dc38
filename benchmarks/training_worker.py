"""One engine of benchmarks/training.py, in a process of its own. It needs only that engine.

For each line of input, a number of seconds, it trains for so long and answers with a line of JSON.
"""

import contextlib
import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np

RATE = 1e-3
FIRST_STEPS = 2  # The loss of the last shows whether the engines make the same updates.


def ours(threads: int):
    from nnapi_shim.train import SGD, Trainer

    def load(model: Path, trained_ops: int, x: np.ndarray, y: np.ndarray):
        options = {"loss": "cross_entropy", "optimizer": SGD(RATE), "threads": threads}
        trainer = Trainer(model, trainable=trained_ops or "all", **options)
        return lambda: trainer.step(x, y)

    return load


def onert(threads: int):
    os.environ["NUM_THREADS"] = str(threads)
    from onert.experimental import train

    def load(model: Path, trained_ops: int, x: np.ndarray, y: np.ndarray):
        session, optimizer = train.session(str(model)), train.optimizer.SGD(RATE)
        optimizer.nums_trainable_ops = trained_ops or optimizer.nums_trainable_ops
        with contextlib.redirect_stdout(None):
            session.compile(optimizer, train.losses.CategoricalCrossentropy(), [], len(x))
        targets = np.eye(session.session.output_tensorinfo(0).dims[-1], dtype=np.float32)[y]
        return lambda: float(np.mean(session.train_step([x], [targets])["loss"]))

    return load


def pytorch(threads: int):
    """Eager, with channels last, which is its quicker layout."""
    import torch
    from torch.nn import functional

    torch.set_num_threads(threads)
    torch.optim.SGD([torch.zeros(1)])  # It imports much, which should not count as growth.
    activations = {"NONE": lambda x: x, "RELU": torch.relu_, "RELU6": functional.relu6}

    def convolve(x, weights, bias, stride_h, **_):
        size, margin = weights.shape[2], max(weights.shape[2] - stride_h, 0)
        if margin % 2:  # SAME pads the end more, where the size is a multiple of the stride.
            x = functional.pad(x, (margin // 2, margin - margin // 2) * 2)
        padding, groups = 0 if margin % 2 else size // 2, x.shape[1] // weights.shape[1]
        return functional.conv2d(x, weights, bias, stride_h, padding, groups=groups)

    functions = {
        "CONV_2D": convolve,
        "DEPTHWISE_CONV_2D": convolve,
        "FULLY_CONNECTED": lambda x, weights, bias, **_: functional.linear(x, weights, bias),
        "MAX_POOL_2D": lambda x, stride_h, **_: functional.max_pool2d(x, stride_h),
        "ADD": torch.add,
        "MEAN": lambda x, axes: x.mean((2, 3)),
        "RESHAPE": lambda x, shape: x.permute(0, 2, 3, 1).flatten(1),
        "SOFTMAX": lambda x, beta: x,  # The loss applies it.
    }

    def load(model: Path, trained_ops: int, x: np.ndarray, y: np.ndarray):
        layers, stored = json.loads(model.with_suffix(".json").read_text()), {}
        with np.load(model.with_suffix(".npz")) as arrays:
            for number, (op, inputs, _, _) in enumerate(layers):
                for name in filter(arrays.__contains__, inputs):
                    value = torch.from_numpy(arrays[name])
                    if value.ndim == 4:
                        value = value.permute((0, 3, 1, 2) if op == "CONV_2D" else (3, 0, 1, 2))
                        value = value.clone(memory_format=torch.channels_last)
                    learns = not trained_ops or number >= len(layers) - trained_ops
                    stored[name] = value.requires_grad_(learns and value.is_floating_point())
        optimizer = torch.optim.SGD([w for w in stored.values() if w.requires_grad], RATE)
        last_readers = {name: output for _, inputs, output, _ in layers for name in inputs}
        images, labels = torch.from_numpy(x), torch.from_numpy(y)
        stored[layers[0][1][0]] = images.permute(0, 3, 1, 2) if x.ndim == 4 else images
        plan = [
            (functions[op], activations[options.pop("fused_activation_function", "NONE")], *rest)
            for op, *rest in layers
            for options in rest[-1:]
        ]

        def step() -> float:
            values = dict(stored)
            for function, activation, inputs, output, options in plan:
                values[output] = activation(function(*map(values.get, inputs), **options))
                for name in inputs:
                    if last_readers[name] == output:
                        del values[name]
            loss = functional.cross_entropy(values.pop(output), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss.item()

        return step

    return load


def _memory(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def main(engine: str, model: str, threads: str, trained_ops: str, clock: str) -> None:
    load, now = globals()[engine](int(threads)), getattr(time, clock)
    with np.load(Path(model).with_suffix(".npz")) as arrays:
        x, y = arrays["x"], arrays["y"]
    before = _memory("VmRSS")
    step = load(Path(model), int(trained_ops), x, y)
    loss = [step() for _ in range(FIRST_STEPS)][-1]
    for seconds in map(float, sys.stdin):
        durations, end = [], now() + seconds
        while (start := now()) < end or not durations:
            step()
            durations.append(now() - start)
        answer = {"seconds": statistics.median(durations), "growth": _memory("VmHWM") - before}
        print(json.dumps(answer | {"loss": loss}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
