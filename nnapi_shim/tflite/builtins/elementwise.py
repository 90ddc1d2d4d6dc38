"""Arithmetic, activations, comparisons and conversions."""

from nnapi_shim.tflite.builtins.table import direct

for _name in ("ADD", "DIV", "MUL", "SUB"):
    direct(_name, "activation")

for _name in ("DEQUANTIZE", "LOGISTIC", "QUANTIZE", "RELU", "RELU6", "TANH"):
    direct(_name)
