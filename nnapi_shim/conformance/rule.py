"""A rule of the C API, as something to run against a library."""

from collections.abc import Callable
from dataclasses import dataclass

from nnapi_shim.client import FeatureLevelCode, Library


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    subject: str  # The name of an operation, or of a function without its prefix.
    # Takes the library and a device's name or None. Raises TrialError or NnapiError if the rule is
    # broken, and NotImplementedError if it does not apply. It is pickled on its way to a worker.
    check: Callable[[Library, str | None], None]
    feature_level: int = FeatureLevelCode.LEVEL_1
