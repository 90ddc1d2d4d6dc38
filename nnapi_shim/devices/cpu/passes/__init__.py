"""The passes that only this device's kernels call for. docs/kernels.md says which change a bit."""

from nnapi_shim.devices.cpu.passes.convolutions import (
    fuse_concatenations,
    fuse_expansions,
    fuse_projections,
)
from nnapi_shim.devices.cpu.passes.few_rows import unpack_few_rows
from nnapi_shim.devices.cpu.passes.lone_pixels import find_lone_pixels
from nnapi_shim.devices.cpu.passes.products import (
    fuse_product_moves,
    fuse_softmax_scales,
)
from nnapi_shim.devices.cpu.passes.regions import fuse_elementwise
from nnapi_shim.devices.cpu.passes.tables import merge_tables
from nnapi_shim.devices.cpu.passes.uniform_channels import fold_uniform_channels
from nnapi_shim.devices.cpu.passes.views import view_slices
from nnapi_shim.graph import Graph
from nnapi_shim.graph.rewrite import run_passes
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul, has_weights


def raise_attention(graph: Graph[Primitive]) -> Graph[Primitive]:
    if all(has_weights(node) for node in graph.nodes if isinstance(node.op, MatMul)):
        return graph
    from nnapi_shim.passes import attention  # A CNN starts sooner without it.

    return attention.raise_attention(graph)


PASSES = (
    raise_attention,
    fuse_softmax_scales,
    fold_uniform_channels,
    fuse_product_moves,
    unpack_few_rows,
    find_lone_pixels,
    merge_tables,
    fuse_elementwise,
    fuse_expansions,  # Before projections, since their results are the widest.
    fuse_projections,
    fuse_concatenations,
    view_slices,  # Last, since it depends on who reads a tensor.
)


def fuse(graph: Graph[Primitive]) -> Graph[Primitive]:
    return run_passes(graph, PASSES)
