"""The passes that only this device's kernels make possible."""

from nnapi_shim._enums import Isa
from nnapi_shim.graph import Graph
from nnapi_shim.graph.canonical import Primitive


def fuse(graph: Graph[Primitive], isa: Isa) -> Graph[Primitive]:
    return graph
