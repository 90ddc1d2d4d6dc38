"""Arithmetic on sizes. Each result holds for all extents, or else TooWideError is raised."""

from collections import Counter
from collections.abc import Callable

from nnapi_shim.compiler.extents.buckets import needs_exact, shifted
from nnapi_shim.graph import Shape
from nnapi_shim.graph.extents import (
    Extent,
    Factor,
    Product,
    Size,
    Sizes,
    bound_of,
    extents_of,
    factors_of,
    low_of,
    product,
    scale_of,
)


class SameAxesError(Exception):
    """The model is valid only if two extents are equal, and so their axes go together."""

    def __init__(self, first: Extent, second: Extent) -> None:
        self.kept, self.dropped = sorted((first, second), key=lambda n: (n.input, n.axis))


def require(condition: object, *sizes: Size) -> None:
    """Unless the condition holds, the extents in the sizes need a plan for each value."""
    if not condition and (extents := extents_of(*sizes)):
        raise needs_exact(extents)


def fixed(*sizes: Size) -> Shape:
    require(False, *sizes)
    return tuple(map(bound_of, sizes))


def lone_extent(size: Product) -> Extent:
    extent = size.factors[0]
    require(size.factors == (extent,), size)
    assert isinstance(extent, Extent)
    require(not extent.is_counted, size)  # C derives extents before the run.
    return extent


def unmerged(size: Size) -> Size:
    """An axis whose indices matter. Those of merged axes would count their padding too."""
    require(all(isinstance(n, int) for n in factors_of(size)[1:]), size)
    return size


def _are_equal(a: Size, b: Size) -> bool:
    return a == b or (
        scale_of(a) == scale_of(b) and Counter(extents_of(a)) == Counter(extents_of(b))
    )


def require_equal(a: Size, b: Size) -> None:
    """As numbers."""
    if _are_equal(a, b):
        return
    ours, theirs = Counter(extents_of(a)), Counter(extents_of(b))
    for x in ours - theirs:
        for y in theirs - ours:
            are_alike = shifted(x.sizes, x.offset - y.offset) == y.sizes and x.divisor == y.divisor
            if are_alike and x.low and (x.input, x.axis) != (y.input, y.axis):
                raise SameAxesError(x, y)
    require(False, a, b)


def same(a: Size, b: Size) -> Size:
    """Two axes that must have their padding in the same places."""
    require_equal(a, b)
    require(a == b, a)
    return a


def broadcast(*shapes: Sizes) -> Sizes:
    rank = max(map(len, shapes))
    result: list[Size] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if size != 1:
                result[axis] = size if result[axis] == 1 else same(result[axis], size)
    return tuple(result)


def regroup(sizes: Sizes, shape: Shape) -> Sizes:
    """The same factors in the axes of a shape of bounds. No extent may be split."""
    left, result = list(factors_of(*sizes))[::-1], []
    for size in shape:
        taken: list[Factor] = []
        while (missing := size // bound_of(*taken)) > 1:
            factor = left.pop()
            if isinstance(factor, int) and factor > missing and factor % missing == 0:
                left.append(factor // missing)
                factor = missing
            require(missing % bound_of(factor) == 0, *sizes)
            taken.append(factor)
        result.append(product(*taken))
    return tuple(result)


def multiply(a: Size, b: Size) -> Size:
    require(min(low_of(a), low_of(b), scale_of(a), scale_of(b)) >= 0, a, b)
    return product(a, b)


def add(a: Size, b: Size) -> Size:
    if not isinstance(a, Product):
        return add(b, a) if isinstance(b, Product) else a + b
    (amount,) = fixed(b)
    if not amount:
        return a
    extent = lone_extent(a).plus(amount)
    require(extent.low > 0, a)
    return product(extent)


def subtract(a: Size, b: Size) -> Size:
    if _are_equal(a, b):
        return 0
    if isinstance(a, Product) and isinstance(b, Product):
        difference = bound_of(a) - bound_of(b)
        require(lone_extent(a) == lone_extent(b).plus(difference), a, b)
        return difference
    return add(a, -fixed(b)[0])


def divide(a: Size, b: Size) -> Size:
    """Rounded down."""
    ours, theirs = Counter(extents_of(a)), Counter(extents_of(b))
    require(scale_of(a) >= 0 and low_of(b) > 0 and theirs <= ours, a, b)
    scale, rest = divmod(scale_of(a), scale_of(b))
    if not rest or ours == theirs:
        return product(scale, *(ours - theirs).elements())
    assert isinstance(a, Product)
    extent = lone_extent(a).divided(scale_of(b))
    require(extent.low > 0, a)
    return product(extent)


def minimum(a: Size, b: Size) -> Size:
    if _are_equal(a, b) or bound_of(a) <= low_of(b):
        return a
    if bound_of(b) > low_of(a):
        require_equal(a, b)
    return b


def maximum(a: Size, b: Size) -> Size:
    return b if minimum(a, b) is a else a


def compare(function: Callable[[int, int], bool], a: Size, b: Size) -> bool:
    """The answer is the same for all extents if the sizes are equal, or never pass each other."""
    if not _are_equal(a, b):
        minimum(a, b)
        require(function(low_of(a), bound_of(b)) == function(bound_of(a), low_of(b)), a, b)
    return function(bound_of(a), bound_of(b))
