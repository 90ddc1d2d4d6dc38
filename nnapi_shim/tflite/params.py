"""The C structs in which the host keeps each builtin's options.

They are declared as tflite-runtime 2.14 has them. Later hosts only add fields at the end.
"""

import struct
from functools import cache
from itertools import islice
from types import SimpleNamespace
from typing import Any

from nnapi_shim._ffi import ffi

_CLIPS = "activation cell_clip:f proj_clip:f"
_ASYMMETRIC = "asymmetric_quantize_inputs:?"

# Fields in order, each with its code in the struct module unless it is an int. An array is followed
# by its length in use. `padding` is a PaddingCode, `activation` an Activation, and MIRROR_PAD's
# `mode` is 1 for REFLECT and 2 for SYMMETRIC.
_LAYOUTS = {
    "ADD SUB": "activation pot_scale_int16:?",
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": (
        "padding stride_w stride_h filter_w filter_h activation"
    ),
    "BATCH_MATMUL": f"adj_x:? adj_y:? {_ASYMMETRIC}",
    "BIDIRECTIONAL_SEQUENCE_LSTM": f"{_CLIPS} merge_outputs:? time_major:? {_ASYMMETRIC}",
    "BIDIRECTIONAL_SEQUENCE_RNN": f"time_major:? activation merge_outputs:? {_ASYMMETRIC}",
    "CONCATENATION": "axis activation",
    "CONV_2D": "padding stride_w stride_h activation dilation_w dilation_h",
    "CONV_3D CONV_3D_TRANSPOSE": (
        "padding stride_w stride_h stride_d dilation_w dilation_h dilation_d activation"
    ),
    "CUMSUM": "exclusive:? reverse:?",
    "DEPTHWISE_CONV_2D": "padding stride_w stride_h multiplier activation dilation_w dilation_h",
    "DEPTH_TO_SPACE SPACE_TO_DEPTH": "block_size",
    "DIV L2_NORMALIZATION MUL": "activation",
    "FULLY_CONNECTED": f"activation weights_format keep_num_dims:? {_ASYMMETRIC}",
    "GATHER": "axis batch_dims",
    "GELU": "approximate:?",
    "LEAKY_RELU": "alpha:f",
    "LOCAL_RESPONSE_NORMALIZATION": "radius bias:f alpha:f beta:f",
    "LSH_PROJECTION": "type",
    "LSTM": f"{_CLIPS} kernel_type {_ASYMMETRIC}",
    "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM": "keep_dims:?",
    "MIRROR_PAD": "mode",
    "ONE_HOT": "axis",
    "PACK UNPACK": "count axis",
    "RESHAPE": "shape:8i shape_length",
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": "align_corners:? half_pixel_centers:?",
    "REVERSE_SEQUENCE": "seq_dim batch_dim",
    "RNN": f"activation {_ASYMMETRIC}",
    "SOFTMAX": "beta:f",
    "SPARSE_TO_DENSE": "validate_indices:?",
    "SPLIT SPLIT_V": "num_splits",
    "SQUEEZE": "axes:8i axes_length",
    "STRIDED_SLICE": "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset:?",
    "SVDF": f"rank activation {_ASYMMETRIC}",
    "TRANSPOSE_CONV": "padding stride_w stride_h activation",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": f"{_CLIPS} time_major:? {_ASYMMETRIC} diagonal:?",
    "UNIDIRECTIONAL_SEQUENCE_RNN": f"time_major:? activation {_ASYMMETRIC}",
}
_LAYOUT_OF = {name: layout for names, layout in _LAYOUTS.items() for name in names.split()}


@cache
def _compile(layout: str) -> tuple[struct.Struct, dict[str, int]]:
    """The reader, and each field's number of elements: 0 unless it is an array."""
    codes = {name: code or "i" for name, _, code in (f.partition(":") for f in layout.split())}
    lengths = {name: int(code[:-1] or 0) for name, code in codes.items()}
    return struct.Struct("".join(codes.values())), lengths


def field_names(builtin: str) -> list[str]:
    return list(_compile(_LAYOUT_OF.get(builtin, ""))[1])


def read_params(builtin: str, address: Any) -> SimpleNamespace:
    """The fields by name. A node without options reads as zeros."""
    if builtin not in _LAYOUT_OF:
        return SimpleNamespace()
    reader, lengths = _compile(_LAYOUT_OF[builtin])
    values = iter(
        reader.unpack(ffi.buffer(address, reader.size) if address else bytes(reader.size))
    )
    fields = {name: tuple(islice(values, n)) if n else next(values) for name, n in lengths.items()}
    return SimpleNamespace(**fields)
