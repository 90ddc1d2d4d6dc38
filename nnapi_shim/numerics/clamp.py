"""The bounds that an activation or a Clip puts on a result."""

from __future__ import annotations

import math

from nnapi_shim._enums import FuseCode
from nnapi_shim._record import NamedTuple


class Clamp(NamedTuple):
    """Bounds on a result, as real numbers whatever the output's type."""

    low: float = -math.inf
    high: float = math.inf

    def then(self, outer: Clamp) -> Clamp:
        """The clamp equal to this one followed by `outer`."""
        return Clamp(*(min(max(bound, outer.low), outer.high) for bound in self))


ACTIVATION_CLAMPS = {
    FuseCode.NONE: Clamp(),
    FuseCode.RELU: Clamp(0.0, math.inf),
    FuseCode.RELU1: Clamp(-1.0, 1.0),
    FuseCode.RELU6: Clamp(0.0, 6.0),
}
