"""TFLite's schema and circle's. LiteRT's generated classes read all that the two share."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

from ai_edge_litert import schema_py_generated as generated
from flatbuffers import number_types

from nnapi_shim.tflite.model.codes import BUILTIN_NAMES
from nnapi_shim.tflite.plugin.layouts import field_types


class Schema(NamedTuple):
    operators: Mapping[int, str]
    types: Mapping[int, str]
    blockwise: int  # Its tag among the details of a quantisation.
    last_tensor_slot: str  # What is so of a tensor that has a value in slot 10.


def _names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if not name.startswith("_")}


_TYPES = {code: name.lower() for code, name in _names(generated.TensorType).items()}
_OPTIONS, _OPTIONS_2 = _names(generated.BuiltinOptions), _names(generated.BuiltinOptions2)

# Circle counts its own operators and types down from -1, and the tags of their options from 255.
_CIRCLE_OPERATORS = {
    -2: "INSTANCE_NORM",
    -3: "BCQ_FULLY_CONNECTED",
    -4: "BCQ_GATHER",
    -5: "GRU",
    -6: "RMS_NORM",
    -7: "ROPE",
    -8: "RUN_MODEL",
    -9: "ATTENTION",
}
_CIRCLE_TYPES = "uint4 ggml_q4_0 ggml_q4_1 ggml_q8_0 ggml_q8_1 mxfp4 mxint8"
CIRCLE_OPTIONS = {  # The tag, and the fields in the order of their slots.
    "INSTANCE_NORM": (254, {"epsilon": "Float32", "fused_activation_function": "Int8"}),
    "RMS_NORM": (250, {"epsilon": "Float32"}),
    "ROPE": (249, {"mode": "Int32"}),
}

TFLITE = Schema(BUILTIN_NAMES, _TYPES, 2, "lies in another file")
CIRCLE = Schema(
    BUILTIN_NAMES | _CIRCLE_OPERATORS,
    {code: name for code, name in _TYPES.items() if code <= generated.TensorType.BFLOAT16}
    | {-1 - place: name for place, name in enumerate(_CIRCLE_TYPES.split())},
    3,
    "is compressed",
)
BY_IDENTIFIER = {b"TFL3": TFLITE, b"CIR0": CIRCLE}

_LISTS = ("axes", "branches", "dims")
_ZEROS = {"text": "", "bytes": b"", "bool": False, "float": 0.0} | dict.fromkeys(_LISTS, ())
_COUNTED_FROM_1 = ("padding", "mode")  # In the host's structs, and so in the mappings.


def default_params(builtin: str, **given: Any) -> SimpleNamespace:
    """What a host shows for a node that has no options, but for those given."""
    zeros = {name: _ZEROS.get(kind, 0) for name, kind in field_types(builtin).items()}
    return SimpleNamespace(**zeros | given)


def read_params(builtin: str, operator: Any) -> SimpleNamespace:
    """The same fields as the delegate reads from its host."""
    if builtin in CIRCLE_OPTIONS:
        return _read_circle_params(operator, *CIRCLE_OPTIONS[builtin])
    params, fields = default_params(builtin), field_types(builtin)
    if not fields:
        return params
    if tag := operator.BuiltinOptionsType():
        options = union_member(_OPTIONS.get(tag), operator.BuiltinOptions())
    else:
        tag = operator.BuiltinOptions2Type()
        options = union_member(_OPTIONS_2.get(tag), operator.BuiltinOptions2())
    for name, kind in fields.items():
        accessor = name.title().replace("_", "")
        if hasattr(options, accessor):
            value = _read_field(options, accessor, kind)
            setattr(params, name, value + 1 if name in _COUNTED_FROM_1 else value)
    return params


def union_member(name: str | None, table: Any) -> Any:
    """The table as an object of the generated class. None if either is missing."""
    if table is None or not hasattr(generated, name or ""):
        return None
    member = getattr(generated, name or "")()
    member.Init(table.Bytes, table.Pos)
    return member


def numbers(vector: Any) -> tuple[Any, ...]:
    """Of an `AsNumpy` accessor's result, which is 0 for a vector that is left out."""
    return () if isinstance(vector, int) else tuple(vector.tolist())


def text(field: bytes | None) -> str:
    return (field or b"").decode(errors="replace")


def _read_field(options: Any, accessor: str, kind: str) -> Any:
    if kind in ("bytes", *_LISTS):
        values = numbers(getattr(options, f"{accessor}AsNumpy")())
        return bytes(values) if kind == "bytes" else values
    value = getattr(options, accessor)()
    return text(value) if kind == "text" else value


def _read_circle_params(operator: Any, tag: int, fields: Mapping[str, str]) -> SimpleNamespace:
    table = operator.BuiltinOptions() if operator.BuiltinOptionsType() == tag else None
    values = {
        name: table.GetSlot(4 + 2 * slot, 0, getattr(number_types, f"{kind}Flags")) if table else 0
        for slot, (name, kind) in enumerate(fields.items())
    }
    return SimpleNamespace(**values)
