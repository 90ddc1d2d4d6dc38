"""The passes that only this device's kernels call for. docs/kernels.md says which change a bit."""

from nnapi_shim.devices.cpu.passes.convolutions import (
    fuse_concatenations,
    fuse_expansions,
    fuse_projections,
)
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
from nnapi_shim.passes.attention import raise_attention
from nnapi_shim.primitives import Primitive

PASSES = (
    raise_attention,
    fuse_softmax_scales,
    fold_uniform_channels,
    fuse_product_moves,
    merge_tables,
    fuse_elementwise,
    fuse_expansions,  # Before projections, since their results are the widest.
    fuse_projections,
    fuse_concatenations,
    view_slices,  # Last, since it depends on who reads a tensor.
)


def fuse(graph: Graph[Primitive]) -> Graph[Primitive]:
    return run_passes(graph, PASSES)
