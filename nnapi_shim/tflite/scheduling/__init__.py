"""Schedules: the device and the algorithms for each node of a model, and how they are found."""
