"""The cases of one operation each."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.conformance.cases import Case
from nnapi_shim.conformance.judge import judge
from nnapi_shim.conformance.suite.draft import Draft, UnsuitableError, generator
from nnapi_shim.conformance.suite.export import to_case
from nnapi_shim.conformance.suite.recipes import follow_recipe
from nnapi_shim.conformance.suite.variants import Variant

_ATTEMPTS = 200
_DEVIATIONS = 6  # A fair sampler strays further than this once in 500 million classes.


def operation_case(variant: Variant, seed: int) -> Case:
    """Draws until the case is fair, and is one that an output of zeros would fail."""
    rng = generator(seed, variant.name)
    for _ in range(_ATTEMPTS):
        try:
            case = to_case(variant.name, [follow_recipe(Draft(variant, seed, rng))])
        except UnsuitableError:
            continue
        if case.subject == OperationCode.RANDOM_MULTINOMIAL:
            case = _judged_by_shares(case)
        if judge(case, [np.zeros_like(output.array) for output in case.outputs]):
            return case
    raise AssertionError(f"the recipe for {variant.name} gives no usable case with seed {seed}")


def _judged_by_shares(case: Case) -> Case:
    samples = case.outputs[0].type.shape[1]
    return replace(case, multinomial_tolerance=_DEVIATIONS * 0.5 / samples**0.5)
