"""Decides whether outputs are right: by the rules of CTS, except that int32 must be exact."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnapi_shim.client import OperandCode
from nnapi_shim.conformance.cases import Array, Case, Operand


class TrialError(Exception):
    """The library under test did something wrong."""


class Tolerance(NamedTuple):
    """An element may be off by `absolute + relative * |expected|`."""

    absolute: float | Array = 0.0  # One for all elements, or one for each.
    relative: float = 0.0


FLOAT32 = Tolerance(1e-5, 5 * 2.0**-23)
FLOAT16 = Tolerance(5 * 2.0**-10, 5 * 2.0**-10)


def tolerance(case: Case, output: Operand) -> Tolerance:
    allowed = Tolerance() if output.exact else _tolerance_of_type(case, output)
    if not output.slack:
        return allowed
    slack = np.frombuffer(output.slack, "<f4").reshape(output.type.shape)
    return allowed._replace(absolute=allowed.absolute + slack.astype(np.float64))


def _tolerance_of_type(case: Case, output: Operand) -> Tolerance:
    match str(output.type.dtype):
        case "float16":
            return FLOAT16
        case "float32":
            halves = (o.type.code == OperandCode.TENSOR_FLOAT16 for o in case.operands)
            return FLOAT16 if case.relaxed or any(halves) else FLOAT32
        case "int8" | "uint8":
            return Tolerance(3 if "mobilenet" in case.name else 1)
        case "int16" | "uint16":
            return Tolerance(1)
        case _:
            return Tolerance()


def judge(case: Case, outputs: Sequence[Array]) -> str | None:
    """What is wrong with the first wrong output, or None. Ignored outputs may have any shape."""
    if case.multinomial_tolerance:
        return _judge_samples(case, outputs[0])
    for index, (expected, actual) in enumerate(zip(case.outputs, outputs, strict=True)):
        if not expected.ignored:
            fault = compare(actual, expected.array, tolerance(case, expected))
            if fault:
                return f"output {index} ({expected.name}): {fault}"
    return None


def compare(actual: Array, expected: Array, allowed: Tolerance) -> str | None:
    if actual.shape != expected.shape:
        return f"its shape is {list(actual.shape)}, expected {list(expected.shape)}"
    if expected.dtype == bool:  # Any byte but 0 is true.
        actual, expected = actual.view(np.uint8) != 0, expected.view(np.uint8) != 0
    with np.errstate(invalid="ignore"):
        exact = expected.astype(np.float64)
        # An infinity is matched only by itself, and a NaN by nothing.
        limit = allowed.absolute + allowed.relative * np.abs(np.where(np.isinf(exact), 0, exact))
        excess = np.where(actual == expected, 0, np.abs(actual.astype(np.float64) - exact) - limit)
    wrong = np.count_nonzero(~(excess <= 0))
    if not wrong:
        return None
    worst = np.unravel_index(np.argmax(excess), excess.shape)  # argmax prefers a NaN.
    return (
        f"{wrong} of {expected.size} elements are wrong; the worst, at {list(map(int, worst))}, "
        f"is {actual[worst]!s}, expected {expected[worst]!s} within {limit[worst]:.3g}"
    )


def _judge_samples(case: Case, samples: Array) -> str | None:
    """Each class must be drawn about as often as the softmax of the input says."""
    logits = case.inputs[0].array.astype(np.float64)
    batches, classes = logits.shape
    samples = samples.reshape(batches, -1)
    if samples.min() < 0 or samples.max() >= classes:
        return f"samples range from {samples.min()} to {samples.max()}, in {classes} classes"
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares = np.stack([np.bincount(row, minlength=classes) for row in samples]) / samples.shape[1]
    expected = weights / weights.sum(axis=1, keepdims=True)
    fault = compare(shares, expected, Tolerance(case.multinomial_tolerance))
    return fault and f"the share of samples in each class: {fault}"
