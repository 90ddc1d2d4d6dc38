"""`nnapi-shim demo`: is it delegated, is it right, and is it faster?"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnapi_shim.cli._console import (
    InputError,
    Status,
    counted,
    out,
    print_json,
    print_line,
    print_row,
    progress,
)
from nnapi_shim.cli._models import (
    OPEN_SIZE,
    Delegation,
    blaming,
    identity,
    open_tflite,
    print_heading,
)
from nnapi_shim.cli._options import (
    TFLITE_HELP,
    DelegateOptions,
    DeviceOption,
    IntegersOption,
    JsonOption,
    LibraryOption,
    SignatureOption,
    ThreadsOption,
    parse_integers,
)
from nnapi_shim.cli._settings import Settings, settle, usable_threads

if TYPE_CHECKING:
    from nnapi_shim.toolkit.random_inputs import Spans
    from nnapi_shim.toolkit.runners.delegated import DelegatedSource

_INPUT_COUNT = 3  # The reference kernels take about a second for an image.
_MAX_THREADS = 4


def demo(
    model: Annotated[
        Path | None, typer.Argument(help=f"{TFLITE_HELP} By default, two seeded samples.")
    ] = None,
    integers: IntegersOption = None,
    signature: SignatureOption = None,
    device: DeviceOption = None,
    library: LibraryOption = None,
    threads: ThreadsOption = None,
    option: DelegateOptions = None,
    as_json: JsonOption = False,
) -> Status:
    """Run a model with and without the delegate, and compare answers and speed."""
    from nnapi_shim.toolkit import samples, timing
    from nnapi_shim.toolkit.runners.delegated import DelegatedSource

    settings = settle(device, library, threads, option, min(usable_threads(), _MAX_THREADS))
    if model is not None:
        sources = [open_tflite(model, signature)]
        settings = settings.for_package(sources[0])
    elif signature is not None:
        raise InputError("--signature needs a model")
    else:
        made = {
            "MobileNetV2, float32, with seeded random weights": samples.mobilenet_v2(),
            "LSTM, 2 layers of 256, 100 steps, with seeded random weights": samples.lstm(),
        }
        sources = [DelegatedSource(name=name, content=content) for name, content in made.items()]

    cpu, spans, results = timing.cpu_name(), parse_integers(integers), []
    if not as_json:
        print_line(f"{cpu}, {counted(settings.threads, 'thread')}, random inputs")
    for source in sources:
        with blaming(source.name):
            result, rows = _examine(source, settings, spans)
        results.append(identity(source) | result)
        if not as_json:
            out.print()
            print_heading(source)
            for row in rows.items():
                print_row(*row)
    if as_json:
        print_json({"cpu": cpu, "threads": settings.threads, "results": results})
    return Status.SUCCESS if all(result["agrees"] for result in results) else Status.MISMATCH


def _examine(
    source: "DelegatedSource", settings: Settings, spans: "Spans"
) -> tuple[dict[str, Any], dict[str, str]]:
    """The findings as data, and in words."""
    import numpy as np

    from nnapi_shim.toolkit.accuracy import Baseline, worst
    from nnapi_shim.toolkit.interpreters import open_delegated
    from nnapi_shim.toolkit.random_inputs import RandomInputs
    from nnapi_shim.toolkit.timing import race_model

    rows = {}
    content = source.with_shapes(source.filled(OPEN_SIZE).shapes()).content
    if content != source.content:
        rows["inputs"] = f"{OPEN_SIZE} for each size that the file leaves open, the batch aside"
    baseline = Baseline(content)
    interpreter, reports = open_delegated(
        content, settings.threads, rest=baseline.rest, **settings.options
    )
    delegation = Delegation.of(reports)
    rows["delegated"] = str(delegation)

    rng, inputs = np.random.default_rng(0), RandomInputs(content, spans)
    for _ in progress(range(_INPUT_COUNT), "Comparing"):
        baseline.add(inputs.draw(rng))
    verdict = worst(baseline.judge(interpreter))
    if verdict.holds and baseline.is_empty:
        rows["agreement"] = "unknown: for these inputs every output is empty"
    else:
        answer = "yes" if verdict.holds else "NO"
        figures = f"{verdict.measure} {verdict.distance:.2g}, limit {verdict.limit:.2g}"
        hint = "" if verdict.holds else "; `nnapi-shim compare` finds the node"
        rows["agreement"] = f"{answer}, with the {baseline.name}: {figures}{hint}"

    race = race_model(content, baseline.feeds[0], settings.threads, **settings.options)
    times = f"{race.our_seconds * 1e3:.3g} ms against {race.their_seconds * 1e3:.3g} ms"
    rows["speed-up"] = f"{race.speedup:.2f}x: {times} for LiteRT with XNNPACK"
    findings = {"agrees": verdict.holds, "worst": asdict(verdict), "speedup": race.speedup}
    return asdict(delegation) | findings, rows
