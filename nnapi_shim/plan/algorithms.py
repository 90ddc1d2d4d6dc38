"""The ways in which a device can compute a node, among which a schedule may choose.

Users store the names, so a name never changes its meaning. One that is not offered is ignored.
Every option keeps the accuracy rules, and gives the same bytes for any thread count.
"""

from collections.abc import Mapping, Sequence

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Origin


class Decision(NamedTuple):
    """What a device had to settle for a node, such as "convolution", and how it did."""

    operations: list[int]  # The numbers of the node's origin.
    name: str
    options: tuple[str, ...]
    chosen: str


class Algorithms:
    """Answers a device's questions while it makes one plan, and notes them for the scheduler."""

    def __init__(self, wanted: Mapping[int, Mapping[str, str]] | None = None) -> None:
        """`wanted` holds an option for each decision, by the number of the caller's operation."""
        self.decisions: list[Decision] = []
        self._wanted = wanted or {}

    def choose(self, origin: Origin, name: str, options: Sequence[str], default: str) -> str:
        """The first of `options` that is wanted for an operation in the node's origin."""
        wishes = (self._wanted.get(number, {}).get(name) for number in origin.numbers)
        chosen = next((wish for wish in wishes if wish and wish in options), default)
        if len(options) > 1:
            self.decisions.append(Decision(origin.numbers, name, tuple(options), chosen))
        return chosen
