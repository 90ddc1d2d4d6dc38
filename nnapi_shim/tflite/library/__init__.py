"""The NNAPI library that runs a model, its devices, and the options that choose them."""
