"""Three networks, as .tflite files and in PyTorch with CUDA graphs.

PyTorch gets its batch norms folded, cuDNN's own tuning, and the quicker of its two layouts.
"""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torchvision
from torch.fx.experimental.optimization import fuse

from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit import samples
from nnapi_shim.toolkit.writer import TensorSpec, constant, write_model

torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def resnet18(batch: int) -> bytes:
    net = samples.Network()
    x = net.convolve(net.graph.input(TensorSpec((batch, 224, 224, 3))), 64, 7, 2, "RELU")
    window = {"filter_height": 3, "filter_width": 3, "stride_h": 2, "stride_w": 2}
    x = net.add("MAX_POOL_2D", [x], (batch, 56, 56, 64), padding="SAME", **window)
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = channels // x.shape[3]
        y = net.convolve(net.convolve(x, channels, 3, stride, "RELU"), channels, 3, 1, "NONE")
        shortcut = x if stride == 1 else net.convolve(x, channels, 1, stride, "NONE")
        x = net.add("ADD", [y, shortcut], y.shape, fused_activation_function="RELU")
    x = net.add("MEAN", [x, constant([1, 2])], (batch, 512))
    return write_model(net.graph.returning(net.dense(x, 1000)))


def _lstm() -> Any:
    layers = torch.nn.LSTM(80, 256, num_layers=2, batch_first=True)
    layers.register_forward_hook(lambda _, __, results: results[0])  # Without the final state.
    return torch.nn.Sequential(layers, torch.nn.Linear(256, 32))


# For each network, its file at a batch size, and its module.
NETWORKS: dict[str, tuple[Callable[..., bytes], Callable[[], Any]]] = {
    "MobileNetV2": (samples.mobilenet_v2, lambda: fuse(torchvision.models.mobilenet_v2().eval())),
    "ResNet-18": (resnet18, lambda: fuse(torchvision.models.resnet18().eval())),
    "LSTM 2x256": (samples.lstm, _lstm),
}


def runner(name: str, x: Array, half: bool) -> Callable[[], object]:
    """Runs from float32 in host memory to float32 in host memory."""
    layouts = [torch.channels_last, torch.contiguous_format] if x.ndim == 4 else [None]
    runs = [
        _captured(NETWORKS[name][1](), x, torch.half if half else torch.float, each)
        for each in layouts
    ]
    return min(runs, key=lambda run: min(timeit.repeat(run, number=1, repeat=20)))


def _captured(module: Any, x: Array, dtype: Any, layout: Any) -> Callable[[], object]:
    module = module.eval().requires_grad_(False).to("cuda", dtype, memory_format=layout)
    source = torch.from_numpy(x)
    pinned_input = source.pin_memory()

    def compute() -> Any:
        given = pinned_input.to("cuda", non_blocking=True).to(dtype)
        if layout is not None:
            given = given.permute(0, 3, 1, 2).contiguous(memory_format=layout)
        return module(given).float().contiguous()

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            pinned_output = compute().cpu().pin_memory()
    graph, result = torch.cuda.CUDAGraph(), np.empty_like(pinned_output.numpy())
    with torch.cuda.graph(graph):
        pinned_output.copy_(compute(), non_blocking=True)

    def run() -> object:
        pinned_input.copy_(source)
        graph.replay()
        torch.cuda.synchronize()
        np.copyto(result, pinned_output.numpy())
        return module  # Keeps alive the weights that the graph reads.

    return run
