"""Walks through time: in one launch if the weights fit in registers, or else step by step."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim.devices.cuda.emitter import Args, Emitter, ceil_div, emits
from nnapi_shim.devices.cuda.gates import Rows, arithmetic_defines, multiply
from nnapi_shim.devices.cuda.source import Defines, Value
from nnapi_shim.devices.cuda.teams import WARP, launch_teams, power_of_two
from nnapi_shim.devices.steps import Ref
from nnapi_shim.graph import ABSENT, Node, Tensor
from nnapi_shim.graph.canonical.recurrent import FloatCell, Lstm, Rescale, Rnn, Svdf
from nnapi_shim.graph.canonical.storage import Rearrange
from nnapi_shim.ops import integer_gates

_BLOCK_REGISTERS, _THREAD_REGISTERS = 65536, 255
_WORKING_REGISTERS = 64  # What a thread needs besides its weights.
_BEST_THREADS = 256  # Fewer leave the pipelines idle, and more only exchange more partial sums.
_CLUSTER = 8  # The most blocks that every GPU with clusters allows.
_FEW_WEIGHTS = 2**15  # One block multiplies by these sooner than a cluster passes its barrier.
_MOST_ROWS = 4
_MAILBOX_BYTES = 8
_MOST_STEPPED = 2**14  # Steps that are each launches of their own.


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
        threads = ceil_div(ceil_div(units, blocks) * lanes, WARP) * WARP
        held = gates * 4 * ceil_div(units, 4 * lanes)
        # Each of a multiprocessor's four quarters has registers of its own, dealt out in eights.
        available = _BLOCK_REGISTERS // (ceil_div(threads, 4 * WARP) * 4 * WARP) // 8 * 8
        fits = held + _WORKING_REGISTERS <= min(available, _THREAD_REGISTERS)
        if fits and lanes <= power_of_two(units):
            yield _Residence(blocks, lanes, threads)


def _residence(layer: _Layer, has_clusters: bool) -> _Residence | None:
    ways = list(_residences(layer, 1))
    if has_clusters and not (ways and layer.weights.size <= _FEW_WEIGHTS):
        ways = list(_residences(layer, _CLUSTER))
    return min(ways, key=lambda way: abs(way.threads - _BEST_THREADS), default=None)


def _cell_defines(node: Node[Any], layer: _Layer) -> dict[str, Value]:
    """The macros of `kernels/lstm_cell.cuh`, or an Rnn's activation."""
    defines: dict[str, Value] = {
        "IS_LSTM": isinstance(node.op, Lstm),
        "HAS_PEEPHOLES": not layer.peepholes.omitted,
        "HAS_NORMS": not layer.norm_weights.omitted,
    }
    if isinstance(node.op, Rnn):
        return defines | {"GATES": 1, "ACTIVATION": node.op.activation.name}
    cell = node.op.cell
    defines["GATES"] = layer.sums.shape[-1] // layer.cells.shape[-1]
    if isinstance(cell, FloatCell):
        fields: dict[str, Value] = {
            "ACTIVATION": cell.activation.name,
            "CELL_CLIP": float(cell.clip),
        }
    else:
        fields = {name.upper(): value for name, value in cell._asdict().items()}
        fields["CELL_BOUNDS"] = fields.pop("BOUNDS")
    return {**defines, **fields, "IS_FIXED": not isinstance(cell, FloatCell)}


def _tables(emit: Emitter, op: Lstm | Rnn) -> Ref | None:
    if isinstance(op, Rnn) or isinstance(op.cell, FloatCell):
        return None
    tanh = map(integer_gates.tanh_table, (integer_gates.GATE_BITS, op.cell.tanh_bits))
    return emit.constant(np.stack([integer_gates.logistic_table(), *tanh]))


def _walk_resident(emit: Emitter, node: Node[Any], layer: _Layer, way: _Residence) -> None:
    op, units = node.op, layer.state.shape[1]
    # Clusters that do not all run at once take twice as long. Some multiprocessors are in none.
    at_once = max(emit.gpu.multiprocessors * 7 // 8 // way.blocks, 1)
    rows = min(power_of_two(ceil_div(layer.batch, at_once)), way.lanes, _MOST_ROWS)
    defines: Defines = {
        **arithmetic_defines(op.arithmetic),
        **_cell_defines(node, layer),
        "UNITS": units,
        "BATCH": layer.batch,
        "STEPS": layer.steps,
        "TIME_MAJOR": op.time_major,
        "REVERSE": op.reverse,
        "CONSTANT_WEIGHTS": layer.weights.value is not None,
        "BLOCKS": way.blocks,
        "LANES": way.lanes,
        "ROWS": rows,
    }
    args: Args = [*layer[:5], _tables(emit, op), *(*node.outputs, ABSENT)[:3]]
    padded = ceil_div(units, 4 * way.lanes) * 4 * way.lanes
    shared_bytes = 2 * (rows * padded * 4 + _MAILBOX_BYTES)
    grid = ceil_div(layer.batch, rows) * way.blocks
    emit.launch("walk", defines, args, grid, way.threads, shared_bytes, way.blocks)


class _Stepper:
    """Launches one step: the recurrent product, then an LSTM's cells and its projection."""

    def __init__(self, emit: Emitter, node: Node[Any], layer: _Layer) -> None:
        self._emit, self._node, self._layer = emit, node, layer
        self._tables = _tables(emit, node.op)

    def rows_at(self, tensor: Tensor, step: int) -> Rows:
        op, layer, width = self._node.op, self._layer, tensor.shape[-1]
        time = layer.steps - 1 - step if op.reverse else step
        first = time * width * (layer.batch if op.time_major else 1)
        ref = self._emit.ref(tensor).plus(first * tensor.dtype.itemsize)
        return Rows(tensor, ref, width if op.time_major else width * layer.steps)

    def _temporary(self, like: Tensor, width: int) -> Rows:
        return Rows.of(self._emit, like.with_shape((self._layer.batch, width)))

    def launch(self, step: int) -> None:
        emit, op, layer, outputs = self._emit, self._node.op, self._layer, self._node.outputs
        previous = self.rows_at(outputs[0], step - 1) if step else Rows.of(emit, layer.state)
        sums, output = self.rows_at(layer.sums, step), self.rows_at(outputs[0], step)
        product = emit, layer.batch, previous, layer.weights, op.arithmetic
        if isinstance(op, Rnn):
            multiply(*product, output, addend=sums, activation=op.activation)
            return
        if not layer.weights.omitted:
            addend, sums = sums, self._temporary(layer.sums, layer.sums.shape[-1])
            multiply(*product, sums, addend=addend)
        units = layer.cells.shape[-1]
        hidden = output if layer.projection.omitted else self._temporary(outputs[0], units)
        strides = {"SUMS_STRIDE": sums.stride, "HIDDEN_STRIDE": hidden.stride}
        cells = outputs[2] if step else layer.cells
        weights = layer.peepholes, layer.norm_weights, layer.norm_biases
        args: Args = [sums.ref, cells, *weights, self._tables, outputs[2], hidden.ref]
        defines = {**_cell_defines(self._node, layer), **strides}
        launch_teams(emit, "lstm_step", defines, args, layer.batch, units)
        if not layer.projection.omitted:
            clip = op.cell.projection_clip if isinstance(op.cell, FloatCell) else np.inf
            projecting = hidden, layer.projection, op.projection, output
            multiply(emit, layer.batch, *projecting, bias=layer.projection_bias, clip=clip)


def _walk_by_steps(emit: Emitter, node: Node[Any], layer: _Layer) -> None:
    stepper, (outputs, next_state, *_) = _Stepper(emit, node, layer), node.outputs
    for step in range(layer.steps):
        stepper.launch(step)
    last = stepper.rows_at(outputs, layer.steps - 1)
    offset = (last.ref.offset - emit.ref(outputs).offset) // outputs.dtype.itemsize
    emit.node(Rearrange((last.stride, 1), offset), [outputs], [next_state])


def _too_long(node: Node[Any]) -> str | None:
    layer = _Layer(*node.inputs)
    if layer.steps > _MOST_STEPPED and not _residence(layer, has_clusters=False):
        return f"a layer of this size may have at most {_MOST_STEPPED} steps on the GPU"
    return None


@emits(Lstm, Rnn, declines=_too_long)
def _recurrence(emit: Emitter, node: Node[Any]) -> None:
    layer = _Layer(*node.inputs)
    way = _residence(layer, emit.gpu.has_clusters)
    if way and layer.steps <= _MOST_STEPPED:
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
    launch_teams(emit, "svdf", defines, args, batch * units, weights.size // units)
