"""Running a .tflite, circle or ONNX model, or an nnpackage, with no host."""
