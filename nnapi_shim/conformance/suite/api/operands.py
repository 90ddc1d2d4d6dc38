"""Spoils a valid call of each operation in the ways that the op table forbids."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from nnapi_shim._enums import EXTENSION_BASE
from nnapi_shim.client import OperandCode, OperandType, OperationCode, ResultCode
from nnapi_shim.client._levels import first_level, first_level_of_form, level
from nnapi_shim.conformance.suite.api.world import Check, World
from nnapi_shim.conformance.suite.export import operand_type
from nnapi_shim.conformance.suite.operations import operation_step
from nnapi_shim.conformance.suite.variants import TABULATED, standard, variants
from nnapi_shim.graph import Node
from nnapi_shim.ops import Op, Operator
from nnapi_shim.ops.schema.operand_types import declared_type, is_scalar
from nnapi_shim.ops.schema.slots import F32, S8_CHANNEL, Form, fit

_CODES = [code for code in OperandCode if code < EXTENSION_BASE]


class _Attempt(NamedTuple):
    """A call of Model_addOperation."""

    fault: str  # Empty if it is valid.
    inputs: Sequence[OperandType]
    outputs: Sequence[OperandType]
    feature_level: int


def _try(code: OperationCode, attempts: Sequence[_Attempt], world: World) -> None:
    for fault, inputs, outputs, needed in attempts:
        if needed > world.library.feature_level:
            continue
        types = list(dict.fromkeys(inputs))  # Inputs may share an operand, which saves calls.
        sources = [types.index(type) for type in inputs]
        targets = list(range(len(types), len(types) + len(outputs)))
        model = world.model(*types, *outputs)
        arguments = (model, code, len(sources), sources, len(targets), targets)
        result = ResultCode.BAD_DATA if fault else ResultCode.NO_ERROR
        world.expect(result, "Model_addOperation", *arguments, given=fault or "valid operands")
        world.free(model)


def _valid(node: Node[Operator]) -> _Attempt:
    inputs, outputs = ([operand_type(t.type) for t in side] for side in (node.inputs, node.outputs))
    return _Attempt("", inputs, outputs, first_level_of_form(node.op.code, inputs, outputs))


def _with_operand(valid: _Attempt, place: int, type: OperandType, fault: str) -> _Attempt:
    types, split = [*valid.inputs, *valid.outputs], len(valid.inputs)
    types[place] = type
    where = f"input {place}" if place < split else f"output {place - split}"
    needed = max(valid.feature_level, first_level(OperandCode(type.code)) or 0)
    return _Attempt(f"{fault} as {where}", types[:split], types[split:], needed)


def _fitted(forms: Sequence[Form], count: int) -> list[Form]:
    return [slots for form in standard(forms) if (slots := fit(form, count)) is not None]


def _allows(op: Op, codes: Sequence[int], split: int) -> bool:
    return any(
        all(code in slot.codes(lead, False) for code, slot in zip(codes, ins + outs, strict=True))
        for lead in op.types
        for ins in _fitted(op.input_forms, split)
        for outs in _fitted(op.output_forms, len(codes) - split)
    )


def _wrong_types(node: Node[Operator]) -> Iterator[_Attempt]:
    """Long signatures meet each type at some place, short ones at every place."""
    valid = _valid(node)
    types = [*valid.inputs, *valid.outputs]
    stride = min(max(1, len(types) // 3), len(_CODES))
    for place, original in enumerate(types):
        for code in _CODES[place % stride :: stride]:
            codes = [code if index == place else type.code for index, type in enumerate(types)]
            if not _allows(node.op.entry, codes, len(valid.inputs)):
                yield _with_operand(valid, place, _retyped(original, code), code.name)


def _retyped(original: OperandType, code: OperandCode) -> OperandType:
    type = declared_type(code)
    shape = () if is_scalar(type) else original.shape or (1,)
    if code == S8_CHANNEL:
        return OperandType(code, shape, channel_scales=(1.0,) * shape[0])
    return OperandType(code, shape, scale=float(type.is_quantized))


def _wrong_counts(node: Node[Operator]) -> Iterator[_Attempt]:
    valid, op = _valid(node), node.op.entry

    def resized(types: Sequence[OperandType], forms: Sequence[Form]) -> list[list[OperandType]]:
        counts = range(max(len(types) - 3, 1), len(types) + 3)
        return [[*types, types[-1], types[-1]][:n] for n in counts if not _fitted(forms, n)]

    for inputs in resized(valid.inputs, op.input_forms):
        yield valid._replace(fault=f"{len(inputs)} inputs", inputs=inputs)
    for outputs in resized(valid.outputs, op.output_forms):
        yield valid._replace(fault=f"{len(outputs)} outputs", outputs=outputs)


def _wrong_ranks(node: Node[Operator]) -> Iterator[_Attempt]:
    """Android has checked ranks this early since level 4."""
    valid = _valid(node)
    valid = valid._replace(feature_level=max(valid.feature_level, level(4)))
    for place, slot in enumerate(node.op.input_slots):
        ranks = [] if slot.rank is None else [slot.rank - 1, slot.rank + 1]
        ranks += [] if slot.max_rank is None else [slot.max_rank + 1]
        for rank in ranks:
            type = replace(valid.inputs[place], shape=(1,) * rank)
            yield _with_operand(valid, place, type, f"a tensor of rank {rank}")


_TOPICS: dict[str, Callable[[Node[Operator]], Iterator[_Attempt]]] = {
    "types": _wrong_types,
    "counts": _wrong_counts,
    "ranks": _wrong_ranks,
}


def _examples(op: Op) -> list[Node[Operator]]:
    """The shortest form and the longest, in the type that the operation has had longest."""
    lead = F32 if F32 in op.types else op.types[0]
    options = [variant for variant in variants(op) if variant.types[0] == lead]
    options.sort(key=lambda variant: len(variant.inputs + variant.outputs))
    ends = {len(v.inputs + v.outputs): v for v in (options[-1], options[0])}
    return [operation_step(variant, seed=0).node for variant in ends.values()]


def checks(text: str) -> Iterator[Check]:
    for op in TABULATED:
        topics = [topic for topic in _TOPICS if text.lower() in f"api.{op.name}.{topic}".lower()]
        nodes = _examples(op) if topics else []
        for topic in topics:
            if wrong := [attempt for node in nodes for attempt in _TOPICS[topic](node)]:
                run = partial(_try, op.code, [*map(_valid, nodes), *wrong])
                yield Check(op.name, topic, run, min(attempt.feature_level for attempt in wrong))
