"""The primitives that NNAPI's operations are lowered to. Only these need kernels.

In a canonical graph every shape is known, parameters are attributes, images are NHWC and padding
is explicit. Arithmetic sees neither float16 nor uint8: lowering converts them to float32 and int8.
No node writes only empty tensors. A module holds one family, and `Primitive` states the contract.
"""

from nnapi_shim.numerics.windows import Window
from nnapi_shim.primitives.base import Primitive, Work

__all__ = ["Primitive", "Window", "Work"]
