"""Writes docs/builtins.md from the delegate's table of mappings and the library's op table."""

import textwrap
from pathlib import Path

from nnapi_shim._enums import EXTENSION_BASE, OperationCode
from nnapi_shim.ops import OPS
from nnapi_shim.ops.schema.operand_types import declared_type
from nnapi_shim.tflite.mapping.builtins import TABLE
from nnapi_shim.tflite.model.codes import BUILTIN_NAMES, max_version
from nnapi_shim.tflite.plugin.layouts import field_types

PAGE = Path(__file__).resolve().parents[1] / "docs" / "builtins.md"

TEMPLATE = """\
# TFLite builtins

<!-- Written by tools/generate_builtins_doc.py. Run it again after changing a mapping. -->

[The delegate](delegate.md) maps {builtins} builtins and {customs} custom ops.

- **Version** is the newest that we know. A node of a later one stays with the host.
- **Operation** is the NNAPI operation that does the work. One marked * belongs to our extension.
- **Types** are those that the operation takes for its main tensor, where the host has a kernel too.
  Indices may be int32 or int64. Weights may also be float16, int2, int4 or sparse, and int8 beside
  float32 (dynamic range) or int16 activations.
- **Options** are the fields of the builtin's options that the delegate can read.
- **Declined** forms stay with the host. So does any node with a tensor of a type not named here,
  a `quant_spec`, or blocks other than symmetric int4 with float16 scales in EMBEDDING_LOOKUP or, in
  multiples of 16, FULLY_CONNECTED. `nnapi-shim inspect` gives each reason.

| Builtin | Version | Operation | Types | Options | Declined |
| --- | --- | --- | --- | --- | --- |
{rows}

## Left to the host

The other StableHLO ops, and:

{unmapped}
"""

# Where a builtin is not just the operation of its name.
OPERATIONS = {
    "ARG_MAX": "ARGMAX",
    "ARG_MIN": "ARGMIN",
    "Convolution2DTransposeBias": "TRANSPOSE_CONV_2D",
    "DENSIFY": "",
    "LSTM": "LSTM QUANTIZED_LSTM QUANTIZED_16BIT_LSTM",
    "MATRIX_DIAG": "SELECT",
    "MATRIX_SET_DIAG": "SELECT",
    "NON_MAX_SUPPRESSION_V4": "NON_MAX_SUPPRESSION",
    "NON_MAX_SUPPRESSION_V5": "NON_MAX_SUPPRESSION",
    "PADV2": "PAD_V2",
    "RELU_N1_TO_1": "RELU1",
    "REVERSE_V2": "REVERSE",
    "SELECT_V2": "SELECT",
    "STABLEHLO_COMPOSITE": "COMPOSITE",
    "STABLEHLO_SCATTER": "SCATTER",
    "SUM": "REDUCE_SUM",
    "TFLite_Detection_PostProcess": "DETECTION_POSTPROCESSING",
    "TRANSPOSE_CONV": "TRANSPOSE_CONV_2D",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UNIDIRECTIONAL_SEQUENCE_LSTM QUANTIZED_LSTM",
} | {f"UNSORTED_SEGMENT_{kind}": f"REDUCE_{kind}" for kind in ("MAX", "MIN", "PROD", "SUM")}
OPERATIONS |= dict.fromkeys(["ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE"], "")
CALLS = ("IF", "STABLEHLO_COMPOSITE", "WHILE")
NOT_OPS = {"CUSTOM", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
MAX_TYPES_LISTED = 8


def row(name: str) -> str:
    ops = [OPS[OperationCode[operation]] for operation in OPERATIONS.get(name, name).split()]
    types = sorted(
        {declared_type(code).dtype.name for op in ops for code in op.types + op.extended_types}
        if name not in CALLS
        else ()
    )
    cells = [
        name,
        str(max_version(name)),
        ", ".join(op.name + "*" * (op.code >= EXTENSION_BASE) for op in ops) or "none",
        ", ".join(types) if 0 < len(types) <= MAX_TYPES_LISTED else "any",
        ", ".join(field_types(name)),
        TABLE[name].limits,
    ]
    return f"| {' | '.join(cells)} |"


def page() -> str:
    customs = sum(entry.is_custom for entry in TABLE.values())
    others = set(BUILTIN_NAMES.values()) - TABLE.keys() - NOT_OPS
    unmapped = ", ".join(sorted(name for name in others if not name.startswith("STABLEHLO")))
    return TEMPLATE.format(
        builtins=len(TABLE) - customs,
        customs=customs,
        rows="\n".join(map(row, sorted(TABLE))),
        unmapped=textwrap.fill(unmapped + ".", 100),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
