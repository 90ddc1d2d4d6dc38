"""Signatures that share weights, as an LLM's prefill and decode do, go on sharing them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping

from nnapi_shim._frontend import Array
from nnapi_shim.train.export.document import UNPACKING, Document, Operator


def shared_weights(
    document: Document, weights: Mapping[int, Array]
) -> Iterator[tuple[Document, dict[int, Array]]]:
    """Each other signature, with those of these weights that it has, by its own indices.

    Converters also give one buffer to constants that only happen to be equal, such as biases of 0.
    So those count as shared only in a layer whose other weights are.
    """
    subgraphs = {signature.subgraphIndex for signature in document.model.signatureDefs or ()}
    if not (subgraphs := subgraphs - {document.subgraph}):
        return
    holders = defaultdict(set)
    for op in document.operators:
        for position, key in _keys(document, op).items():
            holders[key].add(document.stored(op.inputs[position]))
    distinct = {k for k, held in holders.items() if len(held) == 1 and _varies(document, *held)}

    values = {document.stored(index): value for index, value in weights.items()}
    trained = {
        identity: values[index]
        for op in document.operators
        for position, identity in _identities(document, op, distinct)
        if (index := document.stored(op.inputs[position])) in values
    }
    for other in map(document.at, sorted(subgraphs)):
        found = {
            other.own_operand(op, position): trained[identity]
            for op in other.operators
            for position, identity in _identities(other, op, distinct)
            if identity in trained
        }
        yield other, found


def _identities(
    document: Document, op: Operator, distinct: Collection[Hashable]
) -> list[tuple[int, Hashable]]:
    """For the positions of its constants, what is the same for the same weights in any subgraph."""
    keys = _keys(document, op)
    if not any(key in distinct for key in keys.values()):
        return []
    return [(n, key if key in distinct else (n, *keys.values())) for n, key in keys.items()]


def _keys(document: Document, op: Operator) -> dict[int, Hashable]:
    """The op's name tells an embedding table from the last layer that is tied to it."""
    name, tensors = document.name_of(op), document.tensors
    return {
        position: (name, tensors[index].buffer, tensors[index].type, document.shape(index))
        for position, index in enumerate(map(document.stored, op.inputs))
        if name not in UNPACKING and document.is_constant(index)
    }


def _varies(document: Document, index: int) -> bool:
    """Whether its bytes are other than the same 4 over and over."""
    data = document.model.buffers[document.tensors[index].buffer].data
    return bool((data[4:] != data[:-4]).any())
