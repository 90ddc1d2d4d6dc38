"""The built-in suite: cases generated from the op table and a seed, and the rules of the C API.

Only making them reads the table and its references. They run through the C API like any others.
"""

from collections.abc import Iterator

from nnapi_shim.conformance.cases import Case
from nnapi_shim.conformance.rule import Rule
from nnapi_shim.conformance.suite import api, graphs
from nnapi_shim.conformance.suite.control import control_cases
from nnapi_shim.conformance.suite.graphs import shrink
from nnapi_shim.conformance.suite.operations import operation_case
from nnapi_shim.conformance.suite.variants import TABULATED, variants

__all__ = ["cases", "rules", "shrink"]


def cases(seed: int = 0, text: str = "") -> Iterator[Case]:
    """Makes the cases with this text in their name. Each depends on its name and the seed alone."""
    text = text.lower()
    for op in TABULATED:
        yield from (operation_case(v, seed) for v in variants(op) if text in v.name)
    yield from (make() for name, make in control_cases(seed) if text in name)
    yield from (graphs.random_case(name, seed) for name in graphs.NAMES if text in name)


def rules(text: str = "") -> list[Rule]:
    """The rules with this text in their name."""
    return [check.as_rule() for check in api.checks(text)]
