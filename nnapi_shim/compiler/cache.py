"""Plans on disk, for Compilation_setCaching.

An entry is a digest, a JSON description, and then the plan's image and constants. The digest covers
the rest of the file and everything that the plan was made from, so an entry that is damaged, stale,
or for another model or CPU simply does not match. Entries are disposable.
"""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import numpy as np

import nnapi_shim
from nnapi_shim import _native
from nnapi_shim._enums import LogLevel
from nnapi_shim.compiler.options import CacheEntry
from nnapi_shim.compiler.plan import Plan
from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.ops import Operator

_DIGEST_SIZE = hashlib.sha256().digest_size
# A model has at most this many entries, however many kinds of input it meets.
_SLOTS = 16


class PlanCache:
    def __init__(self, entry: CacheEntry, graph: Graph[Operator], target: str) -> None:
        """`target` stands for all else that a plan depends on: the device and the options."""
        self._entry, self._graph, self._target = entry, graph, target

    def load(self, inputs: str) -> Plan | None:
        try:
            content = memoryview(self._path(inputs).read_bytes())
        except OSError:
            return None
        body = content[_DIGEST_SIZE:]
        if content[:_DIGEST_SIZE] != self._digest(inputs, [body]):
            _native.log(LogLevel.INFO, f"{self._path(inputs)} does not match and is rebuilt")
            return None
        position = 8 + int.from_bytes(body[:8], "little")
        description = json.loads(bytes(body[8:position]))
        image, *constants = blobs = [_native.Blob(size) for size in description["sizes"]]
        for blob, size in zip(blobs, description["sizes"], strict=True):
            np.asarray(blob)[:] = np.frombuffer(body, np.uint8, size, position)
            position += size
        outputs = zip(self._graph.outputs, description["output_shapes"], strict=True)
        types = [tensor.type.with_shape(tuple(shape)) for tensor, shape in outputs]
        return Plan(bytes(image), constants, types)

    def store(self, inputs: str, plan: Plan) -> None:
        """Replaces the entry in one step. A folder that cannot be written to is no error."""
        arrays = [memoryview(plan.image), *(np.asarray(blob).data for blob in plan.constants)]
        shapes = [output.shape for output in plan.output_types]
        text = json.dumps({"sizes": list(map(len, arrays)), "output_shapes": shapes}).encode()
        body = [memoryview(len(text).to_bytes(8, "little") + text), *arrays]
        draft = None
        try:
            handle, draft = tempfile.mkstemp(".tmp", dir=self._entry.directory)
            with os.fdopen(handle, "wb") as file:
                file.writelines([self._digest(inputs, body), *body])
            Path(draft).replace(self._path(inputs))
        except OSError as error:
            _native.log(LogLevel.INFO, f"the compilation is not cached: {error}")
            if draft is not None:
                with suppress(OSError):
                    Path(draft).unlink()

    def _path(self, inputs: str) -> Path:
        slot = hashlib.sha256(f"{self._target} {inputs}".encode()).digest()[0] % _SLOTS
        return self._entry.directory / f"{self._entry.token.hex()}-{slot}.plan"

    def _digest(self, inputs: str, body: list[memoryview]) -> bytes:
        digest = hashlib.sha256(repr((_build(), self._model, self._target, inputs)).encode())
        for part in body:
            digest.update(part)
        return digest.digest()

    @cached_property
    def _model(self) -> bytes:
        return _fingerprint(self._graph)


@cache
def _build() -> bytes:
    """Changes whenever a file of the installed package does."""
    package = Path(nnapi_shim.__file__).parent
    files = sorted([nnapi_shim.library_path(), *package.rglob("*.py")])
    stamps = [(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    return hashlib.sha256(repr(stamps).encode()).digest()


def _fingerprint(graph: Graph[Operator]) -> bytes:
    """A digest of the whole model. A token is the caller's promise, and callers reuse them."""
    digest = hashlib.sha256()
    numbers: dict[Tensor, int] = {}

    def number(tensor: Tensor) -> int:
        if tensor not in numbers:
            numbers[tensor] = len(numbers)
            inner = None if tensor.subgraph is None else _fingerprint(tensor.subgraph)
            digest.update(repr((tensor.type, tensor.omitted, tensor.value is None, inner)).encode())
            if tensor.value is not None:
                digest.update(np.ascontiguousarray(tensor.value).reshape(-1).view(np.uint8).data)
        return numbers[tensor]

    ends = [list(map(number, tensors)) for tensors in (graph.inputs, graph.outputs)]
    nodes = [
        (n.op.code, n.op.wide, n.op.lenient, [*map(number, n.inputs)], [*map(number, n.outputs)])
        for n in graph.nodes
    ]
    digest.update(repr((ends, nodes)).encode())
    return digest.digest()
