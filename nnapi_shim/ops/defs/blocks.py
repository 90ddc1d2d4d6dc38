"""Operations that trade blocks of pixels for channels or for batch entries.

Each is one transposition of the image with its axes split. The extended batch operations also take
[N, H, C], as an image of width 1.
"""

from nnapi_shim._enums import OperationCode
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array, Shape
from nnapi_shim.ops.defs import windows
from nnapi_shim.ops.defs.padding import PADDINGS, margins, pad
from nnapi_shim.ops.defs.stored import integers, mover, vector
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import FLOATS, NCHW, QUANT8, Slot, parameter, trailing

_NO_MARGINS = [(0, 0)] * 4


class Regrouping(NamedTuple):
    """An NHWC image is padded, split, transposed, merged and cropped, in that order."""

    image: Shape
    split: Shape
    order: tuple[int, ...]
    merged: Shape
    paddings: list[tuple[int, int]] = _NO_MARGINS
    crops: list[tuple[int, int]] = _NO_MARGINS

    @property
    def cropped(self) -> Shape:
        return tuple(n - sum(pair) for n, pair in zip(self.merged, self.crops, strict=True))


def _depth_to_space(call: Call) -> Regrouping:
    image = n, h, w, c = windows.image_shape(call)
    k = call.block
    call.require(c % (k * k) == 0, "block", f"must have a square that divides {c} channels")
    c //= k * k
    return Regrouping(image, (n, h, w, k, k, c), (0, 1, 3, 2, 4, 5), (n, h * k, w * k, c))


def _space_to_depth(call: Call) -> Regrouping:
    image = n, h, w, c = windows.image_shape(call)
    k = call.block
    call.require(h % k == w % k == 0, "block", f"must divide the height {h} and the width {w}")
    h, w = h // k, w // k
    return Regrouping(image, (n, h, k, w, k, c), (0, 1, 3, 2, 4, 5), (n, h, w, k * k * c))


def _is_sequence(call: Call) -> bool:
    batched = "block_shape" in call.node.op.entry.slots
    return batched and call.extended and call.input.rank == 3 and not call.nchw


def _batch_operands(call: Call, name: str) -> tuple[Shape, list[int], list[tuple[int, int]]]:
    """The image's shape, the block's, and the margins in the slot `name` for all four axes."""
    axes = 1 if _is_sequence(call) else 2
    block = vector(call, "block_shape", axes)
    pairs = [(0, 0)] * axes if call.operand(name) is None else margins(call, axes, name)
    if axes == 2:
        return windows.image_shape(call), block, [(0, 0), *pairs, (0, 0)]
    n, h, c = call.input.shape
    return (n, h, 1, c), [*block, 1], [(0, 0), *pairs, (0, 0), (0, 0)]


def _batch_to_space(call: Call) -> Regrouping:
    image, (kh, kw), crops = _batch_operands(call, "crops")
    n, h, w, c = image
    call.require(n % (kh * kw) == 0, "block_shape", f"must have an area that divides {n}")
    n //= kh * kw
    split, merged = (kh, kw, n, h, w, c), (n, h * kh, w * kw, c)
    regrouped = Regrouping(image, split, (2, 3, 0, 4, 1, 5), merged, crops=crops)
    call.require(min(regrouped.cropped) >= 0, "crops", f"are larger than {list(merged)}")
    return regrouped


def _space_to_batch(call: Call) -> Regrouping:
    image, (kh, kw), paddings = _batch_operands(call, "paddings")
    n, h, w, c = (size + sum(pair) for size, pair in zip(image, paddings, strict=True))
    call.require(h % kh == w % kw == 0, "block_shape", f"must divide the padded {h} by {w}")
    h, w = h // kh, w // kw
    split, merged = (n, h, kh, w, kw, c), (kh * kw * n, h, w, c)
    return Regrouping(image, split, (2, 4, 0, 1, 3, 5), merged, paddings)


REGROUPINGS = {
    OperationCode.DEPTH_TO_SPACE: _depth_to_space,
    OperationCode.SPACE_TO_DEPTH: _space_to_depth,
    OperationCode.BATCH_TO_SPACE_ND: _batch_to_space,
    OperationCode.SPACE_TO_BATCH_ND: _space_to_batch,
}


def _shape(call: Call) -> Shape:
    n, h, w, c = REGROUPINGS[call.node.op.code](call).cropped
    return (n, h, c) if _is_sequence(call) else windows.shape_in_layout(call, (n, h, w, c))


def _regroup(call: Call) -> Array:
    how = REGROUPINGS[call.node.op.code](call)
    image = windows.as_nhwc(call, call.input.array).reshape(how.image)
    image = pad(image, how.paddings, call.output.type.zero_point)
    image = image.reshape(how.split).transpose(how.order).reshape(how.merged)
    kept = (slice(first, first + n) for (first, _), n in zip(how.crops, how.cropped, strict=True))
    return windows.in_layout(call, image[tuple(kept)])


_BLOCK = parameter("block", minimum=1)
_BLOCK_SHAPE = integers("block_shape", minimum=1)
_CROPS = trailing(integers("crops", minimum=0), extended_only=True)

for _code, _parameters in {
    OperationCode.DEPTH_TO_SPACE: (_BLOCK, trailing(NCHW)),
    OperationCode.SPACE_TO_DEPTH: (_BLOCK, trailing(NCHW)),
    OperationCode.BATCH_TO_SPACE_ND: (_BLOCK_SHAPE, trailing(NCHW), _CROPS),
    OperationCode.SPACE_TO_BATCH_ND: (_BLOCK_SHAPE, PADDINGS, trailing(NCHW)),
}.items():
    mover(
        code=_code,
        types=FLOATS + QUANT8,
        inputs=(Slot("input"), *_parameters),
        shape=_shape,
        reference=_regroup,
    )
