"""A file's signatures as NNAPI models, through the delegate's mappings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nnapi_shim._frontend import Frontend, Graph, ModelError, Signature, Variable, distinct_names
from nnapi_shim.tflite.file.reader import FileModel, FileSubgraph
from nnapi_shim.tflite.file.signatures import read_signatures
from nnapi_shim.tflite.library.target import Target, own_target
from nnapi_shim.tflite.mapping.builtins import find_entry
from nnapi_shim.tflite.mapping.reasons import NodesDeclined, noting_refusal
from nnapi_shim.tflite.mapping.translation import Translation
from nnapi_shim.tflite.model.graph import Array, Node, Shape, Tensor
from nnapi_shim.tflite.model.refusals import Unsupported


class FileFrontend(Frontend):
    def __init__(self, content: memoryview, target: Target) -> None:
        found = read_signatures(FileModel(content))
        _screen([subgraph for _, subgraph in found])
        self.pairs: dict[str, str] = {}
        self.signatures = [self._with_caches(*each) for each in found]
        self._subgraphs = {signature.name: subgraph for signature, subgraph in found}
        self._target = target
        self._variables: dict[Tensor, Variable] = {}

    def build(
        self, signature: Signature, shapes: Sequence[Shape], settings: Mapping[int, Array]
    ) -> Graph:
        subgraph = self._subgraphs[signature.name]
        _set_shapes(subgraph.inputs, shapes)
        outputs = [*subgraph.outputs, *subgraph.overwritten.values()]
        translate = partial(
            Translation, subgraph.nodes, outputs, inputs=subgraph.inputs, has_host=False
        )
        target = self._target
        try:  # Our library finds the shapes for any other.
            own = translate(target if target.is_ours else own_target())
            translation = own if target.is_ours else translate(target)
        except NodesDeclined as declined:
            # Of the nodes that spell out one of circle's, the later only follow the first.
            by_index = {node.index: node for node in reversed(declined.reasons)}
            raise _refusal({n: declined.reasons[n] for n in reversed(by_index.values())}) from None

        def resize(shapes: Sequence[Shape]) -> list[Shape | None] | None:
            _set_shapes(subgraph.inputs, shapes)
            return list(map(own.shape_of, outputs)) if own.resize() else None

        positions = {tensor: position for position, tensor in enumerate(subgraph.inputs)}
        return Graph(
            translation.model,
            [
                positions.get(t, (t.is_variable and self._variable(t)) or None)
                for t in translation.inputs
            ],
            list(map(own.shape_of, outputs)),
            list(map(self._variable, translation.states)),
            resize,
            lambda shapes: own.serves_other_sizes,
            [(node.index, node.name) for node in translation.nodes_by_operation],
        )

    def _with_caches(self, signature: Signature, subgraph: FileSubgraph) -> Signature:
        """An input that a node overwrites is an output too, and the two are paired."""
        infos = dict(zip(subgraph.inputs, signature.inputs, strict=True))
        caches = [infos[tensor] for tensor in subgraph.overwritten]
        names = distinct_names(info.name for info in (*signature.outputs, *caches))
        pairs = list(zip(caches, names[len(signature.outputs) :], strict=True))
        self.pairs |= {info.name: name for info, name in pairs}
        added = (replace(info, name=name) for info, name in pairs)
        return replace(signature, outputs=(*signature.outputs, *added))

    def _variable(self, tensor: Tensor) -> Variable:
        """As in TFLite, only an int8 state begins at its zero point."""
        if tensor not in self._variables:
            value = tensor.zero_point if tensor.dtype == np.int8 else 0
            self._variables[tensor] = Variable(partial(np.full, tensor.shape, value, tensor.dtype))
        return self._variables[tensor]


def _set_shapes(tensors: Sequence[Tensor], shapes: Sequence[Shape]) -> None:
    for tensor, shape in zip(tensors, shapes, strict=True):
        tensor.shape = shape


def _screen(subgraphs: list[FileSubgraph]) -> None:
    """Refuses for all the reasons that need no shapes, in these and in what they call."""
    reasons: dict[Node, str] = {}
    seen = set(subgraphs)
    for subgraph in subgraphs:
        for tensor in (*subgraph.inputs, *subgraph.outputs):
            if tensor.defect and not any(tensor in n.inputs + n.outputs for n in subgraph.nodes):
                raise ModelError(f"tensor {tensor.index} {tensor.defect}")
        users = Counter(t for node in subgraph.nodes for t in set(node.inputs) if t.is_variable)
        for node in subgraph.nodes:
            with noting_refusal(node, reasons):
                if node.unreadable:
                    raise Unsupported(node.unreadable)
                find_entry(node)
                if any(users[tensor] > 1 for tensor in node.inputs):
                    raise Unsupported("it shares a variable tensor with another node")
            callees = [c for c in node.callees if c not in seen and isinstance(c, FileSubgraph)]
            seen.update(callees)
            subgraphs += callees
    if reasons:
        raise _refusal(reasons)


def _refusal(reasons: Mapping[Node, str]) -> ModelError:
    """Names each operator once, with the reason for its first node."""
    first: dict[str, str] = {}
    for node, reason in reasons.items():
        first.setdefault(node.name, f"{node.name} (node {node.index}): {reason}")
    return ModelError(f"cannot run {'; '.join(first.values())}")
