"""Registers the subcommands and turns their outcome into an exit status."""

import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from nnapi_shim.cli._console import InputError, Status, err
from nnapi_shim.cli.bench import BenchCommand, bench
from nnapi_shim.cli.config import config
from nnapi_shim.cli.conformance import conformance
from nnapi_shim.cli.demo import demo
from nnapi_shim.cli.exec import ExecCommand, execute
from nnapi_shim.cli.inspect import inspect
from nnapi_shim.cli.profile import profile

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(demo)
app.command()(inspect)
app.command(cls=BenchCommand)(bench)
app.command()(profile)
app.command()(conformance)
app.command()(config)
app.command("exec", cls=ExecCommand)(execute)


@app.callback()
def _root() -> None:
    """Android's Neural Networks API on Linux."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """A subcommand returns a Status or None, and raises InputError or OSError for bad input."""
    try:
        status = app(arguments, prog_name="nnapi-shim", standalone_mode=False)
    except typer.TyperException as error:
        _refuse(error.format_message())
    except (InputError, OSError) as error:
        _refuse(str(error))
    sys.exit(status or Status.SUCCESS)


def _refuse(message: str) -> NoReturn:
    if message:  # Empty when the help has been shown in its place.
        err.print("nnapi-shim:", " ".join(message.split()), soft_wrap=True)
    sys.exit(Status.BAD_INPUT)
