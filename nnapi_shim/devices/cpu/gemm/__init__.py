"""The parts that convolutions, dense layers and matrix products are scheduled from."""
