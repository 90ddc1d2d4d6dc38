"""What the families of primitives share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Primitive:
    """The `op` of a canonical node. Its fields are the attributes."""


class Clamp(NamedTuple):
    """Bounds on a result, as real numbers whatever the output's type."""

    low: float = -math.inf
    high: float = math.inf

    def then(self, outer: Clamp) -> Clamp:
        """The clamp equal to this one followed by `outer`."""
        return Clamp(*(min(max(bound, outer.low), outer.high) for bound in self))


class Window(NamedTuple):
    """How a filter slides along one axis."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0  # Padding.
    after: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def output_size(self, input_size: int) -> int:
        return (self.before + input_size + self.after - self.span) // self.stride + 1
