"""The table from ONNX's operators to their mappings.

A mapping takes the node's inputs by position, with None for one that is left out, and its
attributes by their names in lower case. So its signature says what it knows, and a model with any
other attribute is refused. It may also ask for the `opset`, and for the number of `outputs`.
"""

import inspect
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nnapi_shim._cached import cached_property
from nnapi_shim._families import Registry
from nnapi_shim.onnx.model import Node, Reference
from nnapi_shim.onnx.values import Value

NEWEST_OPSET = 29

Mapping = Callable[..., Value | Sequence[Value]]
Form = tuple[str, Callable[[Any], object]]  # Its words in docs/onnx.md, and a test for it.
_M = TypeVar("_M", bound=Mapping)


@dataclass(frozen=True)
class Entry:
    mapping: Mapping | None  # None if the onnx package has a function for it, which is inlined.
    settings: Sequence[int] = ()  # The inputs whose values a model is built on.
    since: int = 7  # The oldest opset whose meaning the mapping has.
    # Refused on opening, by the value of an attribute or the number of `outputs`.
    refuses: dict[str, Form] = field(default_factory=dict)
    limits: str = ""  # For docs/onnx.md: what the mapping itself refuses, once it sees the inputs.

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.mapping).parameters if self.mapping else ())

    def refused_form(self, node: Node) -> str | None:
        """An attribute that refers to a function's is passed over, until the call is inlined."""
        for name, (_, test) in self.refuses.items():
            value = _used_outputs(node) if name == "outputs" else node.attributes.get(name)
            if not isinstance(value, Reference | None) and _is_refused(test, value):
                return f"{node.name} with {name}={reprlib.repr(value)}"
        return None


def _used_outputs(node: Node) -> int:
    return max((count for count, name in enumerate(node.outputs, 1) if name), default=0)


def _is_refused(test: Callable[[Any], object], value: object) -> bool:
    try:
        return bool(test(value))
    except (AttributeError, TypeError, ValueError):  # The file gives the attribute another type.
        return True


TABLE: Registry[str, Entry] = Registry("nnapi_shim.onnx.operators")


def operator(*names: str, **fields: Any) -> Callable[[_M], _M]:
    """Takes the fields of an Entry."""

    def enter(mapping: _M) -> _M:
        for name in names:
            TABLE.declare(name, Entry(mapping, **fields))
        return mapping

    return enter


def inlined(names: str, settings: Sequence[int] = ()) -> None:
    """Enters operators whose functions hold only operators of the table."""
    for name in names.split():
        TABLE.declare(name, Entry(None, settings))
