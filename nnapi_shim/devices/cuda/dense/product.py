"""The primitive for dense layers that share their rows, and its launch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.dense import tiles
from nnapi_shim.devices.cuda.dense.formats import Format, Method, scales_of
from nnapi_shim.devices.cuda.dense.tiles import FEW_ROWS, Product
from nnapi_shim.devices.cuda.emitter import Emitter
from nnapi_shim.devices.cuda.fusion import fuses
from nnapi_shim.devices.cuda.source import Defines
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.primitives import Primitive, Work
from nnapi_shim.primitives.reduction import Norm

MAX_MATRICES = 3
# For one row and so few weights, preparing it for tensor cores takes longer than they save.
_MAX_FMA_WEIGHTS = 3 << 20


class Dense(Primitive):
    """(x of M * K floats, gain, shift, then constant weights [N, K] and a bias for each layer)
    -> [M, the sum of all N]: the layers' results side by side.

    With a `norm` the rows go through that first. Otherwise its gain and shift are ABSENT.
    """

    format: Format
    method: Method  # The least precise that is allowed.
    clamp: Clamp
    norm: Norm | None = None

    @staticmethod
    def layers(node: Node[Any]) -> Iterator[tuple[Tensor, Tensor]]:
        return zip(node.inputs[3::2], node.inputs[4::2], strict=True)

    def product(self, node: Node[Any]) -> Product:
        columns = tuple(weights.shape[0] for weights, _ in self.layers(node))
        depth = node.inputs[3].shape[1]
        rows = node.inputs[0].size // depth
        is_small = rows == 1 and sum(columns) * depth <= _MAX_FMA_WEIGHTS
        method = Method.FMA if is_small else self.method
        return Product(self.format, method, rows, columns, depth, self.norm is not None)

    def gains_from_halves(self, node: Node[Any]) -> bool:
        """Whether x is better stored as float16. A norm's input may well be beyond that range."""
        return self.norm is None and self.product(node).rows > FEW_ROWS

    def work(self, node: Node[Any]) -> Work:
        product = self.product(node)
        macs = product.rows * sum(product.columns) * product.depth
        return super().work(node)._replace(float_macs=macs)


def _norm_defines(norm: Norm, gain: Tensor, shift: Tensor) -> Defines:
    """Converters often fold the gains into the weights, and RMS norm has no shifts."""
    return {
        "CENTERED": norm.centered,
        "EPSILON": norm.epsilon,
        "HAS_GAINS": bool((gain.array != 1).any()),
        "HAS_SHIFTS": bool(shift.array.any()),
    }


def _prologue_inputs(node: Node[Dense]) -> tuple[int, ...]:
    """Each tile along N computes the prologue again, which only a few rows repay."""
    return (0,) if node.op.product(node).rows <= FEW_ROWS else ()


@fuses(Dense, reads=_prologue_inputs)
def launch(
    emit: Emitter, node: Node[Dense], access: Access, stored_norm: Node[Any] | None = None
) -> None:
    """A stored norm is computed by a further block for each tile of rows."""
    op, (x, gain, shift, *_), product = node.op, node.inputs, node.op.product(node)
    tile = tiles.quickest(product, emit.gpu)
    assert tile is not None
    y_run = math.gcd(4, *product.columns)
    access.reader("x", x, op.format.piece)
    access.writer("y", node.output, y_run)
    if stored_norm:
        access.writer("norm", stored_norm.output, op.format.piece)
    columns = (*product.columns, 0, 0)[:MAX_MATRICES]
    defines: Defines = {
        **op.format.defines,
        **{f"COLUMNS_{i}": count for i, count in enumerate(columns)},
        "ROWS": product.rows,
        "DEPTH": product.depth,
        "TENSOR_CORES": product.method is not Method.FMA,
        "PARTS": product.method.parts,
        "SCALED": product.method.is_scaled,
        "TILE_ROWS": tile.rows,
        "TILE_COLUMNS": tile.columns,
        "WARP_COLUMNS": tile.warp_columns,
        "WARPS_DEEP": tile.warps_deep,
        "RUN": tile.run,
        "SLAB": tile.slab,
        "LINE_BYTES": tile.line_bytes,
        "NORMED": op.norm is not None,
        **(_norm_defines(op.norm, gain, shift) if op.norm else {}),
        "STORES_NORM": stored_norm is not None,
        "CLAMPED": op.clamp != Clamp(),
        "LOW": float(op.clamp.low),
        "HIGH": float(op.clamp.high),
        "Y_RUN": y_run,
        **access.defines,
    }
    matrices: list[Tensor | Ref | None] = []
    for weights, bias in op.layers(node):
        scales = scales_of(weights)
        matrices += (
            weights,
            None if scales is None else Tensor.of(np.ascontiguousarray(scales)),
            bias,
        )
    matrices += [None] * (3 * MAX_MATRICES - len(matrices))
    stored = stored_norm.inputs[1:] if stored_norm else (None, None)
    arguments = [*matrices, gain, shift, *stored, *access.arguments]
    blocks = tile.blocks + ceil_div(product.rows, tile.rows) * bool(stored_norm)
    emit.launch("dense", defines, arguments, blocks, tile.threads, tile.shared_bytes)
