"""The accuracy of a file as it was written, which quantising may have changed."""

from collections.abc import Callable

import numpy as np

from nnapi_shim._frontend import Array
from nnapi_shim.session.session import Session
from nnapi_shim.toolkit.data.ends import End
from nnapi_shim.train.endings import Kind
from nnapi_shim.train.examples import batches
from nnapi_shim.train.feeds import Feed
from nnapi_shim.train.losses import BINARY_CROSS_ENTROPY

_CALLS_AT_ONCE = 16
_EVEN_ODDS = {Kind.PROBABILITIES: 0.5, Kind.LOG_DISTRIBUTION: np.log(0.5)}


def saved_accuracy(
    session: Session,
    place: tuple[str, int],
    loss: str | None,
    feed: Feed,
    indices: Array,
    progress: Callable[[int], object],
) -> float:
    """`place` is the signature and the position of the output. Examples count as in training."""
    (signature, position), kind, hits, done = place, feed.setup.ending.kind, 0.0, 0
    output = End.of_info(session.signatures[signature].outputs[position])
    for batch in batches(indices, feed.setup.rows * _CALLS_AT_ONCE):
        results = []
        for call in zip(*feed.calls(feed.filled(batch)), strict=True):
            session.reset()
            results.append(output.real(session.run(call, signature)[output.name]))
        examples = np.reshape(results, (-1, *feed.setup.target_shape))[: len(batch)]
        scores = feed.layout.rows(examples)
        if feed.has_labels or loss != BINARY_CROSS_ENTROPY:
            is_right = scores.argmax(1) == feed.labels(batch)
        else:
            half = scores.sum(1, keepdims=True) / 2
            even_odds = half if kind is Kind.DISTRIBUTION else _EVEN_ODDS.get(kind, 0)
            is_right = (scores > even_odds) == (feed.targets(batch) > 0.5)
        hits += float(is_right.mean()) * len(batch)
        progress(done := done + len(batch))
    return hits / len(indices)
