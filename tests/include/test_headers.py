"""The headers against Android's ABI, and as an app's code meets them."""

import json
import re
import subprocess

import pytest

import nnapi_shim
from tests.support.shared import ROOT, shared

HEADERS = sorted((nnapi_shim.include_dir() / "android").glob("*.h"))
LANGUAGES = {
    "c99": ["cc", "-xc", "-std=c99", "-Wstrict-prototypes"],
    "gnu11": ["cc", "-xc", "-std=gnu11", "-D_GNU_SOURCE"],
    "c++11": ["c++", "-xc++", "-std=c++11"],
}


def compile_source(language, source, *flags):
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{nnapi_shim.include_dir()}"]
    command = [*LANGUAGES[language], *strict, "-", *flags]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def abi():
    return json.loads(shared("nnapi/abi.json").read_text())


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_header_stands_alone_and_may_be_included_twice(language):
    for header in HEADERS:
        compile_source(language, f"#include <android/{header.name}>\n" * 2, "-fsyntax-only")


def test_every_prototype_is_androids_and_in_its_header(abi):
    for header in (path for path in HEADERS if path.name.startswith("NeuralNetworks")):
        functions = [f for f in abi["functions"] if f["header"] == header.name]
        declared = re.findall(r"^\w+ (ANeuralNetworks\w+)\(", header.read_text(), re.MULTILINE)
        assert sorted(declared) == sorted(function["name"] for function in functions)

    lines = ["#include <android/NeuralNetworksExtensions.h>"]
    for function in abi["functions"]:  # A declaration that conflicts with ours is an error.
        parameters = ", ".join(parameter["type"] for parameter in function["params"]) or "void"
        lines.append(f"{function['returns']} {function['name']}({parameters});")
    compile_source("gnu11", "\n".join(lines), "-fsyntax-only")


def test_every_constant_and_layout_is_androids(abi):
    values = abi["constants"] | abi["oem_constants"]
    facts = [f"sizeof({name}) == 4" for name in abi["enums"]]
    for members in abi["enums"].values():
        values |= members
    facts += [f"{name} == {value}" for name, value in values.items()]
    for name, struct in abi["structs"].items():
        facts.append(f"sizeof({name}) == {struct['size_lp64']}")
        for field in struct["fields"]:
            facts.append(f"offsetof({name}, {field['name']}) == {field['offset_lp64']}")
            facts.append(f"_Generic((({name}*)0)->{field['name']}, {field['type']}: 1)")
    facts += [f"_Generic(({name})0, {type}: 1)" for name, type in abi["typedefs"].items()]
    facts += [f"sizeof({name}*)" for name in abi["opaque_types"] + abi["external_types"]]
    lines = [f"#include <android/{header.name}>" for header in HEADERS]
    lines += [f'_Static_assert({fact}, "");' for fact in facts]
    compile_source("gnu11", "\n".join(lines), "-fsyntax-only")

    text = "".join(header.read_text() for header in HEADERS)
    assert set(re.findall(r"(ANEURALNETWORKS_\w+) =", text)) == set(values)


@pytest.mark.parametrize("language", ["c99", "c++11"])
def test_an_apps_code_builds_and_runs(language, tmp_path):
    folder = nnapi_shim.library_path().parent
    link = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lneuralnetworks", "-o", tmp_path / "app"]
    compile_source(language, (ROOT / "tests/include/app.c").read_text(), *link)
    result = subprocess.run([tmp_path / "app"], text=True, capture_output=True)
    assert (result.returncode, result.stderr) == (0, "I/app: level 1000008\nW/: done\n")
