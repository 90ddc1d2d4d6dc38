"""A model in Graphviz's DOT language, coloured by device: as in its file, lowered and optimised."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any

from nnapi_shim._frontend import Signature
from nnapi_shim.tflite import report
from nnapi_shim.tflite.library.devices import CPU, GPU, REFERENCE
from nnapi_shim.tflite.library.private import refusals_muted
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Declined
from nnapi_shim.tflite.plugin import description
from nnapi_shim.tflite.plugin.claim import Claim
from nnapi_shim.tflite.plugin.description import CanonicalGraph, Description
from nnapi_shim.tflite.plugin.partition import Partition
from nnapi_shim.toolkit.editing import unpack

_HOST = "TFLite"
_COLOURS = {CPU: "#a6cee3", GPU: "#b2df8a", REFERENCE: "#fdbf6f", _HOST: "#d9d9d9"}
_VENDOR_COLOURS = ("#cab2d6", "#fb9a99", "#ffff99")
_STAGES = {"file": "In the file", "lowered": "Before the passes", "optimized": "After the passes"}
_MAX_CHARACTERS = 48  # In a line of a label.
_MAX_NODES_NAMED = 4

_Ends = Sequence[tuple[Hashable, str]]  # Each tensor with its name.


def draw(content: bytes, claims: Sequence[Claim]) -> str:
    """The claims' interpreter must still be alive."""
    palette = _Palette()
    lines: list[str] = []
    graphs = unpack(content).subgraphs
    for claim in claims:
        graph = graphs[number := claim.subgraph.index or 0]
        described = {partition: _describe(partition) for partition in claim.partitions}
        stages = _STAGES if any(described.values()) else ["file"]
        for stage in stages:
            ends = (
                [(i, _name(graph.tensors[i])) for i in each]
                for each in (graph.inputs, graph.outputs)
            )
            picture = _Picture(f"{stage}{number}", palette, *ends)
            _fill(picture, claim, {p: getattr(d, stage, None) for p, d in described.items()})
            title = _STAGES[stage] + (f": subgraph {number}" if len(claims) > 1 else "")
            lines += _cluster(picture.name, title, picture.lines())
    return _document(lines, palette)


def draw_plans(plans: Mapping[str, tuple[Signature, Description]]) -> str:
    """A Session's, by their titles. Only the compiler's stages are drawn."""
    palette = _Palette()
    lines: list[str] = []
    for number, (title, (signature, described)) in enumerate(plans.items()):
        inputs, outputs = (
            [((side, end.name), end.name) for end in getattr(signature, side)]
            for side in ("inputs", "outputs")
        )
        for stage in ("lowered", "optimized"):
            picture = _Picture(f"{stage}{number}", palette, inputs, outputs)
            ends = [key for key, _ in inputs], [key for key, _ in outputs]
            _add_primitives(picture, number, *ends, getattr(described, stage), described.devices)
            heading = _STAGES[stage] + (f": {title}" if len(plans) > 1 else "")
            lines += _cluster(picture.name, heading, picture.lines())
    return _document(lines, palette)


def _name(tensor: Any) -> str:
    return bytes(tensor.name or b"").decode(errors="backslashreplace")


def _document(lines: Sequence[str], palette: "_Palette") -> str:
    return "\n".join(
        [
            "digraph model {",
            '  graph [fontname="Helvetica", color="#999999", ranksep=0.3];',
            '  node [fontname="Helvetica", fontsize=11, shape=box, style="filled,rounded"];',
            '  edge [fontname="Helvetica", fontsize=9];',
            *_cluster("legend", "Runs on", palette.legend()),
            *lines,
            "}\n",
        ]
    )


def _describe(partition: Partition) -> Description | None:
    with suppress(Declined), refusals_muted():
        return description.describe(partition)
    return None


class _Palette:
    def __init__(self) -> None:
        self._used: dict[str, str] = {}
        self._spare = cycle(_VENDOR_COLOURS)

    def fill(self, device: str | None) -> str:
        if device is not None and device not in self._used:
            self._used[device] = _COLOURS.get(device) or next(self._spare)
        return f'fillcolor="{"white" if device is None else self._used[device]}"'

    def legend(self) -> Iterator[str]:
        for number, device in enumerate(self._used):
            yield f"device{number} [label={_label(device)}, {self.fill(device)}];"


class _Picture:
    """One stage of one subgraph. A tensor of the file goes by its index, any other by a tuple."""

    def __init__(self, name: str, palette: _Palette, inputs: _Ends, outputs: _Ends) -> None:
        self.name, self._palette = name, palette
        self.types: dict[Hashable, str] = {}
        self.aliases: dict[Hashable, Hashable] = {}
        self._boxes: list[str] = []
        self._writers: dict[Hashable, int] = {}
        self._reads: list[tuple[Hashable, int]] = []
        for tensor, label in inputs:
            self.add([label], None, (), [tensor], ", shape=ellipse")
        for tensor, label in outputs:
            self.add([label], None, [tensor], (), ", shape=ellipse")

    def add(
        self,
        text: Sequence[str],
        device: str | None,
        inputs: Iterable[Hashable],
        outputs: Iterable[Hashable],
        shape: str = "",
    ) -> None:
        number = len(self._boxes)
        self._boxes.append(f"label={_label(*text)}, {self._palette.fill(device)}{shape}")
        self._reads += [(tensor, number) for tensor in dict.fromkeys(inputs)]
        self._writers |= dict.fromkeys(outputs, number)

    def lines(self) -> Iterator[str]:
        for number, attributes in enumerate(self._boxes):
            yield f"{self.name}_{number} [{attributes}];"
        for read, reader in self._reads:
            tensor = read
            while tensor not in self._writers and tensor in self.aliases:
                tensor = self.aliases[tensor]
            if tensor in self._writers:  # Constants are left out.
                ends = f"{self.name}_{self._writers[tensor]} -> {self.name}_{reader}"
                yield f"{ends} [label={_label(' ' + self.types.get(read, ''))}];"


def _fill(picture: _Picture, claim: Claim, graphs: dict[Partition, CanonicalGraph | None]) -> None:
    reports = dict(zip(claim.nodes, report.describe(claim).nodes, strict=True))
    devices = {n: _HOST if r.partition is None else r.device for n, r in reports.items()}
    replaced: set[Node] = set()
    for partition, graph in graphs.items():
        if graph is not None:
            replaced.update(partition.nodes)
            translation = partition.translation
            assert translation is not None
            inputs, outputs = (
                [t.index for t in e] for e in (translation.inputs, translation.outputs)
            )
            _add_primitives(picture, partition, inputs, outputs, graph, devices)
    for node in claim.nodes:
        for tensor in (*node.inputs, *node.outputs):
            picture.types[tensor.index] = f"{tensor.dtype}{list(tensor.shape)}"
        if node not in replaced and not node.is_folded:
            reads, writes = ([t.index for t in side] for side in (node.inputs, node.outputs))
            picture.add([f"{node.index} {node.name}"], devices[node], reads, writes)


def _add_primitives(
    picture: _Picture,
    owner: Hashable,
    inputs: Sequence[Hashable],
    outputs: Sequence[Hashable],
    graph: CanonicalGraph,
    devices: Mapping[Node, str | None],
) -> None:
    def keys(numbers: Iterable[int]) -> list[Hashable]:
        return [(owner, number) for number in numbers]

    # The graph may have more: an input that stands in for none, and the new values of state.
    picture.aliases.update(zip(keys(graph.inputs), inputs, strict=False))
    picture.aliases.update(zip(outputs, keys(graph.outputs), strict=False))
    for number, edge in enumerate(graph.tensors):
        picture.types[owner, number] = edge.type.removeprefix("TENSOR_").partition("(")[0].lower()
    for primitive in graph.nodes:
        numbers = [str(node.index) for node in primitive.nodes]
        if len(numbers) > _MAX_NODES_NAMED:
            numbers[1:-1] = ["..."]
        text = [primitive.op, f"from {', '.join(numbers)}"] if numbers else [primitive.op]
        device = primitive.device or next((devices.get(node) for node in primitive.nodes), None)
        picture.add(text, device, keys(primitive.inputs), keys(primitive.outputs))


def _cluster(name: str, title: str, lines: Iterable[str]) -> list[str]:
    body = (f"    {line}" for line in (f"label={_label(title)};", *lines))
    return [f"  subgraph cluster_{name} {{", *body, "  }"]


def _label(*lines: str) -> str:
    """A quoted string in which Graphviz finds no escape and no entity but ours."""

    def escaped(line: str) -> str:
        if len(line) > _MAX_CHARACTERS:
            line = f"{line[: _MAX_CHARACTERS // 2]}...{line[-_MAX_CHARACTERS // 2 :]}"
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
        return shown.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")

    return '"' + "\\n".join(map(escaped, lines)) + '"'
