import numpy as np
import pytest

from benchmarks.networks import NETWORKS, generate
from nnapi_shim.toolkit.accuracy import Baseline
from nnapi_shim.toolkit.interpreters import open_delegated
from nnapi_shim.toolkit.random_inputs import RandomInputs


@pytest.mark.parametrize("runs", [2, pytest.param(16, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_generated_network_is_delegated_whole_and_agrees_with_the_reference(name, runs):
    content = generate(*NETWORKS[name])
    interpreter, [report] = open_delegated(content, threads=2)
    assert {node.device for node in report.nodes} == {"shim-cpu"}

    rng, inputs = np.random.default_rng(0), RandomInputs(content)
    baseline = Baseline(content, [inputs.draw(rng) for _ in range(runs)])
    [first], [second] = baseline.expected[:2]
    assert np.mean(first != second) > 0.5, "the signal dies out, so the comparison means little"
    assert [verdict for verdict in baseline.judge(interpreter) if not verdict.holds] == []
