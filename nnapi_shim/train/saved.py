"""The accuracy of a file as it was written, which quantising may have changed."""

from collections.abc import Callable

import numpy as np

from nnapi_shim._frontend import Array
from nnapi_shim.session.session import Session
from nnapi_shim.toolkit.data.ends import End
from nnapi_shim.train.data import Dataset
from nnapi_shim.train.examples import batches
from nnapi_shim.train.feeds import call_shapes
from nnapi_shim.train.losses import BINARY_CROSS_ENTROPY
from nnapi_shim.train.network import Network

_CALLS_AT_ONCE = 16


def saved_accuracy(
    session: Session,
    network: Network,
    loss: str | None,
    data: Dataset,
    indices: Array,
    progress: Callable[[int], object],
) -> float:
    """`network` is of the same file. Examples count as they do in training."""
    signature, hits, done = network.signature, 0.0, 0
    output = End.of_info(signature.outputs[network.output_position])
    last = network.activation
    shapes, rows = call_shapes(signature.inputs, data.inputs(indices[:1]))
    for batch in batches(indices, rows * _CALLS_AT_ONCE):
        inputs = data.inputs(np.resize(batch, len(batch) + -len(batch) % rows))
        calls = [x.reshape(-1, *shape) for x, shape in zip(inputs, shapes, strict=True)]
        results = []
        for call in zip(*calls, strict=True):
            session.reset()
            results.append(output.real(session.run(call, signature.name)[output.name]))
        scores = np.reshape(results, (len(inputs[0]), -1, results[0].shape[-1]))[: len(batch)]
        targets = data.targets(batch)
        if targets.size < scores.size:
            is_right = scores.argmax(-1) == targets.reshape(scores.shape[:-1])
        elif loss == BINARY_CROSS_ENTROPY:
            even_odds = 0 if last is None else np.log(0.5) if last.name == "LOG_SOFTMAX" else 0.5
            is_right = (scores > even_odds) == (targets.reshape(scores.shape) > 0.5)
        else:
            is_right = scores.argmax(-1) == targets.reshape(scores.shape).argmax(-1)
        hits += float(is_right.mean()) * len(batch)
        progress(done := done + len(batch))
    return hits / len(indices)
