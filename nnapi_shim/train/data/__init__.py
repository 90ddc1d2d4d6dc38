"""Examples in the user's files, which are read only as they are asked for."""

from collections.abc import Sequence
from pathlib import Path

from nnapi_shim._frontend import TensorInfo
from nnapi_shim.toolkit.data.photos import parse_scaling
from nnapi_shim.train.data.arrays import Arrays
from nnapi_shim.train.data.dataset import DataError, Dataset
from nnapi_shim.train.data.pictures import Pictures

__all__ = ["DataError", "Dataset", "load"]


def load(
    path: Path,
    targets: Path | None,
    inputs: Sequence[TensorInfo],
    content: bytes | memoryview,
    scale: str | None = None,
    *,
    subgraph: int = 0,
    threads: int = 1,
) -> Dataset:
    """A folder with a subfolder of pictures for each class, or files of arrays.

    `content` is the model's file, whose metadata may say how to scale a picture.
    """
    if not path.is_dir():
        if scale is not None and path.exists():
            raise DataError(path, "it holds arrays, and a scale is for pictures")
        return Arrays(path, targets, inputs)
    if targets is not None:
        raise DataError(path, f"its subfolders are the classes, so {targets} is of no use")
    if len(inputs) != 1:
        raise DataError(path, f"a picture is one input, and the model has {len(inputs)}")
    scaling = None if scale is None else parse_scaling(scale)
    return Pictures(path, inputs[0], scaling, content, subgraph, threads)
