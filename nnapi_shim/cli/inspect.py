"""`nnapi-shim inspect`: what the delegate takes, and why it leaves the rest."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from nnapi_shim.cli._console import counted, print_json, print_line
from nnapi_shim.cli._files import check_writable, write_files
from nnapi_shim.cli._models import blaming, open_model
from nnapi_shim.cli._options import (
    DelegateOptions,
    DeviceOption,
    LibraryOption,
    ModelArgument,
    ThreadsOption,
)
from nnapi_shim.cli._settings import settle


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
    """Show a model's partitions and devices, and why each other node stays with the host."""
    from nnapi_shim.tflite.report import describe
    from nnapi_shim.toolkit.interpreters import offer

    source = open_model(model)
    settings = settle(device, library, threads, option).for_package(source)
    check_writable(dot, [model])
    with blaming(model):
        _interpreter, claims = offer(source.content, settings.threads, settings.options)
        reports = list(map(describe, claims))
        if dot is not None:
            from nnapi_shim.toolkit.drawing import draw

            write_files({dot: draw(source.content, claims).encode()})

    parts = [
        {"model": part.model, "first_node": part.nodes.start, "nodes": len(part.nodes)}
        for part in source.parts
    ]
    if as_json:
        subgraphs = [{"partitions": len(r.partitions), **asdict(r)} for r in reports]
        print_json({"model": str(model), "parts": parts, "subgraphs": subgraphs})
        return
    for part in source.parts:
        nodes = counted(len(part.nodes), "node")
        print_line(f"{part.model}: {nodes} of subgraph 0, from node {part.nodes.start}")
    for number, report in enumerate(reports):
        summary, *details = report.lines()
        for line in (f"subgraph {number}: {summary}", *details):
            print_line(line)
