"""Finding the quickest device and algorithms for each node of a model."""
