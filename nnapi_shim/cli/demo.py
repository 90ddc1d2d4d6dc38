"""`nnapi-shim demo`: is it delegated, is it right, and is it faster?"""

from pathlib import Path
from typing import Annotated

import typer

from nnapi_shim.cli._console import Status, counted, out, print_line, print_row, progress
from nnapi_shim.cli._models import (
    MODEL_HELP,
    OPEN_SIZE,
    DelegateOptions,
    Delegation,
    DeviceOption,
    LibraryOption,
    Settings,
    ThreadsOption,
    blaming,
    open_model,
    settle,
    usable_threads,
)

_INPUT_COUNT = 3  # The reference kernels take about a second for an image.
_MOST_THREADS = 4


def demo(
    model: Annotated[
        Path | None, typer.Argument(help=f"{MODEL_HELP} By default, two seeded samples.")
    ] = None,
    device: DeviceOption = None,
    library: LibraryOption = None,
    threads: ThreadsOption = None,
    option: DelegateOptions = None,
) -> Status:
    """Run a model with and without the delegate, and compare answers and speed."""
    from nnapi_shim.tflite import samples, timing

    settings = settle(device, library, threads, option, min(usable_threads(), _MOST_THREADS))
    if model is None:
        models = {
            "MobileNetV2, float32, with seeded random weights": samples.mobilenet_v2(),
            "LSTM, 2 layers of 256, 100 steps, with seeded random weights": samples.lstm(),
        }
    else:
        source = open_model(model)
        models, settings = {source.name: source.content}, settings.for_package(source)

    out.print(f"{timing.cpu_name()}, {counted(settings.threads, 'thread')}, random inputs")
    agreements = []
    for title, content in models.items():
        out.print()
        print_line(title, "bold")
        with blaming(title):
            agreements.append(_show(content, settings))
    return Status.SUCCESS if all(agreements) else Status.MISMATCH


def _show(content: bytes, settings: Settings) -> bool:
    import numpy as np

    from nnapi_shim.tflite.accuracy import Baseline, random_inputs, worst
    from nnapi_shim.tflite.interpreters import fill_open_sizes, open_delegated
    from nnapi_shim.tflite.timing import race_model

    content, is_filled = fill_open_sizes(content, OPEN_SIZE)
    if is_filled:
        print_row("inputs", f"{OPEN_SIZE} for each size that the file leaves open, the batch aside")
    interpreter, reports = open_delegated(content, settings.threads, **settings.options)
    print_row("delegated", str(Delegation.of(reports)))

    rng = np.random.default_rng(0)
    feeds = [random_inputs(interpreter, rng) for _ in range(_INPUT_COUNT)]
    baseline = Baseline(content, feeds, progress)
    verdicts = baseline.judge(interpreter)
    agrees = all(verdict.holds for verdict in verdicts)
    if agrees and baseline.is_empty:
        print_row("agreement", "unknown: for these inputs every output is empty")
    else:
        figures = "{0.measure} {0.distance:.2g}, limit {0.limit:.2g}".format(worst(verdicts))
        print_row(
            "agreement", f"{'yes' if agrees else 'NO'}, with the reference kernels: {figures}"
        )

    race = race_model(content, feeds[0], settings.threads, **settings.options)
    times = f"{race.our_seconds * 1e3:.3g} ms against {race.their_seconds * 1e3:.3g} ms"
    print_row("speed-up", f"{race.speedup:.2f}x: {times} for LiteRT with XNNPACK")
    return agrees
