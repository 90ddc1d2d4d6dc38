"""Walks the kernel registry: every kernel, on every ISA that has it, at the edges of its tile.

`tests/support/kernel_cases.py` says how to reach each kernel. One that it leaves out fails here.
"""

import itertools
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

from nnapi_shim import _native
from nnapi_shim._enums import Isa, MapOpcode
from nnapi_shim._ffi import ffi
from nnapi_shim.devices import CpuDevice
from nnapi_shim.devices.cpu import tiling
from nnapi_shim.devices.cpu.emit import program
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import dynamic_range, formats
from nnapi_shim.devices.cpu.gemm.machine import machine
from nnapi_shim.graph import Tensor
from nnapi_shim.passes import optimize
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.encoding import encode
from nnapi_shim.plan.steps import Repeat, params
from nnapi_shim.primitives.interpreter import interpret
from nnapi_shim.runtime.plan import Plan
from tests.support.filters import Network
from tests.support.gradients import Tape
from tests.support.graphs import ISAS, assert_close, run_between_guards
from tests.support.guard import guarded
from tests.support.kernel_cases import CASES
from tests.support.plans import expand, forced_cuts

REGISTRY = {(kernel.name, Isa(kernel.isa)) for kernel in _native.all_kernels()}
PEAK_KERNELS = sorted(entry for entry in REGISTRY if entry[0].startswith("peak_"))
MANY = 1000  # More parts than any grid here has units.


def is_built_for(case, isa):
    """AMX has only its own kernels, and takes the others from AVX-512."""
    built = [(name, isa) in REGISTRY for name in case.kernels]
    return any(built) if isa == Isa.AMX else all(built)


WALKS = [(case, isa) for case in CASES for isa in Isa if is_built_for(case, isa)]


def edges(*widths):
    """Sizes below, at, above and at twice each width, and one with a remainder after that."""
    around = {n for w in widths for n in (w - 1, w, w + 1, 2 * w)}
    return sorted({1, *around, 2 * max(widths) + 3} - {0})


def sizes(case, isa):
    """(M, N, K) with every edge of each. Crossing them all would take minutes."""
    kernels, lanes = [_native.find_kernel(name, isa) for name in case.kernels], machine(isa).lanes
    # Loops unroll by about four rows or vectors, whatever their tile. A vector has 4 * lanes bytes.
    ms = edges(4, *(kernel.tile_rows for kernel in kernels))
    ns = edges(lanes, 4 * lanes, *(kernel.tile_channels for kernel in kernels))
    ks = edges(lanes, 4 * lanes)
    ks = ks[3:] + ks[:3]  # So that K is not N.
    each = zip(*(itertools.cycle(axis[::-1]) for axis in (ms, ns, ks)), strict=True)
    return itertools.islice(each, max(len(ms), len(ns)))


def forced_format(names, isa):
    """Puts first the weight format that has these kernels, whatever the cost model says."""

    def kernels_of(each):
        return {each.packer, each.unpacker, each.gemm, each.gemv}

    table = formats.table(machine(isa))
    wanted = set(names) & set().union(*map(kernels_of, table))
    gemm_isa = _native.find_kernel("gemm_i8", isa).isa
    forced = [
        each._replace(applies=lambda *_: True, max_gemv_rows=MANY * (each.gemv in wanted))
        for each in table
        if wanted and wanted <= kernels_of(each) and (each.packer, gemm_isa) in REGISTRY
    ]
    return mock.patch.object(formats, "table", return_value=(*forced[:1], *table))


@contextmanager
def cut_into(parts, *, backwards):
    """On one thread, a tile that writes outside its range spoils a neighbour that ran before it."""
    tile_calls = tiling._tile_calls

    def in_order(work, cut, position):
        last = work.grid.batch * cut.row_parts * cut.channel_parts - 1
        return tile_calls(work, cut, last - position if backwards else position)

    with forced_cuts(parts, parts), mock.patch.object(tiling, "_tile_calls", in_order):
        yield


@contextmanager
def noting_packers_and_opcodes():
    """What steps do not show: the kernels that pack constants, and the instructions of `map`."""
    prepare, noted = Emitter.prepare, set()

    def note_packer(emit, kernel, *args, **keywords):
        noted.add(kernel)
        return prepare(emit, kernel, *args, **keywords)

    def note_opcode(struct, **fields):
        noted.add(fields.get("opcode"))
        return params(struct, **fields)

    with (
        mock.patch.object(Emitter, "prepare", note_packer),
        mock.patch.object(program, "params", note_opcode),
    ):
        yield noted


def kernels_run(steps):
    for step in steps:
        if isinstance(step, Repeat):
            yield from kernels_run(step.body)
        else:
            yield from (c.kernel for tile in expand(step) for c in tile if c.rows and c.channels)


def problem(case, g, size):
    """The canonical graph, its feeds, and each output's type with its value on the reference."""
    outputs = case.build(g, *size)
    if case.backward:
        tape, y = Tape.of(g, outputs)
        graph, feeds = optimize(tape.backward(y)), list(tape.feeds.values())
        results = interpret(graph, list(map(Tensor.of, feeds)))
        return graph, feeds, [(each.type, each.array) for each in results]
    outputs = outputs if isinstance(outputs, list) else [outputs]
    expected = list(zip((y.type for y in outputs), g.run(*outputs), strict=True))
    return g.canonical(*outputs), [fed.array for fed in g.feeds.values()], expected


def check(case, isa, size):
    g, label = Network(case.family), f"(M, N, K) = {size}"
    graph, feeds, expected = problem(case, g, size)
    algorithm = "winograd" if "winograd_input" in case.kernels else "direct"
    wishes = {number: {"convolution": algorithm} for number in range(len(g.nodes))}

    def run(side):
        schedule = CpuDevice(isa=isa).schedule(graph, 1, Algorithms(wishes))
        plan = Plan(*encode(schedule, flushes_denormals=False), [y.type for y in graph.outputs])
        return schedule.steps, run_between_guards(plan, feeds, side, times=1)

    with noting_packers_and_opcodes() as noted:
        steps, whole = run("end")
    assert {*noted, *kernels_run(steps)} >= {*case.kernels, *case.opcodes}, label
    for got, (of, want) in zip(whole, expected, strict=True):
        assert_close(got, want, of, case.atol, 5 * 2**-23, case.units, label)

    del steps  # With them go the packed weights, so that the packers are cut too.
    for parts, backwards, side in [(2, False, "start"), (MANY, True, "end")]:
        with cut_into(parts, backwards=backwards):
            _, results = run(side)
        for got, want in zip(results, whole, strict=True):
            assert got.tobytes() == want.tobytes(), f"{label}, in {parts} parts"


@pytest.mark.parametrize(
    ("case", "isa"),
    [pytest.param(c, isa, id=f"{c.name}-{isa.name}") for c, isa in WALKS if isa in ISAS],
)
def test_kernel_at_the_edges_of_its_tile(case, isa):
    with (
        forced_format(case.kernels, isa),
        mock.patch.object(dynamic_range, "cycles", return_value=0),
    ):
        for size in sizes(case, isa):
            check(case, isa, size)


@pytest.mark.parametrize(("name", "isa"), [entry for entry in PEAK_KERNELS if entry[1] in ISAS])
def test_a_peak_kernel_counts_its_work(name, isa):
    def work(rounds):
        result = ffi.new("nk_peak_result*")
        arguments = [guarded(np.ones(256, np.float32)), np.frombuffer(ffi.buffer(result), np.uint8)]
        kernel = _native.find_kernel(name, isa)
        kernel(params("nk_peak_params", size=1024), arguments, (0, rounds, 0, 1))
        return result.work

    assert work(3) == 3 * work(1) > 0


def test_the_walk_reaches_every_kernel_of_the_build():
    """Those for ISAs that this CPU lacks too, so that any machine notices a new one."""
    walked = {
        (name, _native.find_kernel(name, isa).isa) for case, isa in WALKS for name in case.kernels
    }
    missing = REGISTRY - walked - set(PEAK_KERNELS)
    missing |= set(MapOpcode).difference(*(case.opcodes for case in CASES))
    assert not missing, "add a line to tests/support/kernel_cases.py"
