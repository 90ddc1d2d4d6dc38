"""The arithmetic that references, lowering and devices must agree on, in NumPy."""
