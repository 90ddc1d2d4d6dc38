"""Differential tests of the delegate: a small model must be taken, and agree with BUILTIN_REF.

    check_op("ADD", [tensor((2, 3)), weights((3,))], result(), fused_activation_function="RELU")

    g = GraphWriter()
    x = g.input(tensor((2, 3), "int8", scale=0.1))
    check_model(g.returning(g.add("RELU", [x], result("int8", scale=0.1))))

Results need no shapes: the file gets those that the reference kernels find.
"""

import itertools
import zlib
from contextlib import nullcontext
from dataclasses import dataclass
from unittest import mock

import numpy as np
from ai_edge_litert import interpreter as litert

from nnapi_shim.tflite.plugin.claim import Claim
from nnapi_shim.tflite.report import describe
from nnapi_shim.toolkit.interpreters import Kernels, offer, open_delegated, open_plain, run
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support.faults import raising_faults

__all__ = ["GraphWriter", "constant", "write_model"]

COMPOSITE = "STABLEHLO_COMPOSITE"
HOSTS = {"litert": litert}
try:
    from tflite_runtime import interpreter as tflite_runtime

    # It has wheels for few Pythons, and was built for NumPy 1.
    if np.__version__.startswith("1."):
        HOSTS["tflite-runtime"] = tflite_runtime
except ImportError:
    pass


@dataclass(eq=False)
class RandomTensor(TensorSpec):
    """An input. Each run draws it anew from `low` to `high`, unless it has `data`."""

    low: float | None = None
    high: float | None = None
    data: np.ndarray | None = None


def draw(rng, shape, dtype, low=None, high=None):
    """By default floats span -2 to 2, 8- and 16-bit integers their type, and others -50 to 50."""
    if dtype == "int4":
        return draw(rng, shape, "int8", -7, 7)
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "c":
        real, imaginary = (draw(rng, shape, "float32", low, high) for _ in range(2))
        return np.asarray(real + 1j * imaginary, dtype)
    if dtype.kind == "f":
        span = (-2, 2)
    else:
        span = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize <= 2 else (-50, 50)
    low, high = span[0] if low is None else low, span[1] if high is None else high
    if dtype.kind == "f":
        return np.asarray(rng.uniform(low, high, shape), dtype)
    return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)


def tensor(shape, dtype="float32", **fields):
    """An input of the model, with fresh random values in each run."""
    return RandomTensor(tuple(shape), dtype, **fields)


def given(value, dtype=None, **fields):
    """An input of the model that always has this value. Unlike a constant, it comes at run time."""
    spec = constant(value, dtype)
    return RandomTensor(spec.shape, spec.dtype, data=spec.value, **fields)


def weights(shape, dtype="float32", low=None, high=None, seed=0, **quantization):
    """A random constant. Give two of one shape different seeds. int8 is symmetric by default."""
    rng = np.random.default_rng([seed, zlib.crc32(repr((tuple(shape), dtype)).encode())])
    low = -127 if dtype == "int8" and low is None else low
    return constant(draw(rng, shape, dtype, low, high), dtype, **quantization)


def state(shape, dtype="float32", **quantization):
    """A variable. It is compared after each run, like an output."""
    return TensorSpec(tuple(shape), dtype, is_variable=True, **quantization)


def result(dtype="float32", **quantization):
    return TensorSpec(None, dtype, **quantization)


def one_op(name, inputs, outputs, /, **options):
    """The graph of one operator, whose inputs are those that are neither constant nor variable."""
    graph = GraphWriter([spec for spec in dict.fromkeys(inputs) if isinstance(spec, RandomTensor)])
    outputs = [outputs] if isinstance(outputs, TensorSpec) else outputs
    return graph.returning(*graph.add(name, inputs, outputs, **options))


def keep_on_host(graph, x, output=None):
    """Adds to a float tensor by an ADD that we decline, for a fused TANH that the host ignores."""
    inputs = [x, constant(0.25)]
    return graph.add("ADD", inputs, output or result(), fused_activation_function="TANH")


def at_any_speed():
    """Has the delegate take even the nodes that it would slow down, which tests their mappings."""
    return mock.patch.object(Claim, "_minds_speed", False)


def check_op(name, inputs, outputs, /, *, check=None, **options):
    """`options` are the operator's, by the schema's names. `check` holds those of check_model."""
    return check_model(one_op(name, inputs, outputs, **options), **(check or {}))


def check_declined(graph, reason, **arguments):
    """The model's one node stays with the host, for a reason with these words, and still works."""
    [operator] = graph.operators
    [report] = check_model(graph, declined=[operator.name], **arguments)
    assert reason in report.declined[0].reason


@raising_faults()
def check_model(
    graph,
    *subgraphs,
    declined=(),
    on_reference=False,
    minds_speed=False,
    runs=2,
    shapes=(),
    steps=1,
    tolerance=1e-5,
    expected=None,
    kernels=Kernels.REFERENCE,
    hosts=HOSTS,
    **options,
):
    """Runs the model in each host, and returns LiteRT's report for each subgraph.

    declined: the names of the nodes that must stay with the host, in order. All others must not.
    on_reference: lets nodes run on nnapi-reference. Otherwise they must run on shim-cpu.
    minds_speed: lets the delegate leave what it would slow down, as it does for users.
    shapes: for each further run, a list of the shapes to which the inputs are resized.
    steps: how far a quantised value may be off. Other integers must be exact.
    tolerance: for floats, relative to each value and to the output's largest magnitude.
    expected: a function of the inputs that returns the outputs, where TFLite has no right kernel.
    options: the delegate's.
    """
    rng = np.random.default_rng(0)
    all_shapes = [[spec.shape for spec in graph.inputs]] * runs + list(shapes)
    feeds = [[_feed(rng, *pair) for pair in zip(graph.inputs, s, strict=True)] for s in all_shapes]
    graphs = (graph, *subgraphs)
    if expected is None:
        content = _write_with_true_shapes(graphs, feeds[0], kernels)
        wanted = _observe(open_plain(content, kernels), graph, feeds)
    else:
        wanted = [expected(*feed) for feed in feeds]
        for spec, value in zip(graph.outputs, wanted[0], strict=False):
            spec.shape = value.shape
        content = write_model(*graphs)

    reports = {}
    for name, host in hosts.items():
        if host is not litert and not can_load(host, content):
            continue
        with nullcontext() if minds_speed else at_any_speed():
            interpreter, reports[name] = open_delegated(content, host=host, **options)
        _assert_delegated(interpreter, reports[name], declined, on_reference)
        for number, seen in enumerate(_observe(interpreter, graph, feeds)):
            for spec, actual, desired in zip(_watched(graph), seen, wanted[number], strict=True):
                where = f"{name}, run {number}, tensor {graph.tensors.index(spec)}"
                assert_close(actual, desired, 0 if spec.scale is None else steps, tolerance, where)
    return reports["litert"]


def assert_close(actual, desired, steps=0, tolerance=1e-5, where=""):
    assert (actual.shape, actual.dtype) == (desired.shape, desired.dtype), where
    if desired.dtype.kind in "fc":
        largest = np.abs(desired[np.isfinite(desired)]).max(initial=0)
        np.testing.assert_allclose(actual, desired, tolerance, tolerance * largest, err_msg=where)
    elif steps:
        np.testing.assert_allclose(actual.astype(int), desired.astype(int), 0, steps, err_msg=where)
    else:
        np.testing.assert_array_equal(actual, desired, err_msg=where)


def _feed(rng, spec, shape):
    return draw(rng, shape, spec.dtype, spec.low, spec.high) if spec.data is None else spec.data


def _watched(graph):
    return [*graph.outputs, *(spec for spec in graph.tensors if spec.is_variable)]


def _observe(interpreter, graph, feeds):
    """For each run, the outputs and then the state."""
    variables = [graph.tensors.index(spec) for spec in _watched(graph)[len(graph.outputs) :]]
    return [
        run(interpreter, feed) + [interpreter.get_tensor(i) for i in variables] for feed in feeds
    ]


def _write_with_true_shapes(graphs, feed, kernels):
    open_results = [[spec for spec in graph.tensors if spec.shape is None] for graph in graphs]
    for spec in itertools.chain(*open_results):
        spec.shape = ()
    interpreter = open_plain(write_model(*graphs), kernels)
    run(interpreter, feed)
    for index, (graph, specs) in enumerate(zip(graphs, open_results, strict=True)):
        found = {
            detail["index"]: detail["shape"] for detail in interpreter.get_tensor_details(index)
        }
        for spec in specs:
            spec.shape = tuple(found[graph.tensors.index(spec)].tolist())
    return write_model(*graphs)


def can_load(host, content):
    """An older host may not know a type or an op."""
    try:
        host.Interpreter(model_content=content)
    except (RuntimeError, ValueError):
        return False
    return True


def _assert_delegated(interpreter, reports, declined, on_reference):
    left = [node for report in reports for node in report.declined]
    assert [node.op for node in left] == list(declined), [node.reason for node in left]
    replaced = sum(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())
    assert replaced == len(reports[0].partitions)
    if not on_reference:
        nodes = [node for report in reports for node in report.nodes]
        assert not [node.op for node in nodes if node.device == "nnapi-reference"]


def preview(content, options):
    """What the delegate would take."""
    _interpreter, claims = offer(content, 1, options)
    return list(map(describe, claims))
