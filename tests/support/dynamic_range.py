"""Holds a small dynamic-range model to the truth: itself in float, with its weights dequantised."""

import numpy as np

from nnapi_shim.toolkit.accuracy import Baseline, worst
from nnapi_shim.toolkit.interpreters import open_delegated
from nnapi_shim.toolkit.writer import write_model
from tests.support.tflite import check_model


def check_dynamic_range(graph, runs=50):
    """The model is delegated, and is at most 1.15 times as far off as on LiteRT's default path."""
    check_model(graph, tolerance=0.05)
    rng = np.random.default_rng(0)

    def draw(spec):
        """Lopsided, as after most activations, where symmetric steps would waste half the range."""
        return np.float32(rng.uniform(-0.2, 2, spec.shape)) if spec.data is None else spec.data

    content = write_model(graph)
    baseline = Baseline(content, [list(map(draw, graph.inputs)) for _ in range(runs)])
    assert baseline.is_by_float_model
    verdict = worst(baseline.judge(open_delegated(content)[0]))
    assert verdict.holds, verdict
