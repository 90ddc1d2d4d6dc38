"""A file's signatures as NNAPI models, through the delegate's mappings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nnapi_shim._frontend import (
    Frontend,
    Graph,
    ModelError,
    Signature,
    Variable,
    distinct_names,
    filled,
)
from nnapi_shim.tflite.file.reader import FileModel, FileSubgraph
from nnapi_shim.tflite.file.signatures import read_signatures
from nnapi_shim.tflite.library.target import Target, own_target
from nnapi_shim.tflite.mapping.builtins import find_entry
from nnapi_shim.tflite.mapping.reasons import NodesDeclined, noting_refusal
from nnapi_shim.tflite.mapping.translation import Translation
from nnapi_shim.tflite.model.graph import Array, Body, Node, Shape, Tensor, VariableName
from nnapi_shim.tflite.model.refusals import Unsupported
from nnapi_shim.tflite.model.variables import body_accesses, initializers


class FileFrontend(Frontend):
    def __init__(self, content: memoryview, target: Target) -> None:
        model = FileModel(content)
        found, self._origins = read_signatures(model), model.origins
        if reasons := _screen([subgraph for _, subgraph in found]):
            raise self._refusal(reasons)
        self._target = target
        self._bodies: dict[str, Body] = {}  # By signature, the initializers' too.
        self._initializers: dict[Body, Signature] = {}
        self._resources: dict[VariableName, Tensor] = {}
        self._variables: dict[Tensor, Variable] = {}
        self.pairs: dict[str, str] = {}
        self.signatures = [self._enter(*each) for each in found]

    def initializers(self, signature: Signature) -> Sequence[Signature]:
        bodies = initializers(self._bodies[signature.name].nodes)
        bodies = [body for body in bodies if any(each.assigns for each in body_accesses(body))]
        for body in bodies:
            if body not in self._initializers:
                name = distinct_names([*self._bodies, "initializer"])[-1]
                self._bodies[name], self._initializers[body] = body, Signature(name, (), ())
        return [self._initializers[body] for body in bodies]

    def build(
        self, signature: Signature, shapes: Sequence[Shape], settings: Mapping[int, Array]
    ) -> Graph:
        body, target = self._bodies[signature.name], self._target
        inputs = [tensor for tensor in body.inputs if tensor]
        translate = partial(Translation, body.nodes, body.outputs, inputs=inputs, has_host=False)
        self._set_shapes(inputs, shapes)
        try:  # Our library finds the shapes for any other.
            own = translate(target if target.is_ours else own_target(), variables=self._resources)
            translation = own if target.is_ours else translate(target, variables=self._resources)
        except NodesDeclined as declined:
            raise self._refusal(declined.reasons) from None

        def output_shapes() -> list[Shape | None]:
            return [*map(own.shape_of, body.outputs), *own.state_shapes]

        def resize(shapes: Sequence[Shape]) -> list[Shape | None] | None:
            self._set_shapes(inputs, shapes)
            return output_shapes() if own.resize() else None

        sources: dict[Tensor, int | Variable] = {t: i for i, t in enumerate(inputs)}
        sources |= {t: self._variable(t) for t in translation.inputs if t.is_variable}
        return Graph(
            list(map(sources.get, translation.inputs)),
            output_shapes(),
            list(map(self._variable, translation.states)),
            resize,
            lambda shapes: own.serves_other_sizes,
            [(n.index, self._origins.get(n, n).name) for n in translation.nodes_by_operation],
            model=translation.model,
        )

    def _refusal(self, reasons: Mapping[Node, str]) -> ModelError:
        """Names each operator once, with the reason for its first node."""
        first: dict[str, str] = {}
        for node, reason in reasons.items():
            name = self._origins.get(node, node).name
            cause = reason.removeprefix(f"{name} (node {node.index}): ")  # The library says so too.
            first.setdefault(name, f"{name} (node {node.index}): {cause}")
        return ModelError(f"cannot run {'; '.join(first.values())}")

    def _enter(self, signature: Signature, subgraph: FileSubgraph) -> Signature:
        """An input that a node overwrites becomes an output too, and the two are paired."""
        outputs = *subgraph.outputs, *subgraph.overwritten.values()
        self._bodies[signature.name] = Body((*subgraph.nodes,), (*subgraph.inputs,), outputs)
        infos = dict(zip(subgraph.inputs, signature.inputs, strict=True))
        caches = [infos[tensor] for tensor in subgraph.overwritten]
        names = distinct_names(info.name for info in (*signature.outputs, *caches))
        pairs = list(zip(caches, names[len(signature.outputs) :], strict=True))
        self.pairs |= {info.name: name for info, name in pairs}
        added = (replace(info, name=name) for info, name in pairs)
        return replace(signature, outputs=(*signature.outputs, *added))

    def _set_shapes(self, inputs: Sequence[Tensor], shapes: Sequence[Shape]) -> None:
        for tensor, shape in zip(inputs, shapes, strict=True):
            tensor.shape = shape
        for tensor, variable in self._variables.items():
            tensor.shape = tensor.shape if variable.shape is None else variable.shape

    def _variable(self, tensor: Tensor) -> Variable:
        if tensor not in self._variables:
            # As in TFLite, only an int8 state begins at its zero point.
            value = tensor.zero_point if tensor.dtype == np.int8 else 0
            variable = Variable(partial(filled, tensor.shape, tensor.dtype, value))
            if tensor.variable is not None:  # It may be a large cache, and may change its shape.
                variable.in_place, variable.shape = True, tensor.shape
            self._variables[tensor] = variable
        return self._variables[tensor]


def _screen(signatures: list[FileSubgraph]) -> dict[Node, str]:
    """The refusals that need no shapes, in these and in what they call."""
    reasons: dict[Node, str] = {}
    subgraphs, seen = signatures.copy(), set(signatures)
    for subgraph in subgraphs:
        for tensor in (*subgraph.inputs, *subgraph.outputs):
            if tensor.is_handle and subgraph in signatures:
                raise ModelError(
                    f"tensor {tensor.index}, an input or output, is a variable's handle"
                )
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
    return reasons
