"""The emulator gives CUDA's answers, and catches the faults that it is there to catch."""

import numpy as np
import pytest

from nnapi_shim.devices.cuda import emitter, source
from nnapi_shim.graph import ExecutionError
from nnapi_shim.ops.schema.slots import I32
from nnapi_shim.plan.gpu_steps import Kernel
from nnapi_shim.primitives.elementwise import Binary
from tests.support import cuda
from tests.support.graphs import GraphBuilder

X = np.arange(128, dtype=np.int32) ** 2


@pytest.fixture
def run(monkeypatch):
    """Runs statements as a kernel of two blocks of 64 threads, with `x` as X and its result `y`."""

    def run(statements):
        def handler(emit, node):
            args = [node.inputs[0], node.output, emit.status()]
            emit.launch("copy", {}, args, 2, 64)

        def kernel(name, defines):
            if name != "copy":
                return original(name, defines)
            head = original(name, defines).source.replace("copy.cu", "common.cuh")
            parameters = "(const int* x, int* y, int* status)"
            body = f"const int i = thread_index(), t = threadIdx.x; {statements}"
            return Kernel(name, f"{head}KERNEL(THREADS){parameters} {{ {body} }}")

        original = source.specialized
        monkeypatch.setattr(emitter, "specialized", kernel)
        monkeypatch.setattr("nnapi_shim.devices.cuda.program.rewritten", lambda graph, _: graph)
        monkeypatch.setitem(emitter._RULES, Binary, emitter._Rule(handler, lambda node: None))
        g = GraphBuilder()
        x = g.input(I32, X.shape, value=X)
        return cuda.run(g, g.op("ADD", x, x, 0))[0]

    return run


def test_a_barrier_orders_shared_memory(run):
    y = run("""__shared__ int s[64]; await_inputs();
               s[t] = x[i]; __syncthreads(); y[i] = s[63 - t];""")
    assert y.tolist() == X.reshape(2, 64)[:, ::-1].ravel().tolist()


def test_lanes_exchange_values_after_others_have_returned(run):
    y = run("""await_inputs(); y[i] = 0; if (t % 32 >= 16) return;
               int sum = x[i];
               for (int d = 1; d < 16; d *= 2) sum += __shfl_xor_sync(0xffff, sum, d);
               y[i] = sum;""")
    halves = X.reshape(4, 2, 16).sum(-1, keepdims=True)
    assert y.tolist() == (halves * [[1], [0]]).repeat(16, -1).ravel().tolist()


def test_a_status_fails_the_run_at_its_operation(run):
    with pytest.raises(ExecutionError, match=r"ADD.*: division by zero"):
        run("await_inputs(); if (i == 70) *status = STATUS_DIVISION_BY_ZERO;")


@cuda.needs_emulator
@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ("await_inputs(); y[i] = x[i + 1];", "out of bounds, in thread 63 of block 1"),
        ("await_inputs(); y[i] = ((const int2*)(x + 1))->x;", "misaligned"),
        ("", "never called await_inputs"),
        ("if (t == 0) await_inputs(); y[i] = x[i];", "never called await_inputs"),
        ("y[i] = 0; await_inputs();", "before await_inputs"),
        ("const int early = *(volatile int*)x; await_inputs(); y[i] = early;", "before await_in"),
        ("await_inputs(); if (t == 0) __syncwarp(); else __syncthreads();", "wait for each other"),
    ],
)
def test_a_faulty_kernel_is_caught(run, statements, cause):
    with pytest.raises(ExecutionError, match=cause):
        run(statements)
