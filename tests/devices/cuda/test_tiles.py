import itertools

import pytest

from nnapi_shim.devices.cuda.filters.tiles import Method, Product, quickest
from tests.support.cuda import GPUS


def best(gpu, *fields):
    return next(iter(quickest(Product(*fields), gpu).values()))


@pytest.mark.parametrize("capability", GPUS)
def test_every_product_has_a_tile_that_fits(capability):
    gpu = GPUS[capability]
    for method, size in itertools.product(Method, (1, 10**5)):
        run = method.element.itemsize  # The narrowest loads, of which a tile needs the most.
        tile = best(gpu, method, 1, size, size, size * run, run, run)
        assert tile.shared_bytes <= gpu.shared_bytes


def test_a_small_product_is_spread_over_the_gpu():
    product = Product(Method.HALF, 1, 49, 512, 9216, 16, 16)
    tile = best(GPUS[90], *product)
    assert tile.blocks(product) >= 64
    assert tile.warps_deep > 1


def test_a_large_product_gets_large_tiles():
    tile = best(GPUS[90], Method.HALF, 1, 25088, 128, 2304, 16, 16)
    assert tile.rows * tile.columns >= 64 * 128
