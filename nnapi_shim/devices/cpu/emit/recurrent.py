"""Walks through time: the steps for one instant, repeated with references that move along."""

from collections.abc import Callable
from typing import Any

from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu.emit.gates import GateProduct, Rows, rows_of
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Grid, Tileable
from nnapi_shim.graph import ABSENT, Node, Tensor
from nnapi_shim.numerics import integer_gates
from nnapi_shim.numerics.integer_gates import Rescale
from nnapi_shim.numerics.recurrence import FloatCell
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.indices import Int
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.recurrent import Lstm, Rnn, Svdf

_CELL_CYCLES = 12  # For one unit.


class Instant(NamedTuple):
    """The operands of one step in time."""

    sums: Rows
    previous: Rows  # The output of the step before.
    output: Rows
    is_first: bool
    # Every other step reads the weights from their end, which the step before left in the cache.
    descending: bool


def _walk(
    emit: Emitter, node: Node[Rnn] | Node[Lstm], emit_instant: Callable[[Instant], None]
) -> None:
    op, (sums, _, state, *_), (outputs, next_state, *_) = node.op, node.inputs, node.outputs
    batch, bound = state.shape[0], sums.shape[not op.time_major]
    steps = bound if op.steps is None else emit.extents.value(op.steps)

    def rows_at(tensor: Tensor, step: Int) -> Rows:
        width = tensor.shape[-1]
        distance = tensor.dtype.itemsize * width * (batch if op.time_major else 1)
        time = steps - 1 - step if op.reverse else step
        ref = emit.ref(tensor).plus(time * distance)
        return Rows(ref, width if op.time_major else width * bound)

    def emit_step(step: Int) -> None:
        is_first = step == 0
        previous = rows_of(emit, state) if is_first else rows_at(outputs, step - 1)
        addend, output = rows_at(sums, step), rows_at(outputs, step)
        emit_instant(Instant(addend, previous, output, is_first, step % 2 == 1))

    emit_step(0)
    if bound > 2:
        with emit.repeat((steps - 1) // 2) as pair:
            emit_step(2 * pair + 1)
            emit_step(2 * pair + 2)
    if op.steps is not None:
        with emit.repeat((steps - 1) % 2):
            emit_step(steps - 1)
    elif bound % 2 == 0:
        emit_step(bound - 1)

    last, row_bytes = rows_at(outputs, steps - 1), state.type.nbytes // batch
    strides = last.stride * state.dtype.itemsize, row_bytes
    emit.run(emit.copy_rows(last.ref, emit.ref(next_state), batch, row_bytes, strides))


@emits(Rnn)
def _rnn(emit: Emitter, node: Node[Rnn]) -> None:
    _, weights, state = node.inputs
    product = GateProduct(emit, weights, ABSENT, node.op.arithmetic, activation=node.op.activation)

    def emit_instant(now: Instant) -> None:
        emit.run(product.work(state.shape[0], now.previous, now.sums, now.output, now.descending))

    _walk(emit, node, emit_instant)


class _LstmSteps:
    """An instant is the recurrent product, the cells, and the projection if there is one."""

    def __init__(self, emit: Emitter, node: Node[Lstm]) -> None:
        op, cell = node.op, node.op.cell
        sums, weights, _, state, peepholes, norms, norm_biases, projection, bias = node.inputs
        self._emit = emit
        self._batch, self._units = state.shape
        self._first_state, self._state = emit.ref(state), emit.ref(node.outputs[2])
        self._is_normalized = not norms.omitted
        self._constants = emit.refs([peepholes, norms, norm_biases])
        self._fields: dict[str, Any] = {
            "units": self._units,
            "gates": sums.shape[-1] // self._units,
        }
        if isinstance(cell, FloatCell):
            self._kernel, finish = "lstm_cell_f32", {"clip": cell.projection_clip}
            self._fields |= {"activation": cell.activation, "clip": cell.clip}
        else:
            self._kernel, finish = "lstm_cell_fixed", {"stores_int8": True}
            self._fields |= {name: v for name, v in cell._asdict().items() if name != "tanh_bits"}
            self._constants += _tables(emit, cell.tanh_bits)

        self._recurrent = self._projection = None
        if not weights.omitted:
            self._recurrent = GateProduct(emit, weights, ABSENT, op.arithmetic)
        if not projection.omitted:
            self._projection = GateProduct(emit, projection, bias, op.projection, **finish)
        self._gates = self._temporary(sums.shape[-1], sums)
        self._hidden = self._temporary(self._units, node.outputs[0])

    def _temporary(self, width: int, like: Tensor) -> Rows:
        return Rows(self._emit.temporary(self._batch * width * like.dtype.itemsize), width)

    def _cells(self, now: Instant) -> Tileable:
        gates = self._gates if self._recurrent else now.sums
        hidden = self._hidden if self._projection else now.output
        state = self._first_state if now.is_first else self._state
        fields = params("nk_lstm_cell_params", hidden_stride=hidden.stride, **self._fields)
        args = (gates.ref, state, self._state, hidden.ref, *self._constants)
        return self._emit.call(self._kernel, fields, args, self._batch, self._units, _CELL_CYCLES)

    def emit_instant(self, now: Instant) -> None:
        emit, batch, cells = self._emit, self._batch, self._cells(now)
        whole_rows = cells._replace(grid=Grid(batch, self._units, channel_unit=self._units))
        if self._recurrent is None:
            emit.run(whole_rows)
        else:
            gates = self._recurrent.work(batch, now.previous, now.sums, self._gates, now.descending)
            if self._is_normalized:  # That takes every unit of a row.
                emit.run(gates)
                emit.run(whole_rows)
            else:
                emit.run(gates.then(cells.calls))
        if self._projection:
            emit.run(self._projection.work(batch, self._hidden, None, now.output))


def _tables(emit: Emitter, cell_bits: int) -> tuple[Ref, ...]:
    """The logistic function, the tanh of a gate and the tanh of the cell state."""
    formats = (integer_gates.GATE_BITS, cell_bits)
    tanh = {bits: emit.constant(integer_gates.tanh_table(bits)) for bits in formats}
    return emit.constant(integer_gates.logistic_table()), *(tanh[bits] for bits in formats)


@emits(Lstm)
def _lstm(emit: Emitter, node: Node[Lstm]) -> None:
    _walk(emit, node, _LstmSteps(emit, node).emit_instant)


@emits(Svdf)
def _svdf(emit: Emitter, node: Node[Svdf]) -> Tileable:
    op, output = node.op, node.outputs[1]
    (filters, memory), (batch, units) = node.inputs[1].shape, output.shape
    fields: dict[str, Any] = {"units": units, "rank": filters // units, "memory": memory}
    if isinstance(op.finish, Rescale):
        kernel = "svdf_fixed"
        fields |= {"rescale": op.finish, "zero_point": output.type.zero_point}
    else:
        kernel = "svdf_f32"
        fields["activation"] = op.finish
    cycles = filters // units * (8 + memory / 4)
    svdf = params("nk_svdf_params", keeps_oldest=op.keeps_oldest, **fields)
    return emit.call(kernel, svdf, [*node.inputs, *node.outputs], batch, units, cycles)
