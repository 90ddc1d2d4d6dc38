"""Turns a table of builtins and their types into test cases."""

import itertools

import pytest

# A scale and a zero point for two inputs and an output.
QUANTIZATIONS = {
    "int8": [(0.031, -7), (0.052, 12), (0.11, 3)],
    "uint8": [(0.031, 121), (0.052, 140), (0.11, 131)],
    "int16": [(0.00013, 0), (0.00021, 0), (0.00047, 0)],
}


def quantization(dtype, place):
    if dtype not in QUANTIZATIONS:
        return {}
    return dict(zip(("scale", "zero_point"), QUANTIZATIONS[dtype][place], strict=True))


def cases(table, variants):
    """Each op with each of its types, taking the variants in turn. Float32 gets them all."""
    turns = itertools.cycle(variants)
    return [
        pytest.param(name, dtype, variant, id=f"{name}-{dtype}-{variant}")
        for names, dtypes in table.items()
        for name, dtype in itertools.product(names.split(), dtypes.split())
        for variant in (variants if dtype == "float32" else [next(turns)])
    ]
