"""What a Session asks of the reader of a file format."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnapi_shim._dtypes import Array as Array
from nnapi_shim._dtypes import Shape as Shape
from nnapi_shim._ffi import ffi
from nnapi_shim.client import Model

MAX_TENSOR_BYTES: int = ffi.integer_const("SHIM_MAX_TENSOR_BYTES")


class ModelError(ValueError):
    """A model is damaged, or holds what we cannot run. A Session puts the file's name first."""


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A stored integer q stands for `(q - zero_point) * scale`."""

    name: str
    shape: tuple[int | None, ...] | None  # None for a size, or a rank, that the file leaves open.
    dtype: np.dtype[Any]
    scales: tuple[float, ...] = ()  # None, one, or one for each index of `axis`.
    zero_points: tuple[int, ...] = ()
    axis: int = 0


@dataclass(frozen=True)
class Signature:
    """A way to call the model. Names are distinct among its inputs, and among its outputs."""

    name: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]


@dataclass(eq=False)
class Variable:
    """A value that lasts from run to run. Signatures that name the same one share it."""

    initial: Callable[[], Array]
    in_place: bool = False  # That spares a copy, but a run that fails may leave it half updated.
    # Set if a run may change it. The Session then keeps it up to date for `build` and `resize`.
    shape: Shape | None = None


@dataclass
class Ports:
    """How the inputs and outputs of an NNAPI model stand for those of a signature.

    The model's outputs are the signature's, and then the new value of each of `updates`. An input
    of rank 0 has the shape [1] there.
    """

    # What each input of the model is: one of the signature's, a variable, or zeros that none reads.
    sources: Sequence[int | Variable | None]
    output_shapes: Sequence[Shape | None]  # None where that depends on data.
    updates: Sequence[Variable] = ()
    # The `output_shapes` for other shapes of the inputs, or None if the model does not serve those.
    resize: Callable[[Sequence[Shape]], Sequence[Shape | None] | None] = lambda shapes: None
    # Whether it serves these shapes, given that the library has a plan for them. That is quicker.
    serves: Callable[[Sequence[Shape]], bool] = lambda shapes: False
    # For each operation, the number and the name of the node that it was made for.
    nodes: Sequence[tuple[int, str]] = ()


@dataclass(kw_only=True)
class Graph(Ports):
    """A signature as a finished NNAPI model."""

    model: Model


class Frontend(ABC):
    """An open model. Its constructor raises ModelError, with all the ops that we lack if any.

    A Session calls it from one thread at a time.
    """

    signatures: Sequence[Signature]  # At least one. The first is the default.
    pairs: Mapping[str, str] = {}  # For each input that an operator overwrites, the output it is.

    def settings(self, signature: Signature) -> Collection[int]:
        """The inputs whose values a graph is built on, so that other values need another."""
        return ()

    def initializers(self, signature: Signature) -> Sequence[Signature]:
        """Those to run once before it, and again after a reset. They only assign variables."""
        return ()

    def check_shapes(self, signature: Signature, shapes: Sequence[Shape]) -> None:  # noqa: B027
        """Raises ModelError if the format forbids them, whatever the nodes could take."""

    @abstractmethod
    def build(
        self, signature: Signature, shapes: Sequence[Shape], settings: Mapping[int, Array]
    ) -> Graph:
        """Raises ModelError if the nodes cannot take inputs of these shapes."""


def distinct_names(names: Iterable[str]) -> list[str]:
    """A name that has been used gets its position added."""
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += f"_{len(found)}"
        found[name] = None
    return list(found)


def filled(shape: Sequence[int], dtype: np.dtype[Any], value: int) -> Array:
    """For a shape that a file gives. Zeros take no memory until they are written."""
    if math.prod(shape) * dtype.itemsize > MAX_TENSOR_BYTES:
        raise ModelError(f"a tensor of the shape {tuple(shape)} is over the limit of 4 GiB")
    return np.full(shape, np.array(value).astype(dtype)) if value else np.zeros(shape, dtype)
