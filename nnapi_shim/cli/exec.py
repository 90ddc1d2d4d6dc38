"""`nnapi-shim exec`: runs a program that loads `libneuralnetworks.so` by name."""

import os
import signal
from typing import Annotated

import typer
from typer.core import TyperCommand

import nnapi_shim
from nnapi_shim.cli._console import InputError

_SEARCH_PATH = "LD_LIBRARY_PATH"
_SEPARATORS = ":;"  # The loader has no way to escape them.
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class ExecCommand(TyperCommand):
    """Every word after the program's name is the program's, even without `--`."""

    allow_interspersed_args = False


def execute(
    command: Annotated[
        list[str], typer.Argument(metavar="PROGRAM", help="The program and its arguments.")
    ],
) -> None:
    """Run a program with our libneuralnetworks.so first on its library search path.

    The program takes this process's place, so its status and signals are its own.
    """
    folder = str(nnapi_shim.library_path().parent)
    if any(separator in folder for separator in _SEPARATORS):
        raise InputError(f"{folder} cannot go on {_SEARCH_PATH}: it has a colon or a semicolon")
    if not command[0]:
        raise InputError("the program's name is empty")
    # An empty entry would mean the working directory.
    search_path = os.pathsep.join(filter(None, [folder, os.environ.get(_SEARCH_PATH)]))

    # An ignored signal would stay ignored in the program.
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in _IGNORED_BY_PYTHON}
    try:
        os.execvpe(command[0], command, {**os.environ, _SEARCH_PATH: search_path})
    except OSError as error:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
