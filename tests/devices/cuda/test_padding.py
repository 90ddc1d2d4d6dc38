"""One program for a range of sizes."""

import numpy as np
import pytest

from nnapi_shim.client import Compilation
from nnapi_shim.ops.schema.slots import F32
from nnapi_shim.tflite.library.private import planned_shapes
from tests.support import cuda
from tests.support.guard import guarded
from tests.support.sequences import OPEN, Sequences, to_model


def check(declared, links, shapes, is_shared=True):
    """Each shape runs after another, which has left NaNs where its padding is."""
    g = Sequences(width=8)
    y = g.open_input(F32, (*declared, 8))
    for link in links:
        y = getattr(g, f"link_{link}")(y)
    model = to_model(g.graph(y))
    gpu, cpu = (Compilation(model, [device]) for device in ("shim-cuda", "shim-cpu"))
    inputs = [guarded(g.rng.uniform(-1, 1, (*shape, 8)).astype(np.float32)) for shape in shapes]
    first = gpu.run(inputs[0])[0]
    assert all(bool(planned_shapes(gpu, [x.shape])) == is_shared for x in inputs[1:])
    for x in inputs:
        gpu.run(np.full_like(inputs[-1], np.nan))
        np.testing.assert_allclose(gpu.run(x)[0], cpu.run(x)[0], atol=1e-4)
    assert gpu.run(inputs[0])[0].tobytes() == first.tobytes()


@cuda.in_own_process
def test_a_new_length_needs_no_new_program(_):
    check((1, OPEN), ["softmax", "size_as_data"], [(1, 5), (1, 9), (1, 16)])


@pytest.mark.slow
@cuda.in_own_process
def test_attention_in_a_batch_of_sentences(_):
    check((OPEN, OPEN), ["causal_attention"], [(3, 34), (4, 33), (4, 36)])


@pytest.mark.slow
@cuda.in_own_process
def test_a_recurrent_layer_has_a_program_for_each_length(_):
    check((1, OPEN), ["recurrence"], [(1, 5), (1, 6)], is_shared=False)
