"""What the commands need to know of a model that a Session runs, beyond its signatures."""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from ai_edge_litert.schema_py_generated import TensorType

from nnapi_shim.session.bundle import Bundle
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.toolkit.editing import unpack
from nnapi_shim.toolkit.indices import Bounds, input_bounds

_QUANTIZING = re.compile("Quantize|QLinear|QGemm|Integer|NBits")
_GGML_Q4_0 = -2  # Q8_0 is widened, and rounds nothing.
_PASSING_ON = ("Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze")


class Survey(NamedTuple):
    bounds: Mapping[int, Bounds]  # By position among the default signature's inputs.
    has_halves: bool = False
    is_quantized: bool = False  # Anywhere.

    def bounds_of(self, position: int) -> Bounds:
        return self.bounds.get(position, Bounds())


def survey(bundle: Bundle) -> Survey:
    """Of models that a Session has read."""
    each = [(_onnx if file.format == "onnx" else _flatbuffer)(file) for file in bundle.models]
    if bundle.manifest is None or bundle.manifest.wiring is None:
        return each[0]
    ports = enumerate(bundle.manifest.wiring.inputs)
    bounds = {position: each[port.model].bounds_of(port.position) for position, port in ports}
    return Survey(bounds, *map(any, zip(*(x[1:] for x in each), strict=True)))


def _flatbuffer(file: ModelFile) -> Survey:
    """TFLite's classes read what circle shares with it."""
    with suppress(struct.error, LookupError, TypeError, ValueError):  # In a part that never runs.
        model = unpack(file.content)
        tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors]
        forms = [tensor.quantization for tensor in tensors if tensor.quantization]
        has_blocks = any(t.type == _GGML_Q4_0 for t in tensors) or any(q.detailsType for q in forms)
        has_halves = any(tensor.type == TensorType.FLOAT16 for tensor in tensors)
        is_quantized = has_blocks or any(form.scale is not None for form in forms)
        return Survey(dict(enumerate(input_bounds(model))), has_halves, is_quantized)
    return Survey({})


def _onnx(file: ModelFile) -> Survey:
    """Finds the inputs that reach a Gather from a constant table unchanged."""
    from onnx import TensorProto

    from nnapi_shim.onnx.reader import read_model

    model = read_model(file.content, file.path)
    bounds: dict[str, Bounds] = {}
    for node in reversed(model.graph.nodes):
        table = model.graph.constants.get(node.inputs[0]) if node.inputs else None
        if node.name == "Gather" and table and len(node.inputs) == 2 and table.shape:
            length = table.shape[node.attributes.get("axis", 0) % table.rank]
            name, found = node.inputs[1], Bounds(0, length - 1)
        elif node.name in _PASSING_ON and node.inputs and bounds.keys() & node.outputs[:1]:
            name, found = node.inputs[0], bounds[node.outputs[0]]
        else:
            continue
        bounds[name] = bounds.get(name, found) & found
    by_position = {i: bounds[x.name] for i, x in enumerate(model.inputs) if x.name in bounds}
    graphs = model.graph, *model.functions.values()
    nodes = [node for graph in graphs for node in graph.walk()]
    names = " ".join({node.name for node in nodes})
    is_half = [x.dtype == "float16" for x in model.inputs]
    is_half += [x.dtype == "float16" for x in model.graph.constants.values()]
    is_half += [node.attributes.get("to") == TensorProto.FLOAT16 for node in nodes]
    return Survey(by_position, any(is_half), bool(_QUANTIZING.search(names)))
