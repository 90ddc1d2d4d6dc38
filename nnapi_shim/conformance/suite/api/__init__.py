"""The rules of the C API. Each expects the result code that Android's runtime gives."""

from collections.abc import Iterator

from nnapi_shim.conformance.suite.api import calls, executions, models, operands
from nnapi_shim.conformance.suite.api.world import Check

__all__ = ["checks"]


def checks(text: str = "") -> Iterator[Check]:
    """Those with this text in their name, in any letter case."""
    for check in (*calls.checks(), *models.CHECKS, *executions.CHECKS):
        if text.lower() in check.name.lower():
            yield check
    yield from operands.checks(text)
