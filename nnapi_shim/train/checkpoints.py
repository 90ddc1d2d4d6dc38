"""Checkpoints: an .npz file without pickles, which holds a JSON header and float32 arrays.

header               UTF-8: format, version, what it is tied to, and the rest of a Checkpoint
state_K              the weights, in the header's order, each followed by its moments
mean, gain, damping  a new classifier's whitening, once there is one
"""

import io
import json
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim._frontend import Array
from nnapi_shim._printable import printable
from nnapi_shim.toolkit.data.photos import Scaling
from nnapi_shim.train.history import Epoch
from nnapi_shim.train.whitening import Whitening

_FORMAT, _VERSION = "nnapi-shim checkpoint", 1
_MAX_FIGURE = float(np.finfo(np.float32).max)


class Identity(NamedTuple):
    """What must be the same for a checkpoint to resume."""

    model: str  # The SHA-256 of the file.
    weights: list[list[Any]]  # Each one's key, and then its sizes.
    optimizer: str


class Checkpoint(NamedTuple):
    state: list[Array]
    whitening: Whitening | None
    steps: int
    rates: list[float]  # The learning rate as it began, and as it is now.
    history: list[Epoch]
    labels: list[str] | None
    held_out: int | None  # A checksum of the examples that `fit` validated with.
    scaling: Scaling | None


_MISMATCHES = {
    "model": "was made for another model",
    "weights": "was made for training other weights, or another number of classes",
    "optimizer": "was made with another optimiser",
}


def encode(checkpoint: Checkpoint, identity: Identity) -> bytes:
    header = {"format": _FORMAT, "version": _VERSION, **identity._asdict()}
    header |= {name: getattr(checkpoint, name) for name in Checkpoint._fields[2:]}
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    arrays |= {f"state_{k}": array for k, array in enumerate(checkpoint.state)}
    arrays |= checkpoint.whitening._asdict() if checkpoint.whitening else {}
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def may_replace(path: Path) -> bool:
    """Whether there is nothing to lose but an earlier checkpoint."""
    if not path.is_file() or not path.stat().st_size:
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return "header.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


class _UnsuitableError(Exception):
    pass


def read(path: Path, identity: Identity, state: list[Array], depth: int) -> Checkpoint:
    """`state` shows the shapes to expect, and `depth` that of a whitening."""
    with path.open("rb") as file:
        try:
            return _decode(np.load(file, allow_pickle=False), identity, state, depth)
        except _UnsuitableError as error:
            cause = str(error)
        except (
            *(ValueError, LookupError, TypeError, EOFError, OSError, RuntimeError, MemoryError),
            *(ArithmeticError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error),
        ):
            cause = "is damaged, or is no checkpoint"
    raise ValueError(printable(f"{path} {cause}"))


def _decode(arrays: Any, identity: Identity, state: list[Array], depth: int) -> Checkpoint:
    def array(name: str, shape: tuple[int, ...]) -> Array:
        found: Array = arrays[name]
        if found.dtype != np.float32 or found.shape != shape or not np.isfinite(found).all():
            raise ValueError(name)
        return found

    header = json.loads(arrays["header"].tobytes())
    if header["format"] != _FORMAT:
        raise ValueError(header)
    if header["version"] > _VERSION:
        raise _UnsuitableError("was written by a later release")
    for name, value in identity._asdict().items():
        if header[name] != value:
            raise _UnsuitableError(_MISMATCHES[name])
    labels, steps, rates, whitening = header["labels"], header["steps"], header["rates"], None
    history = [Epoch(*row) for row in header["history"]]
    figures = [each for epoch in history for each in epoch[2:] if each is not None]
    figures += [*rates, *(epoch.loss for epoch in history)]
    if scaling := header.get("scaling"):
        scaling = Scaling(tuple(scaling[0]), tuple(scaling[1]), str(scaling[2]))
        figures += [*scaling.mean, *scaling.deviation]
    if not (
        all(type(each) is float and abs(each) < _MAX_FIGURE for each in figures)
        and min(rates) >= 0
        and 0 <= steps < 2**63
        and [epoch.number for epoch in history] == [*range(1, len(history) + 1)]
        and (labels is None or (type(labels) is list and {str} == set(map(type, labels))))
    ):
        raise ValueError(header)
    if "damping" in arrays:
        damping = array("damping", (len(arrays["damping"]), depth))
        whitening = Whitening(array("mean", (depth,)), array("gain", (depth,)), damping)
    return Checkpoint(
        [array(f"state_{k}", each.shape) for k, each in enumerate(state)],
        whitening,
        int(steps),
        [float(rates[0]), float(rates[1])],
        history,
        labels,
        header.get("held_out"),
        scaling or None,
    )
