"""Tiny models whose answers can be worked out by hand, and nnpackages of them."""

import json

from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model

CHAIN = {
    "models": ["double.tflite", "plus one.tflite"],
    "model-types": ["tflite", "tflite"],
    "pkg-inputs": ["0:0:0"],
    "pkg-outputs": ["1:0:0"],
    "model-connect": [{"from": "0:0:0", "to": ["1:0:0"]}],
}


def elementwise(*ops, shape=(1, 4), dtype="float32", **fields):
    """Each op is a name, or a name and a constant second operand."""
    graph = GraphWriter()
    x = graph.input(TensorSpec(shape, dtype, **fields))
    for name, *rest in (op if isinstance(op, tuple) else (op,) for op in ops):
        operands = [x, *(constant(value, dtype) for value in rest)]
        x = graph.add(name, operands, TensorSpec(shape, dtype, **fields))
    return write_model(graph.returning(x))


def identity(shape, dtype="float32", **fields):
    graph = GraphWriter()
    x, y = graph.input(TensorSpec(shape, dtype, **fields)), TensorSpec(shape, dtype, **fields)
    sizes = graph.add("SHAPE", [x], TensorSpec((len(shape),), "int32"), out_type="int32")
    return write_model(graph.returning(graph.add("RESHAPE", [x, sizes], y)))


def difference_and_product():
    """Takes `a` and `b`, and gives `difference` and `product`."""
    graph = GraphWriter()
    inputs = [graph.input(TensorSpec((1, 4))) for _ in "ab"]
    outputs = [graph.add(name, inputs, TensorSpec((1, 4))) for name in ("SUB", "MUL")]
    content = write_model(graph.returning(*outputs), signatures={"main": 0})
    return renamed(content, "a", "b", "difference", "product")


def renamed(content, *names):
    model = unpack(content)
    for tensor, name in zip(model.subgraphs[0].tensors, names, strict=False):
        tensor.name = name
    return pack(model)


def chain_files(**changes):
    """A package that computes 2x + 1. A keyword replaces a field of its manifest."""
    fields = CHAIN | {key.replace("_", "-"): value for key, value in changes.items()}
    return {
        "metadata/MANIFEST": json.dumps(fields, indent=2, ensure_ascii=False).encode(),
        "double.tflite": elementwise(("MUL", 2)),
        "plus one.tflite": elementwise(("ADD", 1)),
    }


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
