"""Plans in a compiled file, for Compilation_setCaching.

The caller's token only picks the file. A plan's id there covers everything that it was made from,
and its record lists its outputs' shapes and the digests of its image and constants.
"""

import hashlib
import json
import os

import numpy as np

from nnapi_shim import _native
from nnapi_shim._cached import cached_property
from nnapi_shim.compiler.options import CacheEntry
from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.ops import Operator
from nnapi_shim.runtime.plan import Plan


class PlanCache:
    def __init__(self, entry: CacheEntry, graph: Graph[Operator], target: str) -> None:
        """`target` stands for all else that a plan depends on: the device and the options."""
        self._graph, self._target = graph, target
        self._store = _native.Store.open(os.fsencode(entry.directory), _native.digest(entry.token))

    def load(self, inputs: str) -> Plan | None:
        if self._store is None or (record := self._store.find(self._id(inputs))) is None:
            return None
        shapes, digests = json.loads(bytes(record))
        blobs = [blob for each in digests if (blob := self._store.find(bytes.fromhex(each)))]
        if len(blobs) < len(digests):
            return None
        outputs = zip(self._graph.outputs, shapes, strict=True)
        types = [t.type.with_shape(None if shape is None else tuple(shape)) for t, shape in outputs]
        plan = Plan(bytes(blobs[0]), blobs[1:], types)
        plan.native.watch(self._store)
        return plan

    def store(self, inputs: str, plan: Plan) -> None:
        if self._store is None:
            return
        blobs = [_blob(plan.image), *plan.constants]
        shapes = [output.dims for output in plan.output_types]
        record = json.dumps([shapes, [blob.digest.hex() for blob in blobs]]).encode()
        self._store.add({blob.digest: blob for blob in blobs} | {self._id(inputs): _blob(record)})

    def _id(self, inputs: str) -> bytes:
        covered = _native.settings_digest(), self._model, self._target, inputs
        return _native.digest(repr(covered).encode())

    @cached_property
    def _model(self) -> bytes:
        return _fingerprint(self._graph)


def _blob(contents: bytes) -> _native.Blob:
    blob = _native.Blob(len(contents))
    np.asarray(blob)[:] = np.frombuffer(contents, np.uint8)
    return blob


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
