"""`nnapi-shim inspect`: what the delegate takes, and why it leaves the rest."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnapi_shim.cli._console import counted, print_json, print_line, print_row
from nnapi_shim.cli._files import check_writable, write_files
from nnapi_shim.cli._models import OPEN_SIZE, blaming, open_model
from nnapi_shim.cli._options import (
    DelegateOptions,
    DeviceOption,
    LibraryOption,
    ModelArgument,
    ThreadsOption,
)
from nnapi_shim.cli._settings import Settings, settle

if TYPE_CHECKING:
    from nnapi_shim.cli._outline import Outline
    from nnapi_shim.tflite.report import SubgraphReport

# What to print, a function that draws it, and further rows for the summary.
_Findings = tuple["Outline", Callable[[], str], list[tuple[str, str]]]


def inspect(
    model: ModelArgument,
    dot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the graph for Graphviz, coloured by device."),
    ] = None,
    device: DeviceOption = None,
    library: LibraryOption = None,
    threads: ThreadsOption = None,
    option: DelegateOptions = None,
    as_json: Annotated[bool, typer.Option("--json", help="List every node, as JSON.")] = False,
) -> None:
    """Show a model's signatures, partitions and devices, and why nodes stay with the host."""
    from nnapi_shim.toolkit.runners.delegated import DelegatedSource

    source = open_model(model)
    settings = settle(device, library, threads, option).for_package(source)
    check_writable(dot, [model])
    with blaming(model):
        survey = _offer if isinstance(source, DelegatedSource) else _try_signatures
        outline, draw, notes = survey(source, settings)
        if dot is not None:
            write_files({dot: draw().encode()})

    parts = [
        {"model": part.model, "first_node": part.nodes.start, "nodes": len(part.nodes)}
        for part in source.parts
    ]
    if as_json:
        print_json({"model": str(model), "parts": parts, **outline.as_json()})
        return
    print_line(source.name, "bold")
    outline.print_summary()
    for part in source.parts:
        nodes = counted(len(part.nodes), "node")
        print_row("model", f"{part.model}: {nodes} of subgraph 0, from node {part.nodes.start}")
    for label, note in notes:
        print_row(label, note)
    outline.print_subgraphs()


def _offer(source: Any, settings: Settings) -> _Findings:
    """Shows the model to the delegate. The host need not be able to run it."""
    from nnapi_shim.cli._outline import Outline
    from nnapi_shim.toolkit.drawing import draw
    from nnapi_shim.toolkit.interpreters import offer

    offered = offer(source.content, settings.threads, settings.options)  # Claims need the host.
    return (
        Outline.of_claims(source.content, offered[1]),
        lambda: draw(source.content, offered[1]),
        [],
    )


def _try_signatures(source: Any, settings: Settings) -> _Findings:
    """A Session compiles for the shapes that it meets, so each signature runs once.

    A subgraph here is a signature, or one of a package's models.
    """
    import numpy as np

    from nnapi_shim.cli._outline import Entry, Outline
    from nnapi_shim.toolkit.drawing import draw_plans
    from nnapi_shim.toolkit.interpreters import Kernels

    reports: list[SubgraphReport] = []
    plans: dict[str, Any] = {}
    entries, notes = [], []
    for name in source.listing.signatures:
        each = source.running(name).filled(OPEN_SIZE)
        sides = (
            [{"name": e.name, "dtype": e.dtype.name, "shape": list(e.sizes)} for e in ends]
            for ends in (each.inputs(), each.outputs())
        )
        entries.append(Entry(name, len(reports), *sides))
        runner = each.start(settings.threads, settings.options, Kernels.BUILTIN)
        try:
            runner.run(each.random_inputs({}).draw(np.random.default_rng(0)))
        except ValueError as error:
            notes.append(("not run", f"{name}, on made-up inputs: {error}"))
        for described in runner.descriptions():
            plans[f"subgraph {len(plans)}"] = described
        reports += runner.reports()
    if counts := Counter(node.op for report in reports for node in report.nodes):
        notes.append(("operators", ", ".join(f"{n} {op}" for op, n in counts.most_common())))
    return Outline(entries, dict(enumerate(reports))), lambda: draw_plans(plans), notes
