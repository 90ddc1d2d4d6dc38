"""Which loops we take, and what of the others is worth taking.

Nothing limits the time of TFLite's WHILE, and the host can cancel a run only between partitions.
So a loop that data could keep going for ever stays with the host.
"""

import math
from collections.abc import Collection, Sequence

from nnapi_shim._record import NamedTuple
from nnapi_shim.tflite.model.codes import SIZE_QUERIES
from nnapi_shim.tflite.model.graph import Body, Node, Tensor
from nnapi_shim.tflite.model.variables import arguments_of

_UNFORESEEABLE = ("MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM", "READ_VARIABLE")


# A partition costs the host about 0.15 us more than one of its own nodes. We win that back on so
# many elements, and each node that the host need not call counts as some.
_MIN_ELEMENTS, _ELEMENTS_PER_NODE = 4096, 512
# Where shapes grow, the host moves its buffers at every turn, and each move costs an execution.
_MIN_ELEMENTS_IF_MOVED = 65536


def is_too_light(nodes: Sequence[Node], *, buffers_move: bool) -> bool:
    """Whether the host would be quicker with these nodes than with a partition, turn for turn."""
    tensors = [tensor for node in nodes for tensor in (*node.inputs, *node.outputs)]
    if any(node.bodies for node in nodes) or any(tensor.open_axes for tensor in tensors):
        return False
    elements = sum(math.prod(tensor.shape) for tensor in tensors)
    limit = _MIN_ELEMENTS_IF_MOVED if buffers_move else _MIN_ELEMENTS
    return elements + _ELEMENTS_PER_NODE * len(nodes) < limit


class _Outcome(NamedTuple):
    settled: frozenset[int]  # The positions of the results that constants and shapes decide.
    is_counted: bool  # Whether they decide the turns of every loop too.


def uncounted_loops(nodes: Sequence[Node]) -> list[Node]:
    """Those that are such a loop, or call one."""
    return _Analysis().walk(nodes, set()) if any(node.bodies for node in nodes) else []


class _Analysis:
    def __init__(self) -> None:
        self._outcomes: dict[tuple[Body, frozenset[int]], _Outcome] = {}

    def walk(self, nodes: Sequence[Node], settled: set[Tensor]) -> list[Node]:
        """Adds to the tensors that constants and shapes decide. Returns the uncounted nodes."""
        uncounted = []
        for node in nodes:
            if node.bodies:
                results, is_counted = self._call(node, settled)
                settled.update(node.outputs[position] for position in results)
                uncounted += [] if is_counted else [node]
            elif node.name in SIZE_QUERIES or (
                node.name not in _UNFORESEEABLE
                and node.custom_options is None
                and all(x.is_constant or x in settled for x in node.inputs)
            ):
                settled.update(node.outputs)
        return uncounted

    def _call(self, node: Node, settled: Collection[Tensor]) -> _Outcome:
        given = _positions(arguments_of(node), settled)
        if node.name == "WHILE":
            condition, body = node.bodies
            while not given <= (turn := self._body(body, given)).settled:
                given &= turn.settled
            test = self._body(condition, given)
            is_counted = bool(test.settled) and test.is_counted and turn.is_counted
            results = frozenset(position for position in given if position < len(node.outputs))
            return _Outcome(results if is_counted else frozenset(), is_counted)
        outcomes = [self._body(body, given) for body in node.bodies]
        results = frozenset.intersection(*(outcome.settled for outcome in outcomes))
        if node.name == "IF" and not _positions(node.operands[:1], settled):
            results = frozenset()
        return _Outcome(results, all(outcome.is_counted for outcome in outcomes))

    def _body(self, body: Body, given: frozenset[int]) -> _Outcome:
        if (body, given) not in self._outcomes:
            settled = {x for position in given if (x := body.inputs[position])}
            uncounted = self.walk(body.nodes, settled)
            self._outcomes[body, given] = _Outcome(_positions(body.outputs, settled), not uncounted)
        return self._outcomes[body, given]


def _positions(tensors: Sequence[Tensor | None], settled: Collection[Tensor]) -> frozenset[int]:
    return frozenset(i for i, x in enumerate(tensors) if x and (x.is_constant or x in settled))
