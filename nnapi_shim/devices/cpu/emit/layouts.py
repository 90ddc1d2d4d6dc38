"""A nest of loops, and where each tensor's elements lie along it.

Reshapes, broadcasts and slices all map a flat index to another, which is linear in the loops'
counters as long as no loop crosses from one of the tensor's axes into the next.
"""

from collections.abc import Sequence

from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Shape


class NotLinearError(Exception):
    """`finer` is a nest with one loop split in two, if that would help."""

    def __init__(self, finer: Shape | None = None) -> None:
        self.finer = finer


class Layout(NamedTuple):
    """The flat index `offset + dot(counters, strides)`, in loops of these sizes."""

    sizes: Shape
    strides: tuple[int, ...]
    offset: int = 0

    def through(self, axes: Sequence[tuple[int, ...]], offset: int = 0) -> "Layout":
        """From the result of a strided copy to its source. Each axis is a size and a stride."""
        strides, unit = [0] * len(self.sizes), 1
        for size, stride in reversed(axes):
            first = last = self.offset // unit % size
            for loop, (count, step) in enumerate(zip(self.sizes, self.strides, strict=True)):
                if count == 1 or not unit <= step < unit * size:
                    continue
                if (count - 1) * step >= unit * size:
                    raise NotLinearError(self._split(loop, unit * size))
                if step % unit:
                    raise NotLinearError
                strides[loop] = step // unit * stride
                last += (count - 1) * step // unit
            if last >= size:
                raise NotLinearError
            offset, unit = offset + first * stride, unit * size
        return Layout(self.sizes, tuple(strides), offset)

    def _split(self, loop: int, span: int) -> Shape | None:
        """With an inner loop that covers just `span` elements."""
        count, (inner, rest) = self.sizes[loop], divmod(span, self.strides[loop])
        if rest or count % inner:
            return None
        return (*self.sizes[:loop], count // inner, inner, *self.sizes[loop + 1 :])
