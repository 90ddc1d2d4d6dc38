"""What the families of primitives share."""

from __future__ import annotations

from dataclasses import dataclass, field
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:  # Python 3.10 lacks it, and it only informs type checkers.

    def dataclass_transform(**_):
        return lambda cls: cls


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Primitive:
    """The `op` of a canonical node. A subclass is a frozen dataclass of its attributes.

    It becomes one on first use: a model needs few, and making all was a fifth of the import time.
    """

    def __new__(cls, *_: object, **__: object) -> Any:
        if cls not in _made:
            with _making:
                for each in reversed(cls.__mro__):
                    if each not in _made:
                        _made.add(dataclass(frozen=True)(each))
        return super().__new__(cls)


_made: set[type] = {object, Primitive}
_making = Lock()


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


class Work(NamedTuple):
    """What a node takes by its definition, whatever the kernels do: a `shim_work`'s fields."""

    float_macs: int = 0
    integer_macs: int = 0
    bytes: int = 0
