"""Three networks, as .tflite files and in PyTorch with CUDA graphs.

PyTorch gets its batch norms folded, cuDNN's own tuning, and the quicker of its two layouts.
"""

from collections.abc import Callable
from typing import Any

import torch
import torchvision
from torch.fx.experimental.optimization import fuse

from benchmarks.gpu.cuda_graphs import captured, quickest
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
    """With the quicker layout."""
    layouts = [torch.channels_last, torch.contiguous_format] if x.ndim == 4 else [None]
    dtype = torch.half if half else torch.float
    return quickest([captured(_network(name, dtype, layout), [x]) for layout in layouts])


def _network(name: str, dtype: Any, layout: Any) -> Callable[[Any], Any]:
    """Of float32, and NHWC if it is an image."""
    module = NETWORKS[name][1]().eval().requires_grad_(False)
    module.to("cuda", dtype, memory_format=layout)
    if layout is None:
        return lambda x: module(x.to(dtype))
    return lambda x: module(x.to(dtype).permute(0, 3, 1, 2).contiguous(memory_format=layout))
