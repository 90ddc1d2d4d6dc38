"""A model's trained weights and their moments, and the plans that read and update them."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnapi_shim import _native
from nnapi_shim._compiling import compiling
from nnapi_shim._frontend import Array, ModelError, Shape
from nnapi_shim.tflite.model.graph import Tensor
from nnapi_shim.train import losses
from nnapi_shim.train.data import Dataset
from nnapi_shim.train.endings import Ending, Kind, layouts_of
from nnapi_shim.train.examples import batches
from nnapi_shim.train.feeds import Feed, Setup, call_shapes
from nnapi_shim.train.frozen_part import FrozenPart
from nnapi_shim.train.model import Model, naming
from nnapi_shim.train.optimizers import Optimizer
from nnapi_shim.train.programs import Objective, Program, evaluation_graph, step_graph
from nnapi_shim.train.trained_part import TrainedPart
from nnapi_shim.train.weights import is_quantized, real_values
from nnapi_shim.train.whitening import Whitening

_PROGRAMS_KEPT = 32
_FINE_TUNING = 0.1  # The part of the usual rate that the layers before a new classifier get.
_WHITENING_ROWS = 1024  # An example has many if each of its pixels is classified.


class Outcome(NamedTuple):
    total: float  # The batch's loss, as reduced.
    losses: Array  # Of each example, as are the hits.
    hits: Array | None


def _aligned_zeros(shape: Shape) -> Array:
    blob = memoryview(_native.Blob(4 * math.prod(shape)))
    return np.frombuffer(blob, np.float32).reshape(shape)


class Learner:
    def __init__(
        self, model: Model, loss: str | None, is_mean: bool, optimizer: Optimizer, threads: int
    ) -> None:
        self.model, self.loss, self._is_mean, self._threads = model, loss, is_mean, threads
        rate, self._boosts = _rates(optimizer, model)
        self.optimizer = replace(optimizer, learning_rate=rate)
        network, weights = model.network, model.weights
        self._parts = parts = network.divide({weight.index for weight in weights})
        measured = [x for node in parts.trained if node.name == "SHAPE" for x in node.inputs]
        ends = [network.output, *parts.features, *measured]
        self._whole = network.expose(network.subgraph.nodes, ends)
        self._frozen = FrozenPart(model.file, network, parts, threads)
        # What has to be given a new range when the weights are written back.
        self.quantized = [y for node in parts.learned for y in node.outputs if is_quantized(y)]

        self._stride = 1 + optimizer._moments
        self.state = [_aligned_zeros(w.shape) for w in weights for _ in range(self._stride)]
        for array, weight in zip(self.state[:: self._stride], weights, strict=True):
            array[...] = real_values(weight)
        self.whitening: Whitening | None = None
        self.ending: Ending | None = None  # Known once there are examples.
        self.steps = 0
        self._setups: dict[Hashable, Setup] = {}
        self._programs: dict[Hashable, Program] = {}
        self._workspaces = _native.Workspaces()

    def feed(self, data: Dataset) -> Feed:
        """The first one decides the loss, if that is still open."""
        if not len(data):
            raise ValueError("there are no examples")
        first = data.inputs(np.arange(1))
        if (key := tuple(x.shape[1:] for x in first)) not in self._setups:
            shapes, rows = call_shapes(self.model.network.signature.inputs, first)
            with naming(self.model.file):
                self._setups[key] = compiling(self._set_up, shapes, rows)
        feed = Feed(data, self._setups[key])
        self.loss, self.ending = self.loss or _usual_loss(feed), feed.setup.ending
        return feed

    def train(self, feed: Feed, indices: Array, capacity: int = 0) -> Outcome:
        """A short batch is filled up to `capacity`, and so needs no plan of its own."""
        rates = self.optimizer.learning_rate, self.optimizer._correction(self.steps + 1)
        program, batch = self._batch(feed, indices, capacity, learns=True)
        inputs = [*batch, *(np.array(each, np.float32) for each in rates)]
        outcome = _outcome(program.run(self._workspaces, inputs, self.state), len(indices))
        if not math.isfinite(outcome.total):
            raise ValueError(
                f"the loss is not finite in step {self.steps + 1}; "
                "check the data, or lower the learning rate"
            )
        self.steps += 1
        return outcome

    def test(self, feed: Feed, indices: Array, capacity: int) -> Outcome:
        program, batch = self._batch(feed, indices, capacity, learns=False)
        results = program.run(self._workspaces, self.state[:: self._stride] + batch)
        return _outcome(results, len(indices))

    def observe(
        self, feed: Feed, indices: Array, tensors: Sequence[Tensor]
    ) -> Iterator[list[Array]]:
        """For each call of the model, the float values of these tensors of the trained part."""

        def make() -> Program:
            forward = feed.setup.trained.lowered(tensors, self.whitening)
            return Program(forward.graph, forward, self._threads)

        program = self._cached((feed.setup.trained, *tensors), make)
        for call in batches(feed.filled(indices), feed.setup.rows):
            yield program.run(self._workspaces, self.state[:: self._stride] + feed.features(call))

    def whiten(self, feed: Feed, indices: Array) -> None:
        """Fixes how a new classifier sees its features, from the first examples that it meets."""
        if self.whitening or not (classifier := self.model.classifier):
            return
        x = classifier.node.required(0)
        calls = list(batches(feed.filled(indices), feed.setup.rows))
        random, features, labels = np.random.RandomState(0), [], []
        for call, (found,) in zip(calls, self.observe(feed, indices, [x]), strict=True):
            rows, known = found.reshape(-1, classifier.depth), feed.labels(call)
            kept = random.permutation(len(rows))[: max(_WHITENING_ROWS // len(calls), 1)]
            features.append(rows[kept])
            labels.append(known[kept] if len(known) == len(rows) else np.zeros_like(kept))
        # A bias makes up for the mean, unless a wide filter may meet padding.
        centers = len(classifier.weights) == 2 and classifier.fan_in == classifier.depth
        with np.errstate(all="ignore"):
            sample = np.concatenate(features), np.concatenate(labels)
            whitening = Whitening.of(*sample, centers=centers, early=classifier.early_features)
        gains = whitening.gain[: classifier.depth - classifier.early_features]
        if not (gains.all() and all(np.isfinite(each).all() for each in whitening)):
            raise ValueError("the model's features are not finite for these examples")
        self.restore(self.state, whitening, self.steps)

    def restore(self, state: Iterable[Array], whitening: Whitening | None, steps: int) -> None:
        for array, value in zip(self.state, state, strict=True):
            array[...] = value
        self.whitening, self.steps = whitening, steps
        self._programs.clear()  # They hold the whitening.

    def values(self) -> dict[int, Array]:
        """Copies of the weights as the file should have them, by tensor index."""
        values = [array.copy() for array in self.state[:: self._stride]]
        if (classifier := self.model.classifier) and self.whitening:
            count = len(classifier.weights)
            values[:count] = self.whitening.fold(classifier.depth_axis, *values[:count])
        return dict(zip((weight.index for weight in self.model.weights), values, strict=True))

    def _set_up(self, shapes: tuple[Shape, ...], rows: int) -> Setup:
        network, classifier = self.model.network, self.model.classifier
        if None in network.build(self._whole, shapes, {}).output_shapes:
            raise ModelError("the trained ops would have to take shapes that depend on data")
        shape = network.output.shape
        if 0 in shape or (rows > 1 and shape[:1] != (rows,)):
            raise ModelError(f"its output, of the shape {shape}, has no row for each example")
        target_shape = shape[1:] if shape[:1] == (rows,) else shape
        node = classifier and classifier.node
        trained = TrainedPart(self._parts, self.model.weights, node, target_shape)
        _, ending = trained.forward(self.whitening)
        layouts = [ending.layout] if ending.layout else layouts_of(target_shape)
        if classifier and not (layouts := [x for x in layouts if x.classes == classifier.classes]):
            raise ModelError(f"its output, of the shape {shape}, has no axis for the classes")
        inputs = network.signature.inputs
        return Setup(inputs, shapes, rows, self._frozen, trained, target_shape, layouts, ending)

    def _batch(
        self, feed: Feed, indices: Array, capacity: int, *, learns: bool
    ) -> tuple[Program, list[Array]]:
        """With the features, the targets and the shares."""
        filled = feed.filled(indices, capacity)
        shares = np.zeros(len(filled), np.float32)
        shares[: len(indices)] = 1 / len(indices) if self._is_mean else 1
        key = feed.setup.trained, feed.has_labels, feed.layout, len(filled), learns
        program = self._cached(key, lambda: self._compile(feed, len(filled), learns))
        targets = feed.targets(filled)
        if not feed.has_labels and self.loss != losses.MSE:
            _check_probabilities(targets, self.loss)
        return program, [*feed.features(filled), targets, shares]

    def _compile(self, feed: Feed, examples: int, learns: bool) -> Program:
        setup = feed.setup
        forward, ending = setup.trained.forward(self.whitening)
        if self.loss == losses.CROSS_ENTROPY and feed.layout.classes == 1:
            raise ModelError("its output has one score, which needs a binary cross-entropy")
        if self.loss == losses.BINARY_CROSS_ENTROPY and ending.kind is Kind.MAGNITUDES:
            raise ModelError("its output is neither logits nor probabilities, so its loss is mse")
        assert self.loss is not None
        objective = Objective(self.loss, feed.has_labels, feed.layout, ending)
        sizes = examples // setup.rows, examples
        if learns:
            whole = step_graph(forward, self._boosts, objective, *sizes, self.optimizer)
        else:
            whole = evaluation_graph(forward, len(self.model.weights), objective, *sizes)
        return Program(whole, forward, self._threads, len(self.state) if learns else 0)

    def _cached(self, key: Hashable, make: Callable[[], Program]) -> Program:
        if key not in self._programs:
            if len(self._programs) == _PROGRAMS_KEPT:
                del self._programs[next(iter(self._programs))]
            with naming(self.model.file):
                self._programs[key] = compiling(make)
        return self._programs[key]


def _usual_loss(feed: Feed) -> str:
    ending = feed.setup.ending
    if ending.kind is Kind.PROBABILITIES:  # A picture or a mask may be bounded by a mere clip.
        is_chance = ending.logits or feed.is_categorical() or feed.is_binary()
        return losses.BINARY_CROSS_ENTROPY if is_chance else losses.MSE
    if ending.kind.is_normalized or feed.is_categorical():
        return losses.CROSS_ENTROPY
    is_logit = ending.kind is Kind.LOGITS and feed.is_binary()
    return losses.BINARY_CROSS_ENTROPY if is_logit else losses.MSE


def _check_probabilities(targets: Array, loss: str | None) -> None:
    """A categorical target may be over 1, which weights its example."""
    low, high = targets.min(), targets.max()
    if low < 0 or (high > 1 and loss == losses.BINARY_CROSS_ENTROPY):
        stray = low if low < 0 else high
        raise ValueError(f"there is a target {stray:g}, but those of {loss} are from 0 to 1")


def _rates(optimizer: Optimizer, model: Model) -> tuple[float, list[float]]:
    """The learning rate, and how many times that each weight gets."""
    boosts = [1.0] * len(model.weights)
    if optimizer.learning_rate is not None:
        return optimizer.learning_rate, boosts
    if not (classifier := model.classifier):
        return optimizer._usual_rate, boosts
    # A bias is the weight of a single feature. It alone can say that a class is rare.
    own = [optimizer._classifier_rate(n) for n in (classifier.fan_in, 1)[: len(classifier.weights)]]
    rate = own[0] if model.trains_only_classifier else optimizer._usual_rate * _FINE_TUNING
    boosts[: len(own)] = (each / rate for each in own)
    return rate, boosts


def _outcome(results: list[Array], count: int) -> Outcome:
    total, each_loss, *hits = results
    return Outcome(float(total), each_loss[:count], hits[0][:count] if hits else None)
