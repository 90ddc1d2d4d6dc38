"""A network in PyTorch as a CUDA graph, with its copies from and to the host."""

import timeit
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from nnapi_shim.tflite.model.graph import Array

SHARED_BYTES = 256 << 10


def quickest(runs: Iterable[Callable[[], object]]) -> Callable[[], object]:
    return min(runs, key=lambda run: min(timeit.repeat(run, number=1, repeat=20)))


def _copier(target: Any, source: Any) -> Callable[[], object]:
    """PyTorch's threads share a large copy, as ours do. A small one is quicker without them."""
    if source.nbytes >= SHARED_BYTES:
        return partial(target.copy_, source)
    return partial(np.copyto, target.numpy(), source.numpy())


def captured(network: Callable[..., Any], inputs: Sequence[Array]) -> Callable[[], object]:
    """Runs from arrays in host memory to float32 in host memory."""
    sources = list(map(torch.from_numpy, inputs))
    pinned_inputs = [source.pin_memory() for source in sources]

    def compute() -> Any:
        given = (x.to("cuda", non_blocking=True) for x in pinned_inputs)
        return network(*given).float().contiguous()

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            pinned_output = compute().cpu().pin_memory()
    graph, result = torch.cuda.CUDAGraph(), np.empty_like(pinned_output.numpy())
    with torch.cuda.graph(graph):
        pinned_output.copy_(compute(), non_blocking=True)
    uploads = list(map(_copier, pinned_inputs, sources))
    download = _copier(torch.from_numpy(result), pinned_output)

    def run() -> object:
        for upload in uploads:
            upload()
        graph.replay()
        torch.cuda.synchronize()
        download()
        return network  # Keeps alive the weights that the graph reads.

    return run
