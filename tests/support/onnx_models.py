"""Small ONNX models written as text, and their answers by the onnx package's own evaluator."""

from collections import Counter

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from nnapi_shim import Session
from nnapi_shim.devices.cpu import device


def parse(text, opset=21, **constants):
    """`text` is a graph, and any functions of the domain `local`."""
    opsets = f'"": {opset}, "com.microsoft": 1, "local": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def normal(*shape, seed=0):
    return np.random.default_rng((seed, *shape)).standard_normal(shape, np.float32)


def session_of(model, **options):
    return Session(model.SerializeToString(), threads=1, **options)


def check(model, *feeds, atol=1e-5, **options):
    """Runs one session on each list of inputs in turn, and returns it."""
    session, evaluator = session_of(model, **options), ReferenceEvaluator(model)
    for inputs in feeds:
        expected = evaluator.run(None, dict(zip(evaluator.input_names, inputs, strict=True)))
        for found, wanted in zip(session.run(inputs).values(), expected, strict=True):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=atol)
    return session


def compilations(session):
    return len(session._runner.compiled)


def watch_nodes(monkeypatch):
    """A list that gains the nodes that the CPU compiles, with regions taken apart."""
    nodes, fuse = [], device.fuse

    def add(node):
        for inner in node.op.inner_nodes():
            add(inner)
        nodes.extend([] if node.op.inner_nodes() else [node])

    def watching(graph):
        fused = fuse(graph)
        for node in fused.nodes:
            add(node)
        return fused

    monkeypatch.setattr(device, "fuse", watching)
    return nodes


def kinds(nodes):
    """By function for those that have one, and else by class."""
    return Counter(
        n.op.function.name if hasattr(n.op, "function") else type(n.op).__name__ for n in nodes
    )
