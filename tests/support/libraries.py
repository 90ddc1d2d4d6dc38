"""Other NNAPI libraries: ours behind a wrapper that leaves functions out or adds a fault."""

import ctypes
import re
import subprocess
from pathlib import Path

import nnapi_shim

_PROTOTYPE = re.compile(r"^(\w+) ANeuralNetworks(\w+)\(([^;]*)\);", re.MULTILINE)
_FIRST_LEVEL = re.compile(
    r"Memory_(createFromFd|free)|Event_(wait|free)|Compilation_(create|free|setPreference|finish)"
    r"|Model_(create|free|finish|addOper\w+|identify\w+|setOperandValue(FromMemory)?)"
    r"|Execution_(create|free|set(In|Out)put(FromMemory)?|startCompute)"
)
_PREAMBLE = """
#include <android/NeuralNetworks.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
#define REAL(f) ((__typeof__(f)*)dlsym(dlopen(OURS, RTLD_NOW), #f))
static struct { int operation; char* output; size_t length; } last;  // For faults to keep notes in.
"""


def wrapped_library(folder, *, first_level=False, **before):
    """Each keyword names a function and gives C statements to run before it is passed on."""
    header = (nnapi_shim.include_dir() / "android/NeuralNetworks.h").read_text()
    source = _PREAMBLE
    for result, name, parameters in _PROTOTYPE.findall(header):
        if not first_level or _FIRST_LEVEL.fullmatch(name):
            names = ", ".join(re.findall(r"\s(\w+)(?:,|$)", parameters))
            body = f"{before.get(name, '')} return REAL(ANeuralNetworks{name})({names});"
            source += f"{result} ANeuralNetworks{name}({parameters}) {{ {body} }}\n"
    path = folder / "libwrapped.so"
    flags = [f"-I{nnapi_shim.include_dir()}", f'-DOURS="{nnapi_shim.library_path()}"']
    command = ["cc", "-xc", "-", "-shared", "-fPIC", *flags, "-ldl", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def partial_library(folder, hidden="none"):
    """`hidden` holds patterns of the symbols that the library is to lack."""
    path, script = folder / "libneuralnetworks.so", folder / "exports.map"
    script.write_text(f"{{ local: {hidden}; }};")
    source = Path(__file__).with_name("partial_nnapi.c")
    flags = ["-shared", "-fPIC", f"-Wl,-Bsymbolic,-soname,{path.name},--version-script={script}"]
    flags += [f"-I{nnapi_shim.include_dir()}", f'-DREAL_LIBRARY="{nnapi_shim.library_path()}"']
    subprocess.run(["cc", *flags, source, "-o", path, "-ldl"], check=True)
    return path


def counter(library, name):
    return ctypes.c_int.in_dll(ctypes.CDLL(str(library)), name).value
