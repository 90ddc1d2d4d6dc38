"""What every subcommand shares: where it prints, and how it ends."""

from enum import IntEnum

from rich.console import Console

# Names and paths come from users, so nothing in a plain string is markup. Style with rich.text.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


class Status(IntEnum):
    SUCCESS = 0
    MISMATCH = 1
    BAD_INPUT = 2


class InputError(Exception):
    """The user asked for something impossible. The message names it and is all that is printed."""
