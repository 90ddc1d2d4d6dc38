"""Which of the caller's operations a node stands for."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from nnapi_shim._record import NamedTuple


class Operation(NamedTuple):
    number: int  # Operations count from 0, in the order in which they were added to their model.
    name: str
    source_node: int | None = None  # In the file that a front end has read.

    def __str__(self) -> str:
        if self.source_node is None:
            return f"{self.name} (operation {self.number})"
        return f"{self.name} (node {self.source_node})"


class Origin(tuple[Operation, ...]):
    """An ordered set. Only the conversions and copies of a graph's outputs have an empty one."""

    __slots__ = ()

    @staticmethod
    def of(number: int, name: str, source_node: int | None = None) -> Origin:
        return Origin((Operation(number, name, source_node),))

    @staticmethod
    def union(origins: Iterable[Origin]) -> Origin:
        return Origin(dict.fromkeys(chain.from_iterable(origins)))

    @property
    def numbers(self) -> list[int]:
        return [operation.number for operation in self]

    def __str__(self) -> str:
        return " + ".join(map(str, self)) or "the outputs"


NO_ORIGIN = Origin()
