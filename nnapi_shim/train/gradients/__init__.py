"""Reverse-mode differentiation of a canonical graph: a module of rules for each family."""

from nnapi_shim.train.gradients.backward import NoGradientError, backpropagate
from nnapi_shim.train.gradients.step import schedule_step

__all__ = ["NoGradientError", "backpropagate", "schedule_step"]
