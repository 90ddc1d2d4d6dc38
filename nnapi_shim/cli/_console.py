"""What every subcommand shares: where it prints, and how it ends."""

import json
import re
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, TypeVar

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nnapi_shim._printable import printable

_Item = TypeVar("_Item")
ShowProgress = Callable[[str, float], None]  # What is being done, and what share of it is over.

_JSON_VERSION = 1
_LOG_SECONDS = 5
_MAX_ALIKE = 8  # More are listed as one.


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


def progress(items: Collection[_Item], label: str) -> Iterator[_Item]:
    with progress_bar() as show:
        for done, item in enumerate(items):
            show(label, done / len(items))
            yield item


@contextmanager
def progress_bar(may_log: bool = False) -> Iterator[ShowProgress]:
    """On a terminal. With `may_log`, a pipe or a file gets a line now and then."""
    from rich.progress import Progress

    hidden, logged = not err.is_terminal, time.monotonic()

    def show(text: str, share: float) -> None:
        nonlocal logged
        bar.update(task, description=text, completed=share, refresh=True)
        if hidden and may_log and time.monotonic() - logged >= _LOG_SECONDS:
            logged = time.monotonic()
            err.print(f"{text}: {share:.0%}")

    # A bar that refreshed itself would take a core from what is timed.
    with Progress(console=err, transient=True, auto_refresh=False, disable=hidden) as bar:
        task = bar.add_task("", total=1)
        yield show


def alike(items: Iterable[_Item], kind: Callable[[_Item], Hashable]) -> Iterator[list[_Item]]:
    """Those of a kind together if there are many, as an LLM's layers are, and the rest alone."""
    kinds: dict[Hashable, list[_Item]] = {}
    paired = [(item, kinds.setdefault(kind(item), [])) for item in items]
    for item, others in paired:
        others.append(item)
    for item, others in paired:
        if len(others) <= _MAX_ALIKE:
            yield [item]
        elif item is others[0]:
            yield others


def unnumbered(text: str) -> str:
    return re.sub(r"\d+", "", text)


def and_more(name: str, group: Sized) -> str:
    return f"{name} and {len(group) - 1} more" if len(group) > 1 else name


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


class Status(IntEnum):
    SUCCESS = 0
    MISMATCH = 1
    BAD_INPUT = 2


class InputError(Exception):
    """The user asked for something impossible. The message names it and is all that is printed."""
