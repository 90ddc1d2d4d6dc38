"""Derives Python's view of the shared C headers: `_ffi.py` for cffi and `_enums.py`.

Parsing happens here, in the build, so that importing the package needs no C parser.
"""

import argparse
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

from cffi import FFI

EXTENDED_ENUMS = {"shim_operand_code": "OperandCode", "shim_operation_code": "OperationCode"}


def declarations(header: Path) -> str:
    """The header without what cffi cannot read: every directive but `#define NAME number`."""
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", header.read_text("utf-8"), flags=re.DOTALL)
    return re.sub(r"^#(?!define \w+ \d+u?\b)(.*\\\n)*.*$", "", text, flags=re.MULTILINE)


def class_name(c_name: str) -> str:
    """`nk_unary_function` becomes `UnaryFunction`; NNAPI's names stay as they are."""
    prefix, _, rest = c_name.partition("_")
    return rest.title().replace("_", "") if rest else prefix


def members(enumerators: dict[str, int]) -> dict[str, int]:
    """The enumerators by value, without the words that all their names begin with."""
    words = zip(*(name.split("_")[:-1] for name in enumerators), strict=False)
    common = takewhile(lambda column: len(set(column)) == 1 and column[0] != "LEVEL", words)
    shared = "".join(f"{column[0]}_" for column in common)
    by_value = sorted(enumerators.items(), key=lambda item: item[1])
    return {name.removeprefix(shared): value for name, value in by_value}


def enums_module(ffi: FFI) -> str:
    constants: Any = ffi.dlopen(None)
    types = {name: ffi.typeof(name) for name in ffi.list_types()[0]}
    enums = {name: ctype.relements for name, ctype in types.items() if ctype.kind == "enum"}
    classes = {class_name(n): members(e) for n, e in enums.items() if n not in EXTENDED_ENUMS}
    for extension, standard in EXTENDED_ENUMS.items():
        for name, value in enums[extension].items():
            classes[standard][name.removeprefix("SHIM_")] = constants.SHIM_EXTENSION_BASE + value

    lines = ['"""Generated from the C headers by tools/generate_bindings.py."""', ""]
    lines += ["from enum import IntEnum", "", f"EXTENSION_BASE = {constants.SHIM_EXTENSION_BASE}"]
    for name, values in classes.items():
        lines += ["", "", f"class {name}(IntEnum):"]
        lines += [f"    {member} = {value}" for member, value in values.items()]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("headers", type=Path, nargs="+")
    arguments = parser.parse_args()

    ffi = FFI()
    for header in arguments.headers:
        ffi.cdef(declarations(header))
    ffi.set_source("nnapi_shim._ffi", None)
    arguments.package.mkdir(parents=True, exist_ok=True)
    ffi.emit_python_code(str(arguments.package / "_ffi.py"))
    (arguments.package / "_ffi.py").touch()  # cffi leaves an unchanged file looking stale.
    (arguments.package / "_enums.py").write_text(enums_module(ffi), "utf-8")


if __name__ == "__main__":
    main()
