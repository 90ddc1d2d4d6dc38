"""A model's trained weights and their moments, and the plans that read and update them."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from nnapi_shim import _native, graph
from nnapi_shim._compiling import compiling
from nnapi_shim._frontend import Array, ModelError, Shape
from nnapi_shim._printable import printable
from nnapi_shim.client import NnapiError
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.tflite.library.private import refusals_muted
from nnapi_shim.tflite.mapping.reasons import explain
from nnapi_shim.tflite.model.graph import Node, Tensor
from nnapi_shim.tflite.model.refusals import Declined
from nnapi_shim.train import losses
from nnapi_shim.train.data import Dataset
from nnapi_shim.train.examples import batches
from nnapi_shim.train.export import Classifier
from nnapi_shim.train.feeds import Feed, Setup, call_shapes
from nnapi_shim.train.frozen_part import FrozenPart
from nnapi_shim.train.gradients import NoGradientError
from nnapi_shim.train.network import Network
from nnapi_shim.train.optimizers import Optimizer
from nnapi_shim.train.programs import Objective, Program, evaluation_graph, step_graph
from nnapi_shim.train.trained_part import TrainedPart
from nnapi_shim.train.weights import LAYERS, is_quantized, real_values
from nnapi_shim.train.whitening import Whitening

_PROGRAMS_KEPT = 32
_WHITENING_ROWS = 1024  # An example has many if each of its pixels is classified.


class Outcome(NamedTuple):
    total: float  # The batch's loss, as reduced.
    losses: Array  # Of each example, as are the hits.
    hits: Array | None


@contextmanager
def naming(file: ModelFile) -> Iterator[None]:
    """Makes one line, with the file's name, of whatever is wrong with the model."""
    try:
        with refusals_muted():
            yield
    except (ModelError, graph.ModelError, graph.ExecutionError, NoGradientError) as error:
        raise ModelError(printable(f"{file.name}: {error}")) from None
    except (Declined, NnapiError) as error:
        raise ModelError(printable(f"{file.name}: {explain(error)}")) from None


def _aligned_zeros(shape: Shape) -> Array:
    return np.frombuffer(_native.Blob(4 * math.prod(shape)), np.float32).reshape(shape)


class Learner:
    def __init__(
        self,
        file: ModelFile,
        network: Network,
        weights: Sequence[Tensor],
        classifier: Classifier | None,
        *,
        loss: str | None,
        is_mean: bool,
        optimizer: Optimizer,
        boosts: Sequence[float],
        threads: int,
    ) -> None:
        """`boosts` multiply the learning rate, one for each of the weights."""
        self.network, self.weights, self.classifier = network, weights, classifier
        self.loss, self.optimizer = loss, optimizer
        self._file, self._is_mean, self._boosts, self._threads = file, is_mean, boosts, threads
        self._parts = parts = network.divide({weight.index for weight in weights})
        self._measured = [x for n in parts.trained if n.name == "SHAPE" for x in n.inputs]
        ends = [network.output, *parts.features, *self._measured]
        self._whole = network.expose(network.subgraph.nodes, ends)
        self._frozen = FrozenPart(file, network, parts, threads)
        # What has to be given a new range when the weights are written back.
        self.quantized = [y for node in parts.learned for y in node.outputs if is_quantized(y)]

        self._stride = 1 + optimizer._moments
        self.state = [_aligned_zeros(w.shape) for w in weights for _ in range(self._stride)]
        for array, weight in zip(self.state[:: self._stride], weights, strict=True):
            array[...] = real_values(weight)
        self.whitening: Whitening | None = None
        self.steps = 0
        self._setups: dict[Hashable, Setup] = {}
        self._programs: dict[Hashable, Program] = {}
        self._workspaces = _native.Workspaces()

    def feed(self, data: Dataset, first_inputs: Sequence[Array], first_targets: Array) -> Feed:
        key = tuple(x.shape[1:] for x in first_inputs)
        if key not in self._setups:
            shapes, rows = call_shapes(self.network.signature.inputs, first_inputs)
            with naming(self._file):
                self._setups[key] = compiling(self._set_up, shapes, rows)
        return Feed(data, self._setups[key], first_targets)

    def train(
        self, feed: Feed, features: list[Array], indices: Array, count: int, rate: float
    ) -> Outcome:
        """The first `count` examples are the batch, and any others only fill it."""
        correction = self.optimizer._correction(self.steps + 1)
        scalars = [np.array(each, np.float32) for each in (rate, correction)]
        inputs = [*features, *self._targets(feed, indices, count), *scalars]
        program = self._program(feed, len(indices), learns=True)
        outcome = _outcome(program.run(self._workspaces, inputs, self.state), count)
        if not math.isfinite(outcome.total):
            raise ValueError(
                f"the loss is not finite in step {self.steps + 1}; "
                "check the data, or lower the learning rate"
            )
        self.steps += 1
        return outcome

    def test(self, feed: Feed, features: list[Array], indices: Array, count: int) -> Outcome:
        inputs = [*self.state[:: self._stride], *features, *self._targets(feed, indices, count)]
        program = self._program(feed, len(indices), learns=False)
        return _outcome(program.run(self._workspaces, inputs), count)

    def observe(
        self, feed: Feed, indices: Array, tensors: Sequence[Tensor]
    ) -> Iterator[list[Array]]:
        """For each call of the model, the float values of these tensors of the trained part."""

        def make() -> Program:
            forward = feed.setup.trained.lowered(tensors, self.whitening)
            return Program(forward.graph, forward, self._threads)

        program = self._cached((feed.setup.shapes, *tensors), make)
        for call in batches(feed.filled(indices), feed.setup.rows):
            yield program.run(self._workspaces, self.state[:: self._stride] + feed.features(call))

    def whiten(self, feed: Feed, indices: Array) -> None:
        """Fixes how a new classifier sees its features, from the first examples that it meets."""
        if self.whitening or not (classifier := self.classifier):
            return
        x = next(filter(self._is_classifier, self._parts.learned)).required(0)
        calls = list(batches(feed.filled(indices), feed.setup.rows))
        random, features, labels = np.random.RandomState(0), [], []
        for call, (found,) in zip(calls, self.observe(feed, indices, [x]), strict=True):
            rows, known = found.reshape(-1, self.depth), feed.labels(call)
            kept = random.permutation(len(rows))[: max(_WHITENING_ROWS // len(calls), 1)]
            features.append(rows[kept])
            labels.append(known[kept] if len(known) == len(rows) else np.zeros_like(kept))
        with np.errstate(all="ignore"):
            sample = np.concatenate(features), np.concatenate(labels)
            whitening = Whitening.of(*sample, centers=classifier.bias is not None)
        if not (whitening.gain.all() and all(np.isfinite(each).all() for each in whitening)):
            raise ValueError("the model's features are not finite for these examples")
        self.restore(self.state, whitening, self.steps)

    @property
    def depth(self) -> int:
        """How many features a new classifier has."""
        return depth_of(self.network, self.classifier) if self.classifier else 0

    def restore(self, state: Iterable[Array], whitening: Whitening | None, steps: int) -> None:
        for array, value in zip(self.state, state, strict=True):
            array[...] = value
        self.whitening, self.steps = whitening, steps
        self._programs.clear()  # They hold the whitening.

    def values(self) -> dict[int, Array]:
        """Copies of the weights as the file should have them, by tensor index."""
        pairs = zip(self.weights, self.state[:: self._stride], strict=True)
        values = {weight.index: array.copy() for weight, array in pairs}
        if (head := self.classifier) and self.whitening:
            bias = None if head.bias is None else values[head.bias]
            values[head.weights], bias = self.whitening.fold(
                values[head.weights], bias, head.depth_axis
            )
            values |= {} if head.bias is None or bias is None else {head.bias: bias}
        return values

    def loss_for(self, feed: Feed) -> str:
        activation = self.network.activation
        if self.loss:
            return self.loss
        if activation and activation.name == "LOGISTIC":
            return losses.BINARY_CROSS_ENTROPY
        is_categorical = activation or feed.has_labels or self.classifier
        return losses.CROSS_ENTROPY if is_categorical else losses.MSE

    def _is_classifier(self, node: Node) -> bool:
        head = self.classifier
        return head is not None and node.name in LAYERS and node.index == head.node

    def _set_up(self, shapes: tuple[Shape, ...], rows: int) -> Setup:
        network = self.network
        if None in network.build(self._whole, shapes, {}).output_shapes:
            raise ModelError("the trained ops would have to take shapes that depend on data")
        shape, activation = network.output.shape, network.activation
        if 0 in shape or (rows > 1 and shape[:1] != (rows,)):
            raise ModelError(f"its output, of the shape {shape}, has no row for each example")
        target_shape = shape[1:] if shape[:1] == (rows,) else shape
        has_softmax = activation and activation.name != "LOGISTIC"
        scores = activation.inputs[0].shape if activation and has_softmax else target_shape
        head = next(filter(self._is_classifier, self._parts.learned), None)
        trained = TrainedPart(self._parts, self.weights, head)
        classes = scores[-1] if scores else 1
        return Setup(
            network.signature.inputs, shapes, rows, self._frozen, trained, target_shape, classes
        )

    def _targets(self, feed: Feed, indices: Array, count: int) -> tuple[Array, Array]:
        shares = np.zeros(len(indices), np.float32)
        shares[:count] = 1 / count if self._is_mean else 1
        return feed.targets(indices), shares

    def _program(self, feed: Feed, examples: int, *, learns: bool) -> Program:
        def make() -> Program:
            setup, output, activation = feed.setup, self.network.output, self.network.activation
            logits = activation.inputs[0] if activation else output
            forward = setup.trained.lowered([output, logits], self.whitening)
            objective = Objective(
                self.loss_for(feed),
                feed.has_labels,
                setup.classes,
                has_softmax=bool(activation and activation.name != "LOGISTIC"),
                beta=getattr(activation.params, "beta", 1.0) if activation else 1.0,
            )
            sizes = examples // setup.rows, examples
            if learns:
                whole = step_graph(forward, self._boosts, objective, *sizes, self.optimizer)
            else:
                whole = evaluation_graph(forward, len(self.weights), objective, *sizes)
            return Program(whole, forward, self._threads, len(self.state) if learns else 0)

        return self._cached((feed.setup.shapes, feed.has_labels, examples, learns), make)

    def _cached(self, key: Hashable, make: Callable[[], Program]) -> Program:
        if key not in self._programs:
            if len(self._programs) == _PROGRAMS_KEPT:
                del self._programs[next(iter(self._programs))]
            with naming(self._file):
                self._programs[key] = compiling(make)
        return self._programs[key]


def depth_of(network: Network, classifier: Classifier) -> int:
    return network.subgraph.tensor(classifier.weights).shape[classifier.depth_axis]


def _outcome(results: list[Array], count: int) -> Outcome:
    total, each_loss, *hits = results
    return Outcome(float(total), each_loss[:count], hits[0][:count] if hits else None)
