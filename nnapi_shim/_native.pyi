from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from numpy.typing import NDArray

_Result = TypeVar("_Result")
_Buffers = Sequence[NDArray[Any] | Blob | None]

class KernelError(Exception):
    """A kernel met a value that it cannot take, such as an index out of range."""

class Blob:
    """Zero-filled, aligned bytes that the plans using them keep alive."""

    def __init__(self, size: int, /) -> None: ...
    @staticmethod
    def borrow(bytes: NDArray[Any], /) -> Blob:
        """These very bytes, which must outlive the plans that read them."""

    @property
    def digest(self) -> bytes:
        """Taken only once, so the bytes must be final."""

    def __buffer__(self, flags: int, /) -> memoryview: ...

class Store:
    """A compiled file: see csrc/cache/store.h. Its key and its records' ids are digests."""

    @staticmethod
    def open(folder: bytes, key: bytes, /) -> Store | None: ...
    @property
    def is_spoilt(self) -> bool:
        """Whether the file was overwritten in place. What was found in it must not be read."""

    def find(self, id: bytes, /) -> Blob | None:
        """The latest record that is intact. It is mapped, and must not be written to."""

    def add(self, records: dict[bytes, Blob], /) -> None: ...
    def put(self, id: bytes, contents: bytes, /) -> None: ...
    def add_plan(self, compilation: int, shapes: bytes, model: memoryview, /) -> bytes | None:
        """As `shim_compilation_store`, of an address and `shim_shape`s. Returns the plan's id."""

    def restore(self, id: bytes, shapes: bytes, model: memoryview, /) -> int:
        """The address of a new compilation, which reads the model's bytes, or 0."""

class Workspaces:
    """A pool of arenas."""

class Plan:
    def __init__(self, image: bytes, constants: Sequence[Blob], /) -> None: ...
    @property
    def address(self) -> int:
        """Of the `shim_plan`, which C may retain."""

    @property
    def is_retained(self) -> bool: ...
    @property
    def is_spoilt(self) -> bool: ...
    def watch(self, store: Store, /) -> None:
        """Its constants lie there, so it is spoilt when the store is."""

    def run(
        self,
        workspaces: Workspaces,
        inputs: _Buffers,
        outputs: _Buffers,
        deadline_ns: int,
        loop_timeout_ns: int,
        /,
    ) -> None:
        """Runs without the GIL. Raises KernelError, TimeoutError or MemoryError."""

class Kernel:
    name: str
    isa: int
    params_size: int
    tile_rows: int
    tile_channels: int
    def __call__(
        self, params: bytes, args: _Buffers, bounds: tuple[int, int, int, int], /, threads: int = 1
    ) -> None:
        """Computes the rows `bounds[0]:bounds[1]` and the channels `bounds[2]:bounds[3]`."""

class ExitDelay:
    """Around a call into a library that an exit tears down: has the exit wait for it."""

    def __enter__(self) -> bool:
        """False if it is too late to make the call."""

    def __exit__(self, *_: object) -> None: ...

class ForkDelay:
    """Has other threads' forks wait, so that no child inherits a lock or half an import."""

    def __enter__(self) -> None: ...
    def __exit__(self, *_: object) -> None: ...

def digest(contents: bytes | memoryview | NDArray[Any], /) -> bytes:
    """16 bytes that tell contiguous contents apart. It is not cryptographic."""

def settings_digest() -> bytes:
    """Of the CPU and the environment's settings."""

def expect_destructors() -> bool:
    """Within an `ExitDelay`, before loading a library of C++. False if it is too late."""

def watch_exit() -> None:
    """Extends `ExitDelay` to the static C++ objects that have been made so far."""

def open_gpu() -> tuple[int, int, int, int, int, int]:
    """Starts CUDA and gives the fields of a `shim_gpu`. It and `Plan` raise GpuError."""

def with_deep_stack(function: Callable[..., _Result], /, *arguments: Any) -> _Result:
    """Calls the function, on a temporary stack if little of this thread's is left."""

def keep_interruption(error: BaseException, /) -> None:
    """In a callback: has the exception raised again once the C call around it is over."""

def find_kernel(name: str, isa: int, /) -> Kernel: ...
def all_kernels() -> list[Kernel]: ...
def detect_isa(limit: int, /) -> int: ...
def setting_isa() -> int: ...
def setting_threads() -> int: ...
def setting_lenient() -> bool: ...
def setting_drivers() -> bytes: ...
def setting_log() -> int: ...
def log(level: int, text: str, /) -> None: ...
