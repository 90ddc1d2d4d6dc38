"""Examples in the user's files, which are read only as they are asked for."""

from collections.abc import Sequence
from pathlib import Path

from nnapi_shim._frontend import TensorInfo
from nnapi_shim.toolkit.data.metadata import stated_scaling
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

    `content` is the model's file, whose metadata may say how to scale the first input's pixels.
    """
    given = None if scale is None else parse_scaling(scale)
    is_real = any(info.dtype.kind == "f" or info.scales for info in inputs[:1])
    stated = stated_scaling(content, subgraph, 0) if is_real else None
    if not path.is_dir():
        return Arrays(path, targets, inputs, given, stated)
    if targets is not None:
        raise DataError(path, f"its subfolders are the classes, so {targets} is of no use")
    if len(inputs) != 1:
        raise DataError(path, f"a picture is one input, and the model has {len(inputs)}")
    return Pictures(path, inputs[0], given, stated, threads)
