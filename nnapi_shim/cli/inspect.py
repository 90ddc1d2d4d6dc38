"""`nnapi-shim inspect`: what the delegate takes, and why it leaves the rest."""

from pathlib import Path
from typing import Annotated

import typer

from nnapi_shim.cli._console import counted, print_json, print_line, print_row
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
    """Show a model's signatures, partitions and devices, and why nodes stay with the host."""
    from nnapi_shim.cli._outline import Outline
    from nnapi_shim.toolkit.interpreters import offer

    source = open_model(model)
    settings = settle(device, library, threads, option).for_package(source)
    check_writable(dot, [model])
    with blaming(model):
        _interpreter, claims = offer(source.content, settings.threads, settings.options)
        outline = Outline(source.content, claims)
        if dot is not None:
            from nnapi_shim.toolkit.drawing import draw

            write_files({dot: draw(source.content, claims).encode()})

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
    outline.print_subgraphs()
