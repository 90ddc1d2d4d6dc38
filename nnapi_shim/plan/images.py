"""Lays out an image: a C struct, and after it the tables whose offsets it holds."""

from collections.abc import Mapping
from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim.plan.buffer_assignment import ALIGNMENT, aligned
from nnapi_shim.plan.steps import params


class Pool:
    """Byte strings laid end to end, each stored once."""

    def __init__(self, alignment: int) -> None:
        self.data = bytearray()
        self._alignment = alignment
        self._offsets: dict[bytes, int] = {}

    def offset(self, item: bytes) -> int:
        if item not in self._offsets:
            self._offsets[item] = len(self.data)
            self.data += item + bytes(-len(item) % self._alignment)
        return self._offsets[item]

    def string(self, text: str) -> int:
        return self.offset(text.encode() + b"\0")


def table(struct: str, rows: list[Any]) -> bytes:
    return bytes(ffi.buffer(ffi.new(f"{struct}[]", rows)))


def image(header: str, tables: Mapping[str, bytes], **fields: object) -> bytes:
    body = Pool(ALIGNMENT)
    start = aligned(ffi.sizeof(header))
    offsets = {name: start + body.offset(rows) for name, rows in tables.items()}
    return params(header, **fields, **offsets).ljust(start, b"\0") + body.data
