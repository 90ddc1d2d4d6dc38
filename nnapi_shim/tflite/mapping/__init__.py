"""Turning TFLite's nodes into an NNAPI model. Nothing here needs a host."""
