"""Makes the C API's calls that describe a case's model."""

from __future__ import annotations

from nnapi_shim import client
from nnapi_shim.client import Library, Memory, Model, Region
from nnapi_shim.conformance.cases import Case, Graph, Lifetime, Operand

_ALIGNMENT = 8


class ModelBuilder:
    def __init__(self, library: Library, case: Case, *, hide_output_shapes: bool = False) -> None:
        self._library = library
        self._case = case
        self._hide_output_shapes = hide_output_shapes
        self._referenced: dict[int, Model] = {}
        self._regions = _share_constants(library, case)

    def build(self) -> Model:
        return self._model(self._case.main)

    def _model(self, graph: Graph) -> Model:
        model = Model(self._library)
        operands = [self._operand(model, operand) for operand in graph.operands]

        def pick(indices: tuple[int, ...]) -> list[client.Operand]:
            return [operands[index] for index in indices]

        for operation in graph.operations:
            model.add_operation(operation.code, pick(operation.inputs), pick(operation.outputs))
        model.finish(pick(graph.inputs), pick(graph.outputs), relaxed=self._case.relaxed)
        return model

    def _operand(self, model: Model, operand: Operand) -> client.Operand:
        type = operand.type
        match operand.lifetime:
            case Lifetime.CONSTANT:
                return model.add_constant(operand.data, type)
            case Lifetime.CONSTANT_MEMORY:
                return model.add_constant(self._regions[operand.data], type)
            case Lifetime.OMITTED:
                return model.add_constant(None, type)
            case Lifetime.SUBGRAPH:
                index = operand.subgraph
                if index not in self._referenced:
                    self._referenced[index] = self._model(self._case.referenced[index])
                return model.add_constant(self._referenced[index])
            case Lifetime.OUTPUT if self._hide_output_shapes:
                return model.add_operand(type.with_shape((0,) * len(type.shape)))
            case _:
                return model.add_operand(type)


def _share_constants(library: Library, case: Case) -> dict[bytes, Region]:
    """Puts the values that go by setOperandValueFromMemory in one memory, at different offsets."""
    contents = bytearray()
    offsets = {}
    for operand in case.operands:
        if operand.lifetime is Lifetime.CONSTANT_MEMORY:
            offsets[operand.data] = len(contents)
            contents += operand.data + bytes(-len(operand.data) % _ALIGNMENT)
    if not offsets:
        return {}
    memory = share(library, bytes(contents))
    return {data: Region(memory, offset, len(data)) for data, offset in offsets.items()}


def share(library: Library, data: bytes) -> Memory:
    memory = Memory.shared(len(data), library=library)
    memory.buffer[:] = data
    return memory
