"""Writes docs/operations.md from the op table, with each meaning taken from the header."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from pathlib import Path

import nnapi_shim
from nnapi_shim._enums import EXTENSION_BASE, OperandCode
from nnapi_shim.compiler.lowering.builder import RULES
from nnapi_shim.ops import OPS, Op
from nnapi_shim.ops.schema.slots import OneOf, Signature, Slot, Trailing, same

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operations.md"

INTRODUCTION = """\
# Operations

<!-- Written by tools/generate_operations_doc.py. Run it again after changing the op table. -->

The operations of NNAPI, with the operands that `ANeuralNetworksModel_addOperation` takes for each.
`nnapi-reference` runs all of them. `shim-cpu` runs those marked below.

| Notation | Meaning |
| --- | --- |
| `T` | One of the operation's types, the same wherever it appears |
| `(a \\| b, c)` | Either `a`, or `b` and `c` |
| `[a, b]` | Operands that may be left off the end, together and with all that follow |
| `a...` | Several operands |
| optional | May be given without a value: `setOperandValue` or `setInput` with NULL and 0 |

Tensor types are written in lower case and without their prefix: `quant8_asymm` is
`ANEURALNETWORKS_TENSOR_QUANT8_ASYMM`. Scalar types are in capitals: `INT32` is
`ANEURALNETWORKS_INT32`.
"""


def meanings() -> dict[str, str]:
    header = nnapi_shim.include_dir() / "android" / "NeuralNetworksTypes.h"
    return dict(re.findall(r"ANEURALNETWORKS_(\w+) = \d+, +// (.*)", header.read_text("utf-8")))


def type_name(code: OperandCode) -> str:
    name = code.name
    return name.removeprefix("TENSOR_").lower() if name.startswith("TENSOR_") else name


def type_list(codes: Iterable[OperandCode], lead: OperandCode | None = None) -> str:
    standard = [code for code in dict.fromkeys(codes) if code < EXTENSION_BASE]
    if len(standard) >= OperandCode.MODEL:
        return "any"
    return ", ".join("T" if code == lead else type_name(code) for code in standard)


def slot_types(op: Op, slot: Slot) -> str:
    """The slot's types: in terms of T where that makes one rule of several."""
    if slot.types is same:
        return "T"
    groupings = []
    for use_t in (False, True):
        leads_by_text = defaultdict(list)
        for lead in op.types:
            codes = set(slot.codes(lead, extended=False))
            text = type_list(sorted(codes), lead if use_t and len(codes) <= 2 else None)
            leads_by_text[text].append(lead)
        groupings.append(leads_by_text)
    fewest = min(groupings, key=len)
    if len(fewest) == 1:
        return next(iter(fewest))
    return "<br>".join(f"{text} (T: {type_list(leads)})" for text, leads in fewest.items())


def slot_rules(slot: Slot) -> Iterator[str]:
    if slot.rank is not None:
        yield f"rank {slot.rank}"
    if slot.max_rank is not None:
        yield f"rank up to {slot.max_rank}"
    if slot.repeated:
        yield f"{slot.repeated} or more"
    if slot.choices:
        named = (f"{c.value} {c.name}" if isinstance(c, Enum) else str(c) for c in slot.choices)
        yield f"one of {' / '.join(named)}"
    if slot.minimum is not None:
        yield f"at least {slot.minimum}"
    if slot.omittable:
        yield "optional"
    if slot.default is not None:
        yield f"default {str(getattr(slot.default, 'value', slot.default)).lower()}"


def names(slots: Iterable[Slot]) -> str:
    return ", ".join(slot.name + "..." * (slot.repeated is not None) for slot in slots)


def signature(parts: Signature) -> str:
    words = []
    for part in parts:
        if isinstance(part, OneOf):
            words.append(f"({' | '.join(names(form) for form in part.forms if is_standard(form))})")
        elif isinstance(part, Trailing):
            words += [f"[{names(part.slots)}]"] * is_standard(part.slots)
        else:
            words.append(names([part]))
    return ", ".join(words)


def is_standard(slots: Iterable[Slot]) -> bool:
    return not any(slot.extended_only for slot in slots)


def table(*rows: Iterable[str]) -> str:
    head, *body = ([cell.replace("|", "\\|") for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *body))


def section(op: Op, meaning: str) -> str:
    forms = filter(is_standard, op.input_forms + op.output_forms)
    rows = [
        (f"`{slot.name}`", slot_types(op, slot), ", ".join(slot_rules(slot)))
        for form in forms
        for slot in form
    ]
    return (
        f"## {op.name}\n\n{meaning}\n\n"
        f"- Inputs: `{signature(op.inputs)}`\n"
        f"- Outputs: `{signature(op.outputs)}`\n"
        f"- T: {type_list(op.types)}\n\n"
    ) + table(("Operand", "Type", "Rules"), *dict.fromkeys(rows))


def page() -> str:
    ops = sorted((op for op in OPS.values() if op.code < EXTENSION_BASE), key=lambda op: op.name)
    meaning = meanings()
    overview = table(
        ("Operation", "Code", "Types", "`shim-cpu`"),
        *(
            (
                f"[{op.name}](#{op.name.lower()})",
                str(op.code.value),
                type_list(op.types),
                "yes" if op.code in RULES else "no",
            )
            for op in ops
        ),
    )
    sections = (section(op, meaning[op.name].replace("*", "\\*")) for op in ops)
    return "\n".join([INTRODUCTION, overview, *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
