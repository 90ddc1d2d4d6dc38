"""Valid operations, for the fuzzers to spoil."""

from contextlib import suppress
from functools import cache

import numpy as np

from nnapi_shim import ops
from nnapi_shim._enums import OperationCode
from nnapi_shim.conformance.cases import Lifetime
from nnapi_shim.conformance.suite.control import control_cases
from nnapi_shim.conformance.suite.draft import Step
from nnapi_shim.conformance.suite.encoding import Quantization, encode
from nnapi_shim.conformance.suite.operations import operation_case, operation_step
from nnapi_shim.conformance.suite.variants import TABULATED, variants
from nnapi_shim.graph import ModelError, Tensor
from nnapi_shim.ops.schema.operand_types import code_of, declared_type, is_scalar
from nnapi_shim.ops.schema.slots import S8_CHANNEL, Role, same

# All but IF and WHILE, whose operands follow from their models.
ENTRIES = [op for _, op in sorted(ops.OPS.items()) if op.reference is not None]
_GUESSES = 100


def pick(rng, options):
    return options[rng.integers(len(options))]


@cache
def _variants(op):
    return list(variants(op))


def draw_case(rng):
    """A case of the conformance suite, with one operation."""
    seed = int(rng.integers(2**31))
    if rng.random() < 0.1:
        _, make = pick(rng, list(control_cases(seed)))
        return make()
    return operation_case(pick(rng, _variants(pick(rng, TABULATED))), seed)


def draw_step(rng, entries=ENTRIES):
    """By the suite's recipe, which knows the standard form, or else a guess at the extended one."""
    op = pick(rng, entries)
    if op not in TABULATED or rng.random() < 0.3:
        for _ in range(_GUESSES):
            with suppress(ModelError):
                return _guess(rng, op)
    if op in TABULATED:
        return operation_step(pick(rng, _variants(op)), int(rng.integers(2**31)))
    return draw_step(rng, entries)


def _guess(rng, op):
    """Operands of the types in the table. Most of their shapes are one, or parts of it."""
    lead = pick(rng, op.types + op.extended_types)
    shape = tuple(rng.integers(1, 5, rng.integers(1, 6)).tolist())
    inputs, outputs = (
        [
            (slot, pick(rng, slot.codes(lead, extended=True)))
            for slot in _filled(rng, pick(rng, forms))
        ]
        for forms in (op.input_forms, op.output_forms)
    )
    hints = {name: Tensor.of(value) for name, value in _hints(rng, op.code, shape).items()}
    given = [hints.get(s.name) or _operand(rng, s, code, shape) for s, code in inputs]
    leader = next((t for t, (s, _) in zip(given, inputs, strict=True) if s.types is same), given[0])
    node = ops.bind(op.code, given, [_result(code, leader) for _, code in outputs], extended=True)
    ops.infer(node, given)
    return Step(node, {t: pick(rng, (Lifetime.INPUT, Lifetime.CONSTANT)) for t in given[1:]})


def _hints(rng, code, shape):
    """The operands that a guess would hardly ever get right."""

    def noise(*sizes):
        return rng.random(sizes, np.float32)

    if code == OperationCode.NON_MAX_SUPPRESSION:
        singles = ("iou_threshold", "score_threshold", "sigma")
        boxes = {"boxes": noise(8 * shape[0], 4), "scores": noise(8 * shape[0])}
        return {name: noise(1) for name in singles} | boxes | {"limit": np.int32([5])}
    if code == OperationCode.CONV_3D_TRANSPOSE:
        x, weights = noise(1, 2, 2, 2, shape[0]), noise(*rng.integers(1, 3, 3), 3, shape[0])
        sizes = np.int32([1, *rng.integers(2, 4, 3), 3])
        return {"input": x, "filter": weights, "bias": noise(3), "output_shape": sizes}
    return {}


def _filled(rng, form):
    return [s for s in form for _ in range(1 if s.repeated is None else rng.integers(1, 4))]


def _operand(rng, slot, code, shape):
    type = declared_type(code)
    is_count = type.dtype.kind in "iub" and not type.is_quantized and slot.types is not same
    if is_scalar(type):
        shape = ()
    elif slot.rank is not None:
        shape = (*shape, *shape * slot.rank)[: slot.rank]
    elif is_count or rng.random() < 0.3:
        rank = len(shape)
        shape = pick(rng, [(1,), (2,), (rank,), (rank, 2), shape[:1], shape[-1:], shape])
    if slot.choices:
        values = rng.choice(np.array(slot.choices, np.int32), shape)
    elif is_count:
        values = np.asarray(rng.integers(slot.minimum or 0, pick(rng, (2, 2, 3, 5)), shape))
    else:
        values = np.asarray(rng.uniform(0 if slot.role is Role.PARAMETER else -4, 4, shape))
    if type.dtype == np.int64 and not is_count:
        values = np.rint(100 * values)
    return encode(np.asarray(values), code, None, rng)


def _result(code, leader):
    type = declared_type(code)
    if type.is_quantized and code != S8_CHANNEL:
        scale, zero_point, _ = (
            Quantization.of(leader) if code_of(leader) == code else (0.05, 0, None)
        )
        type = declared_type(code, None, scale, zero_point)
    return Tensor(type.with_shape(()) if is_scalar(type) else type)
