"""Warpgroups against the reference, and the faults in their use that the emulator finds."""

import numpy as np
import pytest

from nnapi_shim.devices.cuda import emitter, source
from nnapi_shim.devices.cuda.filters import gemm
from nnapi_shim.devices.cuda.filters.tiles import Tile, candidates
from nnapi_shim.graph import ExecutionError
from tests.support import cuda
from tests.support.filters import F32, Network

HALVES = {"relaxed": True, "atol": 4e-3}

pytestmark = pytest.mark.skipif(
    cuda.HAS_GPU and cuda.device().gpu.capability != 90, reason="only Hopper has warpgroups"
)


def group_tile(rows, columns, depth_bytes, stages, is_direct=True, blocks_deep=1):
    return Tile(rows, columns, 16, columns, 1, depth_bytes, stages, is_direct, True, blocks_deep)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def image(g, *shape):
    """Floats are a result, and so are stored as halves."""
    return g.op("ABS", g.image(*shape)) if g.code == F32 else g.image(*shape)


def check(g, y):
    cuda.check(g, y, **(HALVES if g.code == F32 else {}))


def uses_warpgroups(g, y, **settings):
    launch = cuda.program(g, y, **settings).body[-1].launches[-1]
    return "#define WARPGROUPS 1" in launch.kernel.source


@pytest.mark.parametrize(
    ("family", "tile"),
    [
        ("float32", group_tile(128, 64, 128, 4)),
        ("float32", group_tile(64, 48, 64, 3, blocks_deep=3)),
        ("int8", group_tile(64, 96, 256, 2)),
        slow("float32", group_tile(192, 80, 32, 5, is_direct=False)),
        slow("int8", group_tile(128, 32, 64, 3, blocks_deep=2)),
    ],
)
def test_tiles_past_every_edge(family, tile, monkeypatch):
    monkeypatch.setattr(gemm, "_tile", lambda *_: tile)
    g = Network(family)
    check(g, g.conv(image(g, 2, 9, 8, 32), 32, 72, 3))


def test_a_row_gives_the_same_bytes_wherever_it_lies(monkeypatch):
    """Though each block of a cluster finishes other rows."""
    monkeypatch.setattr(gemm, "_tile", lambda *_: group_tile(64, 48, 64, 3, blocks_deep=3))
    g = Network("float32")
    pixels = np.broadcast_to(g.rng.uniform(0, 1, 288), (1, 8, 8, 288))
    (y,) = cuda.run(g, g.conv(g.input(F32, pixels.shape, value=pixels), 288, 48), relaxed=True)
    assert (y == y[0, 0, 0]).all()


@pytest.mark.parametrize("seed", [*map(slow, range(4))])
def test_any_tile_that_is_offered(seed, monkeypatch):
    def any_tile(emit, product):
        tiles = [tile for tile in candidates(product, emit.gpu) if tile.has_warpgroups]
        return tiles[rng.integers(len(tiles))]

    monkeypatch.setattr(gemm, "_tile", any_tile)
    g, rng = Network(("float32", "int8")[seed % 2]), np.random.default_rng(seed)
    inputs, outputs = rng.choice([3, 8, 20, 48, 64]).item(), rng.choice([7, 24, 52, 136]).item()
    x = image(g, 2, *rng.integers(1, 12, 2).tolist(), inputs)
    check(g, g.conv(x, inputs, outputs, *rng.integers(1, 4, 2).tolist()))


@pytest.mark.parametrize(
    ("family", "settings", "expected"),
    [
        ("float32", {"relaxed": True}, True),
        ("int8", {}, True),
        ("float32", {}, False),
        ("uint8", {}, False),  # Its filter has a zero point.
        ("float32", {"relaxed": True, "capability": 80}, False),
        ("float32", {"relaxed": True, "capability": 120}, False),
    ],
)
def test_which_large_products_use_them(family, settings, expected):
    g = Network(family)
    assert uses_warpgroups(g, g.conv(image(g, 8, 28, 28, 64), 64, 64, 3), **settings) == expected


@cuda.needs_emulator
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("#define publish_operands()", "multiplied before it is published"),
        slow("#undef AHEAD\n#define AHEAD (STAGES - 1)", "changed while it was multiplied"),
    ],
)
def test_a_faulty_pipeline_is_caught(fault, cause, monkeypatch):
    def faulty(name, defines):
        kernel = source.specialized(name, defines)
        headers = '#include "filter.cuh"\n#include <ptx_warpgroup.cuh>'
        text = kernel.source.replace(
            '#include "gemm.cu"', f'{headers}\n{fault}\n#include "gemm.cu"'
        )
        return kernel._replace(source=text)

    monkeypatch.setattr(emitter, "specialized", faulty)
    monkeypatch.setattr(gemm, "_tile", lambda *_: group_tile(64, 16, 32, 4))
    g = Network("int8")
    with pytest.raises(ExecutionError, match=cause):
        check(g, g.conv(g.image(1, 8, 8, 256), 256, 16))
