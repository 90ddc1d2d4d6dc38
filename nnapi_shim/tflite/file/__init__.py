"""Reading a model out of a .tflite or .circle file, which no host has checked."""
