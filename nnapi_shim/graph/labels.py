"""A node's label names the caller's operations that it stands for.

It reads "CONV_2D (operation 3) + RELU (operation 4)" in errors and profiles, and a placement goes
by its parts.
"""

from collections.abc import Iterable

_SEPARATOR = " + "


def label_parts(label: str) -> list[str]:
    return label.split(_SEPARATOR)


def join_labels(labels: Iterable[str]) -> str:
    """Each operation appears once, where it first does."""
    return _SEPARATOR.join(dict.fromkeys(part for label in labels for part in label_parts(label)))
