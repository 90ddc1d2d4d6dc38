"""The bounds that an activation or a Clip puts on a result."""

from __future__ import annotations

import math
from typing import NamedTuple


class Clamp(NamedTuple):
    """Bounds on a result, as real numbers whatever the output's type."""

    low: float = -math.inf
    high: float = math.inf

    def then(self, outer: Clamp) -> Clamp:
        """The clamp equal to this one followed by `outer`."""
        return Clamp(*(min(max(bound, outer.low), outer.high) for bound in self))
