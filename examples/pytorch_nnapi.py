"""Runs convolutional nets through PyTorch's own NNAPI back end, and compares them with eager mode.

Needs `pip install torch==2.13.0`. PyTorch is not changed in any way.
"""

import ctypes
import sys
import warnings

import torch
from torch import nn
from torch.ao import quantization
from torch.backends._nnapi.prepare import convert_model_to_nnapi

import nnapi_shim

FLOAT_TOLERANCE = 1e-5
QUANTIZED_STEPS = 2  # Each side rounds after every layer, in its own way.


class Net(nn.Module):
    """A stem, an inverted residual block as in MobileNetV2, and a classifier."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(2))
        self.block = nn.Sequential(
            nn.Conv2d(16, 48, 1),
            nn.ReLU(),
            nn.Conv2d(48, 48, 3, padding=1, groups=48),
            nn.ReLU(),
            nn.Conv2d(48, 16, 1),
        )
        self.residual = nn.quantized.FloatFunctional()
        self.head = nn.Sequential(nn.Conv2d(16, 32, 3, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.classifier = nn.Linear(32, 10)
        for weights in self.parameters():
            if weights.ndim > 1:  # The default would fade the image out, leaving only biases.
                nn.init.kaiming_normal_(weights)

    def forward(self, image):
        x = self.stem(image)
        return self.classifier(self.head(self.residual.add(x, self.block(x))))


def quantize(net, image):
    """The net and its input in uint8, calibrated on that input."""
    torch.backends.quantized.engine = "qnnpack"
    wrapped = quantization.QuantWrapper(net)
    wrapped.qconfig = quantization.get_default_qconfig("qnnpack")
    quantization.prepare(wrapped, inplace=True)(image)
    quantization.convert(wrapped, inplace=True)
    return wrapped.module, wrapped.quant(image)


def difference(net, image, channels_last):
    """The largest distance between the outputs of NNAPI and of eager mode, in stored units."""
    expected = net(image)
    if channels_last:
        image = image.contiguous(memory_format=torch.channels_last)
        image.nnapi_nhwc = True
    actual = convert_model_to_nnapi(torch.jit.trace(net, image), image)(image)
    assert actual.shape == expected.shape
    if expected.is_quantized:
        actual, expected = actual.int_repr().int(), expected.int_repr().int()
    return (actual - expected).abs().max().item()


@torch.no_grad()
def main():
    # PyTorch asks for "libneuralnetworks.so" by name, and gets the one that is already loaded.
    ctypes.CDLL(nnapi_shim.library_path())
    warnings.simplefilter("ignore")  # Tracing and eager quantisation are both deprecated.

    torch.manual_seed(0)
    image = torch.randn(1, 3, 64, 64)
    variants = {
        "float32": (Net().eval(), image, FLOAT_TOLERANCE),
        "uint8": (*quantize(Net().eval(), image), QUANTIZED_STEPS),
    }
    agree = True
    for name, (net, sample, tolerance) in variants.items():
        for layout in ("NCHW", "NHWC"):
            worst = difference(net, sample, channels_last=layout == "NHWC")
            agree &= worst <= tolerance
            print(f"{name} {layout}: off by at most {worst:.2g} (allowed: {tolerance:g})")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
