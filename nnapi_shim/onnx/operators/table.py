"""The table from ONNX's operators to their mappings.

A mapping takes the node's inputs by position, with None for one that is left out, and its
attributes by their names in lower case. So its signature says what it knows, and a model with any
other attribute is refused. It may also ask for the `opset`, and for the number of `outputs`.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from nnapi_shim._cached import cached_property
from nnapi_shim._families import Registry
from nnapi_shim.onnx.values import Value

NEWEST_OPSET = 29

Mapping = Callable[..., Value | Sequence[Value]]
_M = TypeVar("_M", bound=Mapping)


@dataclass(frozen=True)
class Entry:
    mapping: Mapping | None  # None if the onnx package has a function for it, which is inlined.
    settings: Sequence[int] = ()  # The inputs whose values a model is built on.
    since: int = 7  # The oldest opset whose meaning the mapping has.
    limits: str = ""  # For docs/onnx.md: the forms that it refuses.

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.mapping).parameters if self.mapping else ())


TABLE: Registry[str, Entry] = Registry("nnapi_shim.onnx.operators")


def operator(
    *names: str, settings: Sequence[int] = (), since: int = 7, limits: str = ""
) -> Callable[[_M], _M]:
    def enter(mapping: _M) -> _M:
        for name in names:
            TABLE.declare(name, Entry(mapping, settings, since, limits))
        return mapping

    return enter


def inlined(names: str, settings: Sequence[int] = ()) -> None:
    """Enters operators whose functions hold only operators of the table."""
    for name in names.split():
        TABLE.declare(name, Entry(None, settings))
