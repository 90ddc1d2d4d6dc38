"""Why a node is not taken. These are answers, not errors, and their messages are for the user."""

from collections.abc import Callable

# Each is told of a fault of ours that has become a refusal. Tests listen here, and fail.
fault_listeners: list[Callable[[Exception], None]] = []


class Declined(Exception):  # noqa: N818
    """The node stays with the host."""


class Unsupported(Declined):
    """We cannot run it. Without a host, that stops the model."""


class DiffersFromHost(Declined):
    """We can run it as the schema defines it, but the host would give another result."""
