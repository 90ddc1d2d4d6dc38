"""One signature of a file, cut into the part that training changes and the part that it does not.

The trained part is whatever depends on a trained weight. Its *features* are what it reads of the
model's inputs and of the frozen part's results.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from nnapi_shim._frontend import ModelError, Signature, distinct_names
from nnapi_shim.tflite.file.frontend import FileFrontend
from nnapi_shim.tflite.file.reader import FileSubgraph
from nnapi_shim.tflite.file.signatures import describe
from nnapi_shim.tflite.library.target import own_target
from nnapi_shim.tflite.model.graph import Body, Node, Tensor, free_tensors
from nnapi_shim.train.weights import is_quantized, no_gradient

# A model may begin with these, which cost less within the step than as a frozen part.
_PREPARING = {
    *("ADD", "CAST", "CONCATENATION", "DEQUANTIZE", "DIV", "EQUAL", "EXPAND_DIMS", "MUL"),
    *("NOT_EQUAL", "PACK", "PAD", "QUANTIZE", "RESHAPE", "SHAPE", "SLICE", "SQUEEZE"),
    *("STRIDED_SLICE", "SUB", "TRANSPOSE"),
}


def needed_for(nodes: Sequence[Node], outputs: Iterable[Tensor]) -> list[Node]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not (node.is_folded or needed.isdisjoint(node.outputs)):
            kept.append(node)
            needed.update(node.inputs)
    return kept[::-1]


class Parts(NamedTuple):
    trained: list[Node]  # With the nodes that compute its constants and sizes.
    learned: list[Node]  # Those of them whose results change with the weights.
    frozen: list[Node]
    features: list[Tensor]
    output: Tensor


class Network(FileFrontend):
    """Raises ModelError. Building a signature gives each of the tensors its true shape."""

    def __init__(
        self, content: memoryview, signature: str | None, output: str | int | None
    ) -> None:
        self._subgraphs: dict[str, FileSubgraph] = {}
        super().__init__(content, own_target())
        names = [each.name for each in self.signatures]
        self.signature = self.signatures[_position("signature", signature, names)]
        self.subgraph = self._subgraphs[self.signature.name]
        names = [info.name for info in self.signature.outputs[: len(self.subgraph.outputs)]]
        self.output_position = _position("output", output, names)
        self.output = self.subgraph.outputs[self.output_position]
        self.nodes = needed_for(self.subgraph.nodes, [self.output])

    def divide(self, weights: Collection[int]) -> Parts:
        """`weights` are the indices of the trained tensors."""
        learned: set[Tensor] = set()
        fixed: set[Tensor] = set()  # The same for every example.
        trained, frozen = [], []
        for node in self.subgraph.nodes:
            is_learned = any(x in learned or x.index in weights for x in node.inputs)
            is_fixed = node.name == "SHAPE" or all(x in fixed or x.is_constant for x in node.inputs)
            has_state = any(x.is_variable or x.is_handle for x in (*node.inputs, *node.outputs))
            if is_learned and has_state:
                raise no_gradient(node)
            if is_learned:
                learned.update(node.outputs)
            else:
                frozen.append(node)
            if is_fixed and not has_state:
                fixed.update(node.outputs)
            if is_learned or (is_fixed and not has_state):
                trained.append(node)
        trained = needed_for(trained, [self.output])
        if all(map(_only_prepares, set(self.nodes).difference(trained))):
            trained = self.nodes
        reading = [node for node in trained if node.name != "SHAPE"]
        features = [x for x in free_tensors(reading) if x not in fixed]
        changing = [node for node in trained if not learned.isdisjoint(node.outputs)]
        return Parts(trained, changing, frozen, features, self.output)

    def expose(self, nodes: Sequence[Node], outputs: Sequence[Tensor]) -> Signature:
        """Adds a signature that computes these tensors from the model's inputs."""
        name = distinct_names([*self._bodies, "frozen"])[-1]
        self._bodies[name] = Body(tuple(nodes), tuple(self.subgraph.inputs), tuple(outputs))
        infos = tuple(describe(str(i), x) for i, x in enumerate(outputs))
        self.signatures = [*self.signatures, Signature(name, self.signature.inputs, infos)]
        return self.signatures[-1]

    def _enter(self, signature: Signature, subgraph: FileSubgraph) -> Signature:
        self._subgraphs[signature.name] = subgraph
        return super()._enter(signature, subgraph)


def _only_prepares(node: Node) -> bool:
    return node.name in _PREPARING and not any(map(is_quantized, node.inputs + node.outputs))


def _position(noun: str, wanted: str | int | None, names: list[str]) -> int:
    if wanted in names:
        return names.index(str(wanted))
    if isinstance(wanted, str) or not 0 <= (wanted or 0) < len(names):
        raise ModelError(f"there is no {noun} {wanted!r}; the {noun}s are {', '.join(names)}")
    return wanted or 0
