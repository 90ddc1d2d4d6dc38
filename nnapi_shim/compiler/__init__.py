"""From a source graph to a canonical one on its devices: specialise, lower and place."""

from nnapi_shim.compiler.options import CacheEntry, Options, Placement
from nnapi_shim.compiler.queries import ShapeInference, supported

__all__ = ["CacheEntry", "Options", "Placement", "ShapeInference", "supported"]
