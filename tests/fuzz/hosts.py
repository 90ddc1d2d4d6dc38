"""Random graphs under `CompiledModel` and a `Session`, beside the host's reference kernels."""

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel

import nnapi_shim
from nnapi_shim.tflite.report import collect_reports
from tests.support.tflite import draw, raising_faults, write_model
from tests.tflite.test_random_graphs import random_graph, reference_outputs


def _compiled_model_outputs(content, threads, feed, wanted):
    environment = nnapi_shim.litert_environment(num_threads=threads)
    with collect_reports() as reports:
        model = CompiledModel.from_buffer(content, environment=environment)
    assert reports and {node.op for each in reports for node in each.declined} <= {"ADD"}
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    for buffer, value in zip(inputs, feed, strict=True):
        buffer.write(value)
    model.run_by_index(0, inputs, outputs)
    pairs = zip(outputs, wanted, strict=True)
    return [buffer.read(y.size, y.dtype.type).reshape(y.shape) for buffer, y in pairs]


def _check(outputs, wanted):
    for actual, desired in zip(outputs, wanted, strict=True):
        assert actual.shape == desired.shape
        np.testing.assert_allclose(actual, desired, 1e-4, 1e-4)


@raising_faults()
def run_case(rng):
    graph, threads = random_graph(rng), int(rng.integers(1, 4))
    content, feed = write_model(graph), [draw(rng, x.shape, "float32") for x in graph.inputs]
    wanted = reference_outputs(graph, feed)
    _check(_compiled_model_outputs(content, threads, feed, wanted), wanted)

    for operator in graph.operators:  # What is left to a host would stop a session.
        if operator.options.get("fused_activation_function") == "TANH":
            operator.options.clear()
    content, wanted = write_model(graph), reference_outputs(graph, feed)
    _check(nnapi_shim.Session(content, threads=threads).run(feed).values(), wanted)
    return True
