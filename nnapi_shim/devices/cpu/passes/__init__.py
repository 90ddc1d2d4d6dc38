"""The passes that only this device's kernels call for. docs/kernels.md says which change a bit."""

from nnapi_shim.devices.cpu.passes.attention import (
    fuse_attention,
    fuse_product_moves,
    fuse_softmax_scales,
)
from nnapi_shim.devices.cpu.passes.fusions import (
    find_swishes,
    fuse_activations,
    fuse_concatenations,
    fuse_expansions,
    fuse_projections,
    fuse_residuals,
    skip_residual_padding,
)
from nnapi_shim.devices.cpu.passes.tables import merge_tables
from nnapi_shim.devices.cpu.passes.uniform_channels import fold_uniform_channels
from nnapi_shim.devices.cpu.passes.views import view_slices
from nnapi_shim.graph import Graph
from nnapi_shim.graph.rewrite import run_passes
from nnapi_shim.primitives import Primitive

PASSES = (
    fuse_softmax_scales,
    fold_uniform_channels,
    fuse_product_moves,
    find_swishes,
    fuse_attention,
    fuse_activations,
    fuse_expansions,  # Before projections, since their results are the widest.
    fuse_projections,
    fuse_residuals,
    skip_residual_padding,
    fuse_activations,  # Again, for those that follow an addition.
    fuse_concatenations,
    merge_tables,
    view_slices,  # Last, since it depends on who reads a tensor.
)


def fuse(graph: Graph[Primitive]) -> Graph[Primitive]:
    return run_passes(graph, PASSES)
