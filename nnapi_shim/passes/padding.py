"""Explicit padding, as converters from PyTorch emit it, becomes part of a window."""

from dataclasses import replace

import numpy as np

from nnapi_shim.graph import Graph, Node, Tensor
from nnapi_shim.graph.rewrite import fuse_pairs
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import Conv, DepthwiseConv
from nnapi_shim.primitives.image import Pool, Pooling
from nnapi_shim.primitives.movement import Pad


def fold_padding(graph: Graph[Primitive]) -> Graph[Primitive]:
    """Folds a Pad of rows and columns with zeros into the convolution or max pool that reads it."""
    if not graph.has(Pad):
        return graph
    producers = graph.producers()

    def is_never_negative(tensor: Tensor) -> bool:
        if tensor.type.is_quantized and tensor.type.zero_point == np.iinfo(tensor.dtype).min:
            return True
        clamp = producers[tensor].op.final_clamp() if tensor in producers else None
        return clamp is not None and clamp.low >= 0

    def fuse(pad: Node[Primitive], reader: Node[Primitive]) -> Node[Primitive] | None:
        op = reader.op
        if not isinstance(pad.op, Pad) or not isinstance(op, Conv | DepthwiseConv | Pool):
            return None
        (image, fill), before, after = pad.inputs, pad.op.before, pad.op.after
        if reader.inputs[0] is not pad.output or not fill.omitted or not image.size:
            return None
        if any(before[axis] or after[axis] for axis in (0, 3)):
            return None
        rows, columns = (
            window._replace(before=window.before + before[axis], after=window.after + after[axis])
            for axis, window in ((1, op.rows), (2, op.columns))
        )
        if isinstance(op, Pool):
            # A pool ignores padding, so every window needs a pixel that is at least zero.
            sees_a_pixel = all(max(w.before, w.after) < w.size for w in (rows, columns))
            if not (op.kind is Pooling.MAX and sees_a_pixel and is_never_negative(image)):
                return None
        padded = replace(op, rows=rows, columns=columns)
        return Node(padded, (image, *reader.inputs[1:]), reader.outputs)

    return fuse_pairs(graph, fuse)
