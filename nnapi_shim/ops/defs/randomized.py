"""Operations defined by a hash function or a random number generator."""

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, Shape
from nnapi_shim.numerics.farmhash import fingerprint64
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import FLOATS, I32, I64, S8, U8, Slot, parameter
from nnapi_shim.ops.schema.table import Op

# The second sparse form offsets each signature into a range of its own.
_SPARSE, _DENSE, _SPARSE_OFFSET = 1, 2, 3
_BYTES_AT_ONCE = 1 << 20  # The pairs of a seed and a row may not all fit in memory.


def _projection_shape(call: Call) -> Shape:
    fits = call.seeds.rank == 2 and call.seeds.shape[1] <= 32
    call.require(fits, "seeds", "must be [functions, bits], with at most 32 bits")
    call.require(call.input.rank and call.input.size, "input", "may not be empty")
    if call.weights is not None:
        rows = call.input.shape[:1]
        call.require(call.weights.shape == rows, "weights", f"must have the shape {list(rows)}")
    return (call.seeds.size if call.form == _DENSE else call.seeds.shape[0],)


def _hashes(seeds: Array, rows: Array) -> Array:
    """[seed, row]: the signed hash of a seed's bytes followed by a row's."""
    strings = np.empty((len(seeds), len(rows), seeds.shape[1] + rows.shape[1]), np.uint8)
    strings[..., : seeds.shape[1]], strings[..., seeds.shape[1] :] = seeds[:, None], rows
    hashes = fingerprint64(strings.reshape(-1, strings.shape[2]))
    return hashes.view(np.int64).reshape(strings.shape[:2])


def _project(call: Call) -> Array:
    rows = np.ascontiguousarray(call.input.array).reshape(call.input.shape[0], -1).view(np.uint8)
    seeds = call.seeds.array.astype("<f4").reshape(-1, 1).view(np.uint8)
    weights = 1.0 if call.weights is None else real(call.weights)
    scores, step = np.empty(len(seeds)), 1 + _BYTES_AT_ONCE // rows.size
    for start in range(0, len(seeds), step):
        some = slice(start, start + step)
        scores[some] = (_hashes(seeds[some], rows) * weights).sum(axis=1)
    bits: Array = (scores > 0).astype(np.int64).reshape(call.seeds.shape)
    if call.form == _DENSE:
        return bits
    functions, width = bits.shape
    offsets = np.arange(functions) << width if call.form == _SPARSE_OFFSET else 0
    return np.asarray(bits @ (1 << np.arange(width)[::-1]) + offsets)


Op(
    code=OperationCode.LSH_PROJECTION,
    types=FLOATS,
    inputs=(
        Slot("seeds"),
        Slot("input", (*FLOATS, I32, U8), extended_types=(I64, S8)),
        Slot("weights", omittable=True),
        parameter("form", choices=(_SPARSE, _DENSE, _SPARSE_OFFSET)),
    ),
    outputs=(Slot("output", I32),),
    shape=_projection_shape,
    reference=_project,
)


def _multinomial_shape(call: Call) -> Shape:
    has_classes = call.logits.rank == 2 and call.logits.shape[1] > 0
    call.require(has_classes, "logits", "must be [batch, classes]")
    call.require(call.seeds.size == 2, "seeds", "must have 2 elements")
    return (call.logits.shape[0], call.samples)


def _multinomial(call: Call) -> Array:
    """Deterministic, unless both seeds are 0. A class with no finite logit is never drawn."""
    logits = np.where(np.isfinite(call.logits.array), real(call.logits), -np.inf)
    totals = np.nan_to_num(np.exp(logits - logits.max(axis=1, keepdims=True))).cumsum(axis=1)
    # NumPy promises a stable stream for raw bits only.
    generator = np.random.Philox(key=int.from_bytes(call.seeds.array.tobytes(), "little") or None)
    uniform = (generator.random_raw(call.output.shape) >> np.uint64(11)) * 2.0**-53
    pairs = zip(totals, uniform, strict=True)
    return np.array([np.searchsorted(row[:-1], u * row[-1], side="right") for row, u in pairs])


Op(
    code=OperationCode.RANDOM_MULTINOMIAL,
    types=FLOATS,
    inputs=(Slot("logits"), parameter("samples", minimum=1), Slot("seeds", I32)),
    outputs=(Slot("output", I32),),
    shape=_multinomial_shape,
    reference=_multinomial,
    is_random=True,
)
