"""The C folders include one another in one direction only."""

import re

import pytest

from tests.support.shared import ROOT

LAYERS = ["kernels_c", "base", "cuda", "runtime", "python", "cache", "bridge", "api"]
CSRC = ROOT / "nnapi_shim/csrc"


def test_every_source_is_in_a_layer():
    assert {path.parent.name for path in CSRC.rglob("*.[ch]")} == set(LAYERS[1:])


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_none_above_it(layer):
    folder = ROOT / layer if layer == "kernels_c" else CSRC / layer
    upward = [
        (path.name, included)
        for pattern in ("*.[ch]", "*.cc")
        for path in folder.rglob(pattern)
        for included in re.findall(r'#include "nnapi_shim/csrc/(\w+)/', path.read_text())
        if LAYERS.index(included) > LAYERS.index(layer)
    ]
    assert upward == []
