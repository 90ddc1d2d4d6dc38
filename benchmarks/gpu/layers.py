"""Races single layers against cuDNN and cuBLAS, with all tensors on the GPU.

python -m benchmarks.gpu.layers  # Needs torch.

Each side's layer is repeated in a CUDA graph. Ours adds a bias and clamps. PyTorch's `linear` only
adds a bias, and its `conv2d` does neither. Every result of ours is checked against PyTorch's.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from benchmarks.gpu.layers_timing import Launcher, microseconds
from benchmarks.report import markdown_table, ratio_text
from nnapi_shim.devices.cuda.cubins import cubins
from nnapi_shim.devices.cuda.emitter import Emitter
from nnapi_shim.devices.cuda.passes import rewritten
from nnapi_shim.devices.cuda.target import Gpu, GpuTarget
from nnapi_shim.devices.cuda_device import CudaDevice
from nnapi_shim.graph import Graph, Node, Tensor, TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.gpu_steps import Launch
from nnapi_shim.primitives import Window
from nnapi_shim.primitives.convolution import Conv, DepthwiseConv, MatMul

torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

RELU = Clamp(low=0)
TOLERANCES = {"float16": 4e-3, "float32": 1e-4}


class Case(NamedTuple):
    image: tuple[int, int, int, int]  # NHWC.
    outputs: int
    size: int = 1
    stride: int = 1
    is_depthwise: bool = False
    precision: str = "float16"

    @property
    def is_dense(self) -> bool:
        return self.image[1:3] == (1, 1)

    @property
    def cells(self) -> list[str]:
        kind = f"{self.size} x {self.size}" + " depthwise" * self.is_depthwise
        kind = "dense" if self.is_dense else kind + f", stride {self.stride}" * (self.stride > 1)
        shape = self.image[::3] if self.is_dense else self.image
        return [" x ".join(map(str, shape)), kind, str(self.outputs), self.precision]


def image_layers(batch: int) -> list[Case]:
    """Of ResNet-18 and MobileNetV2."""

    def layer(side: int, channels: int, *more: Any, **named: Any) -> Case:
        return Case((batch, side, side, channels), *more, **named)

    return [
        layer(7, 512, 512, 3),
        layer(14, 256, 256, 3),
        layer(28, 128, 128, 3),
        layer(56, 64, 64, 3),
        layer(56, 64, 128, 3, 2),
        layer(56, 144, 24),
        layer(56, 24, 144),
        layer(14, 576, 96),
        layer(7, 160, 960),
        layer(7, 320, 1280),
        layer(112, 96, 96, 3, 2, is_depthwise=True),
        layer(28, 128, 128, 3, precision="float32"),
    ]


def dense_layers(rows: int) -> list[Case]:
    """Of a transformer of width 384, such as Whisper's smallest encoder and MiniLM."""
    sizes = (384, 384), (384, 1152), (384, 1536), (1536, 384)
    return [Case((rows, 1, 1, inputs), outputs) for inputs, outputs in sizes]


CASES = [*image_layers(32), *image_layers(1), *dense_layers(1500), *dense_layers(128)]


class Layer:
    """A case with random weights, for either side."""

    def __init__(self, case: Case) -> None:
        self.case = case
        window = Window(case.size, case.stride, 1, case.size // 2, case.size // 2)
        batch, *sides, channels = case.image
        inputs = 1 if case.is_depthwise else channels
        rng, dtype = np.random.default_rng(0), np.dtype(case.precision)
        shape = case.outputs, case.size, case.size, inputs
        weights = rng.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[1:]))
        self.weights = weights.astype(dtype).astype(np.float32)
        self.bias = rng.standard_normal(case.outputs, np.float32)
        self.x = Tensor(TensorType.of(dtype, case.image))
        self.y = self.x.with_shape((batch, *map(window.output_size, sides), case.outputs))
        op, stored = Conv(window, window, RELU), self.weights
        if case.is_depthwise:
            op, stored = DepthwiseConv(window, window, RELU), stored.swapaxes(0, 3).copy()
        elif case.is_dense:
            op, stored = MatMul(transpose_b=True, clamp=RELU), stored[:, 0, 0]
        node = Node(op, (self.x, Tensor.of(stored), Tensor.of(self.bias)), (self.y,))
        self._graph = Graph((node,), (self.x,), (self.y,))

    def ours(self, gpu: Gpu) -> tuple[Emitter, Sequence[Launch]]:
        emit = Emitter(GpuTarget(gpu, self.case.precision == "float16"), Algorithms())
        for node in rewritten(self._graph, emit.target).nodes:
            emit.node(node.op, node.inputs, node.outputs)
        return emit, emit.take_launches()

    def theirs(self, x: Any, layout: Any = torch.channels_last) -> Callable[[], Any]:
        """`x` is NHWC, and a convolution's result NCHW."""
        case = self.case
        weights, bias = (torch.from_numpy(each).to(x) for each in (self.weights, self.bias))
        if case.is_dense:
            x, weights = x.flatten(1), weights.flatten(1)
            return lambda: functional.linear(x, weights, bias)
        x, weights = (t.permute(0, 3, 1, 2).contiguous(memory_format=layout) for t in (x, weights))
        groups = case.outputs if case.is_depthwise else 1
        return lambda: functional.conv2d(x, weights, None, case.stride, case.size // 2, 1, groups)

    def their_microseconds(self, x: Any) -> float:
        layouts = torch.channels_last, torch.contiguous_format
        return min(microseconds(self.theirs(x, each)) for each in layouts[: 2 - self.case.is_dense])

    def expected(self, x: Any) -> Any:
        sums = self.theirs(x.float())()
        if not self.case.is_dense:
            sums = sums.permute(0, 2, 3, 1) + torch.from_numpy(self.bias).to(sums)
        return sums.relu().reshape(self.y.shape)


def race(cases: Sequence[Case]) -> list[list[str]]:
    gpu, rows = CudaDevice().gpu, []
    layers = [(layer, *layer.ours(gpu)) for layer in map(Layer, cases)]
    code = cubins((each.kernel for *_, launches in layers for each in launches), gpu.capability)
    for layer, emit, launches in layers:
        case = layer.case
        x = torch.randn(case.image, dtype=getattr(torch, case.precision), device="cuda")
        y, tolerance = x.new_full(layer.y.shape, math.nan), TOLERANCES[case.precision]
        given = {emit.ref(layer.x).buffer: x, emit.ref(layer.y).buffer: y}
        ours = microseconds(Launcher(launches, code, given, gpu))
        torch.testing.assert_close(y.float(), layer.expected(x), rtol=tolerance, atol=tolerance)
        theirs = layer.their_microseconds(x)
        rows.append([*case.cells, f"{ours:.1f} / {theirs:.1f}", ratio_text(theirs / ours)])
    return rows


def main() -> None:
    argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    ).parse_args()
    header = ["Input", "Filter", "Outputs", "Precision", "µs", "Speed-up"]
    print(markdown_table(header, race(CASES)))


if __name__ == "__main__":
    main()
