"""Writes the last section of docs/onnx.md from the table of ONNX's operators."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

import onnx

from nnapi_shim.onnx.model import MICROSOFT
from nnapi_shim.onnx.operators.table import NEWEST_OPSET, TABLE
from nnapi_shim.onnx.survey import schema_of

PAGE = Path(__file__).resolve().parents[1] / "docs" / "onnx.md"
HEADING = "## Operators\n"

TEMPLATE = """
<!-- Written by tools/generate_onnx_doc.py. Run it again after changing a mapping. -->

{mapped}

{inlined}

{microsoft}

| Operator | Refused forms |
| --- | --- |
{limits}

{missing}
"""


def paragraph(title: str, names: Iterable[str]) -> str:
    return textwrap.fill(f"**{title}:** {', '.join(sorted(names))}.", 100)


def page() -> str:
    schemas = (schema_of(each.name, NEWEST_OPSET) for each in onnx.defs.get_all_schemas())
    standard = {schema.name for schema in schemas if schema}
    own = {name: entry for name, entry in TABLE.items() if not name.startswith(MICROSOFT)}
    by_limits: dict[str, list[str]] = {}
    for name in sorted(TABLE):
        forms = (*(words for words, _ in TABLE[name].refuses.values()), TABLE[name].limits)
        text = "; ".join(dict.fromkeys(filter(None, forms)))
        by_limits.setdefault(text, []).append(name.removeprefix(MICROSOFT))
    rows = (
        f"| {', '.join(dict.fromkeys(names))} | {text} |"
        for text, names in by_limits.items()
        if text
    )
    section = TEMPLATE.format(
        mapped=paragraph("Mapped", (name for name in own if own[name].mapping)),
        inlined=paragraph("By their functions", (name for name in own if not own[name].mapping)),
        microsoft=paragraph(
            "Of com.microsoft", (n.removeprefix(MICROSOFT) for n in TABLE.keys() - own)
        ),
        limits="\n".join(rows),
        missing=paragraph("Missing", standard - own.keys()),
    )
    return PAGE.read_text("utf-8").partition(HEADING)[0] + HEADING + section


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
