"""How each ONNX operator becomes NNAPI operations: a module for each family."""
