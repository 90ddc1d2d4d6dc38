"""The Trainer: options and examples on the outside, a Learner on the inside."""

import hashlib
import math
import operator
import os
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from nnapi_shim import _native
from nnapi_shim._cached import cached_property
from nnapi_shim._compiling import compiling
from nnapi_shim._frontend import Array, distinct_names
from nnapi_shim._printable import printable
from nnapi_shim.session.session import Session, check_threads
from nnapi_shim.toolkit.data.photos import Scaling
from nnapi_shim.toolkit.files import replace_files
from nnapi_shim.train import checkpoints, export
from nnapi_shim.train.calibration import calibrate
from nnapi_shim.train.data import Dataset, load
from nnapi_shim.train.endings import Kind
from nnapi_shim.train.examples import InMemory, Reordered, batches, sample, shuffled, split
from nnapi_shim.train.feeds import Feed
from nnapi_shim.train.history import Epoch, Metrics
from nnapi_shim.train.learner import Learner, Outcome
from nnapi_shim.train.losses import LOSSES, MSE
from nnapi_shim.train.model import naming, open_model, read_model
from nnapi_shim.train.optimizers import Adam, Optimizer
from nnapi_shim.train.saved import saved_accuracy
from nnapi_shim.train.weights import Trainable, users

_Path = str | os.PathLike[str]
_Progress = Callable[[str, int, int], object]  # A stage, and its examples: done, and in all.

_USUAL_EPOCHS = 5
# A new classifier begins at zero and its steps are cheap, so it gets enough epochs for so many.
_CLASSIFIER_STEPS, _CLASSIFIER_EPOCHS = 500, (10, 100)
_RECENT_EXAMPLES = 256  # Of those given to `step`, so many are kept to quantise by.


class Trainer:
    """Trains a .tflite or circle model, given as a file or as bytes.

    classes: a number of them, or their names. The model's classifier is replaced by a new one.
    trainable: "all", a number of ops counted from the end, or names of weights, which may have
        wildcards. By default only a new classifier is trained, or else everything.
    loss: "mse", "cross_entropy" or "binary_cross_entropy". By default the model's output and the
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
        self.labels: list[str] | None = None
        if isinstance(classes, str):
            raise ValueError("classes must be a number or a list of names, not one name")
        if isinstance(classes, Iterable):
            self.labels = list(map(str, classes))
            classes = len(self.labels)
        if classes is not None:
            _require_at_least("the number of classes", classes, 1)
        self._source = Path(model) if isinstance(model, str | os.PathLike) else bytes(model)
        self._original = file = read_model(self._source)
        self._reduction, self._threads = reduction, threads or _native.setting_threads()
        with naming(file):
            self._model = compiling(open_model, file, classes, trainable, signature, output)
            is_mean = reduction == "mean"
            self._learner = Learner(self._model, loss, is_mean, optimizer, self._threads)
        network = self._model.network
        self.inputs = network.signature.inputs
        self.output = network.signature.outputs[network.output_position]
        self.history: list[Epoch] = []
        self.validation_indices: Array = np.zeros(0, np.intp)  # Of the latest `fit`.
        self._sample: deque[tuple[Feed, Array]] = deque()  # Of the latest examples.
        self._held_out: int | None = None  # A checksum of `validation_indices`.
        self._scaling: Scaling | None = None  # Of the pixels that it has learnt from.
        self._first_rate, self._batch_size = self.learning_rate, 0

    @property
    def loss(self) -> str | None:
        """None until the first examples have decided it."""
        return self._learner.loss

    @property
    def optimizer(self) -> Optimizer:
        return self._learner.optimizer

    @property
    def learning_rate(self) -> float:
        """It may be changed between steps."""
        return self.optimizer.learning_rate or 0.0

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._learner.optimizer = replace(self.optimizer, learning_rate=float(rate))

    @property
    def weights(self) -> dict[str, Array]:
        """Copies of the trained weights, in float32 and by name."""
        subgraph, values = self._model.network.subgraph, self._learner.values()
        names = distinct_names(subgraph.name_of(weight) for weight in self._model.weights)
        return dict(zip(names, values.values(), strict=True))

    def step(self, x: Any, y: Any) -> float:
        """Updates the weights from one batch, and returns its loss before the update."""
        is_kept = bool(self._learner.quantized or self._model.integer_layers)
        data = InMemory(x, y, self.inputs, copies=is_kept)
        feed, indices = self._learner.feed(data), np.arange(len(data))
        self._learner.whiten(feed, indices)
        outcome = self._learner.train(feed, indices)
        self._batch_size = len(data)
        if is_kept:
            self._sample.append((feed, indices))
            while len(self._sample) > math.ceil(_RECENT_EXAMPLES / len(data)):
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
            elif not checkpoints.may_replace(Path(checkpoint)):
                raise ValueError(printable(f"{checkpoint} is no checkpoint, and would be lost"))
        progress = on_progress or _ignore
        feed = self._learner.feed(data := self._examples(x, y))
        self.labels = self._labels_of(feed)
        feed.check_labels()
        training, validation = split(data, validation_split, seed, by_label=feed.has_one_label)
        held_out = zlib.crc32(validation.astype("<i8").tobytes())
        if resume and len(validation) and self._held_out not in (None, held_out):
            raise ValueError(
                "the checkpoint has trained on examples that would now validate it; "
                "resume with the same data, seed and validation split"
            )
        if resume and self._scaling and self._scaling[:2] != (data.scaling or ())[:2]:
            raise ValueError(
                "the checkpoint has learnt from pixels of another scale; give the same"
            )
        self._held_out, self._scaling = held_out, data.scaling or self._scaling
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
                totals.add(self._learner.train(feed, indices, batch_size))
                progress(f"epoch {number} of {last}", totals.count, len(order))
            tested = self._test(feed, validation, batch_size) if len(validation) else (None, None)
            if not math.isfinite(tested[0] or 0):
                raise ValueError(f"the validation loss is not finite in epoch {number}")
            self.history.append(Epoch(number, *totals.metrics(), *tested))
            if checkpoint is not None:
                self.save_checkpoint(checkpoint)
            (on_epoch or _ignore)(self.history[-1])
        return self.history[first:]

    def evaluate(self, x: Any, y: Any = None, *, batch_size: int = 32) -> Metrics:
        """The mean loss and the accuracy, with the trained layers in float."""
        _require_at_least("the batch size", batch_size, 1)
        feed = self._learner.feed(data := self._examples(x, y))
        indices = np.arange(len(data))
        self._labels_of(feed)
        if not self._sample:
            self._sample.append((feed, sample(indices)))
        return self._test(feed, indices, batch_size)

    def accuracy_of(
        self,
        saved: _Path | bytes,
        x: Any,
        y: Any = None,
        *,
        indices: Array | None = None,
        on_progress: _Progress | None = None,
    ) -> float | None:
        """That of a file which was saved from here, as it runs with its own quantisation."""
        feed, network = self._learner.feed(data := self._examples(x, y)), self._model.network
        self._labels_of(feed)
        if self.loss == MSE and not feed.has_labels:
            return None
        chosen = np.arange(len(data)) if indices is None else np.asarray(indices)
        _require_at_least("the number of indices", len(chosen), 1)
        return saved_accuracy(
            Session(saved, threads=self._threads),
            (network.signature.name, network.output_position),
            self.loss,
            feed,
            chosen,
            lambda done: (on_progress or _ignore)("checking the file", done, len(chosen)),
        )

    def to_bytes(self) -> bytes:
        """The trained model, in the format that came in."""
        learner, network = self._learner, self._model.network
        self._require_finite()
        ranges, patches = calibrate(learner, self._sample)
        return export.trained(
            self._model.file.content,
            network.subgraph.index,
            learner.values(),
            ranges,
            self.labels,
            self._settings() if self._original.format == "circle" else None,
            output=network.output_position,
            scaling=self._scaling,
            patches=patches,
        )

    def save(self, path: _Path) -> None:
        """Writes the trained model, whole or not at all."""
        replace_files({Path(path): self.to_bytes()})

    def save_checkpoint(self, path: _Path) -> None:
        """Writes all that is needed to go on as if training had not stopped."""
        learner = self._learner
        self._check_checkpoint_path(Path(path))
        self._require_finite()
        rates = [float(self._first_rate), float(self.learning_rate)]
        progress = learner.steps, rates, self.history, self.labels, self._held_out, self._scaling
        checkpoint = checkpoints.Checkpoint(learner.state, learner.whitening, *progress)
        replace_files({Path(path): checkpoints.encode(checkpoint, self._identity)})

    def load_checkpoint(self, path: _Path) -> None:
        """It must be of the same model, trained weights and kind of optimiser."""
        learner, classifier = self._learner, self._model.classifier
        depth = classifier.depth if classifier else 0
        found = checkpoints.read(Path(path), self._identity, learner.state, depth)
        if found.labels and self.labels and found.labels != self.labels:
            raise ValueError(printable(f"{path} was made for the classes {found.labels}"))
        self.labels = found.labels or self.labels
        if found.rates[0] == self._first_rate:  # Else the caller has asked for another.
            self.learning_rate = found.rates[1]
        learner.restore(found.state, found.whitening, found.steps)
        self.history, self._held_out, self._scaling = found.history, found.held_out, found.scaling

    @cached_property
    def _identity(self) -> checkpoints.Identity:
        model, optimizer = self._model, self.optimizer
        new = model.classifier.weights if model.classifier else []  # The file has no such indices.
        weights = [["new" if w in new else w.index, *w.shape] for w in model.weights]
        kind = f"{type(optimizer).__name__} with {optimizer._moments} moments"
        digest = hashlib.sha256(self._original.content).hexdigest()
        return checkpoints.Identity(digest, weights, kind)

    def _check_checkpoint_path(self, path: Path) -> None:
        source = self._source
        if isinstance(source, Path) and source.exists() and path.exists() and path.samefile(source):
            raise ValueError(printable(f"{path} is the model, and cannot be its checkpoint"))

    def _examples(self, x: Any, y: Any) -> Dataset:
        if isinstance(x, str | os.PathLike):
            content, subgraph = self._model.file.content, self._model.network.subgraph.index
            if not (y is None or isinstance(y, str | os.PathLike)):
                raise ValueError("the targets of examples in files must be in files too")
            paths = Path(x), None if y is None else Path(y)
            data = load(*paths, self.inputs, content, subgraph=subgraph, threads=self._threads)
        elif not isinstance(data := x, Dataset):
            return InMemory(x, y, self.inputs)
        elif y is not None:
            raise ValueError("a data set has its own targets")
        if data.classes and sorted(data.classes) == sorted(
            known := self.labels or self._model.labels
        ):
            return Reordered(data, known)
        return data

    def _labels_of(self, feed: Feed) -> list[str] | None:
        labels, count = feed.data.classes, feed.layout.classes
        if labels and (len(labels), count) == (2, 1):  # One score tells two classes apart.
            return self.labels
        if labels and len(labels) != count:
            raise ValueError(
                f"the data have {len(labels)} classes and the model {count}; "
                "give `classes` to replace its classifier"
            )
        if labels and self.labels and labels != self.labels:
            raise ValueError(printable(f"the classes are {self.labels}, not {labels}"))
        return labels or self.labels

    def _test(self, feed: Feed, everything: Array, batch_size: int) -> Metrics:
        totals, batch_size = _Totals(), min(batch_size, len(everything))
        for indices in batches(everything, batch_size):
            totals.add(self._learner.test(feed, indices, batch_size))
        return totals.metrics()

    def _usual_epochs(self, steps_per_epoch: float) -> int:
        if not self._model.trains_only_classifier:
            return _USUAL_EPOCHS
        return int(np.clip(_CLASSIFIER_STEPS // math.ceil(steps_per_epoch), *_CLASSIFIER_EPOCHS))

    def _settings(self) -> export.Settings | None:
        network, optimizer, ending = self._model.network, self.optimizer, self._learner.ending
        if self.loss is None or ending is None:
            return None
        rates = {k: v for k, v in asdict(optimizer).items() if k in export.Settings._fields}
        return export.Settings(
            type(optimizer).__name__.lower(),
            self.loss,
            self._reduction,
            from_logits=ending.kind in (Kind.LOGITS, Kind.MAGNITUDES),
            epochs=len(self.history),
            batch_size=self._batch_size,
            trainable_ops=tuple(users(network.nodes, {w.index for w in self._model.weights})),
            **rates,
        )

    def _require_finite(self) -> None:
        if not all(np.isfinite(each).all() for each in self._learner.state):
            raise ValueError(
                "the weights are not finite; check the data, or lower the learning rate"
            )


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
    check_threads(threads)
