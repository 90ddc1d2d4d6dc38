"""Seeded graphs that mix nodes which we take with nodes which we leave.

Whatever runs on the reference kernels must run with us and agree. Only ops that do not magnify a
small error are used, so that one tolerance serves a whole graph.
"""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support.tflite import HOSTS, GraphWriter, constant, draw, tensor, weights

LARGEST_TENSOR = 2000


def unary(rng, pick):
    names = ["TANH", "LOGISTIC", "RELU", "RELU6", "ABS", "NEG", "SIN", "HARD_SWISH", "ZEROS_LIKE"]
    return rng.choice(names), [pick()], {}


def binary(rng, pick):
    name, x = rng.choice(["ADD", "SUB", "MUL", "MAXIMUM"]), pick()
    tail = x.shape[rng.integers(len(x.shape) + 1) :]
    operands = [x, pick() if rng.random() < 0.7 else weights(tail, low=-1, high=1)]
    activation = {"fused_activation_function": rng.choice(["NONE", "RELU", "RELU_N1_TO_1"])}
    return name, operands[:: rng.choice([1, -1])], {} if name == "MAXIMUM" else activation


def declined(rng, pick):
    return "ADD", [pick(), pick()], {"fused_activation_function": "TANH"}


def reduction(rng, pick):
    x = pick()
    axes = rng.permutation(len(x.shape))[: rng.integers(1, 3)].astype(np.int32)
    options = {"keep_dims": rng.random() < 0.5}
    return rng.choice(["MEAN", "REDUCE_MAX"]), [x, constant(axes)], options


def softmax(rng, pick):
    return "SOFTMAX", [pick()], {"beta": 1.0}


def reshape(rng, pick):
    x = pick()
    shape = [[-1], [*x.shape[:1], -1], [-1, *x.shape[-1:]], [1, -1, 1, *x.shape[-1:]]]
    return "RESHAPE", [x, constant(shape[rng.integers(4)])], {}


def transpose(rng, pick):
    x = pick()
    return "TRANSPOSE", [x, constant(rng.permutation(len(x.shape)), "int32")], {}


def join(rng, pick):
    x, axis = pick(), int(rng.integers(-1, 2))
    if rng.random() < 0.5:
        return "PACK", [x, x], {"values_count": 2, "axis": axis}
    return "CONCATENATION", [x, pick(), x], {"axis": axis}


def pad(rng, pick):
    x = pick()
    return "PAD", [x, constant(rng.integers(0, 2, (len(x.shape), 2)), "int32")], {}


def cut(rng, pick):
    x = pick()
    count = len(x.shape)
    bounds = [rng.integers(-1, 2, count), rng.integers(0, 6, count), rng.integers(1, 3, count)]
    options = {"begin_mask": int(rng.integers(16)), "end_mask": int(rng.integers(16))}
    return "STRIDED_SLICE", [x, *(constant(bound, "int32") for bound in bounds)], options


def product(rng, pick):
    x = pick()
    depth, units = (x.shape or (1,))[-1] or 1, int(rng.integers(1, 6))
    if len(x.shape) != 4:
        matrix = weights((units, depth), low=-1 / depth, high=1 / depth)
        return "FULLY_CONNECTED", [x, matrix, None], {"keep_num_dims": units % 2 == 0}
    taps = weights((units, 3, 2, depth), low=-0.3 / depth, high=0.3 / depth)
    options = {"stride_h": int(rng.integers(1, 3)), "stride_w": 1}
    return "CONV_2D", [x, taps, weights([units])], options


def pool(rng, pick):
    options = {"stride_h": 2, "stride_w": 1, "filter_height": 2, "filter_width": 3}
    return rng.choice(["AVERAGE_POOL_2D", "MAX_POOL_2D"]), [pick()], options


STEPS = [unary, binary, binary, declined, declined, reduction, softmax, reshape, transpose, join]
STEPS += [pad, cut, product, pool]


def reference_host(content):
    """Unless it keeps all tensors, it may work in place on a RESHAPE's input that others read."""
    host = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    host.allocate_tensors()
    return host


def reference_outputs(graph, feed):
    """None if the host refuses."""
    try:
        return run(reference_host(write_model(graph)), feed)
    except (RuntimeError, ValueError):
        return None


def random_graph(rng):
    """The host is the judge of which ops fit together, and it supplies the shapes."""
    shape = tuple(rng.integers(1, 6, rng.integers(1, 5)).tolist())
    graph = GraphWriter([tensor(shape), tensor(shape[rng.integers(2) :])])
    feed = [draw(rng, spec.shape, "float32") for spec in graph.inputs]
    values = list(graph.inputs)

    def pick():
        return values[-min(rng.geometric(0.4), len(values))]

    while len(graph.operators) < 12:
        name, inputs, options = STEPS[rng.integers(len(STEPS))](rng, pick)
        if name not in ("ADD", "SUB", "MUL") and not inputs[0].shape:
            continue  # Some of the host's kernels abort on a scalar.
        y = graph.add(name, inputs, TensorSpec(), **options)
        outputs = reference_outputs(graph.returning(y), feed)
        if outputs and 0 < outputs[0].size <= LARGEST_TENSOR and outputs[0].ndim <= 5:
            y.shape = outputs[0].shape
            values.append(y)
        else:
            graph.operators.pop()
    return graph.returning(*(y for y in values[2:-1] if rng.random() < 0.3), values[-1])


def check_seed(seed):
    """Returns the number of partitions."""
    rng = np.random.default_rng(seed)
    graph = random_graph(rng)
    feeds = [[draw(rng, spec.shape, "float32") for spec in graph.inputs] for _ in range(3)]
    feeds[1] = [np.concatenate([x, x]) if x.ndim else x for x in feeds[1]]
    wanted = [reference_outputs(graph, feed) for feed in feeds]
    for host in HOSTS.values():
        interpreter, [report] = open_delegated(write_model(graph), 1 + seed % 2, host)
        assert {node.op for node in report.declined} <= {"ADD"}, report.declined
        for feed, outputs in zip(feeds, wanted, strict=True):
            if outputs is not None:
                for actual, desired in zip(run(interpreter, feed), outputs, strict=True):
                    assert actual.shape == desired.shape, f"seed {seed}"
                    np.testing.assert_allclose(actual, desired, 1e-4, 1e-4, err_msg=f"seed {seed}")
    return len(report.partitions)


@pytest.mark.parametrize(
    "seeds",
    [
        range(25),
        pytest.param(range(25, 150), marks=pytest.mark.slow),
        pytest.param(range(150, 400), marks=[pytest.mark.slow, pytest.mark.longest]),
    ],
    ids=str,
)
def test_random_graphs(seeds):
    assert max(map(check_seed, seeds)) > 2
