"""The C structs in which the host keeps each builtin's options, by the schema's names.

The build derives a table for C from them, so this module imports nothing of the package.
"""

from functools import cache

_ACTIVATION = "fused_activation_function"
_ASYMMETRIC = "asymmetric_quantize_inputs:bool"
_CLIPS = f"{_ACTIVATION} cell_clip:float proj_clip:float"
_DILATION = "dilation_w_factor dilation_h_factor"
_WINDOW = "padding stride_w stride_h"

# Fields in order, each with its type unless it is an int. Two enums count from 1 here and from 0 in
# the schema: `padding`, which so is a PaddingCode, and MIRROR_PAD's `mode` (REFLECT, SYMMETRIC).
_LAYOUTS = {
    "ADD DIV L2_NORMALIZATION MUL SUB": _ACTIVATION,
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": f"{_WINDOW} filter_width filter_height {_ACTIVATION}",
    "BATCH_MATMUL": f"adj_x:bool adj_y:bool {_ASYMMETRIC}",
    "BIDIRECTIONAL_SEQUENCE_LSTM": f"{_CLIPS} merge_outputs:bool time_major:bool {_ASYMMETRIC}",
    "BIDIRECTIONAL_SEQUENCE_RNN": f"time_major:bool {_ACTIVATION} merge_outputs:bool {_ASYMMETRIC}",
    "CALL_ONCE": "init_subgraph_index",
    "CONCATENATION": f"axis {_ACTIVATION}",
    "CONV_2D": f"{_WINDOW} {_ACTIVATION} {_DILATION}",
    "CONV_3D CONV_3D_TRANSPOSE": f"{_WINDOW} stride_d {_DILATION} dilation_d_factor {_ACTIVATION}",
    "CUMSUM": "exclusive:bool reverse:bool",
    "DEPTHWISE_CONV_2D": f"{_WINDOW} depth_multiplier {_ACTIVATION} {_DILATION}",
    "DEPTH_TO_SPACE SPACE_TO_DEPTH": "block_size",
    # quantized_bias_type, which the bias itself tells us, lies in the gap before the pointer.
    "FULLY_CONNECTED": (
        f"{_ACTIVATION} weights_format keep_num_dims:bool {_ASYMMETRIC} quant_spec:bytes"
    ),
    "GATHER": "axis batch_dims",
    "GELU": "approximate:bool",
    "IF": "then_subgraph_index else_subgraph_index",
    "LEAKY_RELU": "alpha:float",
    "LOCAL_RESPONSE_NORMALIZATION": "radius bias:float alpha:float beta:float",
    "LSH_PROJECTION": "type",
    "LSTM": f"{_CLIPS} kernel_type {_ASYMMETRIC}",
    "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM": "keep_dims:bool",
    "MIRROR_PAD": "mode",
    "ONE_HOT": "axis",
    "PACK": "values_count axis",
    "RESHAPE": "new_shape:dims",
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": "align_corners:bool half_pixel_centers:bool",
    "REVERSE_SEQUENCE": "seq_dim batch_dim",
    "RNN": f"{_ACTIVATION} {_ASYMMETRIC}",
    "SOFTMAX": "beta:float",
    "SPARSE_TO_DENSE": "validate_indices:bool",
    "SPLIT SPLIT_V": "num_splits",
    "SQUEEZE": "squeeze_dims:dims",
    "STABLEHLO_CASE": "branch_subgraph_indices:branches",
    "STABLEHLO_COMPOSITE": (
        "name:text decomposition_subgraph_index version composite_attributes:bytes"
    ),
    "STABLEHLO_SCATTER": (
        "indices_are_sorted:bool update_window_dims:axes inserted_window_dims:axes"
        " scatter_dims_to_operand_dims:axes index_vector_dim:long unique_indices:bool"
        " update_computation_subgraph_index"
    ),
    "STRIDED_SLICE": "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset:bool",
    "SVDF": f"rank {_ACTIVATION} {_ASYMMETRIC}",
    "TRANSPOSE_CONV": f"{_WINDOW} {_ACTIVATION}",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (
        f"{_CLIPS} time_major:bool {_ASYMMETRIC} diagonal_recurrent_tensors:bool"
    ),
    "UNIDIRECTIONAL_SEQUENCE_RNN": f"time_major:bool {_ACTIVATION} {_ASYMMETRIC}",
    "UNPACK": "num axis",
    "VAR_HANDLE": "container:text shared_name:text",
    "WHILE": "cond_subgraph_index body_subgraph_index",
}
_LAYOUT_OF = {name: layout for names, layout in _LAYOUTS.items() for name in names.split()}

# Each type's members, in the codes of the struct module. Arrays and bytes end in their length.
MEMBERS = {
    "": "i",
    "bool": "?",
    "float": "f",
    "long": "q",
    "text": "P",
    "bytes": "Pi",
    "dims": "i" * 8 + "i",
    "axes": "q" * 8 + "i",
    "branches": "i" * 20 + "i",
}

# A host's struct has its last field if the host is of this release, or loads this version.
GROWN = {
    "FULLY_CONNECTED": ("LITERT_2_3", 15),
    "STRIDED_SLICE": ("TFLITE_2_14", 8),
    "TRANSPOSE_CONV": ("TFLITE_2_14", 4),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": ("TFLITE_2_14", 4),
}


@cache
def field_types(builtin: str) -> dict[str, str]:
    fields = (field.partition(":") for field in _LAYOUT_OF.get(builtin, "").split())
    return {name: kind for name, _, kind in fields}
