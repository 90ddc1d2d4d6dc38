"""The course of `nnapi-shim train`. Whatever can be refused is, before the long work begins."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nnapi_shim._frontend import Array
from nnapi_shim._printable import printable
from nnapi_shim.cli import _crashes, _curves
from nnapi_shim.cli._console import (
    InputError,
    ShowProgress,
    counted,
    err,
    print_json,
    print_line,
    print_row,
    progress_bar,
)
from nnapi_shim.cli._files import check_writable, write_files
from nnapi_shim.cli._models import blaming
from nnapi_shim.cli._settings import usable_threads
from nnapi_shim.session.formats import FORMAT_NAMES, ModelFile
from nnapi_shim.toolkit.data.labels import read_labels
from nnapi_shim.toolkit.data.photos import parse_scaling
from nnapi_shim.toolkit.signatures import read_signatures
from nnapi_shim.train import SGD, Adam, Epoch, Trainer
from nnapi_shim.train.data import Dataset, load
from nnapi_shim.train.export.settings import Settings, read_settings
from nnapi_shim.train.model import naming, read_model
from nnapi_shim.train.network import Network

_BATCH_SIZE = 32
_VALIDATION_SPLIT, _MIN_EXAMPLES_TO_SPLIT = 0.1, 50
_MAX_EXAMPLES_RECHECKED = 1000  # Of those trained on, if none was held out.
_MAX_NAMES_SHOWN = 20
_REDRAW_SECONDS = 0.1


@dataclass(frozen=True)
class Request:
    """The command's arguments."""

    model: Path
    data: Path
    output: Path
    targets: Path | None
    validation_split: float | None
    scale: str | None
    classes: int | None
    labels: Path | None
    keep_classifier: bool
    trainable: list[str] | None
    signature: str | None
    head: str | None
    epochs: int | None
    batch_size: int | None
    optimizer: str | None
    learning_rate: float | None
    momentum: float | None
    weight_decay: float
    loss: str | None
    reduction: str | None
    shuffle: bool
    seed: int
    checkpoint: Path | None
    resume: bool
    plot: Path | None
    threads: int | None
    as_json: bool


def run_training(r: Request) -> None:
    start, threads = time.perf_counter(), r.threads or usable_threads()
    _crashes.suspect(str(r.model))
    with _refusing():
        file = read_model(r.model)
        checkpoint = _check_paths(r, file)
        with naming(file):
            network = Network(file.content, r.signature, r.head)
        data = _open_data(r, file, network, threads)
        classes = _classes(r, data)
        with naming(file):  # They are for the model as it is, not for a new classifier.
            stored = None if classes else read_settings(file.content)
        r = _with_defaults(r, stored, len(data))
        trainer = Trainer(
            r.model,
            classes=classes,
            trainable=_trainable(r.trainable, stored),
            loss=r.loss,
            reduction=r.reduction or "mean",
            optimizer=_optimizer(r, stored),
            signature=r.signature,
            output=r.head,
            threads=threads,
        )
        if r.resume and checkpoint:
            trainer.load_checkpoint(checkpoint)
        if not r.as_json:
            _print_plan(r, trainer, data, bool(classes), stored)
        _fit(r, trainer, data, checkpoint)

        write_files({r.output: (content := trainer.to_bytes())})
        if checkpoint and not r.checkpoint:
            checkpoint.unlink(missing_ok=True)
        written = _check_written(r, trainer, data, content)
        if r.plot:
            write_files({r.plot: _curves.plot(trainer.history, r.plot)})
    seconds = time.perf_counter() - start
    if r.as_json:
        keys = {each.subgraph: each.key for each in reversed(read_signatures(content))}
        r = replace(r, signature=r.signature or keys.get(network.subgraph.index))
        print_json(_report(r, trainer, data) | {"written": written, "seconds": seconds})
        return
    print_row("loss", str(trainer.loss))
    print_row("saved", f"{r.output}{f' and {r.plot}' if r.plot else ''}, after {seconds:.1f} s")
    if written:
        kind = "held-out example" if written["held_out"] else "training example"
        print_row(
            "accuracy",
            f"{written['accuracy']:.1%} as saved, on {counted(written['examples'], kind)}",
        )


@contextmanager
def _refusing() -> Iterator[None]:
    """The trainer's messages name their files already."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def _check_paths(r: Request, model: ModelFile) -> Path | None:
    """Returns the checkpoint's. Only the output may replace the model."""
    read = [path for path in (r.data, r.targets, r.labels) if path]
    is_package = model.name != str(r.model)
    check_writable(r.output, [*read, r.model] if is_package else read)
    if (named := r.output.suffix[1:].lower()) in (*FORMAT_NAMES, "zip") and named != model.format:
        raise InputError(f"cannot write {r.output}: the trained model is a .{model.format} file")
    checkpoint = r.checkpoint
    if checkpoint is None and (r.output.is_file() or not r.output.exists()):
        checkpoint = r.output.with_name(f"{r.output.name}.checkpoint")
        if checkpoint.exists() and not r.resume:
            raise InputError(f"an earlier run left {checkpoint}; add --resume, or delete it")
    if r.resume and not (checkpoint and checkpoint.exists()):
        raise InputError(f"--resume: there is no {checkpoint or 'checkpoint'}")
    if r.plot:
        _curves.check_plot(r.plot)
    written = {r.output.resolve()}
    for path in filter(None, (checkpoint, r.plot)):
        check_writable(path, [r.model, *read])
        if path.resolve() in written:
            raise InputError(f"cannot write {path}: it is named for two files")
        written.add(path.resolve())
    return checkpoint


def _open_data(r: Request, file: ModelFile, network: Network, threads: int) -> Dataset:
    if r.scale is not None:
        with blaming("--scale"):
            parse_scaling(r.scale)
    inputs, subgraph = network.signature.inputs, network.subgraph.index
    _crashes.suspect(str(r.data))
    data = load(
        r.data, r.targets, inputs, file.content, r.scale, subgraph=subgraph, threads=threads
    )
    _crashes.suspect(str(r.model))
    return data


def _classes(r: Request, data: Dataset) -> int | list[str] | None:
    """Those of a new classifier."""
    choices = {"--classes": r.classes, "--labels": r.labels, "--keep-classifier": r.keep_classifier}
    if len(given := [flag for flag, value in choices.items() if value]) > 1:
        raise InputError(f"{given[0]} cannot go with {given[1]}")
    if r.keep_classifier:
        return None
    if data.classes and (r.labels or r.classes not in (None, len(data.classes))):
        raise InputError(f"{given[0]}: {r.data} names its own {len(data.classes)} classes")
    if r.labels is None:
        return data.classes or r.classes
    with blaming(r.labels):
        names = read_labels(r.labels.read_bytes())
        if missing := [number for number in range(len(names)) if not names.get(number)]:
            raise ValueError(f"it has no name for class {missing[0]}")
    return [names[number] for number in range(len(names))]


def _with_defaults(r: Request, stored: Settings | None, examples: int) -> Request:
    if r.validation_split is None:
        r = replace(r, validation_split=_VALIDATION_SPLIT * (examples >= _MIN_EXAMPLES_TO_SPLIT))
    if stored:
        r = replace(
            r,
            epochs=r.epochs or stored.epochs or None,
            batch_size=r.batch_size or stored.batch_size,
            loss=r.loss or stored.loss,
            reduction=r.reduction or stored.reduction,
        )
    return replace(r, batch_size=r.batch_size or _BATCH_SIZE)


def _trainable(words: list[str] | None, stored: Settings | None) -> Any:
    if not words:
        return (stored and stored.trainable_ops) or None
    if words == ["all"]:
        return "all"
    return int(words[0]) if len(words) == 1 and words[0].isdecimal() else words


def _optimizer(r: Request, stored: Settings | None) -> SGD | Adam:
    name = (
        r.optimizer or ("sgd" if r.momentum is not None else stored and stored.optimizer) or "adam"
    )
    if r.momentum is not None and name != "sgd":
        raise InputError("--momentum is for --optimizer sgd")
    optimizer = SGD(momentum=r.momentum or 0) if name == "sgd" else Adam()
    rates: dict[str, Any] = {"weight_decay": r.weight_decay}
    if stored and stored.optimizer == name:
        rates |= {k: v for k, v in stored._asdict().items() if v and k in asdict(optimizer)}
    if r.learning_rate is not None:
        rates["learning_rate"] = r.learning_rate
    return replace(optimizer, **rates)


def _fit(r: Request, trainer: Trainer, data: Dataset, checkpoint: Path | None) -> None:
    def on_epoch(epoch: Epoch) -> None:
        if not r.as_json:
            progress.close()
            _curves.print_epoch(epoch, is_first=epoch.number == 1)

    try:
        with _Progress(may_log=not r.as_json) as progress:
            for epoch in trainer.history:
                on_epoch(epoch)
            trainer.fit(
                data,
                epochs=r.epochs,
                batch_size=r.batch_size or _BATCH_SIZE,
                validation_split=r.validation_split or 0,
                shuffle=r.shuffle,
                seed=r.seed,
                checkpoint=checkpoint,
                resume=r.resume,
                on_progress=progress.show,
                on_epoch=on_epoch,
            )
    except KeyboardInterrupt:
        if trainer.history and checkpoint and checkpoint.exists():
            err.print(
                printable(f"Stopped. Add --resume to go on from {checkpoint}."), soft_wrap=True
            )
        raise
    except ValueError:
        if checkpoint and not (r.checkpoint or r.resume):  # The next try will be another run.
            checkpoint.unlink(missing_ok=True)
        raise


class _Progress(ExitStack):
    """A bar that gives way to a line of the table, and comes back."""

    def __init__(self, may_log: bool) -> None:
        super().__init__()
        self._may_log, self._drawn = may_log, -math.inf
        self._bar: ShowProgress | None = None

    def show(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._drawn >= _REDRAW_SECONDS:
            if self._bar is None:
                self._bar = self.enter_context(progress_bar(self._may_log))
                self.callback(setattr, self, "_bar", None)
            self._bar(stage, done / total)
            self._drawn = time.monotonic()


def _check_written(
    r: Request, trainer: Trainer, data: Dataset, content: bytes
) -> dict[str, Any] | None:
    """None for a regression, which has no accuracy."""
    if trainer.history[-1].accuracy is None:
        return None
    indices: Array = trainer.validation_indices
    if not (is_held_out := len(indices) > 0):
        indices = np.arange(0, len(data), math.ceil(len(data) / _MAX_EXAMPLES_RECHECKED))
    with _Progress(may_log=not r.as_json) as progress:
        accuracy = trainer.accuracy_of(content, data, indices=indices, on_progress=progress.show)
    return {"accuracy": accuracy, "examples": len(indices), "held_out": is_held_out}


def _print_plan(
    r: Request, trainer: Trainer, data: Dataset, is_replaced: bool, stored: Settings | None
) -> None:
    print_line(str(r.model), "bold")
    print_row("data", f"{r.data}: {data.description}")
    if names := trainer.labels or data.classes:
        more = f" and {len(names) - _MAX_NAMES_SHOWN} more" * (len(names) > _MAX_NAMES_SHOWN)
        print_row("classes", ", ".join(names[:_MAX_NAMES_SHOWN]) + more)
    sizes = [weight.size for weight in trainer.weights.values()]
    new = ", with a new classifier" * is_replaced
    print_row("trained", f"{sum(sizes):,} values in {counted(len(sizes), 'tensor')}{new}")
    steps = f"at a rate of {trainer.learning_rate:.3g}, in batches of {r.batch_size}"
    origin = "; defaults are the file's training settings" * bool(stored)
    print_row("optimiser", f"{type(trainer.optimizer).__name__} {steps}{origin}")


def _report(r: Request, trainer: Trainer, data: Dataset) -> dict[str, Any]:
    held_out, optimizer = len(trainer.validation_indices), trainer.optimizer
    return {
        "model": str(r.model),
        "signature": r.signature,
        "data": str(r.data),
        "output": str(r.output),
        "examples": {"training": len(data) - held_out, "validation": held_out},
        "classes": trainer.labels,
        "trained": {name: weight.shape for name, weight in trainer.weights.items()},
        "loss": trainer.loss,
        "reduction": r.reduction or "mean",
        "optimizer": {"name": type(optimizer).__name__.lower(), **asdict(optimizer)},
        "batch_size": r.batch_size,
        "seed": r.seed,
        "epochs": [epoch._asdict() for epoch in trainer.history],
    }
