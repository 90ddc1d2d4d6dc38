"""The built-in suite: cases generated from the op table and a seed, and the rules of the C API.

Only making them reads the table and its references. They run through the C API like any others.
"""

from collections.abc import Callable, Iterator
from functools import partial

from nnapi_shim.conformance.cases import Case
from nnapi_shim.conformance.rule import Rule
from nnapi_shim.conformance.suite import api, graphs
from nnapi_shim.conformance.suite.control import control_cases
from nnapi_shim.conformance.suite.empty import empty_cases
from nnapi_shim.conformance.suite.graphs import shrink
from nnapi_shim.conformance.suite.operations import operation_case
from nnapi_shim.conformance.suite.relaxed import relax, relaxed_name
from nnapi_shim.conformance.suite.variants import TABULATED, variants

__all__ = ["cases", "rules", "shrink"]


def cases(seed: int = 0, text: str = "") -> Iterator[Case]:
    """Makes the cases with this text in their name. Each depends on its name and the seed alone."""
    text = text.lower()
    makers: list[tuple[str, Callable[[], Case]]] = [
        *((v.name, partial(operation_case, v, seed)) for op in TABULATED for v in variants(op)),
        *control_cases(seed),
    ]
    yield from (make() for name, make in (*makers, *empty_cases(seed)) if text in name)
    for name, make in makers:
        if (twin := relaxed_name(name)) and text in twin:
            yield relax(make(), twin)
    yield from (graphs.random_case(name, seed) for name in graphs.NAMES if text in name)


def rules(text: str = "") -> list[Rule]:
    """The rules with this text in their name."""
    return [check.as_rule() for check in api.checks(text)]
