"""Expands a step's grid as C would, and forces the tiler to cut."""

import operator
from unittest import mock

from nnapi_shim._enums import Opcode
from nnapi_shim.devices.cpu import tiling
from nnapi_shim.plan.indices import ITERATION, TILE, Index
from nnapi_shim.plan.steps import For, Guard

_FUNCTIONS = {
    Opcode.ADD: operator.add,
    Opcode.MULTIPLY: operator.mul,
    Opcode.DIVIDE: operator.floordiv,
    Opcode.MIN: min,
}


def evaluate(index, values):
    """`values` holds the counters, and gains what is computed from them."""
    if not isinstance(index, Index):
        return index
    variable = index.variable
    if variable not in values:
        operands = (evaluate(operand, values) for operand in variable.operands)
        values[variable] = _FUNCTIONS[variable.opcode](*operands)
    return index.offset + index.stride * values[variable]


def _expand(calls, values):
    def as_range(span):
        return range(*(evaluate(end, values) for end in span))

    for each in calls:
        if isinstance(each, For):
            for number in as_range(each.span):
                yield from _expand(each.body, values | {each.counter: number})
        elif isinstance(each, Guard):
            if evaluate(each.amount, values) > 0:
                yield from _expand(each.body, values)
        else:
            args = [ref and ref._replace(offset=evaluate(ref.offset, values)) for ref in each.args]
            rows, channels = as_range(each.rows), as_range(each.channels)
            yield each._replace(args=args, rows=rows, channels=channels)


def expand(step):
    """The calls of each tile."""
    counters = ({TILE.variable: tile, ITERATION.variable: 0} for tile in range(step.tiles))
    return [list(_expand(step.calls, values)) for values in counters]


def forced_cuts(row_parts=7, channel_parts=5):
    """Within it, work of any size is cut along both axes, as far as its grid allows."""
    choose_cut = tiling.choose_cut

    def force(grid, cost, threads):
        cut = choose_cut(grid, cost, threads)
        return cut._replace(
            row_parts=min(max(cut.row_parts, row_parts), grid.row_units),
            channel_parts=min(max(cut.channel_parts, channel_parts), grid.channel_units),
        )

    return mock.patch.multiple(tiling, choose_cut=force, packing_threads=lambda *_: 3)
