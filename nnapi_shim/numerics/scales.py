"""The factors that int8 arithmetic is done with, which every device must round alike."""

import math

from nnapi_shim._enums import BinaryFunction
from nnapi_shim.numerics.quantization import MAX_SCALE_RATIO


def capped_ratio(number: float) -> float:
    """A ratio of scales, capped so that a kernel's products with it cannot give NaN."""
    return min(number, MAX_SCALE_RATIO)


def unit_scales(function: BinaryFunction, a: float, b: float, output: float) -> list[float]:
    """Multipliers for the inputs' units that make the function's result count output units."""
    if function == BinaryFunction.MUL:
        scales = a * b / output, 1.0
    elif function == BinaryFunction.DIV:
        scales = a / b / output, 1.0
    elif function == BinaryFunction.PRELU:
        scales = a / output, b
    else:
        unit = math.sqrt(output) if function == BinaryFunction.SQUARED_DIFFERENCE else output
        scales = a / unit, b / unit
    return list(map(capped_ratio, scales))
