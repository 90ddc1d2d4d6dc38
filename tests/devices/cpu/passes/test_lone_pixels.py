import pytest

from tests.support.chains import SAME, VALID
from tests.support.filters import Network, kernels_used
from tests.support.graphs import ISAS


@pytest.mark.parametrize(
    ("family", "padding", "stride", "is_found"),
    [("int8", VALID, 1, True), ("int8", SAME, 7, False), ("uint8", VALID, 1, False)],
)
def test_a_filter_that_covers_its_image_is_not_packed(family, padding, stride, is_found):
    g = Network(family)
    size = (5, 2) if padding == VALID else (7, 2)
    y = g.depthwise(g.image(3, 5, 2, 45), 45, size, stride, padding=padding)
    g.check(y)
    assert (kernels_used(g, y, isa=ISAS[0]) == {"depthwise_pixel_i8"}) == is_found
