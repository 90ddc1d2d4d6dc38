"""`nnapi-shim inspect`: what the delegate takes, and why it leaves the rest."""

from dataclasses import asdict
from typing import Annotated

import typer

from nnapi_shim.cli._console import out, print_json
from nnapi_shim.cli._models import (
    DelegateOptions,
    DeviceOption,
    LibraryOption,
    ModelArgument,
    ThreadsOption,
    blaming,
    open_model,
    settle,
)

_JSON_VERSION = 1


def inspect(
    model: ModelArgument,
    device: DeviceOption = None,
    library: LibraryOption = None,
    threads: ThreadsOption = None,
    option: DelegateOptions = None,
    as_json: Annotated[bool, typer.Option("--json", help="List every node, as JSON.")] = False,
) -> None:
    """Show a model's partitions and devices, and why each other node stays with the host."""
    from nnapi_shim.tflite.interpreters import preview

    settings = settle(device, library, threads, option)
    content = open_model(model).content
    with blaming(model):
        reports = preview(content, settings.options | {"num_threads": settings.threads})

    if as_json:
        subgraphs = [{"partitions": len(r.partitions), **asdict(r)} for r in reports]
        document = {"version": _JSON_VERSION, "model": str(model), "subgraphs": subgraphs}
        print_json(document)
        return
    for number, report in enumerate(reports):
        out.print(f"subgraph {number}:", "\n".join(report.lines()), soft_wrap=True)
