"""Builds and runs C programs that link with the library."""

import os
import subprocess

import nnapi_shim
from tests.support.shared import ROOT

EXAMPLE = ROOT / "examples" / "c" / "dense.c"
EXAMPLE_OUTPUT = "10.25 6.5 0\n"
# On some CPUs, an old OpenBLAS crashes or is wrong unless these steer it.
BLAS_SETTINGS = {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")}


def build(source, folder, library_folder=None, flags=()):
    library_folder = library_folder or nnapi_shim.library_path().parent
    program = folder / source.stem
    compiling = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-I", nnapi_shim.include_dir()]
    linking = ["-L", library_folder, f"-Wl,-rpath,{library_folder}", "-lneuralnetworks"]
    subprocess.run(["cc", *compiling, source, "-o", program, *linking, *flags], check=True)
    return program


def build_host(name, folder, *flags):
    """One of tests/csrc/python/hosts."""
    source = ROOT / "tests/csrc/python/hosts" / f"{name}.c"
    return build(source, folder, flags=["-I", ROOT, "-pthread", "-lm", "-ldl", *flags])


def run(*command, **environment):
    """With nothing else in the environment but `BLAS_SETTINGS`."""
    environment = BLAS_SETTINGS | environment
    return subprocess.run(
        command, env=environment, cwd="/", capture_output=True, text=True, timeout=120, check=False
    )


def output_of(*command, **environment):
    """For a program that must succeed, and say nothing on stderr."""
    result = run(*command, **environment)
    assert (result.returncode, result.stderr) == (0, ""), result
    return result.stdout


def build_with_cmake(source, folder, **definitions):
    flags = [f"-D{name}={value}" for name, value in definitions.items()]
    subprocess.run(["cmake", "-S", source, "-B", folder, *flags], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
