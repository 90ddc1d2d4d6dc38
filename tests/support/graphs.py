"""Builds source graphs, and compares shim-cpu with the reference on them.

g = GraphBuilder()
x = g.input(F32, (1, 5, 5, 3))
y = g.op("CONV_2D", x, g.constant(F32, (4, 1, 1, 3)), g.constant(F32, (4,)), 1, 1, 1, 0)
g.check(y)
"""

import numpy as np

from nnapi_shim import _native, ops
from nnapi_shim._enums import Isa, OperandCode, OperationCode
from nnapi_shim.compiler import Options
from nnapi_shim.compiler.lowering import lower
from nnapi_shim.compiler.specialize import key_inputs, specialize
from nnapi_shim.devices import REFERENCE, CpuDevice
from nnapi_shim.graph import Graph, Origin, PerAxis, Tensor
from nnapi_shim.graph.verify import verify
from nnapi_shim.ops.schema.operand_types import declared_type
from nnapi_shim.passes import PASSES
from nnapi_shim.primitives.interpreter import interpret
from nnapi_shim.runtime import Compilation, Limits
from tests.support.guard import guarded
from tests.support.plans import forced_cuts

ISAS = [isa for isa in Isa if _native.detect_isa(isa) == isa]
_SCALARS = {bool: OperandCode.BOOL, float: OperandCode.FLOAT32}


def omitted(code):
    return Tensor(declared_type(code), omitted=True)


def scalar(code, value):
    return Tensor(declared_type(code, ()), np.array(value, declared_type(code).dtype))


def model(graph):
    return Tensor(declared_type(OperandCode.MODEL, ()), subgraph=graph)


def tensor_type(code, shape=None, scale=0.0, zero_point=0, channels=None):
    """`channels` is (axis, scales). Scales are rounded to float32, as the C API would."""
    if channels is not None:
        channels = PerAxis(channels[0], tuple(np.float32(channels[1]).tolist()))
    dims = None if shape is None else tuple(shape)
    return declared_type(code, dims, float(np.float32(scale)), zero_point, channels)


def _operand(value):
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray):
        return Tensor.of(value)
    if isinstance(value, list | tuple):
        return Tensor.of(np.array(value, np.int32))
    return scalar(_SCALARS.get(type(value), OperandCode.INT32), value)


def run_between_guards(plan, feeds, side, times=2):
    """A second run finds the first one's leavings in its arena."""
    inputs = [guarded(fed, side) for fed in feeds]
    workspaces = _native.Workspaces()
    for _ in range(times):
        junk = [np.full(t.nbytes, 0xA5, np.uint8).view(t.dtype) for t in plan.output_types]
        results = [
            guarded(x.reshape(t.shape), side) for x, t in zip(junk, plan.output_types, strict=True)
        ]
        plan.native.run(workspaces, inputs, results, 0, Limits().loop_timeout_ns)
    for given, fed in zip(inputs, feeds, strict=True):
        assert given.tobytes() == fed.tobytes(), "an input was written to"
    return results


def assert_close(got, want, of, atol, rtol, steps, device):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype == np.float16:
        bounds = {"atol": max(atol, 5 * 2**-10), "rtol": 5 * 2**-10}
    elif want.dtype.kind in "fc":
        bounds = {"atol": atol, "rtol": rtol}
    elif of.is_quantized:
        bounds = {"atol": steps, "rtol": 0}
    else:
        np.testing.assert_array_equal(got, want, err_msg=device)
        return
    wide = np.promote_types(want.dtype, np.float64)
    np.testing.assert_allclose(got.astype(wide), want.astype(wide), err_msg=device, **bounds)


class GraphBuilder:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.nodes = []
        self.feeds = {}

    def random(self, of):
        """Floats in [-1, 1], plain integers in [-100, 100], or any quantised value."""
        if of.dtype.kind == "c":
            return (self.rng.uniform(-1, 1, (*of.shape, 2)) @ [1, 1j]).astype(of.dtype)
        if of.is_float:
            return np.asarray(self.rng.uniform(-1, 1, of.shape), of.dtype)
        low, high = (0, 1) if of.dtype == bool else (-100, 100)
        if of.is_quantized:
            low, high = np.iinfo(of.dtype).min, np.iinfo(of.dtype).max
        return np.asarray(self.rng.integers(low, high, of.shape, endpoint=True), of.dtype)

    def constant(self, code, shape, *quantization, value=None, **keywords):
        of = tensor_type(code, shape, *quantization, **keywords)
        value = self.random(of) if value is None else np.array(value, of.dtype).reshape(of.shape)
        return Tensor(of, value)

    def input(self, code, shape, *quantization, **keywords):
        """Takes what `constant` takes, and feeds that value at run time."""
        fed = self.constant(code, shape, *quantization, **keywords)
        tensor = Tensor(fed.type, name=f"input {len(self.feeds)}")
        self.feeds[tensor] = fed
        return tensor

    def op(self, name, *inputs, out=None, extended=False):
        """Python scalars, lists and arrays become constants. `out` is a type or a list of them.

        By default there is one output, typed as the first input but of unknown shape.
        """
        operands = [_operand(value) for value in inputs]
        out = operands[0].type.with_shape(None) if out is None else out
        outputs = [Tensor(t) for t in (out if isinstance(out, list) else [out])]
        origin = Origin.of(len(self.nodes), name)
        self.nodes.append(
            ops.bind(OperationCode[name], operands, outputs, extended=extended, origin=origin)
        )
        return outputs if isinstance(out, list) else outputs[0]

    def graph(self, *outputs):
        graph = Graph(tuple(self.nodes), tuple(self.feeds), outputs)
        verify(graph)
        return graph

    def canonical(self, *outputs):
        """The graph as the devices get it."""
        graph = self.graph(*outputs)
        return lower(specialize(graph, graph.inputs))

    def run(self, *outputs, device=REFERENCE, threads=1):
        compilation = Compilation(self.graph(*outputs), [device], Options(threads))
        return compilation.run(list(self.feeds.values()), Limits())

    def run_guarded(self, *outputs, isa, threads=1, side="end"):
        """Runs the graph twice as one plan, with every input and output next to a guard page."""
        compilation = Compilation(self.graph(*outputs), [CpuDevice(isa=isa)], Options(threads))
        plan = compilation.plan_for(list(self.feeds.values()))
        assert plan is not None, "the graph does not compile to one plan"
        return run_between_guards(plan, [fed.array for fed in self.feeds.values()], side)

    def check_passes(self, outputs, expected, atol, rtol, steps, max_elements=20_000):
        """The primitives' references give what is expected, after lowering and after each pass.

        Graphs whose size is there for the kernels' sake are left out.
        """
        source, feeds = self.graph(*outputs), list(self.feeds.values())
        keys = key_inputs(source)
        known = [feeds[k] if k in keys else x for k, x in enumerate(source.inputs)]
        graph, seen = lower(specialize(source, known), optimized=False), None
        if any(x.size > max_elements for node in graph.nodes for x in node.outputs):
            return
        for rewrite in (lambda graph: graph, *PASSES):
            graph = rewrite(graph)
            if (state := (graph.nodes, graph.outputs)) != seen:
                seen, results = state, interpret(graph, feeds)
                for output, got, want in zip(outputs, results, expected, strict=True):
                    assert_close(got.array, want, output.type, atol, rtol, steps, rewrite.__name__)

    def check(self, *outputs, atol=1e-5, rtol=5 * 2**-23, steps=0):
        """Asserts that every ISA agrees with the reference, and many tiles exactly with one thread.

        Float32 gets CTS's tolerance by default, float16 always, and quantised outputs `steps`.
        """
        expected = self.run(*outputs)
        self.check_passes(outputs, expected, atol, rtol, steps)
        for isa in ISAS:
            alone = self.run_guarded(*outputs, isa=isa)
            with forced_cuts():
                threaded = self.run_guarded(*outputs, isa=isa, threads=3, side="start")
            for output, want, got, again in zip(outputs, expected, alone, threaded, strict=True):
                assert got.tobytes() == again.tobytes(), f"{isa.name}: threads change the result"
                assert_close(got, want, output.type, atol, rtol, steps, isa.name)
        return expected
