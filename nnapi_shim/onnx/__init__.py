"""Reads ONNX models, and writes them as NNAPI operations with the builder that TFLite's use.

`values.py` explains what the mappings in `operators/` compute with.
"""
