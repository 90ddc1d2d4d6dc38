"""Lets pip drive CMake, which builds every native and generated file of the package."""

import compileall
import os
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path(__file__).parent.resolve()


class CMakeBuild(build_ext):
    def run(self) -> None:
        in_place = bool(self.inplace or self.editable_mode)
        package = (SOURCE if in_place else Path(self.build_lib).resolve()) / "nnapi_shim"
        # The folder of an in-place build outlives pip's, so that a rebuild is incremental.
        kept = SOURCE / "build" / f"{Path(sys.prefix).name}-{sys.implementation.cache_tag}"
        folder = kept if in_place else Path(self.build_temp).resolve()
        definitions = {
            "CMAKE_BUILD_TYPE": "Release",
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            "SHIM_PACKAGE_DIR": package,
            "SHIM_VERSION": self.distribution.get_version(),
            # A checkout's path reveals no interpreter. A wheel must not depend on this record.
            "SHIM_RECORDED_PYTHON": sys.executable if in_place else "",
        }
        flags = [f"-D{name}={value}" for name, value in definitions.items()]
        subprocess.run(["cmake", "-S", SOURCE, "-B", folder, *flags], check=True)
        jobs = str(len(os.sched_getaffinity(0)))
        subprocess.run(["cmake", "--build", folder, "--parallel", jobs], check=True)
        if in_place:  # As pip does for a wheel: compiling on import would delay a first result.
            compileall.compile_dir(package, quiet=1)


setup(ext_modules=[Extension("nnapi_shim._native", [])], cmdclass={"build_ext": CMakeBuild})
