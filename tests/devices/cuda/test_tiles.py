import itertools

import pytest

from nnapi_shim.devices.cuda.filters.costs import quickest
from nnapi_shim.devices.cuda.filters.tiles import Method, Product, Tile, candidates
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


@pytest.mark.parametrize(
    ("tile", "blocks"),
    [
        (Tile(16, 32, 16, 16, 1, 32, 2), {75: 16, 90: 17, 120: 17}),  # Else held back by registers.
        (Tile(64, 64, 32, 32, 1, 128, 2), {75: 2, 90: 5, 120: 3}),  # 32 KB of shared memory.
    ],
)
def test_each_gpu_holds_as_many_blocks_as_its_own_limits_allow(tile, blocks):
    assert {c: tile.resident_blocks(Method.HALF, GPUS[c]) for c in blocks} == blocks


def test_a_small_product_is_spread_over_the_gpu():
    product = Product(Method.HALF, 1, 49, 512, 9216, 16, 16)
    tile = best(GPUS[90], *product)
    assert tile.blocks(product) >= 64
    assert tile.warps_deep > 1


def test_a_large_product_gets_large_tiles():
    tile = best(GPUS[90], Method.HALF, 1, 25088, 128, 2304, 16, 16)
    assert tile.rows * tile.columns >= 64 * 128


@pytest.mark.parametrize("size", [1, 50, 1500, 10**5])
def test_every_tile_of_warpgroups_can_be_launched(size):
    gpu = GPUS[90]
    for y_run in (1, 8):
        product = Product(Method.HALF, 1, size, 520, 2 * size, y_run=y_run, suits_warpgroups=True)
        for tile in candidates(product, gpu):
            assert tile.shared_bytes <= gpu.shared_bytes
            assert tile.ahead(product) >= 1
            assert tile.blocks_deep == 1 or tile.blocks(product) <= gpu.multiprocessors
            assert tile.is_direct or tile.columns // tile.y_run(product) <= tile.threads


def test_a_deep_product_with_few_results_is_split_over_a_cluster():
    product = Product(Method.HALF, 1, 400, 512, 9216, suits_warpgroups=True)
    tile = best(GPUS[90], *product)
    assert tile.blocks_deep > 1
    assert tile.blocks(product) >= 96
