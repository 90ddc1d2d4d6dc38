"""Tensors for differential tests of the ops that pass stored values on."""

import pytest

from tests.support import tflite

_QUANTIZATION = {
    "int8": {"scale": 0.05, "zero_point": -7},
    "uint8": {"scale": 0.05, "zero_point": 121},
    "int16": {"scale": 0.0005},
}
QUANTIZED = "int8 uint8 int16"
NUMBERS = f"float32 {QUANTIZED} int32 int64"
EVERY = f"{NUMBERS} bool"


def tensor(shape, dtype="float32", **fields):
    return tflite.tensor(shape, dtype, **_QUANTIZATION.get(dtype, {}), **fields)


def element(value, dtype):
    return tflite.constant(value, dtype, **_QUANTIZATION.get(dtype, {}))


def result(dtype="float32"):
    return tflite.result(dtype, **_QUANTIZATION.get(dtype, {}))


def operand(value):
    """Numbers and lists are int32 constants."""
    return tflite.constant(value, "int32") if isinstance(value, int | list) else value


def check(name, inputs, dtype, outputs=1, steps=0, **options):
    results = [result(dtype) for _ in range(outputs)]
    tflite.check_op(name, [*map(operand, inputs)], results, check={"steps": steps}, **options)


def check_empty(name, inputs, dtype, rank, **options):
    """The host's Python API cannot always read an empty output, so the model returns it padded."""
    graph = tflite.one_op(name, [*map(operand, inputs)], result(dtype), **options)
    padded = graph.add("PAD", [*graph.outputs, operand([[1, 0]] * rank)], result(dtype))
    tflite.check_model(graph.returning(padded))


def table(dtypes, *forms):
    """Parametrises a test: the first `form` with every `dtype`, and every form with the first."""
    first, *others = dtypes.split()
    pairs = [(first, form) for form in forms] + [(dtype, forms[0]) for dtype in others]
    names = [f"{dtype}-{forms.index(form)}" for dtype, form in pairs]
    return pytest.mark.parametrize(("dtype", "form"), pairs, ids=names)
