"""Indices, lengths, keys and boxes that are out of range, and arrive only at run time."""

from dataclasses import replace
from functools import partial

import numpy as np

from nnapi_shim.client import NnapiError
from nnapi_shim.conformance.cases import Lifetime
from nnapi_shim.ops.defs.stored import INDICES
from nnapi_shim.ops.schema.slots import Role
from tests.fuzz.comparison import Subject, attempt, judge, opened, output_sizes, within_memory
from tests.fuzz.extremes import with_extremes
from tests.fuzz.operations import ENTRIES, draw_step, pick

_RUNS = 6


def _is_index(op, slot):
    """Boxes are coordinates too, and a parameter may be bound as data."""
    is_data = slot.role is Role.DATA or slot.is_data is not None
    codes = {code for lead in op.types for code in slot.codes(lead, extended=True)}
    is_integer = codes <= set(INDICES) and "bias" not in slot.name
    return is_data and (is_integer or slot.name in ("anchors", "boxes", "rois"))


INDEXING = [op for op in ENTRIES if any(_is_index(op, s) for f in op.input_forms for s in f)]


def _near_an_edge(rng, array, sizes):
    result = array.copy()
    edge = pick(rng, (1, -1)) * pick(rng, (0, *sizes)) + rng.integers(-1, 2)
    result.flat[rng.integers(array.size)] = np.array(edge).astype(array.dtype)
    return result


@within_memory()
def run_case(rng):
    """One compilation meets several sets of indices, and last the valid ones."""
    step = opened(draw_step(rng, INDEXING))
    node = step.node
    slots = zip(node.op.input_slots, node.inputs, strict=True)
    indices = [t for slot, t in slots if _is_index(node.op.entry, slot) and not t.omitted]
    step.lifetimes.update(dict.fromkeys(indices, Lifetime.INPUT))
    subjects = [attempt(partial(Subject, step, threads=pick(rng, (1, 3))))]
    subjects.append(attempt(partial(Subject, step, "nnapi-reference")))
    if not indices or any(isinstance(subject, NnapiError) for subject in subjects):
        return False

    sizes, lengths = output_sizes(node), [n for t in node.inputs if not t.omitted for n in t.shape]
    spoilers = with_extremes, partial(_near_an_edge, sizes=lengths)
    for tensor in [*(pick(rng, indices) for _ in range(_RUNS)), None]:
        values = {tensor: pick(rng, spoilers)(rng, tensor.array)} if tensor else {}
        inputs = tuple(t.with_value(values[t]) if t in values else t for t in node.inputs)
        results = [attempt(partial(subject.run, sizes, values)) for subject in subjects]
        answered = judge(replace(node, inputs=inputs), *results)
    return answered
