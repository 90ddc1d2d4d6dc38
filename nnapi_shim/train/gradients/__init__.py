"""Reverse-mode differentiation of a canonical graph: a module of rules for each family."""

from nnapi_shim.train.gradients.backward import NoGradientError, backpropagate
from nnapi_shim.train.gradients.order import order_for_memory

__all__ = ["NoGradientError", "backpropagate", "order_for_memory"]
