"""A package's MANIFEST. Its fields count, not its version, which ONE's own tools get wrong."""

import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from nnapi_shim.session.formats import FORMAT_NAMES

MANIFEST = "metadata/MANIFEST"
_FILE_NAME = re.compile(r"[^\0\ud800-\udfff]+")  # JSON can spell half a character.
_WIRING_FIELDS = ("pkg-inputs", "pkg-outputs", "model-connect")


class ManifestError(Exception):
    """The message says what is wrong, but not in which file."""


class Port(NamedTuple):
    """One of a model's inputs, or one of its outputs."""

    model: int
    position: int

    def __str__(self) -> str:
        return f'"{self.model}:0:{self.position}"'


@dataclass(frozen=True)
class Wiring:
    inputs: list[Port]
    outputs: list[Port]
    edges: list[tuple[Port, Port]]  # From an output to an input.


@dataclass(frozen=True)
class Manifest:
    models: list[str]
    wiring: Wiring | None  # None if there is just one model.


def parse_manifest(content: bytes) -> Manifest:
    try:
        fields = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ManifestError(f"not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise ManifestError("not a JSON object")
    models = _list(fields, "models", str)
    if not models or not all(_FILE_NAME.fullmatch(name) for name in models):
        raise ManifestError('"models" must name at least one file')
    types = _list(fields, "model-types", str)
    if types and len(types) != len(models):
        raise ManifestError(f'"models" has {len(models)} entries, but "model-types" {len(types)}')
    for name, kind in zip(models, types, strict=False):
        if kind not in FORMAT_NAMES:
            known = ", ".join(FORMAT_NAMES)
            raise ManifestError(f'{name} is a "{kind}" model; those that can be run are {known}')
    # Without wiring the first model is the package's default, and the others are never run.
    if len(models) == 1 or not any(fields.get(field) for field in _WIRING_FIELDS):
        return Manifest(models[:1], None)
    return Manifest(models, _wiring(fields, len(models)))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            raise ManifestError(f'"{key}" is given twice')
    return fields


def _list(fields: dict[str, Any], key: str, kind: type) -> list[Any]:
    items = fields.get(key, [])
    if not isinstance(items, list) or not all(isinstance(item, kind) for item in items):
        raise ManifestError(f'"{key}" must be a list of {"strings" if kind is str else "objects"}')
    return items


def _wiring(fields: dict[str, Any], count: int) -> Wiring:
    def ports(owner: dict[str, Any], key: str) -> list[Port]:
        return [_port(text, key, count) for text in _list(owner, key, str)]

    edges = [
        (_port(edge.get("from"), "from", count), target)
        for edge in _list(fields, "model-connect", dict)
        for target in ports(edge, "to")
    ]
    wiring = Wiring(ports(fields, "pkg-inputs"), ports(fields, "pkg-outputs"), edges)
    if not wiring.outputs:
        raise ManifestError('a package of several models needs "pkg-outputs"')
    return wiring


def _port(text: object, key: str, count: int) -> Port:
    entry = f'{json.dumps(text, ensure_ascii=False)} in "{key}"'
    found = re.fullmatch(":".join([r"\s*(\d{1,9})\s*"] * 3), str(text))
    if not found:
        raise ManifestError(f'{entry} is not of the form "model:subgraph:position"')
    model, subgraph, position = map(int, found.groups())
    if model >= count:
        raise ManifestError(f"{entry} names model {model}, but the models are 0 to {count - 1}")
    if subgraph:
        raise ManifestError(f"{entry} names subgraph {subgraph}; only subgraph 0 can be wired")
    return Port(model, position)
