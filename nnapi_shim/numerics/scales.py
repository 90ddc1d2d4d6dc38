"""The factors that int8 arithmetic is done with, which every device must round alike."""

import math

from nnapi_shim._enums import BinaryFunction
from nnapi_shim.numerics.quantization import LARGEST_RATIO


def finite_float32(number: float) -> float:
    """A ratio of scales, cut down so that a kernel's products with it cannot give NaN."""
    return min(number, LARGEST_RATIO)


def step_scales(function: BinaryFunction, a: float, b: float, output: float) -> list[float]:
    """Scales for the inputs with which the function's result counts output steps."""
    if function == BinaryFunction.MUL:
        scales = a * b / output, 1.0
    elif function == BinaryFunction.DIV:
        scales = a / b / output, 1.0
    elif function == BinaryFunction.PRELU:
        scales = a / output, b
    else:
        unit = math.sqrt(output) if function == BinaryFunction.SQUARED_DIFFERENCE else output
        scales = a / unit, b / unit
    return list(map(finite_float32, scales))
