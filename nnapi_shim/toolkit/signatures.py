"""A model's signatures, and making one of them the subgraph that an interpreter runs."""

from typing import NamedTuple

from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.toolkit.editing import pack, renumber_calls, text, unpack

_CONTROL_DEPENDENCIES = b"model_control_dependencies"  # Metadata that go by the subgraphs' order.


class Signature(NamedTuple):
    key: str
    subgraph: int
    inputs: dict[str, int]  # The index of each tensor.
    outputs: dict[str, int]


def read_signatures(content: bytes) -> list[Signature]:
    """LiteRT loads a model whose signatures name what is not there. Those are left out."""
    model, found = schema.Model.GetRootAs(content), []
    for number in range(model.SignatureDefsLength()):
        each = schema.SignatureDefT.InitFromObj(model.SignatureDefs(number))
        inputs, outputs = (
            {text(end.name): end.tensorIndex for end in ends or ()}
            for ends in (each.inputs, each.outputs)
        )
        if each.subgraphIndex < model.SubgraphsLength():
            count = model.Subgraphs(each.subgraphIndex).TensorsLength()
            if all(index < count for index in (*inputs.values(), *outputs.values())):
                found.append(
                    Signature(text(each.signatureKey), each.subgraphIndex, inputs, outputs)
                )
    return found


def put_first(content: bytes, signature: Signature) -> bytes:
    """The signature's subgraph trades places with the first, and its ends take its names.

    The others stay, since a schedule knows a model by all of its subgraphs.
    """
    model, moved = unpack(content), signature.subgraph
    graphs = model.subgraphs
    for name, index in (*signature.outputs.items(), *signature.inputs.items()):
        graphs[moved].tensors[index].name = name
    if moved:
        graphs[0], graphs[moved] = graphs[moved], graphs[0]
        for graph in graphs:
            for op in graph.operators:
                renumber_calls(op, lambda index: traded(index, moved))
        for each in model.signatureDefs:
            each.subgraphIndex = traded(each.subgraphIndex, moved)
        model.metadata = [m for m in model.metadata or () if m.name != _CONTROL_DEPENDENCIES]
    return pack(model)


def traded(subgraph: int, moved: int) -> int:
    """A subgraph's index after `put_first`, or from that its index in the file."""
    return {0: moved, moved: 0}.get(subgraph, subgraph)
