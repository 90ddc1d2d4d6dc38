"""Slight changes that make a model's roundings fall anew, to show how far those are carried."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnapi_shim._frontend import Array
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.toolkit.editing import stored_values, type_name, unpack

_SHARE = 2**-8  # A nudged value moves by up to so much of itself.
_MAX_SETTING_ELEMENTS = 8  # As the scales of a Resize, which decide a shape.
_MAX_ELEMENTS = 1 << 20  # Larger constants may have to stay in an ONNX model's other files.


def dither(x: Array, rng: np.random.Generator) -> Array:
    """Moves each value by up to a step: its own if it is quantised, and else that of 8 bits."""
    if x.dtype.kind == "f":
        finite = x[np.isfinite(x)].astype(np.float64)
        step = (finite.max(initial=0) - finite.min(initial=0)) / 255
        return np.asarray(x + rng.uniform(-step, step, x.shape), x.dtype)
    limits = np.iinfo(x.dtype)
    return np.asarray((x + rng.integers(-1, 2, x.shape)).clip(limits.min, limits.max), x.dtype)


def with_nudged_constants(file: ModelFile) -> ModelFile:
    """For a model whose inputs cannot be dithered, as tokens cannot."""
    content = (_onnx if file.format == "onnx" else _flatbuffer)(file)
    return replace(file, content=memoryview(content))


def nudge(x: Array) -> Array:
    """Equal floats stay equal. Round ones may be sizes, powers or masks, and do not move."""
    if x.dtype.kind != "f" or 1 < x.size <= _MAX_SETTING_ELEMENTS:
        return x
    with np.errstate(all="ignore"):
        exact = x.astype(np.float64)
        noise = np.sin(1e6 * np.frexp(exact)[0])
        return np.where(exact * 4 % 1 > 0, exact * (1 + _SHARE * noise), x).astype(x.dtype)


def _flatbuffer(file: ModelFile) -> bytes:
    """In place, since TFLite's classes read circle but cannot write it."""
    model = unpack(content := memoryview(bytearray(file.content)))
    by_buffer = {tensor.buffer: tensor for graph in model.subgraphs for tensor in graph.tensors}
    for tensor in by_buffer.values():
        if type_name(tensor) in ("float16", "float32"):
            with suppress(LookupError, ValueError):  # It is no dense constant.
                values = stored_values(model, tensor)
                values[...] = nudge(values)
    return bytes(content)


def _onnx(file: ModelFile) -> bytes:
    import onnx

    from nnapi_shim.onnx.reader import read_model

    constants = read_model(file.content, file.path).graph.constants
    proto = onnx.ModelProto.FromString(file.content)
    for tensor in proto.graph.initializer:
        values = constants[tensor.name].value
        if values.dtype in ("float16", "float32") and values.size <= _MAX_ELEMENTS:
            tensor.CopyFrom(onnx.numpy_helper.from_array(nudge(values), tensor.name))
    return bytes(proto.SerializeToString())
