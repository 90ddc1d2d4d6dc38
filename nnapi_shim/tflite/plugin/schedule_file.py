"""The schedule file, which docs/scheduling.md specifies. Users keep these: version 1 must open."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from nnapi_shim._record import NamedTuple
from nnapi_shim.tflite.library.devices import Choice

FORMAT = "nnapi-shim schedule"
VERSION = 1
IN_PACKAGE = "metadata/schedule.json"
_MAX_BYTES = 64 << 20
_KINDS = {dict: "an object", list: "a list", str: "text", int: "a whole number"}

_T = TypeVar("_T")


class ScheduleError(Exception):
    """The message names the file and the cause."""


class Place(NamedTuple):
    """Of a node in a model."""

    subgraph: str  # Its digest.
    node: int


# For the digest of each subgraph, the choices by node index.
Schedule = Mapping[str, Mapping[int, Choice]]


def format_schedule(schedule: Schedule, ops: Mapping[Place, str], notes: object) -> bytes:
    """One node to a line. The ops' names and the notes are for people."""

    def subgraph(digest: str, choices: Mapping[int, Choice]) -> str:
        nodes = (
            json.dumps({"index": index, "op": ops[Place(digest, index)]} | choice._asdict())
            for index, choice in sorted(choices.items())
        )
        lines = ",".join(f"\n      {node}" for node in nodes)
        return f'\n    {{"digest": "{digest}", "nodes": [{lines}\n    ]}}'

    subgraphs = ",".join(subgraph(*entry) for entry in schedule.items())
    head = f'"format": "{FORMAT}",\n  "version": {VERSION},\n  "measured": {json.dumps(notes)}'
    return f'{{\n  {head},\n  "subgraphs": [{subgraphs}\n  ]\n}}\n'.encode()


def read_schedule(path: str) -> Schedule:
    try:
        with Path(path).open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ScheduleError(f"{path}: {error.strerror}") from None
    return parse_schedule(content, path)


def parse_schedule(content: bytes, title: str) -> Schedule:
    try:
        return _parse(_document(content))
    except ScheduleError as error:
        raise ScheduleError(f"{title} {error}") from None


def _document(content: bytes) -> dict[str, Any]:
    if content[4:8] == b"TFL3":
        raise ScheduleError("is a TFLite model, not a schedule")
    if not content.strip():
        raise ScheduleError("is empty")
    if len(content) > _MAX_BYTES:
        raise ScheduleError(f"is over the limit of {_MAX_BYTES} bytes")
    try:
        document = json.loads(content)  # Which knows UTF-8 and UTF-16, with or without a BOM.
    except (RecursionError, ValueError) as error:
        raise ScheduleError(f"is cut short, damaged or not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ScheduleError(f'is not a schedule: its "format" is not "{FORMAT}"')
    version = _field(document, "version", int, "it")
    if version > VERSION:
        raise ScheduleError(f"has version {version}, which needs a later release of nnapi-shim")
    if version < 1:
        raise ScheduleError(f"is damaged: there is no version {version}")
    return document


def _parse(document: dict[str, Any]) -> Schedule:
    schedule: dict[str, dict[int, Choice]] = {}
    for number, subgraph in enumerate(_field(document, "subgraphs", list, "it")):
        where = f"subgraph {number}"
        digest = _field(subgraph, "digest", str, where)
        if not re.fullmatch("[0-9a-f]{64}", digest) or digest in schedule:
            raise ScheduleError(f"is damaged: the digest of {where} is malformed or repeated")
        choices = schedule[digest] = {}
        for node in _field(subgraph, "nodes", list, where):
            index = _field(node, "index", int, f"a node of {where}")
            if index in choices:
                raise ScheduleError(f"is damaged: {where} lists node {index} twice")
            choices[index] = _choice(node, f"node {index} of {where}")
    return schedule


def _choice(node: dict[str, Any], where: str) -> Choice:
    algorithms = _field(node, "algorithms", dict, where) if "algorithms" in node else {}
    named = {decision: _field(algorithms, decision, str, where) for decision in algorithms}
    return Choice(_field(node, "device", str, where), named)


def _field(holder: object, key: str, kind: type[_T], where: str) -> _T:
    value = holder.get(key) if isinstance(holder, dict) else None
    if type(value) is not kind:
        raise ScheduleError(f"is damaged: {where} needs {json.dumps(key)} to be {_KINDS[kind]}")
    return value
