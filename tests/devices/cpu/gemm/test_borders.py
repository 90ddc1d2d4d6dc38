"""Convolutions whose inner pixels read the input in place."""

from unittest import mock

import pytest

from nnapi_shim.devices.cpu.gemm import borders
from tests.support.filters import RELU6, Network, kernels_used
from tests.support.graphs import ISAS


@pytest.fixture
def parted(monkeypatch):
    """Tells whether any layer has had its border made apart."""
    monkeypatch.setattr(borders, "_view", view := mock.Mock(wraps=borders._view))
    return lambda: view.called


@pytest.fixture
def at_any_size(monkeypatch):
    for limit in ("_MIN_SHARE", "_MIN_CYCLES", "_MIN_WIDTH"):
        monkeypatch.setattr(borders, limit, 0)


# The image, the outputs, and the window's size, stride, dilation and padding (across, then down).
LAYERS = {
    "padded after": ((1, 20, 24, 3), 16, (3, 3), (2, 2), (1, 1), (0, 1, 0, 1)),
    "padded all round": ((2, 19, 21, 5), 37, (3, 3), (2, 2), (1, 1), (1, 1, 1, 1)),
    "two columns on one side": ((1, 17, 30, 4), 8, (5, 5), (1, 1), (1, 1), (2, 0, 3, 2)),
    "rows alone": ((2, 30, 7, 9), 5, (7, 1), (1, 1), (1, 1), (0, 0, 3, 3)),
    "dilated": ((1, 15, 33, 6), 9, (2, 3), (1, 2), (3, 2), (2, 2, 1, 2)),
    "nothing but padding": ((1, 14, 14, 8), 7, (2, 2), (1, 1), (1, 1), (0, 2, 3, 0)),
    "one row": ((2, 1, 70, 7), 20, (1, 5), (1, 2), (1, 1), (1, 2, 0, 0)),
    "thin": ((1, 12, 13, 70), 1, (3, 3), (1, 1), (1, 1), (1, 1, 1, 1)),
}


@pytest.mark.parametrize("epilogue", ["none", "residual", "chained"])
@pytest.mark.parametrize("name", LAYERS)
def test_every_pixel_is_made_once(at_any_size, parted, name, epilogue):
    (shape, outputs, *window), g = LAYERS[name], Network("float32")
    y = g.conv(g.image(*shape), shape[3], outputs, *window, RELU6)
    if epilogue == "residual":
        y = g.add(y, g.image(*g.run(y)[0].shape))
    g.check(g.op("COS", y) if epilogue == "chained" else y)
    assert parted()


@pytest.mark.parametrize(
    ("side", "outputs", "expected"), [(160, 8, True), (160, 200, False), (40, 8, False)]
)
def test_only_a_copy_that_would_show_is_avoided(parted, side, outputs, expected):
    g = Network("float32")
    y = g.conv(g.image(1, side, side, 3), 3, outputs, (3, 3), (2, 2), (1, 1), (0, 1, 0, 1))
    kernels_used(g, y, isa=ISAS[-1])
    assert parted() == expected
