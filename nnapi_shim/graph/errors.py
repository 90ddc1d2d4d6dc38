"""What can go wrong behind the C API. Only `abi` turns these into result codes.

Python's own MemoryError and TimeoutError (a deadline or the loop timeout) complete the set.
"""


class ModelError(Exception):
    """The model breaks a rule of NNAPI or passes one of our limits."""


class OperandError(ModelError):
    """An operand does not suit its operation. The message names both and gives the cause."""


class UnsupportedError(ModelError):
    """None of the devices can run an operation."""


class ExecutionError(Exception):
    """A value met while computing is invalid, such as an index out of range."""
