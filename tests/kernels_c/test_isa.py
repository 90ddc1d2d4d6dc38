"""An instruction set is chosen only if the CPU has all that its kernels were compiled for."""

import platform
import shutil

import pytest

from nnapi_shim._enums import Isa
from tests.support.hosts import build, run
from tests.support.shared import ROOT

QEMU = shutil.which("qemu-x86_64")
pytestmark = pytest.mark.skipif(
    not QEMU or platform.machine() != "x86_64", reason="needs qemu-x86_64 on x86-64"
)
SOURCE = """
#include "nnapi_shim/csrc/bridge/private.h"
int main(void) { return nnapi_shim_private()->shim_setting_isa(); }
"""


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    source = tmp_path_factory.mktemp("isa") / "detect.c"
    source.write_text(SOURCE)
    return build(source, source.parent, flags=["-I", ROOT])


@pytest.mark.parametrize("lacks", ["", ",-avx2", ",-fma", ",-f16c", ",-popcnt", ",-xsave"])
def test_avx2_needs_each_of_its_features(detector, lacks):
    chosen = run(QEMU, "-cpu", "Haswell" + lacks, detector).returncode
    assert chosen == (Isa.PORTABLE if lacks else Isa.AVX2)
