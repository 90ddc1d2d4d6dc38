"""The kernels that apply a filter, and the choice of their tiles."""
