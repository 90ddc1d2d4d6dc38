"""What quantising needs to know of the data: the ranges of results, and what the layers read."""

import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from nnapi_shim._frontend import Array
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.train.export import Patches, Range
from nnapi_shim.train.feeds import Feed
from nnapi_shim.train.learner import Learner

# Rounding takes a product for each weight and patch, so a large model gets fewer patches.
_PATCHES, _MAX_PRODUCTS = (64, 512), 1 << 30


def calibrate(
    learner: Learner, sample: Collection[tuple[Feed, Array]]
) -> tuple[dict[int, Range], dict[int, Patches]]:
    """By the indices of the quantised results, and of the weights that are stored as integers."""
    results, layers = learner.quantized, learner.model.integer_layers
    if not sample and (results or (layers and learner.steps)):
        raise ValueError("quantising needs examples; call fit, step or evaluate first")
    if not (sample and (results or layers)):
        return {}, {}
    weights = sum(math.prod(node.inputs[1].shape) for node in layers)
    count = int(np.clip(_MAX_PRODUCTS // max(weights, 1), *_PATCHES))
    calls = sum(math.ceil(len(indices) / feed.setup.rows) for feed, indices in sample)
    shares = iter(np.diff(np.arange(calls + 1) * count // calls))

    tensors = list(dict.fromkeys([*results, *(node.inputs[0] for node in layers)]))
    lows, highs = np.full(len(results), np.inf), np.full(len(results), -np.inf)
    random, found = np.random.RandomState(0), defaultdict(list)
    for feed, indices in sample:
        for values in learner.observe(feed, indices, tensors):
            lows = np.minimum(lows, [each.min() for each in values[: len(results)]])
            highs = np.maximum(highs, [each.max() for each in values[: len(results)]])
            by_tensor, share = dict(zip(tensors, values, strict=True)), next(shares)
            for node in layers if share else ():
                found[node].append(_patches(node, by_tensor[node.inputs[0]], share, random))
    ranges = {y.index: (float(lows[k]), float(highs[k])) for k, y in enumerate(results)}
    return ranges, {
        node.inputs[1].index: Patches(np.concatenate(parts, -1), node.name == "DEPTHWISE_CONV_2D")
        for node, parts in found.items()
    }


def _patches(node: Node, x: Array, count: int, random: np.random.RandomState) -> Array:
    """At most so many, from anywhere in `x`. They need not lie where the strides would put them."""
    shape = node.inputs[1].shape
    if node.name == "FULLY_CONNECTED":
        x, shape = x.reshape(-1, 1, 1, shape[-1]), (1, 1, 1, shape[-1])
    places = random.permutation(math.prod(x.shape[:3]))[:count]
    images, tops, lefts = np.unravel_index(places[:, np.newaxis, np.newaxis], x.shape[:3])
    rows = tops + np.arange(shape[1])[:, np.newaxis] * getattr(node.params, "dilation_h_factor", 1)
    columns = lefts + np.arange(shape[2]) * getattr(node.params, "dilation_w_factor", 1)
    windows = x[images, rows % x.shape[1], columns % x.shape[2]]
    depth = 1 if node.name == "DEPTHWISE_CONV_2D" else shape[3]  # Of a group.
    grouped = windows.reshape(len(places), -1, x.shape[3] // depth, depth)
    return np.asarray(grouped.transpose(1, 3, 2, 0).reshape(-1, grouped.shape[2], len(places)))
