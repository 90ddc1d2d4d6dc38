"""Registers the subcommands and turns their outcome into an exit status."""

import copy
import io
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import typer

from nnapi_shim._frontend import ModelError
from nnapi_shim._printable import printable
from nnapi_shim.cli._console import InputError, Status, err
from nnapi_shim.cli._crashes import continue_in_child, suspect, suspected
from nnapi_shim.cli._greedy import greedy, is_input_file
from nnapi_shim.cli.bench import bench
from nnapi_shim.cli.compare import compare
from nnapi_shim.cli.config import config
from nnapi_shim.cli.conformance import conformance
from nnapi_shim.cli.demo import demo
from nnapi_shim.cli.devices import devices
from nnapi_shim.cli.exec import ExecCommand, execute
from nnapi_shim.cli.golden import golden
from nnapi_shim.cli.inspect import inspect
from nnapi_shim.cli.profile import profile
from nnapi_shim.cli.run import run
from nnapi_shim.cli.schedule import schedule
from nnapi_shim.cli.train import train

_TAKE_NO_MODEL = ("config", "conformance", "devices", "exec")
_TakesInputs = greedy(["--input", "-i"], is_input_file)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(demo)
app.command()(devices)
app.command()(inspect)
app.command(cls=_TakesInputs)(run)
app.command(cls=_TakesInputs)(compare)
app.command(cls=_TakesInputs)(golden)
app.command(cls=greedy(["--threads"], str.isdecimal))(bench)
app.command()(profile)
app.command(cls=_TakesInputs)(schedule)
app.command()(train)
app.command()(conformance)
app.command()(config)
app.command("exec", cls=ExecCommand)(execute)


@app.callback()
def _root(context: typer.Context) -> None:
    """Android's Neural Networks API on Linux."""
    owns_process = context.obj
    if owns_process and context.invoked_subcommand not in _TAKE_NO_MODEL:
        continue_in_child()


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """A subcommand returns a Status or None, and raises one of these errors for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # On Python 3.10, LiteRT would open every report and refusal with this.
    warnings.filterwarnings("ignore", "ai-edge-litert support for Python", FutureWarning)
    suspect("")
    try:
        status = _app_for(sys.argv[1:] if arguments is None else arguments)(
            arguments, prog_name="nnapi-shim", standalone_mode=False, obj=arguments is None
        )
    except typer.TyperException as error:
        _refuse(" ".join(error.format_message().split()))
    except (InputError, ModelError) as error:
        _refuse(str(error))
    except MemoryError as error:
        error.__traceback__ = None  # Its frames hold what filled the memory.
        _refuse(f"{suspected() or 'the input'} needs more memory than there is")
    except OSError as error:
        cause = error.strerror or str(error)
        _refuse(f"{error.filename}: {cause}" if error.filename else cause)
    sys.exit(status or Status.SUCCESS)


def _app_for(arguments: Sequence[str]) -> typer.Typer:
    """With only the subcommand that they name, if any. Typer builds the options of all it has."""
    narrowed, commands = copy.copy(app), app.registered_commands
    names = [each.name or getattr(each.callback, "__name__", "") for each in commands]
    if arguments and arguments[0] in names:
        narrowed.registered_commands = [commands[names.index(arguments[0])]]
    return narrowed


def _refuse(message: str) -> NoReturn:
    if message:  # Empty when the help has been shown in its place.
        err.print("nnapi-shim:", printable(message), soft_wrap=True)
    sys.exit(Status.BAD_INPUT)
