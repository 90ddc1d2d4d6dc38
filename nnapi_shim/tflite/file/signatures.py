"""The ways in which a file's model can be called."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from nnapi_shim._frontend import Signature, TensorInfo, distinct_names
from nnapi_shim.tflite.file.reader import FileModel, FileSubgraph, reading
from nnapi_shim.tflite.file.schemas import text
from nnapi_shim.tflite.model.graph import Tensor

_DEFAULT_NAME = "main"


def read_signatures(model: FileModel) -> list[tuple[Signature, FileSubgraph]]:
    """The first subgraph comes first, whether or not the file gives it a signature."""
    found: dict[str, tuple[Signature, FileSubgraph]] = {}
    with reading("the model"):
        first = model.subgraph(0)
    with reading("a signature"):
        for raw in map(model.root.SignatureDefs, range(model.root.SignatureDefsLength())):
            name, graph = text(raw.SignatureKey()), model.subgraph(raw.SubgraphIndex())
            inputs = _names_by_tensor(raw.Inputs, raw.InputsLength())
            outputs = _names_by_tensor(raw.Outputs, raw.OutputsLength())
            found.setdefault(name, (_signature(name, graph, inputs, outputs), graph))
    signatures = sorted(found.values(), key=lambda each: each[1] is not first)
    if not signatures or signatures[0][1] is not first:
        name = distinct_names([*found, _DEFAULT_NAME])[-1]
        signatures.insert(0, (_signature(name, first, {}, {}), first))
    return signatures


def _names_by_tensor(entry: Callable[[int], Any], count: int) -> dict[int, list[str]]:
    names = defaultdict(list)
    for raw in map(entry, range(count)):
        names[raw.TensorIndex()].append(text(raw.Name()))
    return names


def _signature(
    name: str, graph: FileSubgraph, inputs: dict[int, list[str]], outputs: dict[int, list[str]]
) -> Signature:
    def ends(
        tensors: Sequence[Tensor], keys: dict[int, list[str]], side: str
    ) -> tuple[TensorInfo, ...]:
        given = (keys[t.index].pop(0) if keys.get(t.index) else graph.name_of(t) for t in tensors)
        names = distinct_names(name or f"{side}_{i}" for i, name in enumerate(given))
        return tuple(map(describe, names, tensors))

    return Signature(
        name, ends(graph.inputs, inputs, "input"), ends(graph.outputs, outputs, "output")
    )


def describe(name: str, tensor: Tensor) -> TensorInfo:
    shape = tuple(None if axis in tensor.open_axes else n for axis, n in enumerate(tensor.shape))
    if tensor.is_float:
        return TensorInfo(name, shape, tensor.dtype)
    return TensorInfo(name, shape, tensor.dtype, tensor.scales, tensor.zero_points, tensor.axis)
