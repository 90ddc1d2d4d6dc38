"""From NNAPI's operations to the canonical primitives: a module of rules for each family."""

from nnapi_shim.compiler.lowering.driver import declines, lower

__all__ = ["declines", "lower"]
