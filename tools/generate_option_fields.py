"""Writes the fields of the builtins' option structs as the rows of delegate/model_key.c's table."""

import argparse
import runpy
import struct
from collections.abc import Iterator
from pathlib import Path

TFLITE = Path(__file__).parents[1] / "nnapi_shim" / "tflite"


def offsets(before: str, members: str) -> tuple[int, int]:
    """Of the first and the last of a field's members."""
    first, last = (
        struct.calcsize(before + known) - struct.calcsize(known[-1])
        for known in (members[0], members)
    )
    return first, last


def rows() -> Iterator[str]:
    layouts = runpy.run_path(str(TFLITE / "plugin" / "layouts.py"))
    for code, name in runpy.run_path(str(TFLITE / "model" / "codes.py"))["BUILTIN_NAMES"].items():
        types, before = list(layouts["field_types"](name).values()), ""
        for position, kind in enumerate(types, 1):
            members = layouts["MEMBERS"][kind]
            form = kind if kind in ("text", "bytes") else "array" if members[1:] else "number"
            growth = layouts["GROWN"].get(name) if position == len(types) else None
            release, version = growth or ("TOO_OLD", 0)
            first, last = offsets(before, members)
            yield (
                f"{{{code}, FIELD_{form.upper()}, {first}, {last}, {struct.calcsize(members[0])}, "
                f"HOST_RELEASE_{release}, {version}}},  // {name}\n"
            )
            before += members


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.parse_args().output.write_text("".join(rows()), "utf-8")


if __name__ == "__main__":
    main()
