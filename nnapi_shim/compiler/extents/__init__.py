"""Bounded extents: one canonical graph for a range of input shapes. See docs/shapes.md.

The graph is specialised to the largest shapes. A walk then shows, operation by operation, that with
smaller ones the same graph computes the same elements, and only padding besides.
"""
