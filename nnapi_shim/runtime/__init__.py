"""Compilations, their caches of plans, and the executor for models that have no single plan."""

from nnapi_shim.runtime.compilation import Compilation
from nnapi_shim.runtime.plan import Limits, Plan

__all__ = ["Compilation", "Limits", "Plan"]
