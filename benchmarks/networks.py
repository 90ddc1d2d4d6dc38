"""Seeded networks unlike those of the benchmark set, to show whether its speed carries over.

python -m benchmarks.networks FOLDER    # writes them as .tflite files
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from benchmarks.layers import CalibratedNetwork as Net
from benchmarks.quantization import as_int8, with_dynamic_range
from nnapi_shim.toolkit.writer import TensorSpec, constant, write_model


def separable(net: Net, x: TensorSpec) -> TensorSpec:
    """MobileNetV1's layers, at widths that are no multiple of a vector."""
    x = net.conv(x, 20, 3, 2, "RELU6")
    for channels, stride in ((36, 1), (76, 2), (76, 1), (148, 2), (148, 1), (300, 2), (300, 1)):
        x = net.conv(net.conv(x, None, 3, stride, "RELU6"), channels, 1, then="RELU6")
    return net.classify(x, 101)


def residual(net: Net, x: TensorSpec) -> TensorSpec:
    """ResNet-50's bottlenecks, narrower and fewer."""
    x = net.max_pool(net.conv(x, 24, 5, 1, "RELU"), 3, 2)
    for narrow, stride in ((12, 1), (12, 1), (24, 2), (24, 1), (48, 2), (48, 1)):
        y = net.conv(net.conv(x, narrow, 1, then="RELU"), narrow, 3, stride, "RELU")
        y = net.conv(y, 4 * narrow, 1)
        shortcut = x if x.shape == y.shape else net.conv(x, 4 * narrow, 1, stride)
        x = net.combine("ADD", y, shortcut, then="RELU")
    return net.classify(x, 10)


def _inverted_residuals(net: Net, x: TensorSpec, activation: str, excite: bool) -> TensorSpec:
    x = net.conv(x, 16, 3, 2, activation)
    # Expanded channels, depthwise size, stride, output channels.
    blocks = [(48, 3, 2, 24), (72, 5, 2, 40), (120, 5, 1, 40), (200, 5, 2, 56), (280, 5, 1, 56)]
    for wide, size, stride, channels in [*blocks, (336, 5, 2, 104), (520, 3, 1, 104)]:
        y = net.conv(net.conv(x, wide, 1, then=activation), None, size, stride, activation)
        y = net.conv(net.squeeze_and_excite(y, wide // 4) if excite else y, channels, 1)
        x = net.combine("ADD", x, y) if x.shape == y.shape else y
    return net.classify(net.conv(x, 576, 1, then=activation), 200)


def depthwise_5x5(net: Net, x: TensorSpec) -> TensorSpec:
    """In the manner of MnasNet."""
    return _inverted_residuals(net, x, "RELU", excite=False)


def excite_hard_swish(net: Net, x: TensorSpec) -> TensorSpec:
    """In the manner of MobileNetV3."""
    return _inverted_residuals(net, x, "HARD_SWISH", excite=True)


def excite_swish(net: Net, x: TensorSpec) -> TensorSpec:
    """In the manner of EfficientNet."""
    return _inverted_residuals(net, x, "SWISH", excite=True)


def prelu(net: Net, x: TensorSpec) -> TensorSpec:
    """In the manner of a face-landmark model."""
    x = net.conv(x, 16, 3, 2, "PRELU")
    for channels in (28, 56, 112):
        for _ in range(2):
            y = net.conv(net.conv(x, None, 3), x.shape[3], 1)
            x = net.activate(net.combine("ADD", x, y), "PRELU")
        x = net.conv(net.conv(x, None, 3, 2), channels, 1, then="PRELU")
    return net.classify(x, 136)


def branches(net: Net, x: TensorSpec) -> TensorSpec:
    """Inception's blocks, and a map of classes at the input's size."""
    size = x.shape[1:3]
    x = net.conv(net.conv(x, 24, 3, 2, "RELU"), 40, 3, 2, "RELU")
    for width in (20, 28):
        x = net.concatenate(
            net.conv(x, width, 1, then="RELU"),
            net.conv(net.conv(x, width, 1, then="RELU"), 2 * width, 3, then="RELU"),
            net.conv(net.conv(x, width // 2, 1, then="RELU"), width, 5, then="RELU"),
            net.conv(net.max_pool(x, 3, 1), width, 1, then="RELU"),
        )
    x = net.conv(x, 5, 1)
    shape = (x.shape[0], *size, x.shape[3])
    return net.add("RESIZE_BILINEAR", [x, constant(size)], shape, half_pixel_centers=True)


def dense(net: Net, x: TensorSpec) -> TensorSpec:
    """A small auto-encoder."""
    for units in (128, 96, 50, 12, 50, 96, 128):
        x = net.dense(x, units, "RELU")
    return net.dense(x, 200)


# Each architecture, the shape of its input, and the types in which it is written.
_FORMS = (
    (separable, (1, 171, 131, 3), "float32 int8 dynamic"),
    (residual, (8, 32, 32, 3), "float32 int8 dynamic"),
    (depthwise_5x5, (1, 160, 160, 3), "float32 int8"),
    (excite_hard_swish, (1, 192, 192, 3), "float32 int8"),
    (excite_swish, (1, 145, 145, 3), "float32"),
    (prelu, (1, 112, 112, 3), "float32 int8"),
    (branches, (1, 97, 129, 3), "float32 int8"),
    (dense, (1, 200), "float32 int8 dynamic"),
    (dense, (8, 200), "float32 dynamic"),
)
NETWORKS = {
    f"{layers.__name__}_{'x'.join(map(str, shape[:3]))}_{kind}": (layers, shape, kind)
    for layers, shape, kinds in _FORMS
    for kind in kinds.split()
}


def generate(
    layers: Callable[[Net, TensorSpec], TensorSpec], shape: tuple[int, ...], kind: str
) -> bytes:
    net = Net()
    graph = net.graph.returning(layers(net, net.input(*shape)))
    if kind == "int8":
        graph = as_int8(graph, net.samples)
    elif kind == "dynamic":
        graph = with_dynamic_range(graph)
    return write_model(graph)


def write_network(name: str, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.tflite"
    path.write_bytes(generate(*NETWORKS[name]))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name in NETWORKS:
        print(write_network(name, folder))


if __name__ == "__main__":
    main()
