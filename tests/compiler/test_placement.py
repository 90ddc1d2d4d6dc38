"""Dividing plans between the CPU and an accelerator, here one that borrows the CPU's kernels."""

import re
from dataclasses import field, replace

import numpy as np
import pytest

from nnapi_shim.compiler import CacheEntry, Options, Placement, supported
from nnapi_shim.devices import REFERENCE, Accelerator, CpuDevice
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.graph import UNKNOWN, Graph, Origin, Tensor, UnsupportedError
from nnapi_shim.ops.schema.slots import BOOL8, F32
from nnapi_shim.plan.steps import Repeat
from nnapi_shim.primitives.storage import Reshape
from nnapi_shim.runtime import Compilation, Limits
from tests.support import cuda
from tests.support.control import COUNTER, function, while_below
from tests.support.filters import Network
from tests.support.graphs import tensor_type

CPU = CpuDevice()
SHAPE = (1, 16, 16, 64)
IMAGE = tensor_type(F32, SHAPE)


class StandIn(Accelerator, kw_only=True):
    """Declines SOFTMAX, and notes each part that it is given."""

    name: str = "stand-in"
    parts: list = field(default_factory=list, compare=False, repr=False)

    def declines(self, node):
        return "it has no softmax" if type(node.op).__name__ == "Softmax" else None

    def step(self, graph, inputs, outputs, origin, algorithms, relaxed, extents):
        self.parts.append(graph)
        emitter = Emitter(CPU.isa, 1, lambda graph: graph, algorithms, extents)
        with emitter.block() as steps:
            emitter.graph(graph, inputs, outputs)
        return Repeat(origin, 1, steps)

    @property
    def labels(self):
        return [
            [op.name for n in part.nodes if not isinstance(n.op, Reshape) for op in n.origin]
            for part in self.parts
        ]


class Layers(Network):
    """Each operation is labelled with the name that it is given."""

    def __init__(self):
        super().__init__("float32")

    def named(self, label, tensor):
        self.nodes[-1] = replace(self.nodes[-1], origin=Origin.of(len(self.nodes) - 1, label))
        return tensor

    def placement(self, devices):
        operations = (node.origin[0] for node in self.nodes)
        return Placement({op.number: devices[op.name] for op in operations if op.name in devices})

    def heavy(self, label, x):
        return self.named(label, self.conv(x, 64, 64, 3))

    def light(self, label, x):
        return self.named(label, self.op("ABS", x))

    def declined(self, label, x):
        return self.named(label, self.op("SOFTMAX", x, 1.0))


def divided(g, *outputs, others=(CPU,), **options):
    """The accelerator, after one plan has run on it and given the right answers."""
    accelerator, inputs = StandIn(), list(g.feeds.values())
    compilation = Compilation(g.graph(*outputs), [accelerator, *others], Options(**options))
    assert compilation.plan_for(inputs) is not None
    for got, expected in zip(compilation.run(inputs, Limits()), g.run(*outputs), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)
    return accelerator


def test_a_model_that_it_can_run_whole_is_one_part_however_small():
    g = Layers()
    y = g.light("b", g.light("a", g.image(1, 4)))
    assert divided(g, y).labels == [["a", "b"]]
    assert divided(g, y, placement=Placement(is_whole=False)).labels == []


def test_after_the_cpu_it_gets_nothing():
    g, accelerator = Layers(), StandIn()
    Compilation(g.graph(g.heavy("a", g.image(*SHAPE))), [CPU, accelerator, REFERENCE], Options())
    assert accelerator.parts == []


def test_branches_that_take_turns_share_their_parts():
    g = Layers()
    x = g.image(*SHAPE)
    ends = [g.heavy(f"{n}2", g.declined(n, g.heavy(f"{n}1", x))) for n in "abc"]
    accelerator = divided(g, *ends)
    assert accelerator.labels == [["a1", "b1", "c1"], ["a2", "b2", "c2"]]
    assert [(len(part.inputs), len(part.outputs)) for part in accelerator.parts] == [(1, 3), (3, 3)]


def test_a_node_joins_the_part_that_saves_a_transfer():
    g = Layers()
    x, other = g.image(*SHAPE), g.image(*SHAPE)
    late, early = g.heavy("late", other), g.declined("middle", g.heavy("first", x))
    y = g.named("sum", g.add(g.heavy("last", early), late))
    assert divided(g, y).labels == [["first"], ["late", "last", "sum"]]


@pytest.mark.parametrize("threads", [1, 16])
def test_a_fragment_too_small_for_its_transfers_stays_on_the_cpu(threads):
    g = Layers()
    x = g.declined("c", g.light("b", g.heavy("a", g.image(*SHAPE))))
    y, beside = g.declined("e", g.light("d", x)), g.light("beside", g.image(*SHAPE))
    assert divided(g, y, beside, threads=threads).labels == [["a", "b"]]


def test_a_result_may_be_read_on_both_devices_and_by_the_caller():
    g = Layers()
    x = g.heavy("a", g.image(*SHAPE))
    y = g.heavy("c", g.named("sum", g.add(x, g.declined("b", x))))
    accelerator = divided(g, x, y, x)
    assert accelerator.labels == [["a"], ["sum", "c"]]
    assert len(accelerator.parts[0].outputs) == 1  # Though the softmax reads it in another shape.


def test_a_schedule_is_obeyed_but_for_what_is_declined():
    g = Layers()
    y = g.light("d", g.declined("c", g.light("b", g.heavy("a", g.image(*SHAPE)))))
    devices = {"a": CPU.name} | dict.fromkeys("bcd", StandIn.name)
    assert divided(g, y, placement=g.placement(devices)).labels == [["b"], ["d"]]
    assert divided(g, y, placement=g.placement({"c": StandIn.name, "d": CPU.name})).labels == []


def test_a_cached_plan_serves_only_its_own_placement(tmp_path):
    g = Layers()
    y = g.light("b", g.light("a", g.image(1, 4)))
    compiled = [
        divided(g, y, cache=CacheEntry(tmp_path, b"m"), placement=g.placement(devices)).labels
        for devices in ({"a": StandIn.name, "b": CPU.name}, *[{"b": StandIn.name}] * 2)
    ]
    assert compiled == [[["a"]], [["b"]], []]


def loop(g):
    """Three turns of a body in which a declined operation parts two heavy ones."""

    def body(b, i, x):
        return [b.op("ADD", i, [1], 0), b.heavy("b", b.declined("between", b.heavy("a", x)))]

    models = while_below(3, IMAGE), function(body, COUNTER, IMAGE, builder=Layers)
    return g.op("WHILE", *models, [0], g.image(*SHAPE), out=[COUNTER, IMAGE])[1]


def test_the_body_of_a_loop_is_divided_too():
    g = Layers()
    assert divided(g, loop(g)).labels == [["a"], ["b"]]


@pytest.mark.parametrize("taken", [False, True])
def test_so_is_each_branch(taken):
    def branch(label):
        return function(lambda b, x: [b.heavy(label, x)], IMAGE, builder=Layers)

    g = Layers()
    operands = g.input(BOOL8, (1,), value=taken), branch("then"), branch("else"), g.image(*SHAPE)
    y = g.op("IF", *operands, out=IMAGE)
    assert divided(g, y).labels == divided(g, y, others=()).labels == [["then"], ["else"]]


def test_alone_it_refuses_what_it_declines():
    g = Layers()
    graph = g.graph(g.declined("b", g.light("a", g.image(1, 4))))
    reason = "b (operation 1): stand-in cannot run it: it has no softmax"
    assert supported(graph, [StandIn()]) == [None, reason]
    assert supported(graph, [CPU, StandIn()]) == [None, None]
    with pytest.raises(UnsupportedError, match=re.escape(reason)):
        Compilation(graph, [StandIn()], Options())
    g = Layers()
    with pytest.raises(UnsupportedError, match=r"between \(operation 2\): stand-in"):
        Compilation(g.graph(loop(g)), [StandIn()], Options())


def test_with_the_reference_alone_the_cpu_computes_nothing():
    g, accelerator = Layers(), StandIn()
    y = g.light("c", g.declined("b", g.light("a", g.image(1, 4))))
    compilation = Compilation(g.graph(y), [accelerator, REFERENCE], Options())
    np.testing.assert_allclose(compilation.run([*g.feeds.values()], Limits()), g.run(y), atol=1e-6)
    assert accelerator.labels == [["a"], ["c"]]


def test_alone_it_takes_a_model_whose_batch_is_open():
    g, x = Layers(), Tensor(tensor_type(F32, (UNKNOWN, 4)))
    y = g.light("a", x)
    compilation = Compilation(Graph((*g.nodes,), (x,), (y,)), [StandIn()], Options())
    assert compilation.run([Tensor.of(-np.ones((3, 4), np.float32))], Limits())[0].sum() == 12


@pytest.mark.parametrize("seed", range(12))
def test_any_schedule_of_any_graph_is_right_and_has_the_fewest_parts(seed):
    g, rng = Layers(), np.random.default_rng(seed)
    devices, turns = {}, {g.image(2, 8): 0}  # The most changes of device on a path to each tensor.
    for label in map(str, range(20)):
        operands = rng.choice([*turns][-6:], 2)
        devices[label] = rng.choice([CPU.name, StandIn.name])
        turn = max(map(turns.get, operands))
        y = g.named(label, g.op("MUL" if seed % 2 else "MAXIMUM", *operands, *[0] * (seed % 2)))
        turns[y] = turn + (turn % 2 != (devices[label] == StandIn.name))
    read = {tensor for node in g.nodes for tensor in node.inputs}
    labels = divided(g, *(t for t in turns if t not in read), placement=g.placement(devices)).labels
    assert {label for part in labels for label in part} == {
        label for label, device in devices.items() if device == StandIn.name
    }
    assert len(labels) == (max(turns.values()) + 1) // 2


def test_the_gpu_has_steps_in_a_loop_that_the_cpu_shares():
    vector = tensor_type(F32, (40,))

    def body(g, i, x):
        return [g.op("ADD", i, [1], 0), g.op("ADD", x, x, 0)]

    g = Layers()
    models = while_below(3, vector), function(body, COUNTER, vector)
    x = g.light("before", g.image(40))
    y = g.light("after", g.op("WHILE", *models, [0], x, out=[COUNTER, vector])[1])
    cuda.check(g, y)
    placement = Placement({"before": cuda.device().name, "after": CPU.name})
    mixed = Compilation(g.graph(y), [cuda.device(), CPU], Options(placement=placement))
    np.testing.assert_array_equal(mixed.run([*g.feeds.values()], Limits()), g.run(y))
