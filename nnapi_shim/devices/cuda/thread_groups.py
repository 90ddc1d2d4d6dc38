"""Sizes the groups of `kernels/thread_group.cuh`: threads that share the terms of one result."""

from nnapi_shim.devices.cuda.emitter import Emitter
from nnapi_shim.devices.cuda.source import Defines
from nnapi_shim.devices.emitting import Args
from nnapi_shim.numerics.rounding import ceil_div

WARP = 32
_MIN_THREADS, _MAX_THREADS = 128, 1024  # Of a block.
_THREADS_PER_MULTIPROCESSOR = 1024  # Enough to hide the latency of memory.
# The terms of one thread. Fewer are fetched at once anyway, and more would add up inaccurately.
_MIN_TERMS, _MAX_TERMS = 4, 256
MAX_COLUMNS = 8  # Of floats, that is a whole sector of memory.


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def launch_groups(
    emit: Emitter,
    kernel: str,
    defines: Defines,
    args: Args,
    count: int,
    length: int,
    inner: int = 1,
) -> None:
    """Runs a group for each of COUNT items with LENGTH terms, which lie INNER elements apart."""
    columns = min(power_of_two(inner), MAX_COLUMNS)
    to_fill = emit.gpu.multiprocessors * _THREADS_PER_MULTIPROCESSOR // count
    wanted = max(to_fill, WARP // columns if inner < MAX_COLUMNS else 1, length // _MAX_TERMS)
    members = power_of_two(min(wanted, ceil_div(length, _MIN_TERMS), _MAX_THREADS // columns))
    threads = max(members * columns, _MIN_THREADS)
    sizes = {"COUNT": count, "LENGTH": length, "INNER": inner}
    shape = {"MEMBERS": members, "COLUMNS": columns}
    emit.launch(
        kernel, {**sizes, **shape, **defines}, args, ceil_div(count * members, threads), threads
    )
