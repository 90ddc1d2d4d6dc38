"""What every subcommand shares: where it prints, and how it ends."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, TypeVar

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nnapi_shim._printable import printable

_Item = TypeVar("_Item")

_JSON_VERSION = 1


class _PlainConsole(Console):
    """Names and paths come from users, so nothing in a string is markup or a control."""

    def __init__(self, stderr: bool) -> None:
        super().__init__(markup=False, emoji=False, highlight=False, stderr=stderr)

    def render_str(self, text: str, **style: Any) -> Text:
        return super().render_str("\n".join(map(printable, text.split("\n"))), **style)


out, err = _PlainConsole(stderr=False), _PlainConsole(stderr=True)


def print_json(report: Mapping[str, object]) -> None:
    """With the format's version. JSON has no NaN and no infinity, so they become null."""
    text = json.dumps({"version": _JSON_VERSION, **report})
    finite = json.loads(text, parse_constant=lambda _: None)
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


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """As `progress`, but is told what is being done, and what share of the work is over."""
    from rich.progress import Progress

    hidden = not err.is_terminal
    with Progress(console=err, transient=True, auto_refresh=False, disable=hidden) as bar:
        task = bar.add_task("", total=1)
        yield lambda text, share: bar.update(task, description=text, completed=share, refresh=True)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


class Status(IntEnum):
    SUCCESS = 0
    MISMATCH = 1
    BAD_INPUT = 2


class InputError(Exception):
    """The user asked for something impossible. The message names it and is all that is printed."""
