"""The steps for each primitive: a module for each family, choosing kernels and tiles."""
