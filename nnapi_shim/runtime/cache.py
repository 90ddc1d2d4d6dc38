"""Plans on disk, for Compilation_setCaching.

An entry is a digest and then sized parts: the outputs' shapes as JSON, the plan's image, and its
constants. The digest covers the parts and everything that the plan was made from, so an entry that
is damaged, stale, or for another model or CPU simply does not match. Entries are disposable.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

import nnapi_shim
from nnapi_shim import _native
from nnapi_shim._cache_files import replace_file
from nnapi_shim._enums import LogLevel
from nnapi_shim.compiler.options import CacheEntry
from nnapi_shim.graph import Array, Graph, Tensor
from nnapi_shim.graph.constant import Stored
from nnapi_shim.ops import Operator
from nnapi_shim.plan.constants import aligned_copy
from nnapi_shim.runtime.plan import Plan

_DIGEST_SIZE = hashlib.sha256().digest_size
_SIZE_BYTES = 8  # A part begins with its size, these bytes included.
# A model has at most this many entries, however many kinds of input it meets.
_SLOTS = 16


class PlanCache:
    def __init__(self, entry: CacheEntry, graph: Graph[Operator], target: str) -> None:
        """`target` stands for all else that a plan depends on: the device and the options."""
        self._entry, self._graph, self._target = entry, graph, target

    def load(self, inputs: str) -> Plan | None:
        try:
            file = self._path(inputs).read_bytes()
            parts = _parts(np.frombuffer(file, np.uint8)[_DIGEST_SIZE:])
            digest = self._digest(inputs, parts)
        except (OSError, MemoryError):
            return None
        if file[:_DIGEST_SIZE] != digest:
            _native.log(LogLevel.INFO, f"{self._path(inputs)} does not match and is rebuilt")
            return None
        shapes, image, *constants = parts
        outputs = zip(self._graph.outputs, json.loads(shapes.array.tobytes()), strict=True)
        types = [tensor.type.with_shape(tuple(shape)) for tensor, shape in outputs]
        return Plan(image.array.tobytes(), list(map(aligned_copy, constants)), types)

    def store(self, inputs: str, plan: Plan) -> None:
        """Best effort: an unwritable folder, or a lack of descriptors or memory, is no error."""
        try:
            replace_file(self._path(inputs), self._pieces(inputs, plan))
        except (OSError, MemoryError) as error:
            _native.log(LogLevel.INFO, f"the compilation is not cached: {error}")

    def _pieces(self, inputs: str, plan: Plan) -> list[memoryview]:
        shapes = json.dumps([output.shape for output in plan.output_types]).encode()
        arrays = [np.frombuffer(text, np.uint8) for text in (shapes, plan.image)]
        arrays += map(np.asarray, plan.constants)
        pieces = [memoryview(self._digest(inputs, map(Tensor.of, arrays)))]
        for array in arrays:
            size = (_SIZE_BYTES + array.size).to_bytes(_SIZE_BYTES, "little")
            pieces += memoryview(size), array.data
        return pieces

    def _path(self, inputs: str) -> Path:
        slot = hashlib.sha256(f"{self._target} {inputs}".encode()).digest()[0] % _SLOTS
        return self._entry.directory / f"{self._entry.token.hex()}-{slot}.plan"

    def _digest(self, inputs: str, parts: Iterable[Tensor]) -> bytes:
        covered = _build(), self._model, self._target, inputs, [part.data_key for part in parts]
        return hashlib.sha256(repr(covered).encode()).digest()

    @cached_property
    def _model(self) -> bytes:
        return _fingerprint(self._graph)


def _parts(body: Array) -> list[Tensor]:
    """Empty if the sizes do not add up to the body's."""
    parts: list[Tensor] = []
    while body.size:
        end = int.from_bytes(body[:_SIZE_BYTES].tobytes(), "little")
        if not _SIZE_BYTES <= end <= body.size:
            return []
        part = body[_SIZE_BYTES:end]
        parts.append(replace(Tensor.of(part), data=Stored(part)))
        body = body[end:]
    return parts


@cache
def _build() -> bytes:
    """Changes whenever a file of the installed package does."""
    package = Path(nnapi_shim.__file__).parent
    files = sorted([nnapi_shim.library_path(), *package.rglob("*.py"), *package.rglob("*.cu*")])
    stamps = [(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    return hashlib.sha256(repr(stamps).encode()).digest()


def _fingerprint(graph: Graph[Operator]) -> bytes:
    """A digest of the whole model. The caller's token is not enough: callers reuse tokens."""
    digest = hashlib.sha256()
    numbers: dict[Tensor, int] = {}

    def number(tensor: Tensor) -> int:
        if tensor not in numbers:
            numbers[tensor] = len(numbers)
            inner = None if tensor.subgraph is None else _fingerprint(tensor.subgraph)
            digest.update(repr((tensor.key, tensor.omitted, inner)).encode())
        return numbers[tensor]

    ends = [list(map(number, tensors)) for tensors in (graph.inputs, graph.outputs)]
    nodes = [
        (
            n.op.code,
            n.op.extended,
            n.op.lenient,
            [*map(number, n.inputs)],
            [*map(number, n.outputs)],
        )
        for n in graph.nodes
    ]
    digest.update(repr((ends, nodes)).encode())
    return digest.digest()
