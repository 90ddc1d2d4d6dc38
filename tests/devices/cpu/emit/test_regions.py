"""Regions take one pass over memory, and give the very bytes of their separate nodes."""

import numpy as np
import pytest

from nnapi_shim._enums import OperandCode, Space
from nnapi_shim.devices import CpuDevice
from nnapi_shim.plan.algorithms import Algorithms
from tests.support.graphs import ISAS, GraphBuilder, tensor_type
from tests.support.plans import expand, forced_cuts

F32, F16 = OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_FLOAT16
I8, I32 = OperandCode.TENSOR_QUANT8_ASYMM_SIGNED, OperandCode.TENSOR_INT32
BOOL = OperandCode.TENSOR_BOOL8


class Net(GraphBuilder):
    def math(self, name, a, b, **keywords):
        return self.op(name, a, b, 0, **keywords)

    def dense(self, x, inputs, outputs):
        weights, bias = self.constant(F32, (outputs, inputs)), self.constant(F32, (outputs,))
        return self.op("FULLY_CONNECTED", x, weights, bias, 0)

    def halves(self, x):
        *outer, half = *x.shape[:-1], x.shape[-1] // 2
        return [self.op("SLICE", x, [0] * len(outer) + [at], [*outer, half]) for at in (0, half)]

    def plan(self, y):
        """The kernels of each step, and the sizes of the tensors between steps."""
        steps = CpuDevice().schedule(self.canonical(y), 1, Algorithms()).steps
        calls = [[call for tile in expand(step) for call in tile] for step in steps]
        buffers = {ref.buffer for step in calls for call in step for ref in call.args if ref}
        kernels = [[*dict.fromkeys(call.kernel for call in step)] for step in calls]
        return kernels, [buffer.size for buffer in buffers if buffer.space == Space.ARENA]

    def assert_unchanged(self, y):
        """A tensor that is an output of the graph is never fused away."""
        everything = [node.output for node in self.nodes]
        for isa in ISAS:
            want = self.run_guarded(*everything, isa=isa)[everything.index(y)].tobytes()
            assert self.run_guarded(y, isa=isa)[0].tobytes() == want, isa.name
            with forced_cuts():
                (cut,) = self.run_guarded(y, isa=isa, threads=3, side="start")
            assert cut.tobytes() == want, f"{isa.name}, in tiles"


@pytest.mark.parametrize("gate_first", [True, False])
@pytest.mark.parametrize("rows", [1, 450])
def test_swiglu_is_its_two_products(rows, gate_first):
    g = Net()
    x = g.input(F32, (rows, 16))
    gate, up = [g.dense(x, 16, 100), g.dense(x, 16, 100)][:: 1 if gate_first else -1]
    y = g.math("MUL", g.math("MUL", gate, g.op("LOGISTIC", gate)), up)
    (first, second), temporaries = g.plan(y)
    assert "map" not in first and second == [*first, "map"]
    assert temporaries == [rows * 100 * 4]
    g.assert_unchanged(y)


@pytest.mark.parametrize("shape", [(1, 3, 37, 64), (2, 1, 5, 20)])
@pytest.mark.parametrize("form", ["rotate half", "by halves"])
def test_rope_is_one_step(form, shape):
    g = Net()
    x = g.input(F32, shape)
    x1, x2 = g.halves(x)
    if form == "rotate half":
        cos, sin = (g.input(F32, shape[2:]) for _ in range(2))
        rotated = g.op("CONCATENATION", g.op("NEG", x2), x1, 3)
        y = g.math("ADD", g.math("MUL", x, cos), g.math("MUL", rotated, sin))
    else:
        cos, sin = (g.input(F32, (shape[2], shape[3] // 2)) for _ in range(2))
        low = g.math("SUB", g.math("MUL", x1, cos), g.math("MUL", x2, sin))
        high = g.math("ADD", g.math("MUL", x2, cos), g.math("MUL", x1, sin))
        y = g.op("CONCATENATION", low, high, 3)
    assert g.plan(y) == ([["map"]], [])
    g.assert_unchanged(y)
    g.check(y)


@pytest.mark.parametrize(("rows", "width", "steps"), [(300, 12, 3), (9, 12, 1), (300, 16, 1)])
def test_many_narrow_parts_are_computed_before_they_are_joined(rows, width, steps):
    g = Net()
    x = g.input(F32, (rows, width))
    y = g.op("CONCATENATION", g.op("SIN", x), g.op("COS", x), 1)
    assert len(g.plan(y)[0]) == steps
    g.check(y)


def test_a_spelled_out_rms_norm_is_one_step_with_its_neighbours():
    g = Net()
    x = g.math("ADD", g.input(F32, (300, 70)), g.input(F32, (300, 70)))
    mean = g.op("MEAN", g.math("MUL", x, x), [1], 1)
    scale = g.op("RSQRT", g.math("ADD", mean, g.constant(F32, (1,), value=1e-6)))
    y = g.op("TANH", g.math("MUL", g.math("MUL", x, scale), g.constant(F32, (70,))))
    (kernels,), temporaries = g.plan(y)
    assert len(kernels) == 2 and "map" in kernels and not temporaries
    g.check(y)


@pytest.mark.parametrize("anchor", ["SOFTMAX", "REDUCE_SUM"])
@pytest.mark.parametrize("shape", [(700, 33), (3, 5, 7)])
def test_around_a_row_reduction(anchor, shape):
    g = Net()
    x = g.math("SUB", g.op("ABS", g.input(F32, shape)), g.input(F32, (shape[-2], 1)))
    y = g.op("SOFTMAX", x, 1.0) if anchor == "SOFTMAX" else g.op(anchor, x, [-1], False)
    y = g.op("QUANTIZE", y, out=tensor_type(I8, None, 0.01, -3))
    kernels, temporaries = g.plan(y)
    assert len(kernels) == 1 and not temporaries
    g.assert_unchanged(y)


@pytest.mark.parametrize(("distinct", "steps"), [(1, 1), (32, 2)])
def test_a_long_chain_is_cut_only_for_its_arguments(distinct, steps):
    g = Net()
    y, terms = g.input(F32, (2500,)), [g.input(F32, (2500,)) for _ in range(distinct)]
    for k in range(32):
        y = g.math("ADD", y, terms[k % distinct])
    assert g.plan(y)[0] == [["map"]] * steps
    g.assert_unchanged(y)


def test_broadcasts_that_no_loops_can_follow_run_one_by_one():
    g = Net()
    y = g.op("RESHAPE", g.math("MUL", g.input(F32, (4, 6)), g.input(F32, (6,))), [6, 4])
    y = g.math("SUB", y, g.input(F32, (4,)))
    assert g.plan(y)[0] == [["map"], ["map"]]
    g.check(y)


def test_a_failure_in_a_region_fails_the_run():
    g = Net()
    x = g.input(I32, (50,), value=np.arange(50))
    y = g.op("FLOOR_DIV", x, g.math("SUB", x, g.constant(I32, (1,), value=49)))
    assert g.plan(y)[0] == [["map"]]
    with pytest.raises(Exception, match="division by zero"):
        g.run(y, device=CpuDevice())


def _random_step(g, x, shape, floats):
    def other():
        if g.rng.random() < 0.4:
            return floats[g.rng.integers(len(floats))]
        return g.input(F32, [n if g.rng.random() < 0.5 else 1 for n in shape])

    def quantized(value):
        of = tensor_type(I8, None, g.rng.uniform(0.005, 0.05), int(g.rng.integers(-128, 128)))
        return g.op("QUANTIZE", value, out=of)

    real = tensor_type(F32)
    match g.rng.integers(7):
        case 0:
            return g.op(str(g.rng.choice(["NEG", "TANH", "RELU1", "ABS"])), x)
        case 1:
            return g.op(
                "SELECT", g.op("LESS", x, other(), out=tensor_type(BOOL)), x, floats[0], out=real
            )
        case 2:
            total = g.math(str(g.rng.choice(["ADD", "SUB"])), quantized(x), quantized(other()))
            return g.op("DEQUANTIZE", g.op("RELU", total), out=real)
        case 3:
            return g.op("CAST", g.op("CAST", x, out=tensor_type(F16)), out=real)
    name, operands = str(g.rng.choice(["ADD", "SUB", "MUL"])), [x, other()]
    return g.op(name, *operands[:: g.rng.choice([1, -1])], int(g.rng.random() < 0.2))


@pytest.mark.parametrize("seed", range(30))
def test_random_regions(seed):
    g = Net(seed)
    shape = [
        int(g.rng.choice(sizes)) for sizes in ([1, 2, 3], [1, 5, 17, 150], [1, 3, 16, 41, 140])
    ]
    floats = [g.input(F32, shape)]
    if seed % 3 == 0:
        floats.append(g.op("RESHAPE", g.dense(floats[0], shape[2], shape[2]), shape))
    for _ in range(8):
        floats.append(_random_step(g, floats[-1], shape, floats))
    g.assert_unchanged(floats[-1])
    assert len(g.plan(floats[-1])[0]) < len(g.nodes)
