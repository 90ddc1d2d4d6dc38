"""The training settings that Samsung's ONE keeps in a circle file."""

import math
from typing import NamedTuple

import numpy as np

from nnapi_shim.tflite.file.reader import reading
from nnapi_shim.toolkit.data.metadata import stored_metadata
from nnapi_shim.toolkit.data.tables import Fields, Scalar, Table, write_flatbuffer
from nnapi_shim.toolkit.editing import type_name
from nnapi_shim.train.export.document import Document

_ENTRY = b"CIRCLE_TRAINING"
_IDENTIFIER = b"CTR0"
# Numbers of fields. The tag of each table of options is its owner's code plus 1.
_OPTIMIZER, _OPTIMIZER_TAG, _OPTIMIZER_OPTIONS, _LOSS, _LOSS_TAG, _LOSS_OPTIONS = range(1, 7)
_EPOCHS, _BATCH_SIZE, _REDUCTION, _TRAINABLE_OPS = range(7, 11)
_RATES = ("learning_rate", "beta1", "beta2", "epsilon")  # SGD's options are only the first.

_OPTIMIZERS = {0: "sgd", 1: "adam"}
_LOSSES = {0: "cross_entropy", 1: "cross_entropy", 2: "mse"}  # ONE lacks the first, of integers.
_REDUCTIONS = {0: "mean", 1: "sum"}


class Settings(NamedTuple):
    """A number that is 0 has not been set."""

    optimizer: str
    loss: str
    reduction: str = "mean"
    learning_rate: float = 0
    beta1: float = 0
    beta2: float = 0
    epsilon: float = 0
    from_logits: bool = False
    epochs: int = 0
    batch_size: int = 0
    trainable_ops: tuple[int, ...] = ()


def read_settings(content: bytes | memoryview) -> Settings | None:
    with reading("its training settings' table"):
        stored = stored_metadata(content, _ENTRY)
        if stored is None or stored[4:8] != _IDENTIFIER:
            return None
        root = Table.root(stored)
        rates, loss = root.child(_OPTIMIZER_OPTIONS), root.child(_LOSS_OPTIONS)
        given = {n: rates.scalar(i, "Float32") for i, n in enumerate(_RATES)} if rates else {}
        return Settings(
            _OPTIMIZERS[root.scalar(_OPTIMIZER)],
            _LOSSES[root.scalar(_LOSS)],
            _REDUCTIONS[root.scalar(_REDUCTION)],
            **{name: _shortest(value) for name, value in given.items()},
            from_logits=bool(loss and loss.scalar(0)),
            epochs=root.scalar(_EPOCHS, "Int32"),
            batch_size=root.scalar(_BATCH_SIZE, "Int32"),
            trainable_ops=root.values(_TRAINABLE_OPS, "Int32"),
        )


def set_settings(document: Document, settings: Settings) -> None:
    """A loss that ONE lacks leaves none, or the next training would go back to the old loss."""
    if settings.loss in _LOSSES.values():
        # ONE wants the last ops without a gap, so those that have no weights are listed too.
        later = range(min(settings.trainable_ops, default=0), len(document.operators))
        ops = [n for n in later if n in settings.trainable_ops or not _has_weights(document, n)]
        document.set_metadata(_ENTRY, _encode(settings._replace(trainable_ops=tuple(ops))))
    else:
        document.remove_metadata(_ENTRY)


def _has_weights(document: Document, node: int) -> bool:
    return any(
        document.is_fixed(index)
        and math.prod(document.shape(index)) > 1
        and type_name(document.tensors[index]) not in ("int32", "int64")
        for index in document.operators[node].inputs
        if index >= 0
    )


def _encode(settings: Settings) -> bytes:
    optimizer, loss = _code(_OPTIMIZERS, settings.optimizer), _code(_LOSSES, settings.loss)
    rates = _RATES if settings.optimizer == "adam" else _RATES[:1]
    root = {
        _OPTIMIZER: Scalar("Int8", optimizer),
        _OPTIMIZER_TAG: Scalar("Int8", optimizer + 1),
        _OPTIMIZER_OPTIONS: {
            number: Scalar("Float32", getattr(settings, name)) for number, name in enumerate(rates)
        },
        _LOSS: Scalar("Int8", loss),
        _LOSS_TAG: Scalar("Int8", loss + 1),
        _LOSS_OPTIONS: {} if settings.loss == "mse" else {0: Scalar("Bool", settings.from_logits)},
        _EPOCHS: Scalar("Int32", settings.epochs),
        _BATCH_SIZE: Scalar("Int32", settings.batch_size),
        _REDUCTION: Scalar("Int8", _code(_REDUCTIONS, settings.reduction)),
        _TRAINABLE_OPS: np.array(settings.trainable_ops, np.int32),
    }
    return write_flatbuffer(Fields(root), _IDENTIFIER)


def _code(names: dict[int, str], name: str) -> int:
    return max(code for code, each in names.items() if each == name)


def _shortest(value: float) -> float:
    """The decimal that was meant by a float32."""
    return float(str(np.float32(value)))
