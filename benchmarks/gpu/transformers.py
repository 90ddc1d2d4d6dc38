"""The modern set's transformers in PyTorch, in float16 and with random weights, as CUDA graphs.

Each is written for speed: merged projections, PyTorch's fused norms and attention, and the quickest
of its attention back ends. None uses `torch.compile`.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.gpu.cuda_graphs import captured, quickest
from nnapi_shim.tflite.model.graph import Array

BACK_ENDS = SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION


class _DecoderLayer(nn.Module):
    def __init__(self, width: int, hidden: int, groups: int, depth: int, length: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.RMSNorm(width, 1e-5) for _ in range(2))
        self.qkv = nn.Linear(width, width + 2 * groups * depth, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.gate_and_up = nn.Linear(width, 2 * hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)
        self.register_buffer("cache", torch.randn(2 * groups, length, depth))  # Keys, then values.

    def forward(self, x: Any, position: Any, cos: Any, signed_sin: Any, mask: Any) -> Any:
        groups, depth = len(self.cache) // 2, self.cache.shape[-1]
        heads = self.qkv(self.norms[0](x)).view(-1, depth)
        turned = heads[:-groups]
        torch.addcmul(turned * cos, turned.roll(depth // 2, 1), signed_sin, out=turned)
        self.cache.index_copy_(1, position, heads[-2 * groups :, None])
        # The queries that share a head of keys count as its sequence, so no key is copied.
        queries = heads[: -2 * groups].view(1, groups, -1, depth)
        seen = functional.scaled_dot_product_attention(queries, *self.cache[None].chunk(2, 1), mask)
        x.addmm_(seen.reshape(1, -1), self.out.weight.T)
        gate, up = self.gate_and_up(self.norms[1](x)).chunk(2, 1)
        return x.addmm_(functional.silu(gate) * up, self.down.weight.T)


class SmolLm2(nn.Module):
    """One token of the 135M model, with a static cache."""

    def __init__(self, length: int = 1280) -> None:
        super().__init__()
        width, depth = 576, 64
        self.table, self.norm = nn.Embedding(49152, width), nn.RMSNorm(width, 1e-5)
        self.layers = nn.ModuleList(_DecoderLayer(width, 1536, 3, depth, length) for _ in range(30))
        angles = torch.outer(torch.arange(length), 1e5 ** (-torch.arange(0, depth, 2) / depth))
        self.register_buffer("cos", angles.cos().repeat(1, 2))
        self.register_buffer("signed_sin", torch.cat([-angles.sin(), angles.sin()], 1))
        self.register_buffer("causal", torch.full((length, length), -torch.inf).triu(1))

    def forward(self, tokens: Any, position: Any) -> Any:
        x, position = self.table(tokens[0]), position.long()
        rows = [table[position] for table in (self.cos, self.signed_sin, self.causal)]
        for layer in self.layers:
            x = layer(x, position, *rows)
        return functional.linear(self.norm(x), self.table.weight)


class _EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, norms_first: bool) -> None:
        super().__init__()
        self.heads, self.norms_first = heads, norms_first
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def attend(self, x: Any, mask: Any) -> Any:
        q, k, v = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        seen = functional.scaled_dot_product_attention(q, k, v, mask)
        return self.out(seen.transpose(1, 2).flatten(2))

    def forward(self, x: Any, mask: Any = None) -> Any:
        if self.norms_first:
            x = x + self.attend(self.norms[0](x), mask)
            return x + self.mlp(self.norms[1](x))
        x = self.norms[0](x + self.attend(x, mask))
        return self.norms[1](x + self.mlp(x))


class WhisperTinyEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv1d(80, 384, 3, 1, 1), nn.GELU(), nn.Conv1d(384, 384, 3, 2, 1), nn.GELU()
        )
        self.positions = nn.Parameter(torch.randn(1, 1500, 384))
        layers = (_EncoderLayer(384, 6, norms_first=True) for _ in range(4))
        self.layers = nn.Sequential(*layers, nn.LayerNorm(384))

    def forward(self, mel: Any) -> Any:
        return self.layers(self.positions + self.stem(mel.to(self.positions.dtype)).mT)


class MiniLm(nn.Module):
    """BERT, a masked mean and an L2 norm."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.norm = nn.Embedding(30522, 384), nn.LayerNorm(384)
        self.positions = nn.Parameter(torch.randn(1, 128, 384))
        self.layers = nn.ModuleList(_EncoderLayer(384, 12, norms_first=False) for _ in range(6))

    def forward(self, tokens: Any, mask: Any) -> Any:
        x = self.norm(self.table(tokens) + self.positions)
        weights = mask.to(x.dtype)[:, None]
        bias = weights.log()[:, None]
        for layer in self.layers:
            x = layer(x, bias)
        return functional.normalize((weights @ x)[:, 0])


def runner(network: Callable[[], Any], inputs: Sequence[Array]) -> Callable[[], object]:
    """With the quickest back end for attention."""
    with torch.device("cuda"):
        module = network().half().requires_grad_(False)
    runs = []
    for back_end in BACK_ENDS:
        with suppress(RuntimeError), sdpa_kernel(back_end), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Not every one takes a mask.
            runs.append(captured(module, inputs))
    return quickest(runs)
