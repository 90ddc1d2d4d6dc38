"""Primitives that address elements by data. Indices are int32 or int64.

An index out of range fails the run, unless a primitive says otherwise.
"""

from nnapi_shim.primitives.base import Primitive


class Gather(Primitive):
    """(x [B, O, S, I], indices [B, N]) -> [B, O, N, I]: `x[b, o, indices[b, n]]` at b, o, n."""

    missing: int | None = None  # If given, the byte that a slice out of range is filled with.


class Scatter(Primitive):
    """(x [S, I], positions [N], updates [N, I]) -> x, with each update put in its row, in order.

    The positions come from `Locate`.
    """

    add: bool = False  # Adds to the row instead. Stored integers wrap around; booleans are or-ed.


class Locate(Primitive):
    """(coordinates [N, K]) -> int64 [N]: `dot(coordinates[n], strides)`, each below its limit."""

    limits: tuple[int, ...]
    strides: tuple[int, ...]
    wraps: tuple[int, ...] = ()  # If given, what is first added to a negative coordinate.
    saturates: bool = False  # A coordinate out of range becomes the nearest one in range.


class Search(Primitive):
    """(wanted [N], keys [K]) -> (the index of each or -1, whether it was found).

    All are int32 but the last, which is bool. The keys are in ascending order.
    """


class ReversedPrefixes(Primitive):
    """(lengths [B]) -> int32 [B, S]: 0 to S - 1 in each row, with the first `length` reversed."""


class NonZero(Primitive):
    """(bool x) -> (int64 [size, rank], int32 [2]).

    The first rows hold the coordinates of the true elements, and the others zeros. The second
    output is the shape of those first rows.
    """


class TopK(Primitive):
    """(x [R, S]) -> int32 [R, K]: the indices of each row's largest elements, largest first.

    Takes float32 and signed integers. Of equals the earlier comes first. NaN is the largest.
    """
