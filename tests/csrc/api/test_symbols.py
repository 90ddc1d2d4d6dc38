"""What the library exports and needs."""

import json
import re
import subprocess

import nnapi_shim
from tests.support.shared import shared


def read_elf(*options):
    command = ["readelf", "--wide", *options, nnapi_shim.library_path()]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def exported():
    return dict(re.findall(r"(\w+)@@(\w+)", read_elf("--dyn-syms")))


def declared(prefix):
    headers = (nnapi_shim.include_dir() / "android").glob("*.h")
    declaration = re.compile(rf"^\w+ ({prefix}\w+)\(", re.MULTILINE)
    return {name for header in headers for name in declaration.findall(header.read_text())}


def test_it_exports_the_headers_functions_and_one_private_symbol():
    nnapi = declared("ANeuralNetworks")
    assert len(nnapi) == 75
    assert exported().keys() == nnapi | declared("AHardwareBuffer") | {"nnapi_shim_private"}


def test_symbols_have_androids_versions():
    functions = json.loads(shared("nnapi/abi.json").read_text())["functions"]
    versions = {function["name"]: function["symbol_version"] for function in functions}
    versions |= dict.fromkeys(declared("AHardwareBuffer"), "LIBNATIVEWINDOW")
    assert exported() == versions | {"nnapi_shim_private": "NNAPI_SHIM_PRIVATE"}


def test_it_has_androids_soname_and_needs_only_the_c_library():
    dynamic = read_elf("--dynamic")
    assert re.findall(r"soname: \[(.*)\]", dynamic) == ["libneuralnetworks.so"]
    needed = set(re.findall(r"Shared library: \[([a-z]+)", dynamic))
    assert needed <= {"libc", "libm", "libdl", "libpthread", "ld"}
