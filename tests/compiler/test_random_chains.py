"""Random chains of operations, on shapes far larger and odder than those of CTS."""

import math

import numpy as np
import pytest

from nnapi_shim.compiler import Options
from nnapi_shim.devices import REFERENCE, CpuDevice
from nnapi_shim.graph import Graph
from nnapi_shim.ops.schema.slots import F32, S8, U8
from nnapi_shim.runtime import Compilation, Limits
from tests.support.chains import Chain
from tests.support.graphs import ISAS


def run_alone(node, values, device):
    inputs = tuple(tensor for tensor in dict.fromkeys(node.inputs) if tensor.value is None)
    compilation = Compilation(Graph((node,), inputs, node.outputs), [device], Options(1))
    return compilation.run([values[tensor] for tensor in inputs], Limits())[0]


SEEDS = [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 150))]


@pytest.mark.parametrize("seed", SEEDS)
def test_float_chain(seed):
    chain = Chain(F32, seed)
    chain.check(chain.result, atol=5e-5 * max(abs(chain.run(chain.result)[0]).max(), 1))


@pytest.mark.parametrize("seed", range(100, 108))
def test_each_pass_keeps_the_value_of_a_chain(seed):
    chain = Chain(F32, seed)
    expected = chain.run(chain.result)
    atol = 1e-5 * max(abs(expected[0]).max(), 1)
    chain.check_passes([chain.result], expected, atol, 0, 0, max_elements=math.inf)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("code", [S8, U8], ids=lambda code: code.name)
def test_quantized_chain(code, seed):
    """One step's difference grows along a chain, so the reference judges each operation alone.

    The whole chain, fused and threaded, must then give what those operations gave in turn.
    """
    chain = Chain(code, seed)
    values = dict(chain.feeds)
    for node in chain.nodes:
        got, want = (run_alone(node, values, device) for device in (CpuDevice(), REFERENCE))
        steps = 0 if "CONV" in str(node.origin) else 1
        np.testing.assert_allclose(
            got.astype(int), want.astype(int), 0, steps, err_msg=str(node.origin)
        )
        values[node.output] = node.output.with_value(got)
    (whole,) = chain.run_guarded(chain.result, isa=ISAS[-1], threads=3)
    np.testing.assert_array_equal(whole, values[chain.result].array)
