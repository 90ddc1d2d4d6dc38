"""Compilations: the plans that each has made, and what runs a model that has no single plan."""

from nnapi_shim.runtime.compilation import Compilation
from nnapi_shim.runtime.plan import Limits, Plan

__all__ = ["Compilation", "Limits", "Plan"]
