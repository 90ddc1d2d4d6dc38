"""What `inspect` prints. Whatever a model repeats for each layer is listed once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from nnapi_shim.cli._console import alike, and_more, counted, print_line, print_row, unnumbered
from nnapi_shim.tflite.plugin.claim import Claim
from nnapi_shim.tflite.report import NodeReport, describe
from nnapi_shim.toolkit.editing import op_name, text, type_name, unpack
from nnapi_shim.toolkit.signatures import Signature, read_signatures


class Outline:
    def __init__(self, content: bytes, claims: Sequence[Claim]) -> None:
        model = unpack(content)
        self._graphs, self._signatures = model.subgraphs, read_signatures(content)
        self._reports = {claim.subgraph.index or 0: describe(claim) for claim in claims}
        self._composites: dict[tuple[int, int], str] = {}  # By subgraph and node.
        self._bodies: dict[int, str] = {}  # The composite that a subgraph spells out.
        for number, graph in enumerate(model.subgraphs):
            for index, op in enumerate(graph.operators):
                if op_name(model, op) == "STABLEHLO_COMPOSITE" and (options := op.builtinOptions2):
                    self._composites[number, index] = name = text(options.name)
                    self._bodies[options.decompositionSubgraphIndex] = name

    def as_json(self) -> dict[str, Any]:
        subgraphs = [
            {
                "index": number,
                "partitions": len(report.partitions),
                "nodes": [
                    asdict(node) | {"composite": self._composites.get((number, node.index))}
                    for node in report.nodes
                ],
            }
            for number, report in self._reports.items()
        ]
        signatures = [
            {"name": each.key, "subgraph": each.subgraph}
            | {side: self._ends(each, side) for side in ("inputs", "outputs")}
            for each in self._signatures
        ]
        return {"signatures": signatures, "subgraphs": subgraphs}

    def print_summary(self) -> None:
        """A composite counts as one node, and its body as none."""
        reports = [report for n, report in self._reports.items() if n not in self._bodies]
        nodes = [node for report in reports for node in report.nodes]
        taken = [node for node in nodes if node.partition is not None]
        partitions = counted(sum(len(report.partitions) for report in reports), "partition")
        share = f"{len(taken)} of {counted(len(nodes), 'node')}"
        print_row("delegated", f"{share}, in {partitions}{_place(taken)}")
        if self._signatures:
            print_row("signatures", ", ".join(each.key for each in self._signatures))
        if counts := Counter(self._composites.values()):
            print_row("composites", ", ".join(f"{n} {name}" for name, n in counts.items()))

    def print_subgraphs(self) -> None:
        for group in alike(self._reports, self._kind):
            number, report = group[0], self._reports[group[0]]
            signatures = [each for each in self._signatures if each.subgraph == number]
            roles = [f"signature {each.key}" for each in signatures]
            roles += [f"the body of {self._bodies[number]}"] if number in self._bodies else []
            title = ", ".join([and_more(f"subgraph {number}", group), *roles])
            print_line(f"{title}: {next(report.lines())}")
            for signature in signatures[:1]:
                for line in self._end_lines(signature):
                    print_line(f"  {line}")
            if number not in self._bodies or report.declined:
                for line in self._node_lines(number):
                    print_line(f"  {line}")

    def _kind(self, number: int) -> object:
        report = self._reports[number]
        if any(each.subgraph == number for each in self._signatures):
            return number
        reasons = [(node.op, unnumbered(node.reason or "")) for node in report.declined]
        return self._bodies.get(number), len(report.nodes), *reasons

    def _ends(self, signature: Signature, side: str) -> list[dict[str, Any]]:
        ends = []
        for name, index in getattr(signature, side).items():
            tensor = self._graphs[signature.subgraph].tensors[index]
            sizes = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
            shape = [] if sizes is None else sizes.tolist()
            ends.append({"name": name, "dtype": type_name(tensor), "shape": shape})
        return ends

    def _end_lines(self, signature: Signature) -> Iterator[str]:
        for side in ("input", "output"):
            ends = [
                (end["name"], "{dtype} {shape}".format(**end).replace("-1", "?"))
                for end in self._ends(signature, f"{side}s")
            ]
            for group in alike(ends, lambda end: (unnumbered(end[0]), end[1])):
                yield f"{side} {and_more(group[0][0], group)}: {group[0][1]}"

    def _node_lines(self, number: int) -> Iterator[str]:
        def op(node: NodeReport) -> str:
            name = self._composites.get((number, node.index))
            return node.op if name is None else f"{node.op} {name}"

        report = self._reports[number]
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
