"""Running a model in the ways that the search proposes, and timing it."""

import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnapi_shim.client import Compilation, Execution, Model, OperandCode, OperandType, OperationCode
from nnapi_shim.tflite.library.devices import CPU, GPU, Choice
from nnapi_shim.tflite.model.graph import Array, Tensor
from nnapi_shim.tflite.plugin import description
from nnapi_shim.tflite.plugin.schedule_file import Place, format_schedule
from nnapi_shim.toolkit import timing
from nnapi_shim.toolkit.interpreters import open_claimed, run, subgraph_digests
from nnapi_shim.toolkit.profiling import profile_claims
from nnapi_shim.toolkit.scheduling.costs import Link

Assignment = Mapping[Place, Choice]
Places = frozenset[Place]

_BLOCK_SECONDS = 0.02
_RACE_ROUNDS = 8
_LINK_FLOATS = 1 << 18


class Offer(NamedTuple):
    """A decision that a device made for some nodes."""

    places: Places
    name: str
    options: Sequence[str]
    chosen: str


class Section(NamedTuple):
    """Nodes that are timed as one, with their share of one run of the model."""

    places: Places
    seconds: float


class Wire(NamedTuple):
    """A tensor that is no constant."""

    bytes: int
    users: Places
    meets_host: bool
    times: float


class Bench:
    """A model with its inputs, a thread count and the delegate's other options."""

    def __init__(
        self, content: bytes, inputs: Sequence[Array], threads: int, options: Mapping[str, object]
    ) -> None:
        self.content, self.inputs, self.threads = content, inputs, threads
        # A plan from a cache would not say which algorithms were on offer.
        self._options = {**options, "accelerator_name": "", "cache_dir": ""}
        self.digests = subgraph_digests(content)
        self.ops: dict[Place, str] = {}  # The names of the nodes that trials have met.

    def open_device(self, name: str) -> "Trial":
        """As a user who names the device gets it."""
        return Trial(self, self._options | {"accelerator_name": name, "schedule": ""})

    def open(self, assignment: Assignment) -> "Trial":
        """As a user who applies the file gets it."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "trial.json")
            file.write_bytes(self.format(assignment, {}))
            return Trial(self, self._options | {"schedule": file})

    def format(self, assignment: Assignment, notes: object) -> bytes:
        schedule: dict[str, dict[int, Choice]] = {digest: {} for digest in self.digests}
        for (digest, index), choice in assignment.items():
            schedule[digest][index] = choice
        return format_schedule(schedule, self.ops, notes)

    def race(self, ours: "Trial", theirs: "Trial") -> timing.Race:
        return timing.race(ours.invoke, theirs.invoke, _RACE_ROUNDS, _BLOCK_SECONDS)

    def link(self) -> Link:
        """Times models that do next to nothing between two copies."""
        small = timing.race(_idle(GPU, 1).compute, _idle(CPU, 1).compute, 3, _BLOCK_SECONDS)
        large = timing.race(
            _idle(GPU, _LINK_FLOATS).compute, _idle(GPU, 1).compute, 3, _BLOCK_SECONDS
        )
        round_trip = small.our_seconds - small.their_seconds
        per_byte = (large.our_seconds - large.their_seconds) / (2 * 4 * _LINK_FLOATS)
        return Link(max(round_trip, 0.0), max(per_byte, 0.0))


def _idle(device: str, floats: int) -> Execution:
    model = Model()
    x = model.add_operand(OperandType(OperandCode.TENSOR_FLOAT32, (floats,)))
    model.finish([x], [model.add_operation(OperationCode.RELU, [x], x.type)])
    execution = Execution(Compilation(model, [device]), reusable=True)
    execution.set_input(0, np.ones(floats, np.float32))
    execution.set_output(0, np.ones(floats, np.float32))
    return execution


class Trial:
    """The model, ready to run in one way."""

    def __init__(self, bench: Bench, options: Mapping[str, object]) -> None:
        self._bench = bench
        self._interpreter, self._claims = open_claimed(bench.content, bench.threads, **options)
        self.invoke = self._interpreter.invoke
        run(self._interpreter, bench.inputs)
        self._partitions = [
            (digest, partition)
            for digest, claim in zip(bench.digests, self._claims, strict=True)
            for partition in claim.partitions
        ]
        self.devices: dict[Place, str] = {}
        self.offers: list[Offer] = []
        for digest, partition in self._partitions:
            described = description.describe(partition)
            # Where shapes depend on data, there is no telling what the GPU has declined.
            usual = GPU if partition.may_use_gpu and described is None else CPU
            for node in (node for node in partition.nodes if not node.is_folded):
                place = Place(digest, node.index)
                bench.ops[place] = node.name
                self.devices[place] = described.devices.get(node, usual) if described else usual
            for nodes, name, choices, chosen in described.decisions if described else ():
                places = frozenset(Place(digest, node.index) for node in nodes)
                self.offers += [Offer(places, name, choices, chosen)] if places else []
        self._times: dict[Place, float] = {}

    def sections(self) -> list[Section]:
        """Profiles a short block of runs."""
        profile = profile_claims(
            self._interpreter, self._claims, self._bench.threads, _BLOCK_SECONDS
        )
        counts = Counter(key for each in profile.runs for key, _ in each.steps)
        spans: dict[object, list[float]] = {key: [] for key in counts}
        for key, span in (pair for each in profile.runs for pair in each.steps):
            spans[key].append(span.seconds)
        sections = []
        for key, step in profile.steps.items():
            digest, times = self._bench.digests[step.subgraph], counts[key] / len(profile.runs)
            if places := frozenset(Place(digest, node.index) for node in step.nodes):
                sections.append(Section(places, statistics.median(spans[key]) * times))
                self._times |= dict.fromkeys(places, times)
        return sections

    def wires(self) -> Iterator[Wire]:
        """How often each is used is known once `sections` has been called."""
        for digest, partition in self._partitions:
            users: dict[Tensor, set[Place]] = {}
            for node in (node for node in partition.nodes if not node.is_folded):
                for tensor in (t for t in node.inputs + node.outputs if not t.is_constant):
                    users.setdefault(tensor, set()).add(Place(digest, node.index))
            times = max(self._times.get(Place(digest, n.index), 0) for n in partition.nodes)
            ends = {*partition.inputs, *partition.outputs}
            for tensor, places in users.items():
                size = int(np.prod(tensor.shape)) * tensor.dtype.itemsize
                copies = 2 if tensor.is_variable else 1  # State goes there and back.
                yield Wire(size, frozenset(places), tensor in ends, times * copies)
