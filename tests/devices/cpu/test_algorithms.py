"""Whatever a schedule picks on the CPU gives the right answer, on any number of threads."""

import numpy as np
import pytest

from nnapi_shim.compiler import Options, Placement
from nnapi_shim.devices import CpuDevice
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.runtime import Compilation, Limits
from tests.support.filters import FAMILIES, RELU6, VALID, Network
from tests.support.graphs import ISAS
from tests.support.plans import expand


def wishing(g, **algorithms):
    return dict.fromkeys(range(len(g.nodes)), algorithms)


def run(g, y, count=1, isa=ISAS[-1], **algorithms):
    options = Options(count, placement=Placement(algorithms=wishing(g, **algorithms)))
    compilation = Compilation(g.graph(y), [CpuDevice(isa=isa)], options)
    return compilation.run(list(g.feeds.values()), Limits())[0]


def steps(g, y, count=1, **algorithms):
    answers = Algorithms(wishing(g, **algorithms))
    made = CpuDevice().schedule(g.canonical(y), count, answers).steps
    return made, {decision.name: decision for decision in answers.decisions}


def bottleneck(family, layers="edp", channels=24):
    g = Network(family)
    x = y = g.image(2, 19, 17, channels)
    wide = 70 if layers == "edp" else channels
    if "e" in layers:
        y = g.conv(y, channels, wide, clamp=RELU6)
    y = g.depthwise(y, wide, clamp=RELU6)
    if "p" in layers:
        y = g.conv(y, wide, channels)
    return g, g.add(y, x)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("layers", ["edp", "ed", "dp"])
def test_fusion_and_threads_change_no_byte(family, layers):
    g, y = bottleneck(family, layers)
    usual = run(g, y)
    np.testing.assert_allclose(usual, g.run(y)[0], atol=1e-5 if family == "float32" else 1)
    for fusion in steps(g, y)[1]["fusion"].options:
        for threads, share in [(1, "all"), (4, "all"), (4, "half"), (4, "one")]:
            got = run(g, y, threads, fusion=fusion, threads=share)
            assert got.tobytes() == usual.tobytes(), (fusion, threads, share)


@pytest.mark.parametrize(
    ("fusion", "count"), [("bands", 1), ("projection_apart", 2), ("separate", 3)]
)
def test_fusion_decides_the_steps(fusion, count):
    made, decisions = steps(*bottleneck("float32"), fusion=fusion)
    assert (len(made), decisions["fusion"].chosen) == (count, fusion)


def test_one_thread_gets_one_tile():
    g = Network("float32")
    y = g.conv(g.image(1, 64, 64, 32), 32, 32)
    tiles = [steps(g, y, 8, threads=share)[0][0].tiles for share in ("one", "half", "all")]
    assert 1 == tiles[0] < tiles[1] < tiles[2]
    assert "threads" not in steps(g, y, 1)[1]


@pytest.mark.parametrize("family", ["float32", "uint8"])
@pytest.mark.parametrize(
    ("shape", "outputs", "settings"),
    [
        ((1, 1, 1, 1), 1, {}),
        ((2, 1, 9, 3), 5, {}),
        ((1, 3, 3, 17), 2, {"padding": VALID}),
        ((1, 5, 4, 2), 33, {"dilation": 7}),
        ((1, 20, 22, 40), 48, {}),
    ],
)
def test_either_convolution_suits_any_size(family, shape, outputs, settings):
    g = Network(family)
    y = g.conv(g.image(*shape), shape[3], outputs, 3, **settings)
    (expected,) = g.run(y)
    for isa in ISAS:
        for way in ("direct", "winograd"):
            got = run(g, y, 1, isa, convolution=way)
            np.testing.assert_allclose(got, expected, atol=1e-5)
            assert run(g, y, 3, isa, convolution=way).tobytes() == got.tobytes()


@pytest.mark.parametrize("channels", [2, 64])
def test_a_name_that_is_not_offered_leaves_the_usual_way(channels):
    g = Network("float32")
    y = g.conv(g.image(1, 28, 28, channels), channels, channels, 3)

    def first_kernel(**algorithms):
        return expand(steps(g, y, **algorithms)[0][0])[0][0].kernel

    assert first_kernel(convolution="winograd") == "winograd_input"
    assert first_kernel(convolution="direct") != "winograd_input"
    assert first_kernel(convolution="fourier", tiling="fine") == first_kernel()
