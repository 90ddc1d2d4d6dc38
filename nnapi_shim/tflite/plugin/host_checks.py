"""Shapes that our operations take, but that all of the host's kernels refuse.

They are checked when the host prepares a partition, as it would check them itself. To decline such
a node instead would lose the models whose files hold only placeholders for their sizes.
"""

import math
from collections.abc import Callable

from nnapi_shim._enums import PaddingCode
from nnapi_shim.tflite.mapping.reasons import NodesDeclined
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.plugin.partition import Partition


def _add_n(node: Node) -> str | None:
    return "its inputs differ in shape" if len({x.shape for x in node.inputs}) > 1 else None


def _select(node: Node) -> str | None:
    condition, a, b = (tensor.shape for tensor in node.inputs)
    is_one_element = all(math.prod(shape) == 1 for shape in (condition, a, b))
    fits = is_one_element or (a == b and condition in (a, a[:1], ()))
    return None if fits else "it does not broadcast, unlike SELECT_V2"


def _convolution(node: Node) -> str | None:
    """The host's size rounds towards 0, so an image that is a little too small gives nothing."""
    p, (image, taps, *_) = node.params, node.inputs
    steps = (p.stride_h, p.dilation_h_factor), (p.stride_w, p.dilation_w_factor)
    sizes = [
        math.trunc((size - (count - 1) * dilation - 1 + stride) / stride)
        for size, count, (stride, dilation) in zip(
            image.shape[1:3], taps.shape[1:3], steps, strict=True
        )
    ]
    is_negative = p.padding == PaddingCode.VALID and min(sizes) < 0 and all((*sizes, *image.shape))
    return "its input is far smaller than its filter" if is_negative else None


_CHECKS: dict[str, Callable[[Node], str | None]] = {
    "ADD_N": _add_n,
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _convolution,
    "SELECT": _select,
}


def check_shapes(partition: Partition) -> None:
    for node in partition.nodes:
        can_check = node.name in _CHECKS and None not in map(partition.shape_of, node.inputs)
        if can_check and (reason := _CHECKS[node.name](node)):
            raise NodesDeclined({node: reason})
