"""The words with which a spec declares operands."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nnapi_shim.conformance.cases import Lifetime
from nnapi_shim.conformance.specs.draft import Names, Operand, State
from nnapi_shim.conformance.specs.types import PerAxis, Type, numbers

_SCALARS = {"Bool": "BOOL", "Float16": "FLOAT16", "Float32": "FLOAT32", "Int32": "INT32"}


class Operands:
    """Makes the operands of one spec, to which it is also `Configuration`."""

    def __init__(self) -> None:
        self.use_shm_for_weights = False
        self._names = Names("", 1)

    def words(self) -> dict[str, object]:
        return {
            "Configuration": self,
            "Input": partial(self.declare, Lifetime.INPUT),
            "Output": partial(self.declare, Lifetime.OUTPUT),
            "IgnoredOutput": partial(self.declare, Lifetime.OUTPUT, ignored=True),
            "Internal": partial(self.declare, Lifetime.TEMPORARY),
            "Parameter": self.constant,
            "SymmPerChannelQuantParams": PerAxis,
            **{f"{word}Scalar": partial(self._scalar, code) for word, code in _SCALARS.items()},
            **{
                f"{word}Vector": partial(self._vector, _SCALARS[word])
                for word in ("Float32", "Int32")
            },
        }

    def declare(
        self,
        lifetime: Lifetime,
        name: str,
        type: Any,
        *shape: Any,
        extraParams: PerAxis | None = None,
        ignored: bool = False,
    ) -> Operand:
        """The type is a sequence of its fields, or a name with a shape after it."""
        parsed = Type.parse(type, *shape) if isinstance(type, str) else Type.parse(*type)
        parsed = replace(parsed, channels=extraParams or parsed.channels)
        return Operand(State(self._names.unique(name), parsed, lifetime, ignored=ignored))

    def constant(
        self, name: str, *rest: Any, value: Any = ..., extraParams: PerAxis | None = None
    ) -> Operand:
        """The value follows the type, unless it is named. None omits the operand."""
        *type, value = rest if value is ... else (*rest, value)
        stored = Lifetime.CONSTANT_MEMORY if self.use_shm_for_weights else Lifetime.CONSTANT
        lifetime = Lifetime.OMITTED if value is None else stored
        state = self.declare(lifetime, name, *type, extraParams=extraParams).declared
        return Operand(state if value is None else replace(state, value=numbers(value)))

    def literal(self, value: Any) -> Operand:
        """The constant for a number or a list that stands among an operation's inputs."""
        code = {"b": "BOOL", "i": "INT32", "f": "FLOAT32"}[np.asarray(value).dtype.kind]
        return (self._vector if np.ndim(value) else self._scalar)(code, "param", value)

    def _scalar(self, code: str, name: str, value: Any) -> Operand:
        return self.constant(name, (code, []), value)

    def _vector(self, code: str, name: str, value: Any) -> Operand:
        """Such a list is a setting of its operation, like a scalar, so it stays a constant."""
        state = self.constant(name, (f"TENSOR_{code}", [len(value)]), value).declared
        return Operand(replace(state, may_be_input=False))
