"""What a trainer asks of its examples."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from nnapi_shim._frontend import Array, Shape, TensorInfo
from nnapi_shim._printable import printable
from nnapi_shim.toolkit.data.photos import Scaling


class DataError(ValueError):
    def __init__(self, file: object, cause: str) -> None:
        super().__init__(printable(f"{file}: {cause}"))


class Dataset(ABC):
    """Indices may come in any order. The results have the examples along their first axis."""

    classes: list[str] | None = None  # Their names, if the data give any.
    scaling: Scaling | None = None  # Of pictures, where the model's metadata do not say it yet.
    description: str = ""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def inputs(self, indices: Array) -> list[Array]:
        """Each in the type that the model stores it in."""

    @abstractmethod
    def targets(self, indices: Array) -> Array: ...


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def refuse_pixels(dtype: np.dtype[Any], info: TensorInfo, remedy: str) -> None:
    """Nothing in an array says whether its bytes are pixels, nor what range the model expects."""
    if dtype == np.uint8 and info.dtype.kind == "f":
        raise ValueError(
            f"input {info.name!r} takes {info.dtype}, and uint8 values may be pixels that it "
            f"expects scaled; {remedy}"
        )


@contextmanager
def blaming(file: object) -> Iterator[None]:
    """The toolkit's readers leave the file's name to their caller."""
    try:
        yield
    except DataError:
        raise
    except ValueError as error:
        raise DataError(file, str(error)) from None
