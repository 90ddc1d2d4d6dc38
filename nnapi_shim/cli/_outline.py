"""What `inspect` prints. Whatever a model repeats for each layer is listed once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from nnapi_shim.cli._console import alike, and_more, counted, print_line, print_row, unnumbered
from nnapi_shim.tflite.plugin.claim import Claim
from nnapi_shim.tflite.report import NodeReport, SubgraphReport, describe
from nnapi_shim.toolkit.editing import op_name, text, type_name, unpack
from nnapi_shim.toolkit.signatures import read_signatures


class Entry(NamedTuple):
    """A signature. Each end has a name, a dtype and a shape."""

    name: str
    subgraph: int
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]]


@dataclass
class Outline:
    signatures: Sequence[Entry]
    reports: Mapping[int, SubgraphReport]
    composites: dict[tuple[int, int], str] = field(default_factory=dict)  # By subgraph and node.
    bodies: dict[int, str] = field(default_factory=dict)  # The composite that one spells out.

    @classmethod
    def of_claims(cls, content: bytes, claims: Sequence[Claim]) -> "Outline":
        model = unpack(content)

        def ends(subgraph: int, indices: Mapping[str, int]) -> list[dict[str, Any]]:
            found = []
            for name, index in indices.items():
                tensor = model.subgraphs[subgraph].tensors[index]
                sizes = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
                shape = [] if sizes is None else sizes.tolist()
                found.append({"name": name, "dtype": type_name(tensor), "shape": shape})
            return found

        signatures = [
            Entry(key, subgraph, ends(subgraph, inputs), ends(subgraph, outputs))
            for key, subgraph, inputs, outputs in read_signatures(content)
        ]
        outline = cls(signatures, {claim.subgraph.index or 0: describe(claim) for claim in claims})
        for number, graph in enumerate(model.subgraphs):
            for index, op in enumerate(graph.operators):
                if op_name(model, op) == "STABLEHLO_COMPOSITE" and (options := op.builtinOptions2):
                    outline.composites[number, index] = name = text(options.name)
                    outline.bodies[options.decompositionSubgraphIndex] = name
        return outline

    def as_json(self) -> dict[str, Any]:
        subgraphs = [
            {
                "index": number,
                "partitions": len(report.partitions),
                "nodes": [
                    asdict(node) | {"composite": self.composites.get((number, node.index))}
                    for node in report.nodes
                ],
            }
            for number, report in self.reports.items()
        ]
        return {"signatures": [each._asdict() for each in self.signatures], "subgraphs": subgraphs}

    def print_summary(self) -> None:
        """A composite counts as one node, and its body as none."""
        reports = [report for n, report in self.reports.items() if n not in self.bodies]
        nodes = [node for report in reports for node in report.nodes]
        taken = [node for node in nodes if node.partition is not None]
        partitions = counted(sum(len(report.partitions) for report in reports), "partition")
        share = f"{len(taken)} of {counted(len(nodes), 'node')}"
        print_row("delegated", f"{share}, in {partitions}{_place(taken)}")
        if self.signatures:
            print_row("signatures", ", ".join(each.name for each in self.signatures))
        if counts := Counter(self.composites.values()):
            print_row("composites", ", ".join(f"{n} {name}" for name, n in counts.items()))

    def print_subgraphs(self) -> None:
        for group in alike(self.reports, self._kind):
            number, report = group[0], self.reports[group[0]]
            signatures = [each for each in self.signatures if each.subgraph == number]
            roles = [f"signature {each.name}" for each in signatures]
            roles += [f"the body of {self.bodies[number]}"] if number in self.bodies else []
            title = ", ".join([and_more(f"subgraph {number}", group), *roles])
            print_line(f"{title}: {next(report.lines())}")
            for signature in signatures[:1]:
                for line in self._end_lines(signature):
                    print_line(f"  {line}")
            if number not in self.bodies or report.declined:
                for line in self._node_lines(number):
                    print_line(f"  {line}")

    def _kind(self, number: int) -> object:
        report = self.reports[number]
        if any(each.subgraph == number for each in self.signatures):
            return number
        reasons = [(node.op, unnumbered(node.reason or "")) for node in report.declined]
        return self.bodies.get(number), len(report.nodes), *reasons

    def _end_lines(self, signature: Entry) -> Iterator[str]:
        for side in ("input", "output"):
            ends = [
                (end["name"], "{dtype} {shape}".format(**end).replace("-1", "?"))
                for end in getattr(signature, f"{side}s")
            ]
            for group in alike(ends, lambda end: (unnumbered(end[0]), end[1])):
                yield f"{side} {and_more(group[0][0], group)}: {group[0][1]}"

    def _node_lines(self, number: int) -> Iterator[str]:
        def op(node: NodeReport) -> str:
            name = self.composites.get((number, node.index))
            return node.op if name is None else f"{node.op} {name}"

        report = self.reports[number]
        for parts in alike(report.partitions, _place):
            nodes = [node for part in parts for node in part]
            title = and_more(f"partition {nodes[0].partition}", parts)
            yield f"{title}: {counted(len(nodes), 'node')}{_place(nodes)}"
        for group in alike(report.declined, lambda n: (op(n), unnumbered(n.reason or ""))):
            node, verb = group[0], "stays" if len(group) == 1 else "stay"
            title = and_more(f"node {node.index} ({op(node)})", group)
            yield f"{title} {verb} with the host: {node.reason}"


def _place(nodes: Sequence[NodeReport]) -> str:
    devices = dict.fromkeys(node.device for node in nodes if node.device)
    return f" on {', '.join(devices)}" if devices else ""
