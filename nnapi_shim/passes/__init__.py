"""Rewrites of the canonical graph that suit every device. None changes a result."""

from nnapi_shim.graph import Graph
from nnapi_shim.graph.rewrite import remove_dead_nodes, run_passes
from nnapi_shim.passes.clamps import fuse_clips, hoist_clips
from nnapi_shim.passes.padding import fold_padding
from nnapi_shim.passes.rearrangements import merge_rearrangements
from nnapi_shim.passes.reshapes import merge_reshapes
from nnapi_shim.passes.shared_matrices import share_matrices
from nnapi_shim.primitives import Primitive

PASSES = (
    share_matrices,
    merge_rearrangements,
    merge_reshapes,
    remove_dead_nodes,
    hoist_clips,
    fuse_clips,
    fold_padding,
)


def optimize(graph: Graph[Primitive]) -> Graph[Primitive]:
    return run_passes(graph, PASSES)
