"""The GEMM and convolution kernels, and the choice of their tiles."""
