"""Operations with extreme shapes, parameters, scales and data, against the reference."""

import math
from dataclasses import replace

import numpy as np

from nnapi_shim.conformance.cases import Lifetime
from nnapi_shim.conformance.judge import TrialError
from nnapi_shim.graph import PerAxis, Tensor
from nnapi_shim.numerics.dynamic_range import round_rows
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops.defs.products import is_dynamic_range
from nnapi_shim.ops.schema.operand_types import code_of
from nnapi_shim.ops.schema.slots import QUANT8, Role
from tests.fuzz.comparison import (
    MAX_ELEMENTS,
    Subject,
    attempt,
    judge,
    opened,
    output_sizes,
    within_memory,
)
from tests.fuzz.operations import draw_step, pick

_SIZES = (0, 1, 1, 2, 127, 129, 256, 257, 1025, 4099, 33000, 2**16 + 1, 2**20, 2**24 + 1, 2**31)
_MAX_HASHED, _MAX_PRODUCTS = 2**25, 2**31
_INTEGERS = (0, 1, 2, 5, 31, 32, 64, 255, 1000, 2**15, 2**16, 2**24 + 1, 2**30, 2**31 - 2, 2**31)
_FLOATS = (0, 1e-45, 1e-38, 1e-20, 1e-3, 1, 100, 6e4, 2**31, 1e20, 3.4e38, math.inf, math.nan)
_SCALES = (1e-45, 1e-38, 1e-20, 1e-9, 2**-16, 1e-3, 1, 1e3, 1e9, 1e20, 3.4e38)


def extreme_values(rng, dtype, shape):
    signs = rng.choice([1, 1, -1], shape)
    if dtype.kind in "fc":
        with np.errstate(over="ignore"):
            return np.asarray(rng.choice(_FLOATS, shape) * signs, dtype)
    if dtype.kind == "b":
        return np.asarray(signs > 0)
    limits = np.iinfo(dtype)
    values = np.clip(rng.choice(_INTEGERS, shape) * signs, limits.min, limits.max).astype(dtype)
    ends = np.where(signs > 0, dtype.type(limits.max), dtype.type(limits.min))
    return np.where(rng.random(shape) < 0.2, ends, values)


def with_extremes(rng, array):
    """One element is extreme, or some are, or all are the same extreme."""
    if array.size > MAX_ELEMENTS or not array.size:
        return array
    result = array.copy()
    count = pick(rng, (1, 1, 2, array.size))
    places = rng.permutation(array.size)[:count]
    result.flat[places] = extreme_values(rng, array.dtype, pick(rng, (1, len(places))))
    return result


def _resized(tensor, shape):
    # NumPy has no array of such sizes, even if one of them is 0.
    if shape == tensor.shape or math.prod(filter(None, shape)) * tensor.dtype.itemsize >= 2**62:
        return tensor
    type = tensor.type.with_shape(shape)
    if channels := type.per_axis:
        count = shape[channels.axis] if channels.axis < len(shape) else 1
        scales = np.resize(channels.scales, min(count, MAX_ELEMENTS))
        type = replace(type, quantization=PerAxis(channels.axis, tuple(scales.tolist())))
    if math.prod(shape) <= MAX_ELEMENTS and tensor.size <= MAX_ELEMENTS:
        return Tensor(type, np.resize(tensor.array, shape))
    return Tensor(type, np.broadcast_to(np.zeros((), type.dtype), shape))


# Each gives the replacements of some operands.


def _parameter(rng, node):
    given = _inputs(node, Role.PARAMETER) or _inputs(node, Role.DATA)
    chosen = {pick(rng, given): None for _ in range(pick(rng, (1, 1, 2))) if given}
    return {t: t.with_value(with_extremes(rng, t.array)) for t in chosen}


def _data(rng, node):
    chosen = [t for t in _inputs(node, Role.DATA) if rng.random() < 0.6]
    return {t: t.with_value(with_extremes(rng, t.array)) for t in chosen}


def _size(rng, node):
    """Changes a size wherever it occurs, which tends to keep the operands consistent."""
    tensors = _inputs(node, Role.DATA, Role.SHAPE)
    old, new = pick(rng, [n for t in tensors for n in t.shape] or [1]), pick(rng, _SIZES)
    return {t: _resized(t, tuple(new if n == old else n for n in t.shape)) for t in tensors}


def _axis(rng, node):
    """Changes, adds or removes axes of one operand."""
    tensors = [t for t in _inputs(node, *Role) if t.rank]
    if not tensors:
        return {}
    tensor = pick(rng, [tensors[0], pick(rng, tensors)])
    shape, axis = list(tensor.shape), rng.integers(tensor.rank)
    size = pick(rng, _SIZES)
    shape[axis : axis + 1] = pick(rng, [[size]] * 4 + [[], [shape[axis], *[1] * rng.integers(12)]])
    return {tensor: _resized(tensor, tuple(shape or [1]))}


def _quantization(rng, node):
    """Changes a scale or a zero point in all the operands that have it."""
    tensors = [t for t in node.inputs + node.outputs if t.type.scale]
    if not tensors:
        return _parameter(rng, node)
    old = pick(rng, tensors).type
    change = {"scale": float(np.float32(pick(rng, _SCALES)))}
    if old.code in QUANT8 and rng.random() < 0.4:
        change = {"zero_point": pick(rng, (np.iinfo(old.dtype).min, np.iinfo(old.dtype).max))}
    alike = [t for t in tensors if (code_of(t), t.type.scale) == (code_of(old), old.scale)]
    return {
        t: replace(t, type=replace(t.type, quantization=t.type.quantization._replace(**change)))
        for t in alike
    }


def _omission(rng, node):
    tensor = pick(rng, node.inputs)
    return {tensor: Tensor(tensor.type, omitted=True)}


def _inputs(node, *roles):
    slots = zip(node.op.input_slots, node.inputs, strict=True)
    return [tensor for slot, tensor in slots if slot.role in roles and not tensor.omitted]


def _by_name(node):
    slots = zip(node.op.input_slots, node.inputs, strict=True)
    return {slot.name: tensor for slot, tensor in slots if not tensor.omitted}


_MUTATIONS = (*[_parameter, _size] * 4, *[_data, _axis, _quantization] * 2, _omission)


def spoiled(rng):
    step = opened(draw_step(rng))
    for _ in range(pick(rng, (1, 1, 2, 3))):
        step = _replacing(step, pick(rng, _MUTATIONS)(rng, step.node))
    return step


def _replacing(step, new):
    node = step.node
    lifetimes = {**step.lifetimes, **{new[t]: step.lifetimes.get(t, Lifetime.INPUT) for t in new}}
    inputs, outputs = (tuple(new.get(t, t) for t in ts) for ts in (node.inputs, node.outputs))
    return step._replace(node=replace(node, inputs=inputs, outputs=outputs), lifetimes=lifetimes)


def _rounded_otherwise(step):
    """A device may round a dynamic-range layer's input or not; the reference does if it is dense.

    Returns a step for which the reference gives the other right answer, or None.
    """
    given = _by_name(step.node)
    x, weights = given.get("input"), given.get("filter")
    if x is None or weights is None or not is_dynamic_range(x, weights):
        return None
    if weights.rank == 2:
        return _replacing(step, {weights: Tensor.of(real(weights).astype(x.dtype))})
    images = round_rows(x.array.reshape(x.shape[0], -1))
    return _replacing(step, {x: x.with_value(images.reshape(x.shape).astype(x.dtype))})


def _takes_long(node, output_sizes):
    """A seed, a box or a filter meets a whole tensor, so modest operands can mean hours of work."""
    given = _by_name(node)
    size = max(given["input"].size if "input" in given else 0, *output_sizes)
    if "seeds" in given and size * given["seeds"].size > _MAX_HASHED:
        return True
    if {"rois", "scores"} <= given.keys() and given["scores"].size ** 2 > _MAX_PRODUCTS:
        return True
    if "filter" in given and size * math.prod(given["filter"].shape[:-1]) > _MAX_PRODUCTS:
        return True
    sizes = (t.size for t in node.inputs if not t.omitted)
    return max(*output_sizes, *sizes, 0) > MAX_ELEMENTS


@within_memory()
def run_case(rng):
    step, threads = spoiled(rng), pick(rng, (1, 3))
    sizes = output_sizes(step.node)
    if _takes_long(step.node, sizes):
        attempt(lambda: Subject(step, threads=threads))
        return False
    actual = attempt(lambda: Subject(step, threads=threads).run(sizes))
    expected = attempt(lambda: Subject(step, "nnapi-reference").run(sizes))
    try:
        return judge(step.node, actual, expected)
    except TrialError:
        if not (isinstance(expected, list) and (other := _rounded_otherwise(step))):
            raise
    return judge(step.node, actual, Subject(other, "nnapi-reference").run(sizes))
