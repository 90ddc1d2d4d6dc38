"""Shapes that all of the host's kernels refuse are errors with the delegate too."""

import numpy as np
import pytest

from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support.tflite import one_op, tensor, weights

ROWS, IMAGE = (2, 3), (1, 5, 5, 2)
VALID = {"padding": "VALID", "stride_w": 1, "stride_h": 1}


@pytest.mark.parametrize(
    ("name", "inputs", "options", "shapes"),
    [
        ("ADD_N", [tensor(ROWS), tensor(ROWS)], {}, [ROWS, (1, 3)]),
        ("SELECT", [tensor(ROWS, "bool"), tensor(ROWS), tensor(ROWS)], {}, [ROWS, ROWS, (1, 3)]),
        ("SELECT", [tensor(ROWS, "bool"), tensor(ROWS), tensor(ROWS)], {}, [(2, 1), ROWS, ROWS]),
        ("CONV_2D", [tensor(IMAGE), weights((2, 5, 5, 2)), weights([2])], VALID, [(1, 2, 5, 2)]),
        (
            "DEPTHWISE_CONV_2D",
            [tensor(IMAGE), weights(IMAGE), weights([2])],
            VALID | {"depth_multiplier": 1},
            [(1, 5, 3, 2)],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_resize_that_the_host_refuses(name, inputs, options, shapes):
    graph = one_op(name, inputs, TensorSpec((1, 1, 1, 2) if options else ROWS), **options)
    content = write_model(graph)
    feed = [np.ones(shape, spec.dtype) for shape, spec in zip(shapes, graph.inputs, strict=True)]
    for kernels in (Kernels.BUILTIN, Kernels.DEFAULT):
        with pytest.raises(RuntimeError):
            run(open_plain(content, kernels), feed)
    interpreter, [report] = open_delegated(content)
    assert not report.declined
    with pytest.raises(RuntimeError, match=rf"node 0 \({name}\)"):
        run(interpreter, feed)
    assert run(interpreter, [np.ones(spec.shape, spec.dtype) for spec in graph.inputs])[0].all()
