"""Flatbuffers whose schemas no package of ours has, read and written by the numbers of fields."""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from flatbuffers import number_types, table

DAMAGE = (LookupError, TypeError, ValueError, struct.error)  # What a damaged one raises.
_ALIGNMENT = 16


class Table(NamedTuple):
    """A table to read. A field that is left out is 0, empty or None."""

    content: Any
    position: int

    @staticmethod
    def root(content: bytes) -> "Table":
        return Table(content, *struct.unpack_from("<I", content))

    def numbers(self) -> list[int]:
        """Of the fields that are present."""
        vtable = self.position - struct.unpack_from("<i", self.content, self.position)[0]
        count = struct.unpack_from("<H", self.content, vtable)[0] // 2 - 2
        offsets = struct.unpack_from(f"<{count}H", self.content, vtable + 4)
        return [number for number, offset in enumerate(offsets) if offset]

    def scalar(self, number: int, kind: str = "Int8") -> Any:
        return self._raw.GetSlot(4 + 2 * number, 0, _flags(kind))

    def text(self, number: int) -> str:
        offset = self._offset(number)
        return str(self._raw.String(self.position + offset), "utf-8") if offset else ""

    def values(self, number: int, kind: str) -> tuple[Any, ...]:
        offset = self._offset(number)
        return (*self._raw.GetVectorAsNumpy(_flags(kind), offset).tolist(),) if offset else ()

    def child(self, number: int) -> "Table | None":
        offset = self._offset(number)
        return self._at(self.position + offset) if offset else None

    def children(self, number: int) -> "list[Table]":
        if not (offset := self._offset(number)):
            return []
        start, count = self._raw.Vector(offset), self._raw.VectorLen(offset)
        return [self._at(start + 4 * i) for i in range(count)]

    @property
    def _raw(self) -> Any:
        return table.Table(self.content, self.position)

    def _offset(self, number: int) -> int:
        return int(self._raw.Offset(4 + 2 * number))

    def _at(self, reference: int) -> "Table":
        return Table(self.content, self._raw.Indirect(reference))


class Scalar(NamedTuple):
    kind: str  # As the flatbuffers package names it: Int8, Float32.
    value: Any


class Fields(dict[int, Any]):
    """A table to write. A field is a Scalar, text, an array, a table, or a list of tables.

    It may also be anything that `Table.child` finds in the flatbuffer that is being changed.
    """

    @staticmethod
    def of(old: Table | None) -> "Fields":
        """Those of a table that has no scalars."""
        return Fields({n: old.child(n) for n in old.numbers()} if old else {})

    def Pack(self, builder: Any) -> int:  # noqa: N802  # As the generated classes call it.
        return _write(builder, self, 0)


def write_flatbuffer(root: Fields, identifier: bytes, old: bytes = b"") -> bytes:
    """`old` goes in whole, so the new tables can point to its parts without knowing their types."""
    builder = flatbuffers.Builder()
    builder.Prep(_ALIGNMENT, len(old))
    old_start = builder.CreateByteVector(old) - 4  # Offsets count from the end.
    builder.Finish(_write(builder, root, old_start), identifier)
    return bytes(builder.Output())


def _write(builder: Any, value: Any, old_start: int) -> int:
    if isinstance(value, Table):
        return old_start - value.position
    if isinstance(value, str):
        return int(builder.CreateString(value))
    if isinstance(value, np.ndarray):
        return int(builder.CreateNumpyVector(value))
    if isinstance(value, Mapping):
        return _write_table(builder, value, old_start)
    items = [_write(builder, item, old_start) for item in value]
    builder.StartVector(4, len(items), 4)
    for item in reversed(items):
        builder.PrependUOffsetTRelative(item)
    return int(builder.EndVector())


def _write_table(builder: Any, fields: Mapping[int, Any], old_start: int) -> int:
    scalars = {n: field for n, field in fields.items() if isinstance(field, Scalar)}
    offsets = {n: _write(builder, v, old_start) for n, v in fields.items() if n not in scalars}
    builder.StartObject(max(fields, default=-1) + 1)
    for number, offset in offsets.items():
        builder.PrependUOffsetTRelativeSlot(number, offset, 0)
    for number, (kind, value) in scalars.items():
        builder.PrependSlot(_flags(kind), number, value, 0)
    return int(builder.EndObject())


def _flags(kind: str) -> Any:
    return getattr(number_types, f"{kind}Flags")
