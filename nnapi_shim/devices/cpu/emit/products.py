"""MatMul. The GEMM takes a matrix as a column of pixels, and packs the right operand."""

from typing import Any

from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu.emit.convolution import convolve
from nnapi_shim.devices.cpu.emitter import Emitter, emits, suffix
from nnapi_shim.devices.cpu.gemm import direct, formats, gemm
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import FilterStrides, Layer, bounds
from nnapi_shim.devices.cpu.gemm.machine import machine
from nnapi_shim.devices.cpu.passes.few_rows import reads_in_place
from nnapi_shim.devices.cpu.passes.products import Matrices, StridedMatMul, strided
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.numerics.quantization import accumulator_scales
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.convolution import MatMul, is_dense


class Product(NamedTuple):
    """A batched MatMul whose B has been packed."""

    layer: Layer
    packed: gemm.Packed
    source: Image
    target: Image


def _as_image(emit: Emitter, tensor: Tensor, view: Matrices) -> Image:
    (count, rows, columns), size = view.shape, tensor.dtype.itemsize
    image, (matrix, row, _) = Image.of(emit, tensor, (count, rows, 1, columns)), view.strides
    return image._replace(
        ref=image.ref.plus(view.offset * size),
        image_stride=matrix * size,
        row_stride=row * size,
        pixel_stride=row * size,
        share=image.share if view.is_contiguous else None,
    )


def _strides_of_b(op: StridedMatMul) -> tuple[int, int, int]:
    """Between matrices, along K, and along N."""
    matrix, down, across = op.b.strides
    return (matrix, across, down) if op.transpose_b else (matrix, down, across)


def pack_product(emit: Emitter, node: Node[Any]) -> Product:
    op, (a, b, _), output = strided(node), node.inputs, node.output.type
    (count, rows, columns), (matrix, down, across) = op.output.shape, _strides_of_b(op)
    layer = Layer(
        weights=b,
        bias=None,
        strides=FilterStrides(matrix, across, 0, 0, down, op.b.offset),
        inputs=op.a.shape[-1],
        outputs=columns,
        input_zero_point=a.type.zero_point,
        scales=accumulator_scales(a.type, b.type, output) if output.is_quantized else None,
        bounds=bounds(op.clamp, output),
    )
    matrices = layer._replace(groups=count)
    packed = gemm.pack(emit, matrices, formats.choose(matrices, machine(emit.isa), rows))
    packed = packed._replace(image_stride=packed.ref.buffer.size // count)
    return Product(layer, packed, _as_image(emit, a, op.a), _as_image(emit, node.output, op.output))


def _multiply_integers(emit: Emitter, node: Node[Any]) -> Tileable:
    op = strided(node)
    (count, rows, columns), depth = op.output.shape, op.a.shape[-1]
    _, down, across = _strides_of_b(op)
    sizes = {"rows": rows, "depth": depth, "columns": columns}
    layout = params("nk_matmul_params", **sizes, depth_stride=down, column_stride=across)
    return emit.call(
        "matmul_i32", layout, [*node.inputs[:2], node.output], count * rows, columns, depth
    )


def _multiply_in_place(emit: Emitter, node: Node[Any]) -> Tileable:
    op, (a, b, bias), y = strided(node), node.inputs, node.output
    low, high = bounds(op.clamp, y.type)
    (count, rows, columns), depth = op.output.shape, op.a.shape[-1]
    matrix, down, across = _strides_of_b(op)
    transposes = down == 1 and (across != 1 or columns == 1)
    layout = params(
        "nk_unpacked_params",
        rows=rows,
        depth=depth,
        a=(*op.a.strides[:2], a.type.zero_point),
        b=(matrix, across if transposes else down, b.type.zero_point),
        output=(*op.output.strides[:2], y.type.zero_point),
        transposes_b=transposes,
        low=low,
        high=high,
        scale=accumulator_scales(a.type, b.type, y.type).item() if y.type.is_quantized else 1,
    )
    views = zip((a, b, y), (op.a, op.b, op.output), strict=True)
    left, right, result = (emit.ref(x).plus(view.offset * x.dtype.itemsize) for x, view in views)
    cycles = depth * max(rows, 4) / (2 * machine(emit.isa).lanes)  # Fewer rows wait for memory.
    work = emit.call(
        f"matmul_{suffix(y)}", layout, [left, right, bias, result], count, columns, cycles
    )
    if not op.output.is_contiguous:
        return work
    work = work._replace(written=lambda tile: (tile.rows.times(rows), tile.channels))
    return work.clipped(emit.share(y))


@emits(MatMul, StridedMatMul)
def _matmul(emit: Emitter, node: Node[Any]) -> Tileable | None:
    if is_dense(node):
        return convolve(emit, node)
    a = node.inputs[0].type
    if not (a.is_quantized or a.is_float):
        return _multiply_integers(emit, node)
    if reads_in_place(node):
        return _multiply_in_place(emit, node)
    layer, packed, source, target = pack_product(emit, node)
    return direct.work(emit, source, [(layer, target)], packed)
