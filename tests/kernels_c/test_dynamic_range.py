import numpy as np
import pytest

from nnapi_shim import _native
from nnapi_shim._enums import Format
from nnapi_shim.numerics.dynamic_range import quantize_rows
from nnapi_shim.plan.steps import params
from tests.support.graphs import ISAS
from tests.support.guard import guarded


@pytest.mark.parametrize("isa", ISAS, ids=lambda isa: isa.name)
def test_kernels_round_as_the_reference_does(isa):
    for length in (1, 3, 4, 7, 8, 15, 16, 17, 200):
        rows = np.random.default_rng(length).normal(size=(5, length)).astype(np.float32)
        rows[1], rows[2], rows[3] = 0, abs(rows[2]), -abs(rows[3])
        rows[4] = np.append(np.arange(length - 1) % 100 - 127.5, 127.5)  # Ties.
        stored = guarded(np.empty(rows.shape, np.int8))
        scales = np.empty((5, 2), np.float32)
        sizes = {"length": length, "input_stride": 4 * length, "output_stride": length}
        fields = params("nk_quantize_rows_params", format=Format.INT8, **sizes)
        kernel = _native.find_kernel("quantize_rows", isa)
        kernel(fields, [guarded(rows), stored, scales], (0, 5, 0, 1))
        outputs = stored, scales[:, :1], scales.view(np.int32)[:, 1:]
        for got, want in zip(outputs, quantize_rows(rows), strict=True):
            np.testing.assert_array_equal(got, want)
