from contextlib import nullcontext

import numpy as np
import pytest

from nnapi_shim.numerics import blas

SHAPES = [((5,), (5, 3)), ((5,), (2, 5, 3)), ((4, 5), (2, 5, 3)), ((2, 1, 4, 5), (3, 5, 1))]


@pytest.mark.parametrize("has_blas", [True, False])
@pytest.mark.parametrize("shapes", [*SHAPES, ((4, 0), (0, 3))])
def test_the_product_is_numpys_with_or_without_blas(shapes, has_blas, monkeypatch):
    monkeypatch.setattr(blas, "ExitDelay", lambda: nullcontext(has_blas))
    a, b = (np.random.default_rng(0).integers(-9, 9, shape).astype("f") for shape in shapes)
    np.testing.assert_array_equal(blas.matmul(a, b), a @ b, strict=True)
