"""A conformance case, and the files that store them (see docs/conformance.md)."""

from __future__ import annotations

import base64
import json
import lzma
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from enum import Enum
from graphlib import CycleError, TopologicalSorter
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from nnapi_shim._dtypes import Array as Array
from nnapi_shim.client import FeatureLevelCode, OperandCode, OperandType, OperationCode

FORMAT = 2  # It adds `slack` and `exact` to format 1, which is still read.
SUFFIX = ".json.xz"
RANDOM_GRAPH = "random."  # How the name of one begins.
# AOSP's names for the feature levels, which are also those of its folders of cases.
_VERSIONS = ("V1_0", "V1_1", "V1_2", "V1_3", "AIDL_V1", "AIDL_V2", "AIDL_V3", "AIDL_V4")
LEVELS = {name: FeatureLevelCode[f"LEVEL_{n}"] for n, name in enumerate(_VERSIONS, start=1)}


class CaseFileError(Exception):
    """Cases cannot be read. The message names the file and the cause."""


class Lifetime(Enum):
    INPUT = "input"
    OUTPUT = "output"
    TEMPORARY = "temporary"
    CONSTANT = "constant"
    CONSTANT_MEMORY = "constant_memory"
    OMITTED = "omitted"
    SUBGRAPH = "subgraph"


@dataclass(frozen=True, slots=True)
class Operand:
    name: str
    type: OperandType
    lifetime: Lifetime
    data: bytes = b""  # The value of a constant, an input (none: omitted) or an expected output.
    subgraph: int = 0  # An index into Case.referenced.
    ignored: bool = False  # An output that is not judged.
    exact: bool = False  # An output that gets no tolerance.
    slack: bytes = b""  # A float32 for each element of an output, added to its tolerance.

    @property
    def array(self) -> Array:
        return np.frombuffer(self.data, self.type.dtype).reshape(self.type.shape)


@dataclass(frozen=True, slots=True)
class Operation:
    code: OperationCode
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Graph:
    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    main: Graph
    referenced: tuple[Graph, ...] = ()
    relaxed: bool = False
    expect_failure: bool = False
    multinomial_tolerance: float = 0.0
    feature_level: int = FeatureLevelCode.LEVEL_1

    @property
    def inputs(self) -> list[Operand]:
        return [self.main.operands[index] for index in self.main.inputs]

    @property
    def outputs(self) -> list[Operand]:
        return [self.main.operands[index] for index in self.main.outputs]

    @property
    def operands(self) -> Iterator[Operand]:
        for graph in (self.main, *self.referenced):
            yield from graph.operands

    @property
    def operation_codes(self) -> set[OperationCode]:
        graphs = (self.main, *self.referenced)
        return {operation.code for graph in graphs for operation in graph.operations}

    @property
    def subject(self) -> OperationCode:
        """The operation under test. Those before it only prepare its inputs."""
        return self.main.operations[-1].code

    @property
    def subject_type(self) -> OperandCode:
        """What that operation computes on. Integers and flags count only if it has nothing else."""
        operation = self.main.operations[-1]
        operands = [self.main.operands[i] for i in operation.inputs + operation.outputs]
        codes = [OperandCode(operand.type.code) for operand in operands]
        plain = (OperandCode.TENSOR_INT32, OperandCode.TENSOR_BOOL8)
        return min(codes, key=lambda code: (not code.name.startswith("TENSOR"), code in plain))

    @property
    def is_endless(self) -> bool:
        """Whether the expected failure is the loop timeout. As in CTS, the name says so."""
        return self.expect_failure and "infinite_loop" in self.name


def level_of_folder(name: str) -> FeatureLevelCode:
    """The level of a case that states none. Outside AOSP's folders it is tried on every library."""
    return LEVELS.get(name.removesuffix("_cts_only"), FeatureLevelCode.LEVEL_1)


def read_cases(path: Path) -> list[Case]:
    """The cases of one file, or of every case file under a folder."""
    if not path.exists():
        raise CaseFileError(f"{path} does not exist")
    files = sorted(path.rglob(f"*{SUFFIX}")) if path.is_dir() else [path]
    if not files:
        raise CaseFileError(f"{path} holds no *{SUFFIX} case files")
    return [case for file in files for case in _read_file(file)]


def _read_file(path: Path) -> list[Case]:
    try:
        spec = json.loads(lzma.decompress(path.read_bytes()))
        if spec["format"] not in range(1, FORMAT + 1):
            raise ValueError(f"it has format {spec['format']!r}, and the latest known is {FORMAT}")
        blobs = [base64.b64decode(blob, validate=True) for blob in spec["blobs"]]
        level = level_of_folder(str(spec.get("version")))
        return [_case(entry, blobs, level) for entry in spec["cases"]]
    except KeyError as error:
        raise CaseFileError(f"{path} is not a valid case file: it lacks {error}") from error
    except MemoryError:
        raise CaseFileError(f"{path} needs more memory than there is") from None
    except (
        lzma.LZMAError,
        ValueError,
        TypeError,
        IndexError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise CaseFileError(f"{path} is not a valid case file: {error}") from error


def _case(entry: dict[str, Any], blobs: list[bytes], file_level: FeatureLevelCode) -> Case:
    number = entry["min_feature_level"]
    case = Case(
        str(entry["name"]).encode(errors="replace").decode(),
        _graph(entry["main"], blobs),
        tuple(_graph(graph, blobs) for graph in entry["referenced"]),
        bool(entry["relaxed"]),
        bool(entry["expect_failure"]),
        float(entry["multinomial_tolerance"]),
        FeatureLevelCode[f"LEVEL_{number}"] if number else file_level,
    )
    check_case(case)
    return case


def _graph(entry: dict[str, Any], blobs: list[bytes]) -> Graph:
    operations = tuple(
        Operation(OperationCode(item["code"]), tuple(item["inputs"]), tuple(item["outputs"]))
        for item in entry["operations"]
    )
    operands = tuple(_operand(item, blobs) for item in entry["operands"])
    return Graph(operands, operations, tuple(entry["inputs"]), tuple(entry["outputs"]))


def _operand(entry: dict[str, Any], blobs: list[bytes]) -> Operand:
    channels = entry.get("channel_quant")
    type = OperandType(
        OperandCode(entry["code"]),
        tuple(entry["dims"]),
        float(entry.get("scale", 0)),
        int(entry.get("zero_point", 0)),
        *((tuple(map(float, channels["scales"])), channels["dim"]) if channels else ()),
    )
    data, slack = (blobs[entry[key]] if key in entry else b"" for key in ("data", "slack"))
    ignored, exact = (bool(entry.get(key)) for key in ("ignored", "exact"))
    lifetime = Lifetime(entry["lifetime"])
    subgraph = entry.get("subgraph", 0)
    return Operand(entry["name"], type, lifetime, data, subgraph, ignored, exact, slack)


def check_case(case: Case) -> None:
    """Refuses what would otherwise be blamed on the library under test."""
    if not case.main.operations:
        raise ValueError(f"{case.name} has no operations")
    if not (case.main.outputs and case.main.operations[-1].outputs) and not case.expect_failure:
        raise ValueError(f"{case.name} has no outputs")
    for graph in (case.main, *case.referenced):
        used = [*graph.inputs, *graph.outputs]
        used += [i for each in graph.operations for i in each.inputs + each.outputs]
        if not _are_within(used, 0, len(graph.operands)):
            raise ValueError(f"{case.name} uses an operand that it does not have")
    _check_calls(case)
    for operand in case.operands:
        _check_operand(operand, f"{case.name}: {operand.name}")
    if case.multinomial_tolerance and case.subject != OperationCode.RANDOM_MULTINOMIAL:
        raise ValueError(f"{case.name} has a multinomial tolerance, but draws no samples")
    for operand in case.outputs:
        dtype = operand.type.dtype
        size = math.prod(operand.type.shape) * (dtype.itemsize if dtype is not None else 0)
        if len(operand.data) != size and not (operand.ignored or case.expect_failure):
            raise ValueError(f"{case.name}: {operand.name} has {len(operand.data)} of {size} bytes")
        if operand.slack and len(operand.slack) != 4 * math.prod(operand.type.shape):
            raise ValueError(f"{case.name}: the slack of {operand.name} has the wrong length")


def _are_within(numbers: Iterable[object], low: int, end: int) -> bool:
    return all(
        isinstance(number, Integral) and not isinstance(number, bool) and low <= int(number) < end
        for number in numbers
    )


def _check_calls(case: Case) -> None:
    calls = {
        number: [each.subgraph for each in graph.operands if each.lifetime is Lifetime.SUBGRAPH]
        for number, graph in enumerate((*case.referenced, case.main))
    }
    if not all(_are_within(called, 0, len(case.referenced)) for called in calls.values()):
        raise ValueError(f"{case.name} uses a graph that it does not have")
    try:
        TopologicalSorter(calls).prepare()
    except CycleError:
        raise ValueError(f"{case.name} has a graph that calls itself") from None


def _check_operand(operand: Operand, title: str) -> None:
    """Whether the C API's arguments can hold it."""
    type = operand.type
    if not _are_within([*type.shape, type.channel_axis], 0, 2**32):
        raise ValueError(f"{title} has a size or an axis that is no uint32")
    if not _are_within([type.zero_point], -(2**31), 2**31):
        raise ValueError(f"{title} has a zero point that is no int32")
    if operand.lifetime is Lifetime.CONSTANT_MEMORY and not operand.data:
        raise ValueError(f"{title} is a constant without data")


def write_cases(path: Path, cases: Iterable[Case]) -> None:
    blobs: dict[bytes, int] = {}
    entries = [
        {
            "name": case.name,
            "main": _graph_entry(case.main, blobs),
            "referenced": [_graph_entry(graph, blobs) for graph in case.referenced],
            "relaxed": case.relaxed,
            "expect_failure": case.expect_failure,
            "multinomial_tolerance": case.multinomial_tolerance,
            "min_feature_level": sum(level <= case.feature_level for level in FeatureLevelCode),
        }
        for case in cases
    ]
    encoded = [base64.b64encode(blob).decode() for blob in blobs]
    spec = {"format": FORMAT, "cases": entries, "blobs": encoded}
    path.write_bytes(lzma.compress(json.dumps(spec).encode()))


def _graph_entry(graph: Graph, blobs: dict[bytes, int]) -> dict[str, Any]:
    return {
        "operands": [_operand_entry(operand, blobs) for operand in graph.operands],
        "operations": list(map(asdict, graph.operations)),
        "inputs": graph.inputs,
        "outputs": graph.outputs,
    }


def _operand_entry(operand: Operand, blobs: dict[bytes, int]) -> dict[str, Any]:
    type = operand.type
    channels = type.channel_scales and {"dim": type.channel_axis, "scales": type.channel_scales}
    optional = {
        "scale": type.scale,
        "zero_point": type.zero_point,
        "channel_quant": channels,
        "subgraph": operand.subgraph,
        "ignored": operand.ignored,
        "exact": operand.exact,
    }
    stored = {"data": operand.data, "slack": operand.slack}
    return {
        "name": operand.name,
        "code": type.code,
        "dims": type.shape,
        "lifetime": operand.lifetime.value,
        **{key: value for key, value in optional.items() if value},
        **{key: blobs.setdefault(blob, len(blobs)) for key, blob in stored.items() if blob},
    }
