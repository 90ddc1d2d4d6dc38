"""The onnx package's own cases: each gives its answer, or is refused in a line that says why."""

import re
import warnings

import numpy as np
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.numpy_helper import to_array

from nnapi_shim import Session
from nnapi_shim._frontend import ModelError

# Of a type or an operator that we lack, or of a form that a mapping does not take.
NAMES_A_CAUSE = re.compile(r"not supported|is no tensor|\(\w+\): (it |impl|POW)")


def _array(value):
    return to_array(value) if hasattr(value, "data_type") else np.asarray(value)


def outcome(model, data_sets, rtol, atol):
    """None for a right answer, and else the refusal."""
    try:
        session = Session(model, threads=1)
        results = [session.run(list(map(_array, inputs))) for inputs, _ in data_sets]
    except ModelError as refusal:
        return str(refusal)
    for outputs, (_, expected) in zip(results, data_sets, strict=True):
        for found, wanted in zip(outputs.values(), map(_array, expected), strict=True):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, rtol, atol)
            else:
                np.testing.assert_array_equal(found, wanted)
    return None


@pytest.mark.slow
def test_most_pass_and_none_is_wrong():
    pytest.importorskip("onnx", "1.24", "older ones expect another result of two Resize cases")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Their generators overflow on purpose.
        cases = load_model_tests(kind="node")
    refusals, wrong = {}, {}
    for case in cases:
        try:
            content = case.model.SerializeToString()
            refusals[case.name] = outcome(content, case.data_sets, case.rtol, case.atol)
        except AssertionError as error:
            wrong[case.name] = error
    assert not wrong
    assert [name for name, why in refusals.items() if why and not NAMES_A_CAUSE.search(why)] == []
    assert list(refusals.values()).count(None) >= 0.7 * len(cases)
