"""Races shim-cuda against its peers on the same GPU, and prints the tables of its page.

python -m benchmarks.gpu webgpu     # the benchmark set, with its accuracy, against LiteRT
python -m benchmarks.gpu pytorch    # three networks at batch 1 and 32

Both sides start with their inputs in ordinary host memory, and end with their outputs there.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.race import MODELS, benchmark_set
from benchmarks.report import markdown_table, ratio_text
from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit.accuracy import Baseline
from nnapi_shim.toolkit.interpreters import Interpreter, open_delegated, run
from nnapi_shim.toolkit.random_inputs import RandomInputs
from nnapi_shim.toolkit.timing import Race, race

DEVICE = "shim-cuda"
ROUNDS, BLOCK_SECONDS = 4, 0.04
HALF = (False, True)  # Whether float16 is allowed, column by column.


def _open(content: bytes, half: bool, threads: int) -> tuple[Interpreter, list[str]]:
    """A runner of the model, and the ops that are not on the GPU."""
    interpreter, reports = open_delegated(
        content, threads, accelerator_name=DEVICE, allow_fp16=half
    )
    elsewhere = {
        node.op
        for report in reports
        for node in report.nodes
        if node.partition is None or node.device not in (DEVICE, None)
    }
    return interpreter, sorted(elsewhere)


def _race(ours: Interpreter, inputs: list[Array], theirs: Callable[[], object]) -> Race:
    run(ours, inputs)
    return race(ours.invoke, theirs, ROUNDS, BLOCK_SECONDS)


def _cells(result: Race) -> list[str]:
    times = f"{result.our_seconds * 1e3:.3f} / {result.their_seconds * 1e3:.3f}"
    return [times, ratio_text(result.speedup)]


def _baseline(entry: dict[str, Any]) -> Baseline:
    """The reference results for two sets of random inputs, in the ranges of real ones."""
    rng, content = np.random.default_rng(0), (MODELS / entry["file"]).read_bytes()
    feeds = [
        [rng.uniform(*x["range"], x["shape"]).astype(x["dtype"]) for x in entry["inputs"]]
        for _ in range(2)
    ]
    return Baseline(content, feeds)


def against_webgpu(parts: list[str], threads: int) -> Iterator[list[str]]:
    from benchmarks.gpu import webgpu

    yield [
        "Model",
        "float32, ms",
        "Speed-up",
        "float16, ms",
        "Speed-up",
        "Accuracy",
        "Not on the GPU",
    ]
    entries = [each for each in benchmark_set() if any(part in each["file"] for part in parts)]
    with ThreadPoolExecutor() as pool:  # TFLite's reference kernels are slow.
        baselines = list(pool.map(_baseline, entries))
    speedups = {half: list[float]() for half in HALF}
    for entry, baseline in zip(entries, baselines, strict=True):
        path, cells = MODELS / entry["file"], []
        content, inputs = path.read_bytes(), list(baseline.feeds[0])
        for half in HALF:
            ours, elsewhere = _open(content, half, threads)
            if not half:
                holds = all(verdict.holds for verdict in baseline.judge(ours))
            try:
                theirs = webgpu.runner(content, inputs, half)
            except RuntimeError:
                alone = _race(ours, inputs, ours.invoke)
                cells += [f"{alone.our_seconds * 1e3:.3f} / does not load", ""]
            else:
                result = _race(ours, inputs, theirs)
                cells += _cells(result)
                speedups[half].append(result.speedup)
        yield [f"`{path.stem}`", *cells, "holds" if holds else "FAILS", ", ".join(elsewhere)]
    means = (
        ratio_text(statistics.geometric_mean(each)) if each else "" for each in speedups.values()
    )
    yield ["Geometric mean", *(cell for mean in means for cell in ("", mean)), "", ""]


def against_pytorch(parts: list[str], threads: int) -> Iterator[list[str]]:
    from benchmarks.gpu import pytorch

    pytorch.torch.set_num_threads(threads)
    yield ["Network", "Batch", "float32, ms", "Speed-up", "float16, ms", "Speed-up"]
    rng = np.random.default_rng(0)
    for name in (each for each in pytorch.NETWORKS if any(part in each for part in parts)):
        for batch in (1, 32):
            content, cells = pytorch.NETWORKS[name][0](batch=batch), []
            for half in HALF:
                ours, elsewhere = _open(content, half, threads)
                if elsewhere:
                    raise RuntimeError(f"{', '.join(elsewhere)} of {name} did not run on the GPU")
                inputs = RandomInputs(content).draw(rng)
                cells += _cells(_race(ours, inputs, pytorch.runner(name, inputs[0], half)))
            yield [name, str(batch), *cells]


def main() -> None:
    peers = {"webgpu": against_webgpu, "pytorch": against_pytorch}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peer", choices=peers)
    parser.add_argument("--only", nargs="+", default=[""], metavar="PART", help="of names")
    parser.add_argument("--threads", type=int, default=8, help="of the host, for each side")
    arguments = parser.parse_args()
    rows = []
    for row in peers[arguments.peer](arguments.only, arguments.threads):
        print(*row, sep="  ", file=sys.stderr)
        rows.append(row)
    print(markdown_table(rows[0], rows[1:]))


if __name__ == "__main__":
    main()
