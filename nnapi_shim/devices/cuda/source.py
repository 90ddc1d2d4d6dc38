"""A kernel's source: a file of `kernels/`, specialised by macros."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from nnapi_shim._kernel_names import GPU_PREFIX
from nnapi_shim.plan.gpu_steps import Kernel

FOLDER = Path(__file__).parent / "kernels"

# A string is code. A dtype is its C type, and a sequence is its items with commas between.
Value = bool | int | float | str | np.generic | np.dtype[Any] | Sequence["Value"]
Defines = Mapping[str, Value]


def specialized(name: str, defines: Defines) -> Kernel:
    """`kernels/NAME.cu` after these macros. One may take parameters, as in "FINISH(x)"."""
    macros = {"KERNEL_NAME": GPU_PREFIX + name, **defines}
    lines = [f"#define {macro} {literal(value)}" for macro, value in macros.items()]
    continued = [line.replace("\n", " \\\n") for line in lines]
    return Kernel(name, "\n".join([*continued, f'#include "{name}.cu"\n']))


def included_files(kernel: Kernel) -> Mapping[str, str]:
    """The text of each file that it includes, at any depth."""
    return _included(f"{kernel.name}.cu")


def source_digest(kernel: Kernel) -> bytes:
    return hashlib.sha256(
        "\0".join([kernel.source, *included_files(kernel).values()]).encode()
    ).digest()


@cache
def _included(name: str) -> dict[str, str]:
    files: dict[str, str] = {}
    pending = [name]
    while pending:
        if (name := pending.pop()) not in files:
            files[name] = (FOLDER / name).read_text("utf-8")
            pending += re.findall(r'^#include ["<](.+)[">]', files[name], re.MULTILINE)
    return files


def literal(value: Value) -> str:
    """The value as code. A float is rounded to float32 and written exactly."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.dtype):
        return _c_type(value)
    if isinstance(value, float | np.floating):
        return _float(float(value))
    if isinstance(value, int | np.integer | np.bool_):
        return _integer(int(value))
    assert isinstance(value, Sequence), f"{value!r} has no form in C"
    return ", ".join(map(literal, value))


_TYPES = {"bool": "uint8_t", "float16": "half_bits", "float32": "float", "complex64": "float2"}


@cache
def _c_type(dtype: np.dtype[Any]) -> str:
    """NumPy is slow to name a dtype."""
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


def _float(value: float) -> str:
    with np.errstate(over="ignore"):
        single = float(np.float32(value))
    if math.isnan(single):
        return "NAN"
    magnitude = "INFINITY" if math.isinf(single) else f"{abs(single).hex()}f"
    return f"(-{magnitude})" if math.copysign(1, single) < 0 else magnitude


def _integer(value: int) -> str:
    if value in (-(2**31), -(2**63)):  # Their magnitudes are not of their types.
        return f"({value + 1} - 1)"
    return f"({value})" if value < 0 else str(value)
