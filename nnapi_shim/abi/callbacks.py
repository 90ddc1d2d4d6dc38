"""Turns methods into C callbacks, and their exceptions into result codes."""

from collections.abc import Callable
from functools import partial
from types import TracebackType
from typing import Any

from nnapi_shim._compiling import compiling, quietly
from nnapi_shim._enums import ResultCode
from nnapi_shim._ffi import ffi
from nnapi_shim._interruptions import is_interruption
from nnapi_shim._native import keep_interruption, with_deep_stack
from nnapi_shim.devices import DriverError
from nnapi_shim.graph import ExecutionError, ModelError

_NO_ERROR = int(ResultCode.NO_ERROR)
# A fault of the model that shows only once its inputs are known is the execution's failure.
_EXECUTING = ("plan", "run")
# These compute nothing. For the first two, silencing NumPy would cost more than the call. And a
# garbage collection can bring `forget` about in the middle of the host's own ContextVar.set, which
# Python up to 3.11 does not survive entering twice. NumPy 2's errstate is such a variable.
_STORING = ("add_operand", "set_value", "forget")
# How a method is called, if not as `compiling`. A run may last too long to pause the collector.
_CALLERS: dict[str, Any] = dict.fromkeys(_STORING, with_deep_stack) | {"run": quietly}


def callbacks_of(server: object, table: Any) -> dict[str, object]:
    """A callback for each member of the C table that `server` has a method for."""
    return {
        name: ffi.callback(
            field.type,
            partial(_call, _CALLERS.get(name, compiling), getattr(server, name)),
            error=ResultCode.OP_FAILED,
            onerror=partial(_refuse, table, name in _EXECUTING),
        )
        for name, field in ffi.typeof(table).item.fields
        if hasattr(server, name)
    }


def _call(caller: Callable[..., int | None], *method_and_arguments: Any) -> int:
    return caller(*method_and_arguments) or _NO_ERROR


def _refuse(
    table: Any, executing: bool, _type: object, error: BaseException, trace: TracebackType | None
) -> int:
    if is_interruption(error.with_traceback(trace)):
        keep_interruption(error)
        code, cause = ResultCode.OP_FAILED, "interrupted"
    else:
        code, cause = _explain(table, error, executing)
    table.refuse(cause.encode(errors="replace"))
    return code


def _explain(table: Any, error: BaseException, executing: bool) -> tuple[ResultCode, str]:
    match error:
        case ModelError() | ExecutionError():
            return ResultCode.OP_FAILED if executing else ResultCode.BAD_DATA, str(error)
        case DriverError():
            return error.code, str(error)
        case TimeoutError():
            return ResultCode.MISSED_DEADLINE_TRANSIENT, str(error)
        case MemoryError():
            return ResultCode.OUT_OF_MEMORY, "out of memory"
        case _ if table.blame_memory(ResultCode.OP_FAILED) == ResultCode.OUT_OF_MEMORY:
            return ResultCode.OUT_OF_MEMORY, f"out of memory: {error!r}"  # As an import fails.
        case _:
            return ResultCode.OP_FAILED, f"internal error: {error!r}"
