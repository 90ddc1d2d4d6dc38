"""Random graphs, made from the recipes of single operations, and their shrinking."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim._enums import OperationCode as Code
from nnapi_shim.conformance.cases import RANDOM_GRAPH, Case
from nnapi_shim.conformance.suite import bounds
from nnapi_shim.conformance.suite.draft import REACH, Draft, Step, UnsuitableError, generator
from nnapi_shim.conformance.suite.encoding import encode
from nnapi_shim.conformance.suite.export import to_case
from nnapi_shim.conformance.suite.recipes import follow_recipe
from nnapi_shim.conformance.suite.relaxed import relax
from nnapi_shim.conformance.suite.variants import Variant, variants
from nnapi_shim.graph import Array, OperandError, Tensor
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops import OPS
from nnapi_shim.ops.schema.operand_types import code_of
from nnapi_shim.ops.schema.slots import F16, F32, S8, U8

# The type of each graph's first input. Those in float16 become relaxed float32.
_LEADS = {
    **{f"{RANDOM_GRAPH}{number:03}": (F32, U8, S8)[number % 3] for number in range(150)},
    **{f"{RANDOM_GRAPH}relaxed.{number:03}": F16 for number in range(30)},
}
NAMES = tuple(_LEADS)

_MIN_INPUT_SHAPE, _MAX_INPUT_SHAPE = (1, 4, 4, 3), (2, 24, 24, 35)
_MAX_OPERATIONS = 10
_ATTEMPTS = 60
_MAX_ELEMENTS = 40_000
# A graph grows only while its bound stays under this share of the result's range.
_LOOSEST = {F32: 1e-3, F16: 0.05, U8: 0.05, S8: 0.05}
# What compilers fuse comes most often. The last group is drawn only where its inputs are exact.
_WEIGHTS = {
    **dict.fromkeys(bounds.codes("CONV_2D DEPTHWISE_CONV_2D ADD"), 14),
    **dict.fromkeys(bounds.codes("MUL PAD RELU RELU6 CONCATENATION TRANSPOSE"), 3),
    **dict.fromkeys(
        bounds.codes("""
        ABS AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND CHANNEL_SHUFFLE DEPTH_TO_SPACE DEQUANTIZE
        EXPAND_DIMS FULLY_CONNECTED GATHER GROUPED_CONV_2D HARD_SWISH L2_POOL_2D LOGISTIC MAXIMUM
        MAX_POOL_2D MEAN MINIMUM MIRROR_PAD NEG PACK PAD_V2 QUANTIZE REDUCE_MAX REDUCE_MIN
        REDUCE_SUM RELU1 RESHAPE RESIZE_BILINEAR REVERSE SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH
        SPLIT SQUEEZE STRIDED_SLICE SUB TANH TILE TRANSPOSE_CONV_2D"""),
        1,
    ),
    **dict.fromkeys(bounds.codes("ARGMAX ARGMIN FLOOR GREATER LESS_EQUAL PRELU SOFTMAX"), 1),
}
_DECK = [code for code in sorted(_WEIGHTS) for _ in range(_WEIGHTS[code])]


class Grown(NamedTuple):
    steps: list[Step]
    shown: list[Tensor]  # Results that are outputs even though an operation reads them.


def random_case(name: str, seed: int) -> Case:
    return _to_case(name, *grow(name, seed))


def _to_case(name: str, steps: list[Step], shown: list[Tensor]) -> Case:
    case = to_case(name, steps, shown)
    return relax(case, name) if _LEADS[name] == F16 else case


def shrink(case: Case, seed: int, fails: Callable[[Case], bool]) -> Case | None:
    """A part of a failing random graph that still fails, and passes with any one operation less.

    What a removed operation computed is fed as an input. None if the case is no random graph.
    """
    if case.name not in NAMES or case != random_case(case.name, seed):
        return None
    steps, shown = grow(case.name, seed)
    place = len(steps) - 1
    while place >= 0 and len(steps) > 1:
        fewer = steps[:place] + steps[place + 1 :]
        if fails(smaller := _to_case(case.name, fewer, shown)):
            case, steps, place = smaller, fewer, len(fewer)
        place -= 1
    return case


@cache
def _variants(code: Code, lead: OperandCode, without: OperandCode) -> list[Variant]:
    return [v for v in variants(OPS[code]) if v.types[0] == lead and without not in v.types]


def grow(name: str, seed: int) -> Grown:
    rng = generator(seed, name)
    shape = rng.integers(_MIN_INPUT_SHAPE, _MAX_INPUT_SHAPE, endpoint=True).tolist()
    lead = _LEADS[name]
    other_float = F32 if lead == F16 else F16  # One tolerance holds for all of a graph's floats.
    tensors = [encode(rng.uniform(-REACH, REACH, shape), lead, None, rng)]
    grown = Grown([], [])
    errors: dict[Tensor, Array] = {}
    for _ in range(_ATTEMPTS):
        options = _variants(_DECK[rng.integers(len(_DECK))], code_of(tensors[-1]), other_float)
        if not options or len(grown.steps) == _MAX_OPERATIONS:
            continue
        with suppress(UnsuitableError, OperandError):  # Not every operation suits every tensor.
            variant = options[rng.integers(len(options))]
            step = follow_recipe(Draft(variant, int(rng.integers(2**31)), rng, tuple(tensors)))
            result = step.node.outputs[0]
            added = bounds.carry(step.node, errors)
            if code_of(result) in _LOOSEST:
                _require_telling(result, added.get(result))
                tensors.append(result)
            errors |= added
            grown.steps.append(step)
            if rng.random() < 0.15:
                grown.shown.append(result)
    return grown


def _require_telling(result: Tensor, error: Array | None) -> None:
    """A result that is flat, tiny or loosely bounded would hide the faults before it."""
    span = np.ptp(real(result))
    is_tight = error is None or error.max() <= _LOOSEST[code_of(result)] * span
    if not (is_tight and 0.1 < span < 100 and 16 <= result.size <= _MAX_ELEMENTS):
        raise UnsuitableError
