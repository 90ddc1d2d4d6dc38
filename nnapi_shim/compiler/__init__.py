"""From a source graph to plans: specialise, lower, optimise, schedule, lay out memory, encode."""

from nnapi_shim.compiler.compilation import Compilation
from nnapi_shim.compiler.options import CacheEntry, Limits, Options, Placement
from nnapi_shim.compiler.partition import UnsupportedError
from nnapi_shim.compiler.plan import Plan
from nnapi_shim.compiler.queries import output_shapes, supported

__all__ = [
    "CacheEntry",
    "Compilation",
    "Limits",
    "Options",
    "Placement",
    "Plan",
    "UnsupportedError",
    "output_shapes",
    "supported",
]
