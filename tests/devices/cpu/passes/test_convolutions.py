"""Each fusion happens, and gives the very bytes of the separate operations."""

import pytest

from nnapi_shim.devices import CpuDevice
from nnapi_shim.devices.cpu import passes
from nnapi_shim.devices.cpu.passes import convolutions
from nnapi_shim.plan.algorithms import Algorithms
from tests.support.filters import F32, FAMILIES, I32, RELU, RELU6, SAME, VALID, Network
from tests.support.graphs import ISAS
from tests.support.plans import expand

each_family = pytest.mark.parametrize("family", FAMILIES)


def chains(g, *outputs):
    """For each region whose kernels do more than one layer: how many, and if the last adds."""
    nodes = passes.fuse(g.canonical(*outputs)).nodes
    found = [stages for stages, _ in map(convolutions.stages_of, nodes) if stages]
    fused = [s for s in found if len(s) > 1 or s[0].addition or s[0].activation]
    return [(len(stages), stages[-1].addition is not None) for stages in fused]


def assert_unchanged_by_fusion(g, y):
    """A tensor that is an output of the graph is never fused away."""
    everything = [node.output for node in g.nodes]
    assert chains(g, *everything) == []
    for isa in ISAS:
        separate = g.run_guarded(*everything, isa=isa)[everything.index(y)]
        for threads in (1, 2, 5):
            (fused,) = g.run_guarded(y, isa=isa, threads=threads)
            assert fused.tobytes() == separate.tobytes(), f"{isa.name}, {threads} threads"


def bottleneck(g, shape, wide, size=3, stride=1, dilation=1, padding=SAME):
    x = g.image(*shape)
    y = g.conv(x, shape[3], wide, clamp=RELU6)
    y = g.depthwise(y, wide, size, stride, dilation, padding, RELU6)
    return x, g.conv(y, wide, shape[3])


@each_family
@pytest.mark.parametrize(
    ("shape", "wide", "window"),
    [
        ((1, 41, 75, 5), 150, (3, 2)),
        ((2, 9, 7, 3), 21, (5, 1, 1, VALID)),
        ((1, 35, 33, 6), 400, (3, 1, 4)),
        ((1, 14, 6, 4), 128, (1, 3)),
        ((1, 7, 7, 80), 500, (3, 1, 1, (2, 0, 4, 3))),
    ],
)
def test_expansion_depthwise_and_projection(family, shape, wide, window):
    g = Network(family)
    _, y = bottleneck(g, shape, wide, *window)
    assert chains(g, y) == [(3, False)]
    assert_unchanged_by_fusion(g, y)


def test_a_wide_image_runs_in_bands_and_never_reaches_the_arena():
    g = Network("float32")
    x, y = bottleneck(g, (1, 112, 112, 16), 96)
    (step,) = CpuDevice().schedule(g.canonical(g.add(x, y)), 1, Algorithms()).steps
    (calls,) = expand(step)
    assert sum(call.kernel == "depthwise" for call in calls) > 2
    spaces = {ref.buffer.space.name for call in calls for ref in call.args if ref}
    assert spaces == {"INPUT", "CONSTANT", "SCRATCH", "OUTPUT"}


@each_family
def test_windowed_convolution_and_depthwise(family):
    g = Network(family)
    y = g.depthwise(g.conv(g.image(2, 61, 90, 3), 3, 140, 3, 2), 140)
    assert chains(g, y) == [(2, False)]
    assert_unchanged_by_fusion(g, y)


@each_family
@pytest.mark.parametrize(("channels", "times"), [(2, 2), (19, 2), (7, 3), (3, 8), (2, 21)])
def test_a_depth_multiplier_repeats_channels_within_and_across_vectors(family, channels, times):
    g = Network(family)
    g.check(g.depthwise(g.image(2, 5, 7, channels), channels, times=times))


@each_family
@pytest.mark.parametrize(("channels", "times"), [(32, 1), (7, 3)])
def test_depthwise_projection_and_residual(family, channels, times):
    g = Network(family)
    x = g.image(2, 19, 11, channels)
    y = g.conv(g.depthwise(x, channels, times=times), channels * times, channels, clamp=RELU6)
    y = g.add(y, x, RELU)
    assert chains(g, y) == [(2, True)]
    assert_unchanged_by_fusion(g, y)


@each_family
@pytest.mark.parametrize("layer", ["conv", "depthwise", "reshaped"])
def test_residual(family, layer):
    g = Network(family)
    x = g.image(2, 5, 9, 37)
    y = g.depthwise(x, 37) if layer == "depthwise" else g.conv(x, 37, 37, 3)
    if layer == "reshaped":
        x, y = g.op("RESHAPE", x, [90, 37]), g.op("RESHAPE", y, [90, 37])
    y = g.add(x, y)
    assert chains(g, y) == [(1, True)]
    g.check(y, steps=1)


def activated(g, x, activation, channels):
    if activation == "swish":
        return g.op("MUL", g.op("LOGISTIC", x), x, 0)
    if activation == "hard swish":
        return g.op("HARD_SWISH", x)
    return g.op("PRELU", x, g.constant(F32, (1, channels) if activation == "prelu" else (1,)))


@pytest.mark.parametrize("activation", ["swish", "hard swish", "prelu", "leaky"])
def test_activations_within_a_block(activation):
    g = Network("float32")
    y = activated(g, g.conv(g.image(1, 9, 10, 5), 5, 37), activation, 37)
    y = activated(g, g.depthwise(y, 37), activation, 37)
    y = activated(g, g.conv(y, 37, 11), activation, 11)
    assert len(passes.fuse(g.canonical(y)).nodes) == 1
    assert_unchanged_by_fusion(g, y)


def test_an_activation_follows_a_residual_but_never_precedes_one():
    g = Network("float32")
    x = g.image(1, 24, 24, 32)
    after = activated(g, g.add(g.conv(x, 32, 32, 3), x), "prelu", 32)
    before = g.add(activated(g, g.conv(after, 32, 32), "hard swish", 32), x)
    assert chains(g, before) == [(1, True), (1, False)]
    assert_unchanged_by_fusion(g, before)


def test_slopes_that_vary_by_pixel_and_a_shared_gate_are_not_for_the_gemm():
    g = Network("float32")
    x = g.image(1, 8, 8, 3)
    by_pixel = g.op("PRELU", g.conv(x, 3, 8), g.constant(F32, (8, 1)))
    y = g.conv(x, 3, 8)
    gate = g.op("LOGISTIC", y)
    assert chains(g, by_pixel, gate, g.op("MUL", y, gate, 0)) == []


def test_a_broadcast_addend_is_not_for_the_gemm():
    g = Network("float32")
    y = g.add(g.conv(g.image(1, 4, 4, 3), 3, 8), g.image(1, 4, 1, 8))
    assert chains(g, y) == []


@pytest.mark.parametrize(("margins", "nodes"), [((0, 19), 1), ((4, 15), 2)])
def test_residual_padded_with_channels(margins, nodes):
    g = Network("float32")
    x = g.image(1, 6, 5, 21)
    paddings = g.constant(I32, (4, 2), value=[0] * 6 + list(margins))
    y = g.add(g.op("PAD", x, paddings), g.conv(x, 21, 40))
    assert len(passes.fuse(g.canonical(y)).nodes) == nodes
    assert_unchanged_by_fusion(g, y)


@each_family
def test_convolutions_write_into_a_concatenation(family):
    g = Network(family)
    quantization = g.activations()
    g.activations = lambda: quantization
    x = g.image(2, 14, 12, 32)
    shared = g.conv(x, 32, 5)
    parts = [
        g.conv(x, 32, 37, 3),
        shared,
        g.add(g.conv(g.depthwise(x, 32), 32, 32), x),
        g.transposed(g.image(2, 7, 6, 3), 3, 9, 2, 2, (0, 0, 0, 0)),
        g.depthwise(shared, 5),
        g.conv(x, 32, 3),
    ]
    y = g.op("CONCATENATION", *parts, 3)
    (join,) = (
        n.op for n in passes.fuse(g.canonical(y)).nodes if isinstance(n.op, convolutions.Join)
    )
    assert len(join.prologue) == 5
    assert_unchanged_by_fusion(g, y)
