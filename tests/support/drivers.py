"""The example driver, and variants of it."""

import subprocess

import nnapi_shim
from tests.support.shared import ROOT

EXAMPLE = ROOT / "examples" / "c" / "driver.c"
NAME = "example-npu"


def build_driver(folder, name="driver", *, extra="", flags=(), **before):
    """Each keyword names a function and gives C statements to run at its start."""
    source = "#include <stdio.h>\n" + EXAMPLE.read_text()
    for function, statements in before.items():
        body = source.index("{", source.index(f" ANeuralNetworks{function}(")) + 1
        source = source[:body] + statements + source[body:]
    path = folder / f"lib{name}.so"
    checks = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{nnapi_shim.include_dir()}"]
    command = ["cc", "-xc", "-", "-shared", "-fPIC", *checks, *flags, "-o", path]
    subprocess.run(command, input=source + extra, text=True, check=True)
    return str(path)


def build_support_library(folder, level=31):
    """The example behind Android's table of functions, with no other symbol exported."""
    slots = {
        2: "Compilation_createForDevices",
        3: "Compilation_finish",
        4: "Compilation_free",
        14: "Device_getFeatureLevel",
        15: "Device_getName",
        16: "Device_getType",
        17: "Device_getVersion",
        24: "Execution_compute",
        25: "Execution_create",
        27: "Execution_free",
        31: "Execution_setInput",
        35: "Execution_setOutput",
        51: "Model_addOperand",
        52: "Model_addOperation",
        53: "Model_create",
        54: "Model_finish",
        55: "Model_free",
        58: "Model_getSupportedOperationsForDevices",
        59: "Model_identifyInputsAndOutputs",
        63: "Model_setOperandValue",
        67: "_getDevice",
        68: "_getDeviceCount",
    }
    filled = ", ".join(f"[{slot}] = ANeuralNetworks{name}" for slot, name in slots.items())
    extra = f"""
        static struct {{ int64_t level; void* functions[128]; }} table = {{{level}, {{{filled}}}}};
        void* ANeuralNetworks_getSLDriverImpl(void) {{ return &table; }}
    """
    exports = folder / "exports.map"
    exports.write_text("{ global: ANeuralNetworks_getSLDriverImpl; local: *; };")
    return build_driver(folder, "support", extra=extra, flags=[f"-Wl,--version-script={exports}"])
