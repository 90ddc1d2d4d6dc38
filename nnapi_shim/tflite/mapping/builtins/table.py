"""The table from TFLite's ops to their mappings, and what mappings share."""

from collections.abc import Callable
from enum import IntEnum

from nnapi_shim._enums import FuseCode, OperationCode
from nnapi_shim._families import Registry
from nnapi_shim._record import NamedTuple
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Unsupported

Mapping = Callable[[Builder, Node], None]


class Entry(NamedTuple):
    """`limits` is for docs/builtins.md: the forms that the mapping declines, if any."""

    mapping: Mapping
    is_custom: bool = False
    limits: str = ""


TABLE: Registry[str, Entry] = Registry(
    "nnapi_shim.tflite.mapping.builtins",
    "convolution",
    "elementwise",
    "dense",
    "shapes",
    "pooling",
    "movement",
    "reduction",
    "slicing",
    "indexing",
    "recurrent",
)


def builtin(*names: str, custom: bool = False, limits: str = "") -> Callable[[Mapping], Mapping]:
    """Enters a function that emits the operations for a node, or raises Declined."""

    def enter(mapping: Mapping) -> Mapping:
        for name in names:
            TABLE.declare(name, Entry(mapping, custom, limits))
        return mapping

    return enter


def direct(name: str, *params: str, op: OperationCode | None = None, limits: str = "") -> None:
    """Enters a builtin that is one operation, by default of the same name.

    Its operands are the node's inputs and then these of its params.
    """
    code = OperationCode[name] if op is None else op

    @builtin(name, limits=limits)
    def mapping(builder: Builder, node: Node) -> None:
        scalars = [getattr(node.params, param) for param in params]
        builder.emit(code, [*node.operands, *scalars], node.outputs)


class Activation(IntEnum):
    """TFLite's fused activations. The first four have the numbers of NNAPI's FuseCode."""

    NONE = 0
    RELU = 1
    RELU_N1_TO_1 = 2
    RELU6 = 3
    TANH = 4
    SIGN_BIT = 5
    SIGMOID = 6


def fuse_code(node: Node) -> FuseCode:
    """The node's fused activation, for an op whose kernel in the host can only clamp."""
    activation = Activation(node.params.fused_activation_function)
    if activation > Activation.RELU6:
        raise Unsupported(
            f"it has a fused {activation.name}, which most of the host's kernels ignore"
        )
    return FuseCode(activation)
