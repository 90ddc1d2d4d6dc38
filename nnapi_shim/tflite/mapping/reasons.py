"""Turning whatever goes wrong with nodes into the reasons for which they stay with the host."""

from collections.abc import Iterator
from contextlib import contextmanager

from nnapi_shim._interruptions import pass_on_interruption
from nnapi_shim._printable import printable
from nnapi_shim.client import NnapiError
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Declined, fault_listeners


class NodesDeclined(Declined):
    """These nodes stay with the host, each for its reason."""

    def __init__(self, reasons: dict[Node, str]) -> None:
        super().__init__("; ".join(f"node {n.index} ({n.name}): {r}" for n, r in reasons.items()))
        self.reasons = reasons

    def for_caller(self) -> Declined:
        """The refusal of a node whose body has these nodes."""
        node, reason = next(iter(self.reasons.items()))
        return Declined(f"in its body, node {node.index} ({printable(node.name)}): {reason}")


@contextmanager
def noting_refusal(node: Node, reasons: dict[Node, str]) -> Iterator[None]:
    """Whatever goes wrong with a node, even a fault of ours, only leaves it to the host."""
    try:
        yield
    except Exception as error:
        reasons[node] = as_refusal(error)


def as_refusal(error: Exception) -> str:
    """The reason for which nodes stay with the host after this error."""
    pass_on_interruption(error)
    if not isinstance(error, Declined | NnapiError):
        for listener in fault_listeners:
            listener(error)
    return explain(error)


def explain(error: Exception) -> str:
    if isinstance(error, NodesDeclined):
        return next(iter(error.reasons.values()))
    if isinstance(error, NnapiError):
        return error.reason or str(error)
    return str(error) if isinstance(error, Declined) else f"{type(error).__name__}: {error}"
