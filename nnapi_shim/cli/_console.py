"""What every subcommand shares: where it prints, and how it ends."""

import json
from enum import IntEnum

from rich.console import Console
from rich.table import Table

# Names and paths come from users, so nothing in a plain string is markup. Style with rich.text.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def print_json(document: object) -> None:
    out.print(json.dumps(document, indent=2), soft_wrap=True)


def print_unwrapped(table: Table) -> None:
    """One line for each row, however narrow the console, so that the output can be searched."""
    table.width = out.measure(table, options=out.options.update_width(10_000)).maximum
    out.print(table, crop=False)


class Status(IntEnum):
    SUCCESS = 0
    MISMATCH = 1
    BAD_INPUT = 2


class InputError(Exception):
    """The user asked for something impossible. The message names it and is all that is printed."""
