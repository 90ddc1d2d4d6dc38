"""The cases of operations on an empty tensor.

A model cannot declare one, since a size of 0 means unknown. As in CTS, it comes about at run time:
BOX_WITH_NMS_LIMIT keeps no box, and ROI_ALIGN makes of that a batch of no images.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim._enums import OperationCode as Code
from nnapi_shim.conformance.cases import Case
from nnapi_shim.conformance.suite.bounds import codes
from nnapi_shim.conformance.suite.draft import Draft, Step, UnsuitableError, generator, rerun
from nnapi_shim.conformance.suite.export import to_case
from nnapi_shim.conformance.suite.operations import ATTEMPTS, operation_step
from nnapi_shim.conformance.suite.recipes import follow_recipe
from nnapi_shim.conformance.suite.variants import Variant, case_name, variants
from nnapi_shim.graph import OperandError, Tensor
from nnapi_shim.ops import OPS

# The specification lets their first input be empty. It says so of ELU too, but Android refuses it.
_OPERATIONS = codes("""
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEQUANTIZE DIV FULLY_CONNECTED HARD_SWISH L2_POOL_2D
    LOGISTIC MAX_POOL_2D MUL QUANTIZE RELU RELU1 RELU6 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SLICE
    SOFTMAX SUB TANH TRANSPOSE TRANSPOSE_CONV_2D""")
# Parameters that begin with the size of the batch, and what stands there for an empty one.
_BATCH_SIZES = {"output_shape": 0, "size": -1}


def empty_cases(seed: int) -> Iterator[tuple[str, Callable[[], Case]]]:
    """One for each form of each operation, in the types that ROI_ALIGN can give it."""
    for code in sorted(_OPERATIONS):
        for variant in variants(OPS[code]):
            if variant.types[0] in OPS[Code.ROI_ALIGN].types and variant.number % 2:
                name = case_name(code, variant.types, variant.number, family="empty")
                yield name, partial(_case, name, variant, seed)


def _case(name: str, variant: Variant, seed: int) -> Case:
    """The recipe works on one image, which is then taken away."""
    rng, lead = generator(seed, name), variant.types[0]
    suppression = _no_boxes(lead, seed)
    _, rois, _, batches = suppression.node.outputs
    for _ in range(ATTEMPTS):
        with suppress(UnsuitableError, OperandError):  # Not every draw suits an empty batch.
            align = follow_recipe(Draft(_first(Code.ROI_ALIGN, lead), _draw(rng), rng))
            image = align.node.output.with_value(align.node.output.array[:1])
            step = follow_recipe(Draft(variant, _draw(rng), rng, [image]))
            if any(tensor.omitted for tensor in step.node.inputs):
                continue  # Android's TRANSPOSE does without an order only at rank 2.
            given = _inputs(align)
            align = _with_inputs(align, {given["rois"]: rois, given["batches"]: batches})
            step = _with_inputs(step, {image: align.node.output, **_without_batch(step)})
            # The first case of CONCATENATION also has parts that are not empty.
            is_mixed = variant.op.code == Code.CONCATENATION and variant.number == 1
            if is_mixed == bool(step.node.output.size):
                return to_case(name, [suppression, align, step])
    raise AssertionError(f"the recipe for {name} gives no usable case with seed {seed}")


@cache
def _no_boxes(lead: OperandCode, seed: int) -> Step:
    step = operation_step(_first(Code.BOX_WITH_NMS_LIMIT, lead), seed)
    threshold = _inputs(step)["score_threshold"]
    above_every_score = threshold.with_value(np.full_like(threshold.array, 2))
    return _with_inputs(step, {threshold: above_every_score})


def _without_batch(step: Step) -> dict[Tensor, Tensor]:
    return {
        tensor: tensor.with_value(np.array([_BATCH_SIZES[name], *tensor.array[1:]], np.int32))
        for name, tensor in _inputs(step).items()
        if name in _BATCH_SIZES
    }


def _first(code: Code, lead: OperandCode) -> Variant:
    return next(variant for variant in variants(OPS[code]) if variant.types[0] == lead)


def _draw(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _inputs(step: Step) -> dict[str, Tensor]:
    names = (slot.name for slot in step.node.op.input_slots)
    return dict(zip(names, step.node.inputs, strict=True))


def _with_inputs(step: Step, others: Mapping[Tensor, Tensor]) -> Step:
    lifetimes = {others.get(tensor, tensor): kind for tensor, kind in step.lifetimes.items()}
    return Step(rerun(step.node, others), lifetimes)
