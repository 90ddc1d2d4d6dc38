"""The ONNX models of the race: MiniLM from Hugging Face, and two exported from PyTorch.

Needs huggingface_hub, onnxruntime, onnxscript and torch. The exported ones have random weights.
"""

from pathlib import Path

import numpy as np

MINILM = {"minilm_float": "model.onnx", "minilm_int8": "model_quantized.onnx"}
NAMES = (*MINILM, "resnet18_float", "resnet18_qdq", "vit_tiny_float", "vit_tiny_qdq")
IMAGE = (1, 3, 224, 224)


def model_path(name: str, folder: Path) -> Path:
    """Made only if it is not in the folder."""
    if name in MINILM:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{MINILM[name]}"))
    path, (network, _, form) = folder / f"{name}.onnx", name.rpartition("_")
    if not path.exists() and form == "qdq":
        _quantize(model_path(f"{network}_float", folder), path)
    elif not path.exists():
        _export(network, path)
    return path


def image(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(IMAGE, np.float32)


def _quantize(source: Path, path: Path) -> None:
    """In the form that suits ONNX Runtime best: with 8-bit weights its AVX2 products saturate."""
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    class Images(CalibrationDataReader):
        feeds = ({"image": image(seed)} for seed in range(4))

        def get_next(self):
            return next(self.feeds, None)

    options = {"activation_type": QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    quantize_static(source, path, Images(), **options)


def _export(network: str, path: Path) -> None:
    import torch
    from torch import nn

    def convolution(inputs, outputs, size, stride):
        layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        nn.init.kaiming_normal_(layer.weight)
        norm = nn.BatchNorm2d(outputs)
        nn.init.normal_(norm.bias, std=0.1)
        return nn.Sequential(layer, norm)

    class Residual(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            stride = outputs // inputs
            first, second = (
                convolution(inputs, outputs, 3, stride),
                convolution(outputs, outputs, 3, 1),
            )
            self.main = nn.Sequential(first, nn.ReLU(), second)
            self.skip = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x):
            return (self.main(x) + self.skip(x)).relu()

    class Transformer(nn.Module):
        def __init__(self, width=192, heads=3, depth=12):
            super().__init__()
            self.patches = nn.Conv2d(3, width, 16, 16)
            self.token = nn.Parameter(torch.randn(1, 1, width))
            self.positions = nn.Parameter(torch.randn(1, 197, width) * 0.02)
            options = {"activation": "gelu", "batch_first": True, "norm_first": True}
            layers = (
                nn.TransformerEncoderLayer(width, heads, 4 * width, **options) for _ in range(depth)
            )
            self.layers = nn.Sequential(*layers, nn.LayerNorm(width))
            self.head = nn.Linear(width, 1000)

        def forward(self, x):
            x = torch.cat([self.token, self.patches(x).flatten(2).transpose(1, 2)], 1)
            return self.head(self.layers(x + self.positions)[:, 0])

    def resnet18():
        widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
        stem = convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
        return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)

    torch.manual_seed(0)
    model = (resnet18() if network == "resnet18" else Transformer()).eval()
    torch.onnx.export(model, (torch.zeros(IMAGE),), path, input_names=["image"], verbose=False)
