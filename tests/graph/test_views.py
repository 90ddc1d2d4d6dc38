import itertools

import numpy as np
import pytest

from nnapi_shim.graph.strides import contiguous_strides, strided_view
from nnapi_shim.graph.views import View, common_factors

SHAPES = [(24,), (4, 6), (6, 4), (2, 3, 4), (3, 2, 2, 2)]


def elements(view, x):
    sizes, strides = zip(*itertools.chain(*view.axes), strict=True)
    return strided_view(x, sizes, strides, view.offset).ravel().tolist()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_view_through_a_transposition_has_the_same_elements(shape):
    x, found = np.arange(25), 0
    windows = [View.of([(n, step)], [(m, 1)]) for n, step, m in [(4, 6, 6), (3, 8, 2), (2, 5, 3)]]
    for order in itertools.permutations(range(len(shape))):
        sizes, strides = (
            tuple(np.take(each, order)) for each in (shape, contiguous_strides(shape))
        )
        moved = strided_view(x, sizes, strides, 1)
        for view in (*windows, windows[1]._replace(offset=3)):
            if before := view.through(sizes, strides, 1):
                assert elements(before, x) == elements(view, moved)
                found += 1
    assert found >= 4


def test_views_share_factors_only_if_their_cuts_nest():
    halves, thirds = (View.of([(n, 1), (12 // n, 100)]) for n in (2, 3))
    sixths = View.of([(6, 7), (2, 0)])
    assert common_factors([halves, sixths]) == (2, 3, 2)
    assert halves.strides((2, 3, 2)) == (1, 200, 100)
    assert common_factors([halves, thirds]) is None
