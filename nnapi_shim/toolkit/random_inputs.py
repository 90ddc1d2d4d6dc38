"""Made-up inputs that exercise a model, and that it can run on."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nnapi_shim.tflite.model.graph import Array, Shape
from nnapi_shim.toolkit.data.ends import End
from nnapi_shim.toolkit.editing import unpack
from nnapi_shim.toolkit.indices import Bounds, input_bounds
from nnapi_shim.toolkit.interpreters import open_unprepared

Span = tuple[int, int]  # Both ends are included.
Spans = Mapping[str, Span]  # The user's, by an input's name. That of "" is for all the others.


class _Recipe(NamedTuple):
    end: End
    shape: Shape
    span: Span | None = None  # None for real numbers and masks.
    is_mask: bool = False

    def draw(self, rng: np.random.Generator) -> Array:
        if self.is_mask:
            width = self.shape[-1]
            lengths = rng.integers((width + 1) // 2, width, (*self.shape[:-1], 1), endpoint=True)
            return np.asarray(np.arange(width) < lengths, self.end.dtype)
        if self.span is None:
            return np.asarray(rng.uniform(-1, 1, self.shape), self.end.dtype)
        return np.asarray(rng.integers(*self.span, self.shape, endpoint=True), self.end.dtype)

    def __str__(self) -> str:
        if self.is_mask:
            return "ones, then zeros"
        return "" if self.span is None else "integers from {} to {}".format(*self.span)


class RandomInputs:
    """Indices span their table, floats -1 to 1, narrow integers their type, and others 0 to 1."""

    def __init__(self, content: bytes, spans: Spans | None = None) -> None:
        details = open_unprepared(content).get_input_details()
        self.ends, spans = list(map(End.of, details)), spans or {}
        names = [end.name for end in self.ends]
        for name in spans.keys() - {"", *names}:
            raise ValueError(f"it has no input {name}; its inputs are {', '.join(names)}")
        shapes = [tuple(detail["shape"].tolist()) for detail in details]
        inputs = list(zip(self.ends, shapes, input_bounds(unpack(content)), strict=True))
        token_shapes = {shape for _, shape, bounds in inputs if bounds.is_index and len(shape) > 1}
        self._recipes = [_recipe(*each, token_shapes, spans) for each in inputs]

    @property
    def descriptions(self) -> list[str]:
        """Empty for plain floats."""
        return list(map(str, self._recipes))

    def draw(self, rng: np.random.Generator) -> list[Array]:
        return [recipe.draw(rng) for recipe in self._recipes]


def _recipe(
    end: End, shape: Shape, bounds: Bounds, token_shapes: set[Shape], spans: Spans
) -> _Recipe:
    kind = end.dtype.kind
    if kind not in "fciub":
        raise ValueError(f"input {end.name} holds text, which cannot be made up")
    if end.name in spans:
        return _Recipe(end, shape, _checked(spans[end.name], end))
    wanted = spans.get("")
    if bounds.is_index:  # Keras gives indices as floats.
        table = int(bounds.low), int(bounds.high)
        usual = _common(table, (0, 1)) if bounds.has_other_use else _common(table, (0, table[1]))
        span = (wanted and _common(table, wanted)) or usual or (table[0], table[0])
        return _Recipe(end, shape, _common(span, _held(end)) or _held(end))
    # A mask goes by its name, or by being the shape of the tokens.
    is_whole = kind in "iub" and not end.scale
    signs = "mask" in end.name.lower(), shape in token_shapes
    if shape and (any(signs) if is_whole else all(signs) and kind == "f"):
        return _Recipe(end, shape, is_mask=True)
    if kind in "fc":
        return _Recipe(end, shape)
    if wanted and is_whole and kind != "b":
        return _Recipe(end, shape, _checked(wanted, end))
    return _Recipe(end, shape, _held(end) if end.dtype.itemsize <= 2 else (0, 1))


def _held(end: End) -> Span:
    """The integers that the input's type holds."""
    if end.dtype.kind in "fc":
        exact = 2 ** (np.finfo(end.dtype).nmant + 1)
        return -exact, exact
    if end.dtype.kind == "b":
        return 0, 1
    return np.iinfo(end.dtype).min, min(np.iinfo(end.dtype).max, np.iinfo(np.int64).max)


def _checked(span: Span, end: End) -> Span:
    if _common(span, _held(end)) != span:
        raise ValueError(f"the input {end} cannot hold {span[0]}..{span[1]}")
    return span


def _common(a: Span, b: Span) -> Span | None:
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else None
