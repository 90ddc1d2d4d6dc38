"""Keeps a plan for as long as C's cache does, which is bounded by bytes.

Python's half of a plan is what lets the next one find its packed weights.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

from nnapi_shim.runtime.plan import Plan

_T = TypeVar("_T")

_REFUSALS_KEPT = 64


class PlanMemo(Generic[_T]):
    """Remembers what `make` gives: a plan, or why there is none."""

    def __init__(self, make: Callable[..., _T], recent: int = 1) -> None:
        """The `recent` plans that were asked for last stay even if C lacks them."""
        self._make, self._recent = make, recent
        self._made: dict[Hashable, _T] = {}  # The latest last.

    def __call__(self, *key: Hashable) -> _T:
        with suppress(KeyError):
            found = self._made.pop(key)
            if not (isinstance(found, Plan) and found.native.is_spoilt):
                self._made[key] = found
                return found
        found = self._made[key] = self._make(*key)
        for age, (old, made) in enumerate(reversed(self._made.copy().items())):
            if isinstance(made, Plan):
                stays = age < self._recent or made.native.is_retained
            else:
                stays = age < _REFUSALS_KEPT
            if not stays:
                self._made.pop(old, None)  # Another thread may have been first.
        return found
