"""The cases of one operation each."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.conformance.cases import Case
from nnapi_shim.conformance.judge import judge
from nnapi_shim.conformance.suite.draft import Draft, Step, UnsuitableError, generator
from nnapi_shim.conformance.suite.export import to_case
from nnapi_shim.conformance.suite.recipes import follow_recipe
from nnapi_shim.conformance.suite.variants import Variant

ATTEMPTS = 1000
_DEVIATIONS = 6  # A fair sampler strays further than this once in 500 million classes.


def operation_step(variant: Variant, seed: int) -> Step:
    return next(_fair_steps(variant, seed))


def operation_case(variant: Variant, seed: int) -> Case:
    """One that an output of zeros would fail."""
    steps = _fair_steps(variant, seed)
    while True:
        case = to_case(variant.name, [next(steps)])
        if case.subject == OperationCode.RANDOM_MULTINOMIAL:
            case = _judged_by_shares(case)
        if judge(case, [np.zeros_like(output.array) for output in case.outputs]):
            return case


def _fair_steps(variant: Variant, seed: int) -> Iterator[Step]:
    rng = generator(seed, variant.name)
    for _ in range(ATTEMPTS):
        with suppress(UnsuitableError):
            yield follow_recipe(Draft(variant, seed, rng))
    raise AssertionError(f"the recipe for {variant.name} gives no usable case with seed {seed}")


def _judged_by_shares(case: Case) -> Case:
    samples = case.outputs[0].type.shape[1]
    return replace(case, multinomial_tolerance=_DEVIATIONS * 0.5 / samples**0.5)
