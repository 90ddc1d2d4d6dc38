"""Rewrites of the canonical graph that suit every device.

Only making a Norm, and reducing an image in its other layout, change a bit.
"""

from nnapi_shim.graph import Graph
from nnapi_shim.graph.rewrite import remove_dead_nodes, run_passes
from nnapi_shim.passes.clamps import fuse_clips
from nnapi_shim.passes.composites import expand_composites
from nnapi_shim.passes.left_operands import transpose_left_operands
from nnapi_shim.passes.norms import raise_norms
from nnapi_shim.passes.padding import fold_padding
from nnapi_shim.passes.reshapes import merge_reshapes
from nnapi_shim.passes.shared_matrices import share_matrices
from nnapi_shim.passes.strided_copies import make_strided_copies
from nnapi_shim.passes.transposes import sink_transposes
from nnapi_shim.primitives import Primitive

PASSES = (
    expand_composites,
    sink_transposes,
    transpose_left_operands,
    share_matrices,
    make_strided_copies,  # After every pass that reads the axes of a Move.
    merge_reshapes,
    remove_dead_nodes,
    fuse_clips,
    fold_padding,
    raise_norms,
)


def optimize(graph: Graph[Primitive]) -> Graph[Primitive]:
    return run_passes(graph, PASSES)
