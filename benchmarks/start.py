"""Times a whole process to its first result against stock LiteRT, and a resize to a new picture.

python -m benchmarks.start [FOLDER...]   # the benchmark and modern sets, and the models in these
python -m benchmarks.start --python OTHER/.venv/bin/python   # another installation of ours

A cold start has no cache. A warm one has a folder that an earlier process has filled.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from benchmarks import race
from benchmarks.report import markdown_table

_CHILD = Path(__file__).with_name("fresh_process.py")
# Those of the sets that take a picture of any size.
RESIZABLE = ("mobilenet_v2_224_float32", "mobilenet_v2_224_int8", "resnet18_224_int8")


class Runner:
    def __init__(self, python: str, threads: int, starts: int, counts_cpu: bool) -> None:
        self._python, self._threads, self._starts = python, threads, starts
        self._counts_cpu = counts_cpu

    def first_results(self, model: Path) -> list[float]:
        """The least seconds of stock, cold and warm starts, which take turns."""
        with tempfile.TemporaryDirectory() as folder:
            sides = [("stock",), ("ours",), ("ours", f"cache_dir={folder}")]
            self._first_result(model, *sides[-1])
            rounds = [[self._first_result(model, *s) for s in sides] for _ in range(self._starts)]
        return [min(times) for times in zip(*rounds, strict=True)]

    def resize(self, model: Path) -> float:
        return min(self._run(model, "resize") for _ in range(self._starts))

    def _first_result(self, model: Path, job: str, *options: str) -> float:
        start = 0.0 if self._counts_cpu else time.monotonic()  # All processes share this clock.
        return self._run(model, job, *options) - start

    def _run(self, model: Path, job: str, *options: str) -> float:
        clock = "thread_time" if self._counts_cpu else "monotonic"
        command = [self._python, _CHILD, job, clock, model, str(self._threads), *options]
        settings = {k: v for k, v in os.environ.items() if k != "NNAPI_SHIM_CACHE_DIR"}
        child = subprocess.run(command, env=settings, capture_output=True, text=True, check=False)
        if child.returncode:
            sys.exit(f"{model.name} could not be run:\n{child.stderr}")
        return float(child.stdout.split()[-1])


def start_table(runner: Runner, models: Sequence[Path]) -> str:
    rows, ratios = [], []
    for model in models:
        stock, cold, warm = runner.first_results(model)
        ratios.append((cold / stock, warm / stock))
        times = (f"{seconds:.2f}" for seconds in (stock, cold, warm))
        rows.append([f"`{model.stem}`", *times, *(f"{ratio:.2f}" for ratio in ratios[-1])])
    means = (f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    header = ["Model", "Stock, s", "Cold, s", "Warm, s", "Cold / stock", "Warm / stock"]
    return markdown_table(header, [*rows, ["Geometric mean", "", "", "", *means]])


def resize_table(runner: Runner, models: Sequence[Path]) -> str:
    rows = ([f"`{model.stem}`", f"{1e3 * runner.resize(model):.1f}"] for model in models)
    return markdown_table(["Model", "A new picture size, ms"], rows)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PART", help="of names")
    parser.add_argument("--skip", choices=("start", "resize"), help="leave out this table")
    parser.add_argument("--starts", type=int, default=3, help="fresh processes for each figure")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--python", default=sys.executable, help="that runs the models")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    arguments = parser.parse_args(words)
    try:
        models = [*race.benchmark_models(), *race.modern_models(arguments.folders)]
    except OSError as error:
        parser.error(f"{error}; is NNAPI_SHIM_TESTDATA set?")
    models = [path for path in models if any(part in path.name for part in arguments.only)]
    if not models:
        parser.error("no model of the sets has such a name")

    runner = Runner(arguments.python, arguments.threads, arguments.starts, arguments.cpu)
    if arguments.skip != "start":
        print(start_table(runner, models), end="\n\n", flush=True)
    if arguments.skip != "resize":
        print(resize_table(runner, [path for path in models if path.stem in RESIZABLE]))


if __name__ == "__main__":
    main()
