"""Races the delegate against LiteRT's default path: XNNPACK, and builtin kernels for the rest.

python benchmarks/race.py                       # the benchmark set of the test data
python benchmarks/race.py --threads 1 int8 unet # those of the set with these in their names
python benchmarks/race.py my_model.tflite
"""

import argparse
import json
import os
import statistics
from pathlib import Path

import numpy as np

from nnapi_shim.tflite.accuracy import random_inputs
from nnapi_shim.tflite.interpreters import ModelFileError, open_delegated, read_model
from nnapi_shim.tflite.timing import cpu_name, race_model

CHECKOUT = Path(__file__).resolve().parents[1]
MODELS = Path(os.environ.get("NNAPI_SHIM_TESTDATA", CHECKOUT.parent / "shared")) / "models"
ROW = "{:<36}{:>8}{:>10}{:>11}{:>10}  {}"


def choose_models(words: list[str]) -> list[Path]:
    files = [Path(word) for word in words if word.endswith(".tflite")]
    fragments = [word for word in words if not word.endswith(".tflite")]
    if files and not fragments:
        return files
    manifest = json.loads((MODELS / "manifest.json").read_text("utf-8"))
    names = [entry["file"] for entry in manifest if entry["bench"]]
    return files + [MODELS / name for name in names if any(f in name for f in fragments or [""])]


def race_all(paths: list[Path], thread_counts: list[int], rounds: int, seconds: float) -> None:
    print(cpu_name())
    print(ROW.format("model", "threads", "ours, ms", "LiteRT, ms", "speed-up", "quartiles"))
    speedups: dict[int, list[float]] = {threads: [] for threads in thread_counts}
    for path in paths:
        content = read_model(path)
        interpreter, reports = open_delegated(content)
        inputs = random_inputs(interpreter, np.random.default_rng(0))
        left = sum(len(report.declined) for report in reports)
        for threads in thread_counts:
            race = race_model(content, inputs, threads, rounds, seconds)
            speedups[threads].append(race.speedup)
            times = (f"{1e3 * time:.3f}" for time in (race.our_seconds, race.their_seconds))
            note = "{:.2f} to {:.2f}".format(*race.spread) + f" ({left} nodes left)" * bool(left)
            print(ROW.format(path.stem, threads, *times, f"{race.speedup:.2f}x", note), flush=True)
    for threads, ratios in speedups.items():
        mean = f"{statistics.geometric_mean(ratios):.2f}x"
        print(ROW.format("geometric mean", threads, "", "", mean, f"lowest {min(ratios):.2f}x"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", help=".tflite files, or parts of names in the set")
    parser.add_argument("--threads", type=int, action="append", help="may repeat; default 1 and 2")
    parser.add_argument("--rounds", type=int, default=8, help="blocks for each side")
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of a block")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a race needs at least two rounds")
    try:
        paths = choose_models(arguments.models)
        if not paths:
            parser.error("no model of the benchmark set has such a name")
        race_all(paths, arguments.threads or [1, 2], arguments.rounds, arguments.seconds)
    except (ModelFileError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
