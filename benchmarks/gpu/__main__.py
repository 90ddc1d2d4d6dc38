"""Races shim-cuda against its peers on the same GPU, and prints the tables of its page.

python -m benchmarks.gpu webgpu     # the benchmark set, with its accuracy, against LiteRT
python -m benchmarks.gpu pytorch    # three networks at batch 1 and 32
python -m benchmarks.gpu decoding   # a token of the LLM from a Session, against PyTorch
python -m benchmarks.gpu encoders   # Whisper and MiniLM with allow_fp16, against PyTorch
python -m benchmarks.gpu accuracy   # the modern set by the delegate's rule
python -m benchmarks.gpu start      # the LLM's first token in a fresh process

Both sides start with their inputs in ordinary host memory, and end with their outputs there.
"""

import argparse
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.gpu import modern, racing
from benchmarks.gpu.racing import Settings, Table
from benchmarks.race import MODELS, benchmark_set
from benchmarks.report import markdown_table, ratio_text
from nnapi_shim.toolkit.accuracy import Baseline
from nnapi_shim.toolkit.random_inputs import RandomInputs

HALF = (False, True)  # Whether float16 is allowed, column by column.


def _baseline(entry: dict[str, Any]) -> Baseline:
    """The reference results for two sets of random inputs, in the ranges of real ones."""
    rng, content = np.random.default_rng(0), (MODELS / entry["file"]).read_bytes()
    feeds = [
        [rng.uniform(*x["range"], x["shape"]).astype(x["dtype"]) for x in entry["inputs"]]
        for _ in range(2)
    ]
    return Baseline(content, feeds)


def against_webgpu(settings: Settings) -> Table:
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
    entries = [each for each in benchmark_set() if settings.wants(each["file"])]
    with ThreadPoolExecutor() as pool:  # TFLite's reference kernels are slow.
        baselines = list(pool.map(_baseline, entries))
    speedups = {half: list[float]() for half in HALF}
    for entry, baseline in zip(entries, baselines, strict=True):
        path, cells = MODELS / entry["file"], []
        content, inputs = path.read_bytes(), list(baseline.feeds[0])
        for half in HALF:
            ours = racing.delegated(content, half, settings.threads)
            if not half:
                verdicts = baseline.verdicts(list(map(ours.run, baseline.feeds)))
                accuracy = "holds" if all(verdict.holds for verdict in verdicts) else "FAILS"
            invoke = ours.bind(inputs)
            try:
                theirs = webgpu.runner(content, inputs, half)
            except RuntimeError:
                alone = racing.timed(invoke, invoke)
                cells += [f"{alone.our_seconds * 1e3:.3f} / does not load", ""]
            else:
                result = racing.timed(invoke, theirs)
                cells += racing.cells(result)
                speedups[half].append(result.speedup)
        yield [f"`{path.stem}`", *cells, accuracy, racing.elsewhere(ours)]
    means = (
        ratio_text(statistics.geometric_mean(each)) if each else "" for each in speedups.values()
    )
    yield ["Geometric mean", *(cell for mean in means for cell in ("", mean)), "", ""]


def against_pytorch(settings: Settings) -> Table:
    from benchmarks.gpu import pytorch

    pytorch.torch.set_num_threads(settings.threads)
    yield ["Network", "Batch", "float32, ms", "Speed-up", "float16, ms", "Speed-up"]
    rng = np.random.default_rng(0)
    for name in filter(settings.wants, pytorch.NETWORKS):
        for batch in (1, 32):
            content, cells = pytorch.NETWORKS[name][0](batch=batch), []
            for half in HALF:
                ours = racing.delegated(content, half, settings.threads)
                if elsewhere := racing.elsewhere(ours):
                    raise RuntimeError(f"{elsewhere} of {name} did not run on the GPU")
                inputs = RandomInputs(content).draw(rng)
                theirs = pytorch.runner(name, inputs[0], half)
                cells += racing.cells(racing.timed(ours.bind(inputs), theirs))
            yield [name, str(batch), *cells]


def main() -> None:
    tables = {"webgpu": against_webgpu, "pytorch": against_pytorch} | {
        each.__name__: each
        for each in (modern.decoding, modern.encoders, modern.accuracy, modern.start)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--only", nargs="+", default=[""], metavar="PART", help="of names")
    parser.add_argument("--threads", type=int, default=8, help="of the host, for each side")
    parser.add_argument("--profile", action="store_true", help="the transformers, by kernel")
    arguments = parser.parse_args()
    for name in arguments.tables:
        rows = []
        for row in tables[name](Settings(arguments.only, arguments.threads, arguments.profile)):
            print(*row, sep="  ", file=sys.stderr)
            rows.append(row)
        print(markdown_table(rows[0], rows[1:]), flush=True)


if __name__ == "__main__":
    main()
