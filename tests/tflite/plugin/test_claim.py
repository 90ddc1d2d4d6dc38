"""When a subgraph's plans are made."""

import numpy as np
import pytest

from nnapi_shim.runtime import planner
from tests.support import subgraphs
from tests.support.caching import open_cached
from tests.support.tflite import HOSTS, write_model

ONES = np.ones(subgraphs.ROW, np.float32)


def two_signatures():
    return write_model(*map(subgraphs.unary, ("NEG", "ABS")), signatures={"first": 0, "second": 1})


@pytest.mark.parametrize("host", HOSTS)
def test_a_further_signature_is_planned_when_it_is_first_used(host, monkeypatch):
    lowered, lower = [], planner.lower
    monkeypatch.setattr(planner, "lower", lambda graph: lowered.append(graph) or lower(graph))
    interpreter = open_cached(two_signatures(), "", HOSTS[host])
    assert len(lowered) == 1
    assert (interpreter.get_signature_runner("second")(input0=-ONES)["output0"] == ONES).all()
    assert len(lowered) == 2


def test_a_signature_runs_even_if_its_plan_then_fails(monkeypatch, capfd):
    interpreter = open_cached(two_signatures(), "")
    monkeypatch.setattr(planner, "lower", None)
    assert (interpreter.get_signature_runner("second")(input0=-ONES)["output0"] == ONES).all()
    assert "these shapes run on nnapi-reference instead" in capfd.readouterr().err
