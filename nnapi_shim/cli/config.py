"""`nnapi-shim config`: what a build needs to know about this installation."""

import os
import re
from typing import Annotated

import typer

import nnapi_shim
from nnapi_shim.cli._console import print_json

# As pkg-config does, so that `eval` and make read a flag as one word. Unlike shlex.quote it leaves
# accents bare: without `eval`, a quote would reach the compiler.
_SPECIAL_TO_SHELL = re.compile(r"""[\s!"#$&'()*;<>?\[\\\]^`{|}]""", re.ASCII)


def config(
    cflags: Annotated[bool, typer.Option("--cflags", help="Flags for the compiler.")] = False,
    libs: Annotated[bool, typer.Option("--libs", help="Flags for the linker.")] = False,
    libdir: Annotated[
        bool, typer.Option("--libdir", help="The folder of libneuralnetworks.so.")
    ] = False,
    delegate: Annotated[
        bool, typer.Option("--delegate", help="The path of the TFLite delegate.")
    ] = False,
    cmakedir: Annotated[
        bool, typer.Option("--cmakedir", help="The folder to give CMake as nnapi_shim_DIR.")
    ] = False,
    pkgconfigdir: Annotated[
        bool, typer.Option("--pkgconfigdir", help="The folder to put on PKG_CONFIG_PATH.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print them all, as JSON.")] = False,
) -> None:
    """Print the flags and paths that build a C or C++ program with this installation.

    Flags come first, on one line, then a line for each path. With no option, all are listed.
    """
    flags, paths = _flags(), _paths()
    if as_json:
        print_json(flags | paths)
        return
    wanted = {
        "cflags": cflags,
        "libs": libs,
        "libdir": libdir,
        "delegate": delegate,
        "cmakedir": cmakedir,
        "pkgconfigdir": pkgconfigdir,
    }
    escaped = {name: _for_shell(words) for name, words in flags.items()}
    if any(wanted.values()):
        lines = [" ".join(text for name, text in escaped.items() if wanted[name])]
        lines += [path for name, path in paths.items() if wanted[name]]
    else:
        lines = [f"--{name:<14}{text}" for name, text in (escaped | paths).items()]
    for line in filter(None, lines):
        typer.echo(os.fsencode(line))  # A path's own bytes, whatever the locale.


def _flags() -> dict[str, list[str]]:
    folder = nnapi_shim.library_path().parent
    return {
        "cflags": [f"-I{nnapi_shim.include_dir()}"],
        # -Wl would cut the path at a comma.
        "libs": [f"-L{folder}", "-Xlinker", f"-rpath={folder}", "-lneuralnetworks"],
    }


def _paths() -> dict[str, str]:
    folder = nnapi_shim.library_path().parent
    return {
        "libdir": str(folder),
        "delegate": str(nnapi_shim.delegate_path()),
        "cmakedir": str(folder / "cmake" / "nnapi_shim"),
        "pkgconfigdir": str(folder / "pkgconfig"),
    }


def _for_shell(words: list[str]) -> str:
    return " ".join(_SPECIAL_TO_SHELL.sub(r"\\\g<0>", word) for word in words)
