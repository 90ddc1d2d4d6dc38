"""How each TFLite op becomes NNAPI operations: a module for each family of ops."""

from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.mapping.builtins.table import TABLE, Entry
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Unsupported

__all__ = ["TABLE", "emit_node", "find_entry"]

_TAKE_BLOCKS = ("FULLY_CONNECTED", "EMBEDDING_LOOKUP")  # As their second input.
_TAKE_HANDLES = ("ASSIGN_VARIABLE", "IF", "READ_VARIABLE", "VAR_HANDLE", "WHILE")


def find_entry(node: Node) -> Entry:
    """Declines a node with no mapping, an unknown meaning, or a tensor that NNAPI cannot hold."""
    entry = TABLE.get(node.name)
    is_custom = node.custom_options is not None
    if is_custom and not (entry and entry.is_custom):
        raise Unsupported("this custom op has no NNAPI mapping")
    if node.name == "DELEGATE":
        raise Unsupported("another delegate has taken it")
    if entry is None:
        raise Unsupported("this builtin has no NNAPI mapping")
    if node.defect:
        raise Unsupported(node.defect)
    blockwise = node.optional(1) if node.name in _TAKE_BLOCKS else None
    for tensor in (*node.inputs, *node.outputs):
        if tensor.defect and not (tensor is blockwise and tensor.block_scales):
            raise Unsupported(f"tensor {tensor.index} {tensor.defect}")
        if tensor.is_handle and node.name not in _TAKE_HANDLES:
            raise Unsupported(f"tensor {tensor.index} has the type resource")
    return entry


def emit_node(builder: Builder, node: Node) -> None:
    if not node.is_folded:
        find_entry(node).mapping(builder, node)
