"""Attention on tensor cores. `kernels/attention.cu` says how the work is divided."""

from __future__ import annotations

import math
from typing import Any

from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.attention_tiles import Problem, Tile, best_tile
from nnapi_shim.devices.cuda.emitter import Emitter
from nnapi_shim.devices.cuda.fusion import fuses
from nnapi_shim.devices.cuda.source import Defines, Value, literal
from nnapi_shim.devices.cuda.target import GpuTarget
from nnapi_shim.devices.cuda.thread_groups import WARP
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import Graph, Node
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.passes import attention
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.attention import Attention
from nnapi_shim.primitives.storage import StridedCopy

# As on the CPU: see `kernels_c/attention/attention.h`.
_HIDING, _HIDING_EXPONENT = -1e8, -256


def raise_attention(graph: Graph[Primitive], target: GpuTarget) -> Graph[Primitive]:
    """Attention stays spelled out where the kernel cannot serve."""
    if target.gpu.capability < 80 and not target.relaxed:  # There is no TF32.
        return graph
    raised = attention.raise_attention(graph)
    found: list[Node[Any]] = [node for node in raised.nodes if isinstance(node.op, Attention)]
    tiles = (best_tile(Problem.of(node, target.relaxed), target.gpu) for node in found)
    return raised if all(tiles) else graph


def _scoring(op: Attention) -> Defines:
    """How a product becomes a weight, and which masks hide a key."""
    is_plain = not op.masks and not op.cap and op.scale > 0  # The scale can join the exponent's.
    score = "(x)" if is_plain else f"(x) * {literal(float(op.scale))}"
    masked, replaced, level = "(x)", "false", _HIDING
    for mask, name in zip(op.masks, "ab", strict=False):
        fills = f"({name} != 0) == {literal(mask.fills_where)}"
        masked = (
            f"({fills} ? {literal(mask.fill)} : {masked})" if mask.fill else f"({masked} + {name})"
        )
        # The last mask hides with a milder fill too, since that is then the score.
        is_hiding = mask.fill * op.beta <= _HIDING_EXPONENT
        replaced, level = (fills, max(mask.fill, _HIDING)) if is_hiding else ("false", _HIDING)
    return {
        "SCORE(x)": f"tanhf({score}) * {literal(float(op.cap))}" if op.cap else score,
        "MASKED(x, a, b)": masked,
        "HIDES(a, b)": f"(MASKED(0.0f, a, b) <= {literal(_HIDING)} || {replaced})",
        "BLIND_LEVEL": level / 4,
        "RATE": op.beta * (op.scale if is_plain else 1) / math.log(2),
    }


def _surveying(problem: Problem, tile: Tile) -> Defines:
    repeats = problem.mask_repeats
    distinct = min(ceil_div(tile.rows - 1, repeats) + 1, problem.rows // repeats)
    return {
        "SKIPS": problem.skips,
        "MASK_REPEATS": repeats,
        "SURVEYED_ROWS": distinct if problem.skips else 1,
    }


def _run(view: StridedCopy, length: int, most: int) -> int:
    """How many elements along the view's last axis can be moved together."""
    *outer, step = view.strides
    return math.gcd(most, length, view.offset, *outer) if step == 1 else 1


@fuses(Attention, reads=lambda node: (0, *range(3, len(node.inputs))))
def _attention(emit: Emitter, node: Node[Attention], access: Access) -> None:
    run_attention(emit, node, access, {})


def run_attention(emit: Emitter, node: Node[Attention], access: Access, parts: Defines) -> None:
    """Each block first computes the `parts`, if there are any."""
    op, (q, k, v, *masks), problem = node.op, node.inputs, Problem.of(node, emit.relaxed)
    tile = best_tile(problem, emit.gpu)
    assert tile is not None
    shared_bytes = problem.shared_bytes(tile)
    defines: dict[str, Value] = {
        "ROWS": problem.rows,
        "KEYS": op.keys,
        "DEPTH": op.depth,
        "V_DEPTH": op.v_depth,
        "MASKS": len(masks),
        "HALF": problem.is_half,
        "TILE_ROWS": tile.rows,
        "LAYERS": tile.layers,
        "STRETCH": tile.stretch,
        "SPLITS": tile.splits,
        "CLUSTERED": tile.is_clustered,
        "HAS_KEY_COUNT": bool(op.key_extent),
        "PARTS_BYTES": problem.parts_bytes(tile),
        "SHARED_BYTES": shared_bytes,
        "Q_TYPE": problem.q_type,
        "Q_PITCH": problem.q_pitch,
        "KEEPS_QUERIES": problem.is_half and op.depth <= 128 and problem.turns(tile) > 1,
        **parts,
        **_scoring(op),
        **_surveying(problem, tile),
    }
    for name, cache in (("K", problem.k), ("V", problem.v)):
        defines |= {
            f"{name}_TYPE": cache.tensor.dtype,
            f"{name}_AT(head)": problem.position(cache.view),
            f"{name}_LAYOUT": cache.layout(tile.stretch, bool(op.key_extent)),
            f"{name}_ELEMENTS": cache.elements(tile.stretch),
        }
    accessed = [(access.reader, "q", q, op.q, _run(op.q, op.depth, 4))]
    for number, (x, mask) in enumerate(zip(masks, op.masks, strict=True)):
        accessed.append((access.reader, f"mask{number}", x, mask.view, _run(mask.view, op.keys, 2)))
    accessed.append((access.writer, "y", node.output, op.output, _run(op.output, op.v_depth, 4)))
    for declare, name, x, view, run in accessed:
        declare(name, x, run)
        defines |= {
            f"{name.upper()}_AT(head, row)": problem.position(view),
            f"{name.upper()}_STRIDE": f"{view.strides[-1]}u",
            f"{name.upper()}_RUN": run,
        }
    blocks, threads = problem.blocks(tile), tile.warps_down * tile.layers * WARP
    tiles, publishes = blocks // tile.splits, tile.splits > 1 and not tile.is_clustered
    arguments: Args = [
        k,
        v,
        emit.extents[op.key_extent] if op.key_extent else None,
        emit.temporary(tiles * problem.parts_bytes(tile)) if publishes else None,
        emit.counters(tiles) if publishes else None,
        *access.arguments,
    ]
    cluster = tile.splits if tile.is_clustered else 1
    resident = min(
        ceil_div(blocks, emit.gpu.multiprocessors), problem.resident_warps * WARP // threads
    )
    defines["RESIDENT_BLOCKS"] = max(resident, 1)
    defines |= access.defines
    emit.launch("attention", defines, arguments, blocks, threads, shared_bytes, cluster)
