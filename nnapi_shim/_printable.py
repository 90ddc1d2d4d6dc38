"""Showing names and paths that come from users."""

import re

# Controls, the marks that reorder or break a line, the bytes of a path that are not UTF-8, and the
# two other characters that XML cannot hold.
_UNPRINTABLE = "[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def printable(text: str) -> str:
    """One line, with Python's escapes for what a terminal would obey instead of showing."""
    if text.isprintable():  # Spares compiling the pattern.
        return text
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)
