"""Writes small .tflite files, for the demo and for tests.

graph = GraphWriter()
x = graph.input(TensorSpec((1, 10)))
y = graph.add("SOFTMAX", [x], TensorSpec((1, 10)), beta=1.0)
content = write_model(graph.returning(y))
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike

from nnapi_shim.tflite.model.graph import Array, Shape
from nnapi_shim.toolkit.editing import PACKED_BITS, pack, stored_bytes

_SCHEMA_VERSION = 3
_FIRST_VERSIONS = {"BROADCAST_TO": 2}

# A builtin's options table has its name, but for these.
_SHARED_OPTIONS = {
    "Conv3D": "CONV_3D_TRANSPOSE",
    "L2Norm": "L2_NORMALIZATION",
    "Pool2D": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "Reducer": "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
_OPTIONS_TABLES = {
    table.removesuffix("Options").upper(): table
    for table in (*vars(schema.BuiltinOptions), *vars(schema.BuiltinOptions2))
} | {
    builtin.replace("_", ""): f"{table}Options"
    for table, builtins in _SHARED_OPTIONS.items()
    for builtin in builtins.split()
}
# The enums whose members an option may give by name. Any other such option is a TensorType.
_OPTION_ENUMS = {
    "fused_activation_function": schema.ActivationFunctionType,
    "kernel_type": schema.LSTMKernelType,
    "mode": schema.MirrorPadMode,
    "padding": schema.Padding,
    "type": schema.LSHProjectionType,
}


@dataclass(eq=False)
class TensorSpec:
    shape: Shape = ()
    dtype: str = "float32"  # The name of a TensorType. A `value` of int2 or int4 is int8 here.
    scale: ArrayLike | None = None  # One, or one for each index of `axis`.
    zero_point: ArrayLike = 0
    axis: int = 0
    value: Array | None = None  # Makes it a constant. With `sparsity`, the stored values alone.
    is_variable: bool = False
    signature: Shape | None = None  # The shape, with -1 for each size that is meant to change.
    sparsity: Any = None  # A schema.SparsityParametersT.
    key: str | None = None  # Its name in a signature. By default input0, output0 and so on.


def constant(value: ArrayLike, dtype: str | None = None, **quantization: Any) -> TensorSpec:
    """Python's own numbers become int32 and float32."""
    array = np.asarray(value)
    if dtype is None and not isinstance(value, np.ndarray | np.generic):
        dtype = {"f": "float32", "i": "int32"}.get(array.dtype.kind)
    dtype = dtype or array.dtype.name
    stored = array.astype("int8" if dtype in PACKED_BITS else dtype, copy=False)
    return TensorSpec(array.shape, dtype, value=stored, **quantization)


@dataclass
class _Operator:
    name: str
    inputs: Sequence[TensorSpec | None]
    outputs: Sequence[TensorSpec]
    intermediates: Sequence[TensorSpec]
    custom_options: bytes | None
    options: dict[str, Any]


_Outputs = TypeVar("_Outputs", TensorSpec, Sequence[TensorSpec])


@dataclass(eq=False)
class GraphWriter:
    """One subgraph. Operators run in the order in which they are added."""

    inputs: list[TensorSpec] = field(default_factory=list)
    outputs: list[TensorSpec] = field(default_factory=list)
    operators: list[_Operator] = field(default_factory=list)

    def input(self, tensor: TensorSpec) -> TensorSpec:
        self.inputs.append(tensor)
        return tensor

    def add(
        self,
        name: str,
        inputs: Sequence[TensorSpec | None],
        outputs: _Outputs,
        /,
        *,
        intermediates: Sequence[TensorSpec] = (),
        custom_options: bytes | None = None,
        **options: Any,
    ) -> _Outputs:
        """Returns `outputs`. `options` are the schema's; `custom_options` makes a custom op."""
        results = [outputs] if isinstance(outputs, TensorSpec) else outputs
        self.operators.append(
            _Operator(name, inputs, results, intermediates, custom_options, options)
        )
        return outputs

    def returning(self, *outputs: TensorSpec) -> GraphWriter:
        self.outputs = list(outputs)
        return self

    @property
    def tensors(self) -> list[TensorSpec]:
        """In the order of their indices in the file."""
        used = (t for op in self.operators for t in (*op.inputs, *op.outputs, *op.intermediates))
        return [t for t in dict.fromkeys((*self.inputs, *used, *self.outputs)) if t is not None]


def write_model(*graphs: GraphWriter, signatures: Mapping[str, int] | None = None) -> bytes:
    """`signatures` names subgraphs by index."""
    buffers = [schema.BufferT()]
    codes: dict[tuple[str, bool], int] = {}
    subgraphs = [_subgraph(graph, buffers, codes) for graph in graphs]
    model = schema.ModelT()
    model.version, model.subgraphs, model.buffers = _SCHEMA_VERSION, subgraphs, buffers
    model.operatorCodes = [_operator_code(*key) for key in codes]
    model.signatureDefs = [_signature(key, i, graphs[i]) for key, i in (signatures or {}).items()]
    return pack(model)


def _record(table: str, **fields: Any) -> Any:
    record = getattr(schema, f"{table}T")()
    for name, value in fields.items():
        first, *rest = name.split("_")
        attribute = first + "".join(word.capitalize() for word in rest)
        if not hasattr(record, attribute):
            raise TypeError(f"{table} has no field {name}")
        setattr(record, attribute, value)
    return record


def _subgraph(graph: GraphWriter, buffers: list[Any], codes: dict[tuple[str, bool], int]) -> Any:
    tensors = graph.tensors
    indices: dict[TensorSpec | None, int] = {tensor: i for i, tensor in enumerate(tensors)}

    def listed(specs: Sequence[TensorSpec | None]) -> list[int]:
        return [indices.get(spec, -1) for spec in specs]

    operators = [
        _record(
            "Operator",
            opcode_index=codes.setdefault((op.name, op.custom_options is not None), len(codes)),
            inputs=listed(op.inputs),
            outputs=listed(op.outputs),
            intermediates=listed(op.intermediates),
            **_options(op),
        )
        for op in graph.operators
    ]
    return _record(
        "SubGraph",
        tensors=[_tensor(spec, f"tensor{i}", buffers) for i, spec in enumerate(tensors)],
        inputs=listed(graph.inputs),
        outputs=listed(graph.outputs),
        operators=operators,
    )


def _tensor(spec: TensorSpec, name: str, buffers: list[Any]) -> Any:
    tensor = _record(
        "Tensor",
        name=name,
        shape=list(spec.shape),
        shape_signature=None if spec.signature is None else list(spec.signature),
        type=getattr(schema.TensorType, spec.dtype.upper()),
        is_variable=spec.is_variable,
        sparsity=spec.sparsity,
    )
    if spec.scale is not None:
        scales = np.array(spec.scale, np.float32, ndmin=1)
        tensor.quantization = _record(
            "QuantizationParameters",
            scale=scales,
            zero_point=np.full(scales.shape, spec.zero_point, np.int64),
            quantized_dimension=spec.axis,
        )
    if spec.value is not None:
        tensor.buffer = len(buffers)
        buffers.append(_record("Buffer", data=stored_bytes(spec.value, spec.dtype)))
    return tensor


def _options(op: _Operator) -> dict[str, Any]:
    if op.custom_options is not None:
        return {"custom_options": list(op.custom_options)}
    table = _OPTIONS_TABLES.get(op.name.replace("_", ""))
    if table is None and not op.options:
        return {}
    if table is None:
        raise TypeError(f"{op.name} has no options")
    fields = {
        name: getattr(_OPTION_ENUMS.get(name, schema.TensorType), value.upper())
        if isinstance(value, str) and name not in ("container", "name", "shared_name")
        else value
        for name, value in op.options.items()
    }
    union = "" if hasattr(schema.BuiltinOptions, table) else "2"  # The first one is full.
    return {
        f"builtin_options{union}_type": getattr(getattr(schema, f"BuiltinOptions{union}"), table),
        f"builtin_options{union}": _record(table, **fields),
    }


def _operator_code(name: str, is_custom: bool) -> Any:
    builtins = schema.BuiltinOperator
    code = builtins.CUSTOM if is_custom else getattr(builtins, name)
    return _record(
        "OperatorCode",
        builtin_code=code,
        deprecated_builtin_code=min(code, builtins.PLACEHOLDER_FOR_GREATER_OP_CODES),
        custom_code=name if is_custom else None,
        version=_FIRST_VERSIONS.get(name, 1),
    )


def _signature(key: str, index: int, graph: GraphWriter) -> Any:
    tensors = graph.tensors

    def named(side: str, specs: list[TensorSpec]) -> list[Any]:
        return [
            _record("TensorMap", name=spec.key or f"{side}{i}", tensor_index=tensors.index(spec))
            for i, spec in enumerate(specs)
        ]

    return _record(
        "SignatureDef",
        signature_key=key,
        subgraph_index=index,
        inputs=named("input", graph.inputs),
        outputs=named("output", graph.outputs),
    )
