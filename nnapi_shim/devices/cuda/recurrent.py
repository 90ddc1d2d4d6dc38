"""Walks through time: in one launch if the weights fit in registers, or else step by step."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim.devices.cuda.emitter import Emitter, emits
from nnapi_shim.devices.cuda.gates import Finish, Rows, activated, arithmetic_defines, multiply
from nnapi_shim.devices.cuda.source import Defines, Value
from nnapi_shim.devices.cuda.target import CLUSTER_BLOCKS, REGISTERS, THREAD_REGISTERS
from nnapi_shim.devices.cuda.thread_groups import WARP, launch_groups, power_of_two
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import ABSENT, Node, Tensor
from nnapi_shim.graph.strides import contiguous_strides
from nnapi_shim.numerics import integer_gates
from nnapi_shim.numerics.integer_gates import Rescale
from nnapi_shim.numerics.recurrence import FloatCell
from nnapi_shim.numerics.rounding import ceil_div, round_up
from nnapi_shim.primitives.recurrent import Lstm, Recurrence, Rnn, Svdf
from nnapi_shim.primitives.storage import StridedCopy

_WORKING_REGISTERS = 64  # What a thread needs besides its weights.
_BEST_THREADS = 256  # Fewer leave the pipelines idle, and more only exchange more partial sums.
_FEW_WEIGHTS = 2**15  # One block multiplies by these sooner than a cluster passes its barrier.
_MAX_ROWS = 4
_MAILBOX_BYTES = 8
_MAX_STEPPED = 2**14  # Steps that are each launches of their own.


class _Layer(NamedTuple):
    """The operands of an Lstm or an Rnn."""

    sums: Tensor
    weights: Tensor
    state: Tensor
    cells: Tensor = ABSENT
    peepholes: Tensor = ABSENT
    norm_weights: Tensor = ABSENT
    norm_biases: Tensor = ABSENT
    projection: Tensor = ABSENT
    projection_bias: Tensor = ABSENT

    @property
    def batch(self) -> int:
        return self.state.shape[0]

    @property
    def steps(self) -> int:
        return self.sums.size // self.sums.shape[-1] // self.batch


class _Residence(NamedTuple):
    """How `kernels/walk.cu` spreads the weights over threads."""

    blocks: int
    lanes: int
    threads: int


def _residences(layer: _Layer, blocks: int) -> Iterator[_Residence]:
    if layer.weights.omitted or not (layer.norm_weights.omitted and layer.projection.omitted):
        return
    gates, units, _ = layer.weights.shape
    for lanes in (1, 2, 4, 8, 16, 32):
        threads = round_up(ceil_div(units, blocks) * lanes, WARP)
        held = gates * 4 * ceil_div(units, 4 * lanes)
        # Each of a multiprocessor's four quarters has registers of its own, dealt out in eights.
        available = REGISTERS // round_up(threads, 4 * WARP) // 8 * 8
        fits = held + _WORKING_REGISTERS <= min(available, THREAD_REGISTERS)
        if fits and lanes <= power_of_two(units):
            yield _Residence(blocks, lanes, threads)


def _residence(layer: _Layer, has_clusters: bool) -> _Residence | None:
    ways = list(_residences(layer, 1))
    if has_clusters and not (ways and layer.weights.size <= _FEW_WEIGHTS):
        ways = list(_residences(layer, CLUSTER_BLOCKS))
    return min(ways, key=lambda way: abs(way.threads - _BEST_THREADS), default=None)


def _finish(emit: Emitter, node: Node[Any], layer: _Layer) -> Finish:
    """An Rnn's activation, or the macros and CELL_PARAMETERS of `kernels/lstm_cell.cuh`."""
    if isinstance(node.op, Rnn):
        return activated(node.op.activation.name)
    cell, tables = node.op.cell, None
    defines: dict[str, Value] = {
        "IS_LSTM": True,
        "IS_FIXED": not isinstance(cell, FloatCell),
        "HAS_PEEPHOLES": not layer.peepholes.omitted,
        "HAS_NORMS": not layer.norm_weights.omitted,
    }
    if isinstance(cell, FloatCell):
        defines |= {"ACTIVATION": cell.activation.name, "CELL_CLIP": float(cell.clip)}
    else:
        defines |= {name.upper(): value for name, value in cell._asdict().items()}
        defines["CELL_BOUNDS"] = defines.pop("BOUNDS")
        tanh = map(integer_gates.tanh_table, (integer_gates.GATE_BITS, cell.tanh_bits))
        tables = emit.constant(np.stack([integer_gates.logistic_table(), *tanh]))
    return Finish(defines, [layer.cells, layer.peepholes, tables, node.outputs[2]])


def _walk_resident(emit: Emitter, node: Node[Any], layer: _Layer, way: _Residence) -> None:
    op, (gates, units, _), finish = node.op, layer.weights.shape, _finish(emit, node, layer)
    # Clusters that do not all run at once take twice as long. Some multiprocessors are in none.
    at_once = max(emit.gpu.multiprocessors * 7 // 8 // way.blocks, 1)
    rows = min(power_of_two(ceil_div(layer.batch, at_once)), way.lanes, _MAX_ROWS)
    defines: Defines = {
        **arithmetic_defines(op.arithmetic),
        **finish.defines,
        "GATES": gates,
        "UNITS": units,
        "BATCH": layer.batch,
        "STEPS": layer.steps,
        "TIME_MAJOR": op.time_major,
        "REVERSE": op.reverse,
        "CONSTANT_WEIGHTS": layer.weights.is_constant,
        "BLOCKS": way.blocks,
        "LANES": way.lanes,
        "ROWS": rows,
    }
    args: Args = [layer.sums, layer.weights, layer.state, *node.outputs[:2], *finish.args]
    padded = round_up(units, 4 * way.lanes)
    shared_bytes = 2 * (rows * padded * 4 + _MAILBOX_BYTES)
    grid = ceil_div(layer.batch, rows) * way.blocks
    emit.launch("walk", defines, args, grid, way.threads, shared_bytes, way.blocks)


def _instant(emit: Emitter, op: Recurrence, sequence: Tensor, step: int) -> Rows:
    """One step's rows of a [T, B, N] or [B, T, N] tensor."""
    strides = contiguous_strides(sequence.shape)
    time_axis, batch_axis = (0, 1) if op.time_major else (1, 0)
    time = sequence.shape[time_axis] - 1 - step if op.reverse else step
    first = emit.ref(sequence).plus(time * strides[time_axis] * sequence.dtype.itemsize)
    return Rows(sequence, first, strides[batch_axis])


def _launch_step(emit: Emitter, node: Node[Any], layer: _Layer, finish: Finish, step: int) -> None:
    """One launch, and one more each for normalised gates and for a projection."""
    op, outputs, batch = node.op, node.outputs[0], layer.batch
    previous = _instant(emit, op, outputs, step - 1) if step else Rows.of(emit, layer.state)
    sums, output = (_instant(emit, op, x, step) for x in (layer.sums, outputs))
    product, hidden = (emit, batch, previous, layer.weights, op.arithmetic), output
    if not layer.projection.omitted:
        hidden = Rows.of(emit, outputs.with_shape(layer.cells.shape))

    if layer.norm_weights.omitted and not layer.weights.omitted:
        multiply(*product, hidden, finish, addend=sums)
    else:
        width, units = layer.sums.shape[-1], layer.cells.shape[-1]
        if not layer.weights.omitted:
            addend, sums = sums, Rows.of(emit, layer.sums.with_shape((batch, width)))
            multiply(*product, sums, activated(), addend=addend)
        sizes = {"GATES": width // units, "UNITS": units}
        defines = {**finish.defines, **sizes, "SUMS_STRIDE": sums.stride, "Y_STRIDE": hidden.stride}
        args: Args = [sums.ref, layer.norm_weights, layer.norm_biases, hidden.ref, *finish.args]
        launch_groups(emit, "lstm_step", defines, args, batch, units)

    if not layer.projection.omitted:
        clip = op.cell.projection_clip if isinstance(op.cell, FloatCell) else np.inf
        projecting = emit, batch, hidden, layer.projection, op.projection
        multiply(*projecting, output, activated(clip=clip), bias=layer.projection_bias)


def _walk_by_steps(emit: Emitter, node: Node[Any], layer: _Layer) -> None:
    (outputs, next_state, *next_cells), first = node.outputs, _finish(emit, node, layer)
    later = first._replace(args=[*next_cells, *first.args[1:]])
    for step in range(layer.steps):
        _launch_step(emit, node, layer, later if step else first, step)
    last = _instant(emit, node.op, outputs, layer.steps - 1)
    offset = (last.ref.fixed_offset - emit.ref(outputs).fixed_offset) // outputs.dtype.itemsize
    emit.node(StridedCopy((last.stride, 1), offset), [outputs], [next_state])


def _too_long(node: Node[Any]) -> str | None:
    layer = _Layer(*node.inputs)
    if layer.steps > _MAX_STEPPED and not _residence(layer, has_clusters=False):
        return f"a layer of this size may have at most {_MAX_STEPPED} steps on the GPU"
    return None


@emits(Lstm, Rnn, declines=_too_long)
def _recurrence(emit: Emitter, node: Node[Any]) -> None:
    layer = _Layer(*node.inputs)
    way = _residence(layer, emit.gpu.has_clusters)
    if way and layer.steps <= _MAX_STEPPED:
        way = way if emit.choose("walk", ["resident", "steps"], "resident") == "resident" else None
    if way:
        _walk_resident(emit, node, layer, way)
    else:
        _walk_by_steps(emit, node, layer)


@emits(Svdf)
def _svdf(emit: Emitter, node: Node[Svdf]) -> None:
    op, output = node.op, node.outputs[1]
    weights, (batch, units) = node.inputs[1], output.shape
    defines: Defines = {
        "UNITS": units,
        "MEMORY": weights.shape[1],
        "KEEPS_OLDEST": op.keeps_oldest,
        "IS_FIXED": isinstance(op.finish, Rescale),
        "FINISH": op.finish if isinstance(op.finish, Rescale) else op.finish.name,
        "ZERO_POINT": output.type.zero_point,
    }
    args = [*node.inputs, *node.outputs]
    launch_groups(emit, "svdf", defines, args, batch * units, weights.size // units)
