"""`nnapi-shim schedule`: the quickest device and algorithm for each node, as a file."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnapi_shim.cli._console import (
    InputError,
    counted,
    print_json,
    print_row,
    progress_bar,
)
from nnapi_shim.cli._models import blaming, identity, open_tflite, print_heading
from nnapi_shim.cli._options import (
    TFLITE_HELP,
    DelegateOptions,
    DeviceOption,
    InputOption,
    IntegersOption,
    JsonOption,
    LibraryOption,
    ScaleOption,
    SeedOption,
    SignatureOption,
    ThreadsOption,
    parse_integers,
)
from nnapi_shim.cli._settings import Settings, settle

if TYPE_CHECKING:
    from nnapi_shim.toolkit.scheduling.search import Outcome
    from nnapi_shim.toolkit.scheduling.trials import Bench


def schedule(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help=TFLITE_HELP)],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The schedule, or the copy of an nnpackage."
        ),
    ],
    inputs: InputOption = None,
    scale: ScaleOption = None,
    seed: SeedOption = 0,
    integers: IntegersOption = None,
    signature: SignatureOption = None,
    device: DeviceOption = None,
    library: LibraryOption = None,
    threads: ThreadsOption = None,
    option: DelegateOptions = None,
    as_json: JsonOption = False,
) -> None:
    """Time each node on each device and with each algorithm, and save the quickest choice.

    Give the thread count that the model will run with; the default is 1, as an interpreter's is.
    """
    from nnapi_shim.cli._feeds import single_feed
    from nnapi_shim.cli._packages import saver
    from nnapi_shim.tflite.plugin.schedule_file import IN_PACKAGE
    from nnapi_shim.toolkit.scheduling.search import find_schedule
    from nnapi_shim.toolkit.scheduling.trials import Bench
    from nnapi_shim.toolkit.timing import cpu_name

    settings = settle(device, library, threads, option, default_threads=1)
    devices, absence = _devices(settings)
    source = open_tflite(model, signature)
    with blaming(model):
        save = saver(source, IN_PACKAGE, output, inputs or ())
    feeds = single_feed(source, inputs, scale, seed, parse_integers(integers, inputs))
    with blaming(model):
        content = source.with_shapes(feeds.source.shapes()).content
        bench = Bench(content, feeds.values[0], settings.threads, settings.options)
        with progress_bar() as show:
            outcome = find_schedule(bench, devices, show)

    measured = {
        "model": model.name,
        "cpu": cpu_name(),
        "threads": settings.threads,
        "pick": outcome.pick,
        "seconds": outcome.seconds,
        "alone": {name: race._asdict() for name, race in outcome.alone.items()},
    }
    save(bench.format(outcome.assignment, measured))
    if as_json:
        files = {"output": str(output), **identity(source)}
        print_json(measured | files | _details(bench, outcome, source.moved))
        return
    print_heading(source)
    feeds.print()
    _print(outcome, settings.threads, absence)
    print_row("saved", str(output))


def _devices(settings: Settings) -> tuple[list[str], str | None]:
    """Those to choose between, and why the GPU is not among them if that was not asked for."""
    from nnapi_shim.tflite.library.devices import CPU, GPU
    from nnapi_shim.tflite.library.options import OptionError, parse_options
    from nnapi_shim.tflite.library.target import Target

    target = Target(parse_options(settings.options))
    if not target.takes_schedules:
        other = target.device_name if target.is_ours else target.library.path
        raise InputError(f"a schedule is for {CPU} and {GPU}, not for {other}")
    if target.options.schedule:
        raise InputError("this command makes a schedule, and takes none")
    if target.device_name == CPU:
        return [CPU], None
    try:
        target.device(GPU, "not tried")
    except OptionError as error:
        return [CPU], str(error)
    return [CPU, GPU], None


def _details(bench: "Bench", outcome: "Outcome", moved: int) -> dict[str, Any]:
    from nnapi_shim.toolkit.signatures import traded

    def name(place: Any) -> dict[str, object]:
        subgraph = traded(bench.digests.index(place.subgraph), moved)
        return {"subgraph": subgraph, "index": place.node, "op": bench.ops[place]}

    nodes = [name(place) | choice._asdict() for place, choice in outcome.assignment.items()]
    if outcome.costs is None:
        return {"nodes": nodes, "costs": None}
    groups = zip(outcome.groups, outcome.costs.groups, strict=True)
    costs = {
        "groups": [{"nodes": [*map(name, sorted(g))]} | seconds._asdict() for g, seconds in groups],
        "tensors": [flow._asdict() for flow in outcome.costs.flows],
        "link": outcome.costs.link._asdict(),
    }
    return {"nodes": nodes, "costs": costs}


def _print(outcome: "Outcome", threads: int, absence: str | None) -> None:
    for name, race in outcome.alone.items():
        print_row(name, f"{race.seconds * 1e3:.4g} ms alone")
    if absence is not None:
        print_row("GPU", absence)
    others = ((name, race) for name, race in outcome.alone.items() if name != outcome.pick)
    gains = "".join(f", {race.speedup:.2f}x {name}'s speed" for name, race in others)
    time = f"{outcome.seconds * 1e3:.4g} ms with {counted(threads, 'thread')}"
    print_row("pick", f"{outcome.pick}: {time}{gains}")
    choices = Counter(
        device + "".join(f", {name}={option}" for name, option in sorted(algorithms.items()))
        for device, algorithms in outcome.assignment.values()
    )
    for text, count in sorted(choices.items()):
        print_row("", f"{counted(count, 'node')} on {text}")
