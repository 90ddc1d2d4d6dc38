"""The Trainer: options and examples on the outside, a Learner on the inside."""

import hashlib
import math
import operator
import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nnapi_shim import _native
from nnapi_shim._compiling import compiling
from nnapi_shim._frontend import Array, ModelError, distinct_names
from nnapi_shim._printable import printable
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.session.sources import open_source
from nnapi_shim.train import checkpoints, export
from nnapi_shim.train.data import Dataset, load
from nnapi_shim.train.examples import MAX_SAMPLE, InMemory, batches, sample, shuffled, split
from nnapi_shim.train.feeds import Feed
from nnapi_shim.train.history import Epoch, Metrics
from nnapi_shim.train.learner import Learner, Outcome, depth_of, naming
from nnapi_shim.train.losses import LOSSES
from nnapi_shim.train.network import Network
from nnapi_shim.train.optimizers import Adam, Optimizer
from nnapi_shim.train.weights import Trainable, choose, users

_Path = str | os.PathLike[str]
_Progress = Callable[[str, int, int], object]  # A stage, and its examples: done, and in all.

_USUAL_EPOCHS = 5
# A new classifier begins at zero and its steps are cheap, so it gets enough epochs for so many.
_CLASSIFIER_STEPS, _CLASSIFIER_EPOCHS = 500, (10, 100)
_FINE_TUNING = 0.1  # The part of the usual rate that layers before a new classifier get.


class Trainer:
    """Trains a .tflite or circle model, given as a file or as bytes.

    classes: a number of them, or their names. The model's classifier is replaced by a new one.
    trainable: "all", a number of ops counted from the end, or names of weights, which may have
        wildcards. By default only a new classifier is trained, or else everything.
    loss: "mse", "cross_entropy" or "binary_cross_entropy". By default the model's last op and the
        targets decide.
    reduction: "mean" or "sum", over a batch.

    Whatever is wrong with a model, an option or the data raises ValueError.
    """

    def __init__(
        self,
        model: _Path | bytes | bytearray | memoryview,
        *,
        classes: int | Sequence[str] | None = None,
        trainable: Trainable | None = None,
        loss: str | None = None,
        reduction: str = "mean",
        optimizer: Optimizer | None = None,
        signature: str | None = None,
        output: str | int | None = None,
        threads: int | None = None,
    ) -> None:
        optimizer = Adam() if optimizer is None else optimizer
        _check_options(loss, reduction, optimizer, threads)
        self._source = Path(model) if isinstance(model, str | os.PathLike) else None
        file = read_model(self._source or bytes(memoryview(model)))  # type: ignore[arg-type]
        self._original, self._reduction = file.content, reduction
        self._threads = threads or _native.setting_threads()
        self.labels: list[str] | None = None
        if isinstance(classes, str):
            raise ValueError("classes must be a number or a list of names, not one name")
        if classes is not None and not isinstance(classes, int | np.integer):
            self.labels = list(map(str, classes))
            classes = len(self.labels)

        with naming(file):
            network, classifier = compiling(Network, file.content, signature, output), None
            if classes is not None:
                _require_at_least("the number of classes", classes, 1)
                position = None if output is None else network.output_position
                content, classifier = export.with_classifier(
                    file.content, network.subgraph.index, int(classes), position
                )
                file = replace(file, content=memoryview(content))
                network = compiling(Network, file.content, signature, classifier.output)
            head = (
                [i for i in (classifier.weights, classifier.bias) if i is not None]
                if classifier
                else []
            )
            weights = {index: network.subgraph.tensor(index) for index in head}
            if trainable is not None or not classifier:
                chosen = choose(network.subgraph, network.nodes, _or_all(trainable))
                weights |= {weight.index: weight for weight in chosen}
            if not weights:
                raise ModelError(f"there are no weights to train in {_describe(trainable)}")

            depth = depth_of(network, classifier) if classifier else 0
            # It may be changed between steps.
            self.learning_rate, boost = _rates(optimizer, depth, is_alone=len(weights) == len(head))
            self._learner = Learner(
                file,
                network,
                list(weights.values()),
                classifier,
                loss=loss,
                is_mean=reduction == "mean",
                optimizer=optimizer,
                boosts=[boost if index in head else 1.0 for index in weights],
                threads=self._threads,
            )
        self._content, self._head, self._is_circle = file.content, head, file.format == "circle"
        self.inputs = network.signature.inputs
        self.output = network.signature.outputs[network.output_position]
        self.loss = loss  # The first examples decide one that is None.
        self.history: list[Epoch] = []
        self.validation_indices: Array = np.zeros(0, np.intp)  # Of the latest `fit`.
        self._sample: deque[tuple[Feed, Array]] = deque()  # Of the latest examples.
        self._batch_size = 0

    @property
    def optimizer(self) -> Optimizer:
        return replace(self._learner.optimizer, learning_rate=self.learning_rate)

    @property
    def weights(self) -> dict[str, Array]:
        """Copies of the trained weights, in float32 and by name."""
        subgraph, values = self._learner.network.subgraph, self._learner.values()
        names = distinct_names(subgraph.name_of(weight) for weight in self._learner.weights)
        return dict(zip(names, values.values(), strict=True))

    def step(self, x: Any, y: Any) -> float:
        """Updates the weights from one batch, and returns its loss before the update."""
        data = InMemory(x, y, self.inputs, copies=bool(self._learner.quantized))
        feed, indices = self._feed(data), np.arange(len(data))
        self._learner.whiten(feed, indices)
        outcome = self._train(feed, indices)
        self._batch_size = len(data)
        if self._learner.quantized:
            self._sample.append((feed, indices))
            while (
                sum(len(each) for _, each in self._sample) - len(self._sample[0][1]) >= MAX_SAMPLE
            ):
                self._sample.popleft()
        return outcome.total

    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        epochs: int | None = None,
        batch_size: int = 32,
        validation_split: float = 0.0,
        shuffle: bool = True,
        seed: int = 0,
        checkpoint: _Path | None = None,
        resume: bool = False,
        on_progress: _Progress | None = None,
        on_epoch: Callable[[Epoch], object] | None = None,
    ) -> list[Epoch]:
        """Trains for so many more epochs, and returns them. `x` may be a folder or a file of data.

        `checkpoint` is written after each epoch. With `resume` it is first read, if it exists, and
        `epochs` then includes those that it has behind it.
        """
        _require_at_least("the batch size", batch_size, 1)
        _require_at_least("the number of epochs", epochs or 0, 0)
        if resume and checkpoint is None:
            raise ValueError("there is no checkpoint to resume from")
        if checkpoint is not None:
            self._check_checkpoint_path(Path(checkpoint))
            if resume and Path(checkpoint).exists():
                self.load_checkpoint(checkpoint)
        progress = on_progress or _ignore
        feed = self._feed(data := self._examples(x, y))
        self._take_labels(data.classes, feed.setup.classes)
        feed.check_labels()
        training, validation = split(data, validation_split, seed, by_label=feed.has_one_label)
        self._batch_size = batch_size = min(batch_size, len(training))
        feed.keep_features(lambda done: progress("features", done, len(data)))
        self._learner.whiten(feed, sample(training))
        self._sample, self.validation_indices = deque([(feed, sample(training))]), validation

        first = len(self.history)
        epochs = self._usual_epochs(len(training) / batch_size) if epochs is None else epochs
        last = epochs if resume else first + epochs
        for number in range(first + 1, last + 1):
            order, totals = shuffled(training, seed, number) if shuffle else training, _Totals()
            for indices in batches(order, batch_size):
                totals.add(self._train(feed, indices, batch_size))
                progress(f"epoch {number} of {last}", totals.count, len(order))
            held_out = self._test(feed, validation, batch_size) if len(validation) else (None, None)
            self.history.append(Epoch(number, *totals.metrics(), *held_out))
            if checkpoint is not None:
                self.save_checkpoint(checkpoint)
            (on_epoch or _ignore)(self.history[-1])
        return self.history[first:]

    def evaluate(self, x: Any, y: Any = None, *, batch_size: int = 32) -> Metrics:
        """The mean loss and the accuracy, with the trained layers in float."""
        _require_at_least("the batch size", batch_size, 1)
        feed = self._feed(data := self._examples(x, y))
        indices = np.arange(len(data))
        self._check_labels(data.classes)
        if not self._sample:
            self._sample.append((feed, sample(indices)))
        return self._test(feed, indices, batch_size)

    def to_bytes(self) -> bytes:
        """The trained model, in the format that came in."""
        learner, network = self._learner, self._learner.network
        self._require_finite()
        return export.trained(
            self._content,
            network.subgraph.index,
            learner.values(),
            self._ranges(),
            self.labels,
            self._settings() if self._is_circle else None,
            output=network.output_position,
            scaling=self._sample[-1][0].data.scaling if self._sample else None,
        )

    def save(self, path: _Path) -> None:
        """Writes the trained model, whole or not at all."""
        export.write(Path(path), self.to_bytes())

    def save_checkpoint(self, path: _Path) -> None:
        """Writes all that is needed to go on as if training had not stopped."""
        learner = self._learner
        self._check_checkpoint_path(Path(path))
        self._require_finite()
        checkpoint = checkpoints.Checkpoint(
            learner.state, learner.whitening, learner.steps, self.history, self.labels
        )
        export.write(Path(path), checkpoints.encode(checkpoint, self._identity))

    def load_checkpoint(self, path: _Path) -> None:
        """It must be of the same model, trained weights and kind of optimiser."""
        learner = self._learner
        found = checkpoints.read(Path(path), self._identity, learner.state, learner.depth)
        self._check_labels(found.labels)
        learner.restore(found.state, found.whitening, found.steps)
        self.history, self.labels = found.history, found.labels or self.labels

    @cached_property
    def _identity(self) -> checkpoints.Identity:
        # The indices of a new classifier's tensors are not the file's own.
        keys = dict(zip(self._head, ("classifier", "classifier's bias"), strict=False))
        weights = [[keys.get(w.index, w.index), *w.shape] for w in self._learner.weights]
        optimizer = self._learner.optimizer
        kind = f"{type(optimizer).__name__} with {optimizer._moments} moments"
        return checkpoints.Identity(hashlib.sha256(self._original).hexdigest(), weights, kind)

    def _check_checkpoint_path(self, path: Path) -> None:
        if self._source and self._source.exists() and path.exists() and path.samefile(self._source):
            raise ValueError(printable(f"{path} is the model, and cannot be its checkpoint"))

    def _examples(self, x: Any, y: Any) -> Dataset:
        if isinstance(x, str | os.PathLike):
            where = {"subgraph": self._learner.network.subgraph.index, "threads": self._threads}
            x, y = load(Path(x), y and Path(y), self.inputs, self._content, None, **where), None
        if not isinstance(x, Dataset):
            return InMemory(x, y, self.inputs)
        if y is not None:
            raise ValueError("a data set has its own targets")
        return x

    def _check_labels(self, labels: list[str] | None) -> None:
        if labels and self.labels and labels != self.labels:
            raise ValueError(printable(f"the classes are {self.labels}, not {labels}"))

    def _take_labels(self, labels: list[str] | None, count: int) -> None:
        """One score may stand for two classes."""
        self._check_labels(labels)
        if labels and len(labels) != count and (len(labels), count) != (2, 1):
            raise ValueError(
                f"the data have {len(labels)} classes and the model {count}; "
                "give `classes` to replace its classifier"
            )
        self.labels = labels if labels and len(labels) == count else self.labels

    def _feed(self, data: Dataset) -> Feed:
        if not len(data):
            raise ValueError("there are no examples")
        first = np.arange(1)
        feed = self._learner.feed(data, data.inputs(first), data.targets(first))
        self.loss = self._learner.loss_for(feed)
        return feed

    def _train(self, feed: Feed, indices: Array, capacity: int = 0) -> Outcome:
        """A short batch is filled up to `capacity`, and so needs no plan of its own."""
        filled = feed.filled(indices, capacity)
        return self._learner.train(
            feed, feed.features(filled), filled, len(indices), self.learning_rate
        )

    def _test(self, feed: Feed, everything: Array, batch_size: int) -> Metrics:
        totals, batch_size = _Totals(), min(batch_size, len(everything))
        for indices in batches(everything, batch_size):
            filled = feed.filled(indices, batch_size)
            totals.add(self._learner.test(feed, feed.features(filled), filled, len(indices)))
        return totals.metrics()

    def _usual_epochs(self, steps_per_epoch: float) -> int:
        if not self._learner.classifier or len(self._learner.weights) > len(self._head):
            return _USUAL_EPOCHS
        return int(np.clip(_CLASSIFIER_STEPS // math.ceil(steps_per_epoch), *_CLASSIFIER_EPOCHS))

    def _settings(self) -> export.Settings | None:
        network, optimizer = self._learner.network, self.optimizer
        if self.loss is None:
            return None
        rates = {k: v for k, v in asdict(optimizer).items() if k in export.Settings._fields}
        return export.Settings(
            type(optimizer).__name__.lower(),
            self.loss,
            self._reduction,
            from_logits=network.activation is None,
            epochs=len(self.history),
            batch_size=self._batch_size,
            trainable_ops=tuple(users(network.nodes, {w.index for w in self._learner.weights})),
            **rates,
        )

    def _require_finite(self) -> None:
        if not all(np.isfinite(each).all() for each in self._learner.state):
            raise ValueError(
                "the weights are not finite; check the data, or lower the learning rate"
            )

    def _ranges(self) -> dict[int, tuple[float, float]]:
        if not (tensors := self._learner.quantized):
            return {}
        if not self._sample:
            raise ValueError("quantising needs examples; call fit, step or evaluate first")
        lows, highs = np.full(len(tensors), np.inf), np.full(len(tensors), -np.inf)
        for feed, indices in self._sample:
            for values in self._learner.observe(feed, indices, tensors):
                lows = np.minimum(lows, [each.min() for each in values])
                highs = np.maximum(highs, [each.max() for each in values])
        ranges = zip(lows.tolist(), highs.tolist(), strict=True)
        return dict(zip((tensor.index for tensor in tensors), ranges, strict=True))


class _Totals:
    def __init__(self) -> None:
        self.count, self._loss = 0, 0.0
        self._hits: float | None = None

    def add(self, outcome: Outcome) -> None:
        self.count += len(outcome.losses)
        self._loss += float(outcome.losses.sum(dtype=np.float64))
        if outcome.hits is not None:
            self._hits = (self._hits or 0) + float(outcome.hits.sum(dtype=np.float64))

    def metrics(self) -> Metrics:
        accuracy = None if self._hits is None else self._hits / self.count
        return Metrics(self._loss / self.count, accuracy)


def _ignore(*_: object) -> None:
    pass


def _rates(optimizer: Optimizer, depth: int, *, is_alone: bool) -> tuple[float, float]:
    """The learning rate, and how many times that a new classifier of this depth gets."""
    if optimizer.learning_rate is not None:
        return optimizer.learning_rate, 1
    if not depth:
        return optimizer._usual_rate, 1
    own = optimizer._classifier_rate(depth)
    rate = own if is_alone else optimizer._usual_rate * _FINE_TUNING
    return rate, own / rate


def _or_all(trainable: Trainable | None) -> Trainable:
    return "all" if trainable is None else trainable


def _describe(trainable: Trainable | None) -> str:
    return f"its last {trainable} ops" if isinstance(trainable, int) else "it"


def _require_at_least(name: str, value: Any, least: int) -> None:
    if operator.index(value) < least:
        raise ValueError(f"{name} must be {least} or more, not {value}")


def _check_options(
    loss: str | None, reduction: str, optimizer: object, threads: int | None
) -> None:
    if loss is not None and loss not in LOSSES:
        raise ValueError(f"there is no loss {loss!r}; the losses are {', '.join(LOSSES)}")
    if reduction not in ("mean", "sum"):
        raise ValueError(f"the reduction must be 'mean' or 'sum', not {reduction!r}")
    if not isinstance(optimizer, Optimizer):
        raise ValueError(f"the optimiser must be an SGD or an Adam, not {optimizer!r}")
    if threads is not None and not 0 < threads <= 1024:
        raise ValueError(f"threads must be from 1 to 1024, not {threads}")


def read_model(given: Path | bytes) -> ModelFile:
    """A copy, since the file may be written over while its model trains."""
    source = open_source(given)
    if source.is_wired:
        raise ModelError(printable(f"{source.name} holds several models; name the one to train"))
    (file,) = source.models
    if file.format == "onnx":
        raise ModelError(printable(f"{file.name} is ONNX; only .tflite and circle models train"))
    is_private = isinstance(file.content.obj, bytes)
    return file if is_private else replace(file, content=memoryview(bytes(file.content)))
