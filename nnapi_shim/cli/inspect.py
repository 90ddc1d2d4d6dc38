"""`nnapi-shim inspect`: what the delegate takes, and why it leaves the rest."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from nnapi_shim.cli._console import InputError, out, print_json
from nnapi_shim.cli._models import blaming, load_model

_JSON_VERSION = 1


def inspect(
    model: Annotated[Path, typer.Argument(help="A .tflite file.")],
    option: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the delegate.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="List every node, as JSON.")] = False,
) -> None:
    """Show a model's partitions and devices, and why each other node stays with the host."""
    from nnapi_shim.tflite.interpreters import preview
    from nnapi_shim.tflite.options import OptionError, parse_options
    from nnapi_shim.tflite.target import Target

    options = dict(_split(text) for text in option or ())
    try:
        Target(parse_options(options))
    except OptionError as error:
        raise InputError(str(error)) from None
    content = load_model(model)
    with blaming(model):
        reports = preview(content, options)

    if as_json:
        subgraphs = [{"partitions": len(r.partitions), **asdict(r)} for r in reports]
        document = {"version": _JSON_VERSION, "model": str(model), "subgraphs": subgraphs}
        print_json(document)
        return
    for number, report in enumerate(reports):
        out.print(f"subgraph {number}:", "\n".join(report.lines()), soft_wrap=True)


def _split(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--option takes KEY=VALUE, not {text!r}")
    return key, value
