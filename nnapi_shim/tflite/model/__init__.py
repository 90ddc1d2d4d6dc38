"""A TFLite model as the mappings see it, whichever reader has filled it in."""
