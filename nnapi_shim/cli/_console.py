"""What every subcommand shares: where it prints, and how it ends."""

import json
import re
from collections.abc import Iterable
from enum import IntEnum
from typing import Annotated, Any, TypeVar

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

_Item = TypeVar("_Item")

# Controls, the marks that reorder or break a line, and the bytes of a path that are not UTF-8.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, not text.")]


def printable(text: str) -> str:
    """One line, with Python's escapes for what a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


class _PlainConsole(Console):
    """Names and paths come from users, so nothing in a string is markup or a control."""

    def __init__(self, stderr: bool) -> None:
        super().__init__(markup=False, emoji=False, highlight=False, stderr=stderr)

    def render_str(self, text: str, **style: Any) -> Text:
        return super().render_str("\n".join(map(printable, text.split("\n"))), **style)


out, err = _PlainConsole(stderr=False), _PlainConsole(stderr=True)


def print_json(document: object) -> None:
    """JSON has no NaN and no infinity, so they become null."""
    finite = json.loads(json.dumps(document), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2), file=out.file, flush=True)


def print_line(text: str, style: str | None = None) -> None:
    out.print(printable(text), style=style, soft_wrap=True)


def print_row(label: str, text: str) -> None:
    print_line(f"  {label:<10} {text}")


def print_unwrapped(table: Table) -> None:
    """One line for each row, however narrow the console, so that the output can be searched."""
    table.width = out.measure(table, options=out.options.update_width(10_000)).maximum
    out.print(table, crop=False)


def progress(items: Iterable[_Item], label: str, total: int | None = None) -> Iterable[_Item]:
    """On a terminal only. A bar that refreshed itself would take a core from what is timed."""
    from rich.progress import track

    hidden = not err.is_terminal
    return track(
        items, label, total, console=err, transient=True, auto_refresh=False, disable=hidden
    )


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


class Status(IntEnum):
    SUCCESS = 0
    MISMATCH = 1
    BAD_INPUT = 2


class InputError(Exception):
    """The user asked for something impossible. The message names it and is all that is printed."""
