"""What the caller chooses for a compilation."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from nnapi_shim import _native
from nnapi_shim._record import NamedTuple, Record
from nnapi_shim.graph import Shape


class CacheEntry(NamedTuple):
    directory: Path
    token: bytes


class Placement(NamedTuple):
    """What a schedule says of each operation, by its number."""

    devices: Mapping[int, str] = {}
    algorithms: Mapping[int, Mapping[str, str]] = {}
    # Whether the graph is all that its user runs. Then no size is too small for an accelerator.
    is_whole: bool = True


class Options(Record):
    threads: int = field(default_factory=_native.setting_threads)
    relaxed: bool = False  # Whether float32 may be computed as float16.
    cache: CacheEntry | None = None
    may_fall_back: bool = False  # Whether our devices take over from a driver that fails.
    placement: Placement = field(default_factory=Placement)
    flushes_denormals: bool = False  # Whether the CPU takes them for zero, which is faster.
    # For each input, the sizes that are expected not to change, and UNKNOWN for the others.
    usual_shapes: tuple[Shape, ...] = ()
