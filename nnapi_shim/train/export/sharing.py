"""Signatures that share weights, as an LLM's prefill and decode do, go on sharing them."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

from nnapi_shim._frontend import ModelError
from nnapi_shim.toolkit.editing import callees, text
from nnapi_shim.train.export.document import UNPACKING, Document, Operator, Tensor
from nnapi_shim.train.export.quantization import scales_of
from nnapi_shim.train.export.ranges import dependents
from nnapi_shim.train.export.weights import plain_constant


class _Use(NamedTuple):
    """Of a constant, by an op."""

    op: Operator
    position: int
    stored: int
    content: Hashable
    is_uniform: bool  # Such as biases of 0, which many layers may have without sharing them.
    layer: Hashable  # The op's name and all its constants, and the position.


class Copy(NamedTuple):
    """A constant of another subgraph that is a trained weight."""

    document: Document
    constant: int
    original: int

    def become(self, trained: Tensor) -> None:
        tensor = self.document.tensors[plain_constant(self.document, self.constant)]
        tensor.buffer, tensor.quantization = trained.buffer, trained.quantization


def find_copies(document: Document, weights: Collection[int]) -> list[Copy]:
    """Before the weights change. Raises ModelError if another signature could not follow them."""
    signatures = {each.subgraphIndex for each in document.model.signatureDefs or ()}
    others = _with_callees(document, signatures) - _with_callees(document, {document.subgraph})
    if not others:
        return []
    trained = {document.stored(index): index for index in weights}
    own = defaultdict(list)
    for use in _uses(document):
        own[use.content].append(use)
    copies = []
    for other in map(document.at, sorted(others)):
        for use in list(_uses(other)):
            # Equal constants, as an embedding and the last layer tied to it, may train apart.
            alike = [each for each in own[use.content] if each.layer == use.layer]
            if not (alike or use.is_uniform):
                alike = own[use.content]
            sources = {each.stored for each in alike}
            if not (changed := sorted(sources & trained.keys())):
                continue
            if why := _obstacle(document, sources, other, use.stored):
                name = text(document.tensors[changed[0]].name)
                raise ModelError(f"another signature shares {name}, and {why}; leave it frozen")
            index = other.own_operand(use.op, use.position)
            copies.append(Copy(other, index, trained[changed[0]]))
    return copies


def _obstacle(document: Document, sources: set[int], other: Document, index: int) -> str | None:
    if len(sources) > 1:
        return "cannot tell it from its equals"
    if any(len(scales_of(other.tensors[y])) for y in dependents(other, [index]) - {index}):
        return "its quantised results would need new ranges"
    if len(scales_of(other.tensors[index])) > 1 and other.shape(index) != document.shape(*sources):
        return "quantises it along another axis"
    return None


def _uses(document: Document) -> Iterator[_Use]:
    """Of ops that have a constant which is not uniform. Nothing identifies any other."""
    for op in document.operators:
        stored = {n: document.stored(index) for n, index in enumerate(op.inputs)}
        contents = {n: _content(document, i) for n, i in stored.items() if document.is_constant(i)}
        name, is_told_apart = document.name_of(op), not all(c[-1] for c in contents.values())
        for position, content in (
            contents.items() if is_told_apart and name not in UNPACKING else ()
        ):
            layer = name, position, *contents.values()
            yield _Use(op, position, stored[position], content, content[-1], layer)


def _content(document: Document, index: int) -> tuple[int, bytes, bytes, bool]:
    """What equal constants have in common. The last says that 4 bytes come over and over."""
    tensor = document.tensors[index]
    data = document.model.buffers[tensor.buffer].data
    digest = hashlib.sha256(data.data).digest()
    return tensor.type, digest, scales_of(tensor).tobytes(), bool((data[4:] == data[:-4]).all())


def _with_callees(document: Document, subgraphs: set[int]) -> set[int]:
    found, waiting = set(), list(subgraphs)
    while waiting:
        if (subgraph := waiting.pop()) not in found:
            found.add(subgraph)
            for op in document.model.subgraphs[subgraph].operators:
                waiting += callees(op)
    return found
