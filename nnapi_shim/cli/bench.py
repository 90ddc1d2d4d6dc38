"""`nnapi-shim bench`: our speed beside that of the model's usual runtime."""

import statistics
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Column, Table

from nnapi_shim._printable import printable
from nnapi_shim.cli._console import InputError, out, print_json, print_unwrapped, progress
from nnapi_shim.cli._models import blaming, for_timing, open_model
from nnapi_shim.cli._options import (
    MAX_THREADS,
    MODEL_HELP,
    DelegateOptions,
    DeviceOption,
    IntegersOption,
    JsonOption,
    LibraryOption,
    parse_integers,
)
from nnapi_shim.cli._settings import settle

if TYPE_CHECKING:
    from nnapi_shim.toolkit.benchmark import Result
    from nnapi_shim.toolkit.runners.base import Source

_LONGEST_BLOCK = 60  # Seconds.


def bench(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help=MODEL_HELP)],
    integers: IntegersOption = None,
    signatures: Annotated[
        list[str] | None,
        typer.Option("--signature", metavar="NAME", help="May be repeated; '*' races them all."),
    ] = None,
    device: DeviceOption = None,
    library: LibraryOption = None,
    threads: Annotated[
        list[int] | None,
        typer.Option(min=1, max=MAX_THREADS, metavar="N...", help="For both sides. By default 1."),
    ] = None,
    option: DelegateOptions = None,
    as_json: JsonOption = False,
    rounds: Annotated[int, typer.Option(min=2, help="Blocks of runs for each side.")] = 8,
    seconds: Annotated[float, typer.Option(help="The length of a block.")] = 0.15,
    starts: Annotated[
        int, typer.Option(min=0, help="Fresh processes for each side, to time the first result.")
    ] = 3,
) -> None:
    """Race XNNPACK or ONNX Runtime: speed, time to the first result and peak memory."""
    from importlib.metadata import version

    from nnapi_shim.toolkit.benchmark import Effort, measure
    from nnapi_shim.toolkit.timing import cpu_name

    if not 0 <= seconds <= _LONGEST_BLOCK:
        raise InputError(f"--seconds must be from 0 to {_LONGEST_BLOCK}, not {seconds}")
    counts: list[int | None] = [*dict.fromkeys(threads or ())]
    setups = [settle(device, library, n, option, default_threads=1) for n in counts or [None]]
    sources = [each for model in dict.fromkeys(models) for each in _open(model, signatures or [])]
    races = [(source, setup.for_package(source)) for source in sources for setup in setups]
    effort, spans = Effort(rounds, seconds, starts), parse_integers(integers)
    results = []
    for source, setup in progress(races, "Racing"):
        with blaming(source.name):
            results.append(measure(source, setup.threads, effort, setup.options, spans))

    peer = f"LiteRT {version('ai-edge-litert')}"
    if as_json:
        rows = [asdict(result) for result in results]
        print_json({"cpu": cpu_name(), "peer": peer, "results": rows})
        return
    peers = " or ".join(dict.fromkeys(result.peer for result in results if result.peer))
    pairs = f"Each pair is ours / that of {peers}." if peers else "There is no peer to race."
    out.print(f"{cpu_name()}. {pairs}", soft_wrap=True)
    print_unwrapped(_table(results))


def _open(model: Path, keys: list[str]) -> "list[Source]":
    source = open_model(model)
    chosen = source.signatures if "*" in keys else dict.fromkeys(keys)
    with blaming(model):
        return [for_timing(each) for each in list(map(source.running, chosen)) or [source]]


def _table(results: "list[Result]") -> Table:
    names = ["Threads", "Speed-up", "Quartiles", "A run, ms"]
    names += ["First result, s", "Peak memory, MB"] if results[0].ours.peak_bytes else []
    columns = (Column(name, justify="right") for name in names)
    table = Table("Model", *columns, box=None, pad_edge=False)
    for result in results:
        left = f" (nodes left: {result.nodes_left})" if result.nodes_left else ""
        sides = [asdict(side).values() for side in (result.ours, result.theirs) if side]
        formats = ((1e3, ".4g"), (1, ".2f"), (1e-6, ".0f"))
        table.add_row(
            Path(result.model).stem
            + (f":{printable(result.signature)}" if result.signature else "")
            + left,
            str(result.threads),
            f"{result.speedup:.2f}x" if result.speedup else "",
            "{:.2f} to {:.2f}".format(*result.quartiles) if result.quartiles else "",
            *(
                " / ".join(f"{figure * unit:{spec}}" for figure in figures)
                for (unit, spec), *figures in zip(formats, *sides, strict=True)
                if figures[0] is not None
            ),
        )
    for threads in dict.fromkeys(result.threads for result in results):
        speedups = [each.speedup for each in results if each.threads == threads and each.speedup]
        if len(speedups) > 1:
            mean = f"{statistics.geometric_mean(speedups):.2f}x"
            lowest = f"lowest {min(speedups):.2f}"
            table.add_row("geometric mean", str(threads), mean, lowest, style="bold")
    return table
