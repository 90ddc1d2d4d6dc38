"""The `nnapi-shim` command. Each subcommand is a function in a module of its own."""

from nnapi_shim.cli._app import main

__all__ = ["main"]
