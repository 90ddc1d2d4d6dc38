"""Seeded stacks of layers with unusual windows and sizes, fused as the compiler sees fit."""

import numpy as np
import pytest

from nnapi_shim.primitives import Window
from tests.support.filters import FAMILIES, NONE, RELU6, Network


def random_window(rng, size):
    """One that gives at least one output."""
    if rng.random() < 0.5:
        dilation = int(rng.choice([1, 1, 1, 2, 3]))
        return Window(3, int(rng.choice([1, 1, 2])), dilation, dilation, dilation)
    window = Window(*(int(rng.choice(x)) for x in ([1, 2, 3, 5, 7], [1, 1, 2, 5], [1, 1, 2, 9])))
    before, after = rng.integers(0, window.span + 1, 2).tolist()
    return window._replace(before=before, after=max(after, window.span - size - before))


def random_layer(g, x, shape):
    rng, (batch, height, width, channels) = g.rng, shape
    kind = rng.choice(["pointwise", "conv", "depthwise"])
    rows, columns = (
        Window() if kind == "pointwise" else random_window(rng, size) for size in (height, width)
    )
    size, stride, dilation, *_ = zip(rows, columns, strict=True)
    window = size, stride, dilation, (*columns[3:], *rows[3:]), int(rng.choice([NONE, RELU6]))
    if kind == "depthwise":
        times = int(rng.choice([1, 1, 1, 2]))
        y, outputs = g.depthwise(x, channels, *window, times), channels * times
    else:
        outputs = int(rng.choice([channels, rng.integers(1, 40), rng.integers(40, 200)]))
        y = g.conv(x, channels, outputs, *window)
    return y, (batch, rows.output_size(height), columns.output_size(width), outputs)


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.slow) for n in range(12, 300))]
)
def test_random_layers(seed):
    g = Network(list(FAMILIES)[seed % 3], fed_filters=seed % 7 == 0)
    g.rng = np.random.default_rng(seed)
    sizes = (int(g.rng.choice([1, 2, g.rng.integers(3, 40), 24])) for _ in range(2))
    shape = int(g.rng.integers(1, 3)), *sizes, int(g.rng.choice([1, 3, 16, 33, 64]))
    x = g.image(*shape)
    for _ in range(3):
        x, shape = random_layer(g, x, shape)
    if seed % 2:
        x = g.add(x, g.image(*shape))
    g.check(x, steps=seed % 2)
