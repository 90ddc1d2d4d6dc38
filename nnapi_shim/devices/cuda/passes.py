"""The GPU's own passes, in their order."""

from functools import partial

from nnapi_shim.devices.cuda.attention import raise_attention
from nnapi_shim.devices.cuda.cache_updates import fuse_cache_updates
from nnapi_shim.devices.cuda.convolution import pad_thin_images
from nnapi_shim.devices.cuda.dense.norms import join_stored_norms
from nnapi_shim.devices.cuda.dense.passes import gather_dense_layers
from nnapi_shim.devices.cuda.dense.widening import widen_weights
from nnapi_shim.devices.cuda.dynamic_range import quantize_activations
from nnapi_shim.devices.cuda.fusion import fuse_elementwise
from nnapi_shim.devices.cuda.halves import narrow_operands
from nnapi_shim.devices.cuda.indexing import fold_positions
from nnapi_shim.devices.cuda.maps import batch_maps
from nnapi_shim.devices.cuda.movement import split_concatenations
from nnapi_shim.devices.cuda.reduction import split_long_reductions
from nnapi_shim.devices.cuda.siblings import join_projections
from nnapi_shim.devices.cuda.target import GpuTarget
from nnapi_shim.graph import Graph
from nnapi_shim.graph.rewrite import Pass, run_passes
from nnapi_shim.passes.duplicates import merge_duplicates
from nnapi_shim.passes.shared_norms import share_norms
from nnapi_shim.primitives import Primitive


def rewritten(graph: Graph[Primitive], target: GpuTarget) -> Graph[Primitive]:
    passes: list[Pass[Primitive]] = [
        merge_duplicates,
        fold_positions,
        share_norms,
        partial(gather_dense_layers, target=target),
        quantize_activations,
        widen_weights,
        join_projections,
        partial(raise_attention, target=target),
        split_long_reductions,
        pad_thin_images,
        partial(narrow_operands, target=target),
        split_concatenations,
        fuse_elementwise,  # Late, since it hides the patterns that the others look for.
        join_stored_norms,
        batch_maps,
        fuse_cache_updates,
    ]
    return run_passes(graph, passes)
