"""Reads ONNX models, and writes them as NNAPI operations with the builder that TFLite's use.

frontend > translation > operators > quantized > arrays > values > folding, model
"""
