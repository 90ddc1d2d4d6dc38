"""Races `shim-cuda` against other ways of running a model on the same GPU."""
