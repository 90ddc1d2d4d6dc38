"""From NNAPI's operations to the canonical primitives: a module of rules for each family."""

from nnapi_shim._families import import_all
from nnapi_shim.compiler.lowering.driver import declines, lower

__all__ = ["declines", "lower"]

import_all(__name__)
