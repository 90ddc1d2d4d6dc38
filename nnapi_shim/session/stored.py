"""What a Session keeps in a compiled file, so that the next one neither reads nor builds the model.

A record's id covers every byte of the model, so this is not for formats that refer to other files.
"""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import Any, cast

import numpy as np

from nnapi_shim import _native
from nnapi_shim._enums import LogLevel
from nnapi_shim._ffi import ffi
from nnapi_shim._frontend import Graph, Ports, Shape, Signature, TensorInfo
from nnapi_shim.client import Compilation, OperandType
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.tflite.library.devices import CPU, GPU
from nnapi_shim.tflite.library.private import c_shape, own_library, plan_ahead
from nnapi_shim.tflite.library.target import Target
from nnapi_shim.tflite.model.refusals import Declined

# The signatures, and the model's own pairs.
Outline = tuple[Sequence[Signature], Mapping[str, str]]


class StoredModel:
    def __init__(self, store: _native.Store, file: ModelFile, target: Target) -> None:
        self._store, self._content, self._mapped = store, file.content, file.lasting_mapping
        self._has_restored = False
        self._is_on_gpu = target.device_name == GPU
        options = target.device_name, target.options.num_threads or _native.setting_threads()
        self._covered = _native.digest(file.content), _native.settings_digest(), options

    @classmethod
    def open(cls, file: ModelFile, target: Target, token: bytes) -> "StoredModel | None":
        is_plain = target.has_only_our_devices and target.device_name in ("", CPU, GPU)
        if not (target.cache_dir and is_plain and file.format != "onnx"):
            return None
        store = _native.Store.open(os.fsencode(target.cache_dir), _native.digest(token))
        return cls(store, file, target) if store else None

    def outline(self) -> Outline | None:
        if (record := self._find("outline")) is None:
            return None
        _native.log(LogLevel.INFO, "this model was compiled before")
        signatures = [
            Signature(name, *(tuple(map(_tensor_info, ends)) for ends in sides))
            for name, *sides in record["signatures"]
        ]
        return signatures, record["pairs"]

    def keep_outline(self, signatures: Sequence[Signature], pairs: Mapping[str, str]) -> None:
        self._add("outline", {"signatures": list(map(astuple, signatures)), "pairs": pairs})

    def compilation(
        self, signature: Signature, shapes: Sequence[Shape]
    ) -> tuple[Ports, Compilation] | None:
        """With the one plan for these shapes."""
        if (subject := self._subject(signature, shapes)) is None:
            return None
        if (record := self._find(subject)) is None:
            return None
        id, given = bytes.fromhex(record["plan"]), _c_shapes(record["sources"], shapes)
        if not (address := self._store.restore(id, given, self._content)):
            return None
        self._has_restored = True
        sides = ([OperandType(*fields) for fields in side] for side in record["ports"])
        compilation = Compilation._adopt(own_library(), address, *sides)
        compilation._kept.append(self._content)
        output_shapes = [None if each is None else tuple(each) for each in record["outputs"]]
        serves = record["serves"]
        return Ports(record["sources"], output_shapes, serves=lambda _: serves), compilation

    @property
    def is_spoilt(self) -> bool:
        """Whether the file has been overwritten under a compilation that it gave."""
        return self._has_restored and self._store.is_spoilt

    def keep_compilation(
        self, signature: Signature, shapes: Sequence[Shape], graph: Graph, compilation: Compilation
    ) -> None:
        """Unless the graph has variables, or no single plan for these shapes."""
        sources = [each for each in graph.sources if isinstance(each, int)]
        if graph.updates or len(sources) < len(graph.sources) or any(0 in x for x in shapes):
            return
        with suppress(Declined):  # The run will say why.
            plan_ahead(compilation, [shapes[each] or (1,) for each in sources])
        given = _c_shapes(sources, shapes)
        if id := self._store.add_plan(compilation.address, given, self._content):
            sides = compilation._input_types, compilation._output_types
            record = {
                "plan": id.hex(),
                "sources": sources,
                "ports": [list(map(astuple, side)) for side in sides],
                "outputs": graph.output_shapes,
                "serves": graph.serves(shapes),
            }
            self._add(self._subject(signature, shapes), record)

    def _subject(self, signature: Signature, shapes: Sequence[Shape]) -> object:
        """None if the GPU cannot be started, of which a compilation will tell."""
        try:
            return signature.name, list(shapes), self._is_on_gpu and _native.open_gpu()
        except RuntimeError:
            return None

    def _id(self, subject: object) -> bytes:
        return _native.digest(repr((self._covered, subject)).encode())

    def _find(self, subject: object) -> Any:
        record = self._store.find(self._id(subject))
        return record and json.loads(bytes(record))

    def _add(self, subject: object, record: object) -> None:
        if self._mapped is None or not self._mapped.has_changed():  # Since it was hashed.
            self._store.put(self._id(subject), json.dumps(record, default=_plain).encode())


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else cast(np.dtype[Any], value).str


def _tensor_info(fields: Sequence[Any]) -> TensorInfo:
    name, shape, dtype, scales, zero_points, axis = fields
    shape = None if shape is None else tuple(shape)
    return TensorInfo(name, shape, np.dtype(dtype), tuple(scales), tuple(zero_points), axis)


def _c_shapes(sources: Sequence[int], shapes: Sequence[Shape]) -> bytes:
    found = ffi.new("shim_shape[]", [c_shape(shapes[each] or (1,)) for each in sources])
    return bytes(ffi.buffer(found))
