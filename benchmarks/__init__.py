"""Measurements of speed and memory. Run each from the checkout: `python -m benchmarks.race`."""
