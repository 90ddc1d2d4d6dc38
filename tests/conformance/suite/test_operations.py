"""The cases of single operations: what they cover, and what they would catch."""

from collections import defaultdict

import numpy as np
import pytest

from nnapi_shim import ops
from nnapi_shim._enums import EXTENSION_BASE, OperandCode, OperationCode
from nnapi_shim.conformance import suite
from nnapi_shim.conformance.cases import Lifetime, read_cases, write_cases
from nnapi_shim.conformance.judge import judge
from nnapi_shim.conformance.suite.levels import feature_level
from nnapi_shim.conformance.suite.variants import TABULATED, is_ever_omitted, standard
from nnapi_shim.graph import PerAxis, Tensor
from nnapi_shim.ops.schema.operand_types import code_of, declared_type
from nnapi_shim.ops.schema.slots import S8, Role, same
from tests.support.shared import shared

# The table takes more, for TFLite's sake, than these that the specification lists.
RECURRENT_ACTIVATIONS = {
    "RNN": {0, 1, 2, 3},
    "SVDF": {0, 1, 2, 3},
    **{f"{d}DIRECTIONAL_SEQUENCE_RNN": {0, 1, 3} for d in ("UNI", "BI")},
    **{
        f"{d}LSTM": {0, 1, 3, 4, 6}
        for d in ("", "UNIDIRECTIONAL_SEQUENCE_", "BIDIRECTIONAL_SEQUENCE_")
    },
}


@pytest.fixture(scope="module")
def cases():
    return list(suite.cases(seed=0, text="op."))


def expected(case):
    return [output.array for output in case.outputs]


def names(slots):
    return tuple(dict.fromkeys(slot.name for slot in slots))


def bound(case):
    """The one operation of a case, matched to the table."""

    def tensor(index):
        operand = case.main.operands[index]
        of = operand.type
        channels = of.channel_scales and PerAxis(of.channel_axis, of.channel_scales)
        type = declared_type(of.code, of.shape, of.scale, of.zero_point, channels)
        return Tensor(type, operand.array) if operand.data else Tensor(type, omitted=True)

    (operation,) = case.main.operations
    inputs, outputs = (list(map(tensor, side)) for side in (operation.inputs, operation.outputs))
    return ops.bind(operation.code, inputs, outputs)


@pytest.fixture(scope="module")
def nodes(cases):
    by_code = defaultdict(list)
    for case in cases:
        if not case.referenced:
            by_code[case.subject].append(bound(case))
    return by_code


def test_all_106_operations_are_covered(cases):
    assert {case.subject for case in cases} == {c for c in OperationCode if c < EXTENSION_BASE}
    assert len({case.subject for case in cases}) == 106
    assert len({case.name for case in cases}) == len(cases)


@pytest.mark.parametrize("op", TABULATED, ids=lambda op: op.name)
def test_each_type_meets_each_form_choice_and_omission(nodes, op):
    by_type = defaultdict(list)
    for node in nodes[op.code]:
        pairs = zip(
            node.op.input_slots + node.op.output_slots, node.inputs + node.outputs, strict=True
        )
        by_type[next(code_of(t) for slot, t in pairs if slot.types is same)].append(node)
    assert set(by_type) == set(op.types) - ({S8} if op.name == "DIV" else set())

    for lead, found in by_type.items():
        for side in ("input", "output"):
            forms = {names(getattr(node.op, f"{side}_slots")) for node in found}
            assert forms == set(map(names, standard(getattr(op, f"{side}_forms"))))
        given = defaultdict(list)
        for node in found:
            for slot, tensor in zip(node.op.input_slots, node.inputs, strict=True):
                given[op.slots[slot.name]].append(tensor)
        for slot, tensors in given.items():
            assert {code_of(t) for t in tensors} == set(slot.codes(lead, extended=False))
            assert {t.omitted for t in tensors} == {False, is_ever_omitted(slot)}, slot.name
            choices = {0, 1} if code_of(tensors[0]) == OperandCode.BOOL else set(slot.choices or ())
            if slot.name == "activation":
                is_integer = lead == OperandCode.TENSOR_INT32
                choices = {0} if is_integer else RECURRENT_ACTIVATIONS.get(op.name, choices)
            if slot.role is Role.PARAMETER and choices:
                assert {t.array.item() for t in tensors} == choices, (slot.name, lead)


def test_weights_come_as_constants_in_memory_and_as_inputs(cases):
    lifetimes = defaultdict(set)
    for case in cases:
        for operand in case.operands:
            if operand.name == "filter":
                lifetimes[case.subject, operand.type.code].add(operand.lifetime)
    assert len(lifetimes) > 20
    wanted = {Lifetime.CONSTANT, Lifetime.CONSTANT_MEMORY, Lifetime.INPUT}
    assert all(found == wanted for found in lifetimes.values())


def test_the_expected_outputs_pass_and_zeros_fail(cases):
    for case in cases:
        assert judge(case, expected(case)) is None
        assert judge(case, list(map(np.zeros_like, expected(case)))), case.name


@pytest.mark.parametrize(
    "name", ["argmax", "argmin", "topk_v2", "rank", "detection_postprocessing"]
)
def test_one_index_that_is_off_by_one_fails(name):
    for case in suite.cases(text=f"op.{name}."):
        *rest, indices = (array.copy() for array in expected(case))
        indices.flat[-1] += 1
        assert judge(case, [*rest, indices])


def test_a_uniform_sampler_fails_and_another_fair_one_passes():
    rng = np.random.default_rng(0)
    for case in suite.cases(text="op.random_multinomial."):
        logits, shape = case.inputs[0].array, case.outputs[0].type.shape
        assert judge(case, [rng.integers(0, logits.shape[1], shape)])
        noise = rng.gumbel(size=(*shape, logits.shape[1]))
        assert judge(case, [(logits[:, None] + noise).argmax(-1)]) is None


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_sum_may_be_rounded_term_by_term_but_may_not_lose_one(dtype):
    for seed in range(10):
        for case in suite.cases(seed, f"op.fully_connected.{dtype}."):
            x, weights, bias, activation = (t.array for t in bound(case).inputs)
            terms = x.reshape(-1, 1, weights.shape[1]) * weights
            sums = np.cumsum(terms, axis=-1, dtype=dtype)[..., -1] + bias
            clamp = [(-np.inf, np.inf), (0, np.inf), (-1, 1), (0, 6)][activation]
            assert judge(case, [sums.clip(*clamp)]) is None
            if activation == 0:
                assert judge(case, [sums - terms[..., -1]])


def test_a_case_depends_on_its_name_and_the_seed_alone(cases):
    for case in cases[::200]:
        assert list(suite.cases(0, case.name)) == [case]
        assert list(suite.cases(1, case.name)) != [case]


def test_a_case_survives_a_file(cases, tmp_path):
    write_cases(tmp_path / "some.json.xz", cases[::23])
    assert read_cases(tmp_path) == cases[::23]


@pytest.mark.slow
def test_feature_levels_are_those_of_cts():
    """CTS counts a form as older where the runtime can drop operands that have their defaults."""
    compared = 0
    for case in read_cases(shared("cts/cases")):
        is_plain = not (case.referenced or case.relaxed or case.expect_failure)
        if not is_plain or len(case.main.operations) > 1:
            continue
        node = bound(case)
        assert feature_level(case) >= case.feature_level, case.name
        is_shortest = len(node.inputs) == min(map(len, node.op.entry.input_forms))
        # The specification dates parallel linking from level 4, though Android takes it at 3.
        if is_shortest and "parallel_linking" not in case.name:
            assert feature_level(case) == case.feature_level, case.name
            compared += 1
    assert compared > 2000
