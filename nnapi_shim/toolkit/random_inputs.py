"""Made-up inputs that exercise a model, and that it can run on."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnapi_shim.tflite.model.graph import Array, Shape
from nnapi_shim.toolkit.data.ends import End
from nnapi_shim.toolkit.editing import unpack
from nnapi_shim.toolkit.indices import Bounds, input_bounds
from nnapi_shim.toolkit.interpreters import open_unprepared

Span = tuple[int, int]  # Both ends are included.
Spans = Mapping[str, Span]  # The user's, by an input's name. That of "" is for all the others.
_Input = tuple[End, Shape, Bounds]


class _Recipe(NamedTuple):
    end: End
    shape: Shape
    span: Span | None = None  # None for real numbers and masks.
    is_mask: bool = False
    cache_length: int = 0  # Of consecutive positions within `span`, and of their causal mask.

    def draw(self, rng: np.random.Generator) -> Array:
        if self.span and self.cache_length and self.is_mask:
            positions = self.span[0] + np.arange(self.shape[-2])
            seen = np.broadcast_to(np.arange(self.shape[-1]) <= positions[:, None], self.shape)
            is_added = self.end.dtype.kind == "f"
            return np.array(np.where(seen, 0, -np.inf) if is_added else seen, self.end.dtype)
        if self.span and self.cache_length:
            count = _count(self.shape)
            first = rng.integers(self.span[0], self.span[1] - count + 1, endpoint=True)
            return np.asarray(np.resize(first + np.arange(count), self.shape), self.end.dtype)
        if self.is_mask:
            width = self.shape[-1]
            lengths = rng.integers((width + 1) // 2, width, (*self.shape[:-1], 1), endpoint=True)
            return np.asarray(np.arange(width) < lengths, self.end.dtype)
        if self.span is None:
            return np.asarray(rng.uniform(-1, 1, self.shape), self.end.dtype)
        return np.asarray(rng.integers(*self.span, self.shape, endpoint=True), self.end.dtype)

    def __str__(self) -> str:
        if self.is_mask:
            return "a causal mask" if self.cache_length else "ones, then zeros"
        kind = "consecutive positions" if self.cache_length else "integers"
        return "" if self.span is None else "{} from {} to {}".format(kind, *self.span)


class RandomInputs:
    """Indices span their table, floats -1 to 1, narrow integers their type, and others 0 to 1."""

    def __init__(self, model: bytes | Sequence[_Input], spans: Spans | None = None) -> None:
        """Of a .tflite file, or of the inputs that are listed."""
        inputs, spans = _inputs_of(model) if isinstance(model, bytes) else model, spans or {}
        self.ends = [end for end, _, _ in inputs]
        names = [end.name for end in self.ends]
        for name in spans.keys() - {"", *names}:
            raise ValueError(f"it has no input {name}; its inputs are {', '.join(names)}")
        token_shapes = {shape for _, shape, bounds in inputs if bounds.is_index and len(shape) > 1}
        recipes = [_recipe(*each, token_shapes, spans) for each in inputs]
        self._recipes = [r if r.end.name in spans else _as_causal(r, recipes) for r in recipes]

    @property
    def descriptions(self) -> list[str]:
        """Empty for plain floats."""
        return list(map(str, self._recipes))

    def draw(self, rng: np.random.Generator) -> list[Array]:
        return [recipe.draw(rng) for recipe in self._recipes]


def _inputs_of(content: bytes) -> list[_Input]:
    details = open_unprepared(content).get_input_details()
    shapes = [tuple(detail["shape"].tolist()) for detail in details]
    return list(zip(map(End.of, details), shapes, input_bounds(unpack(content)), strict=True))


def _recipe(
    end: End, shape: Shape, bounds: Bounds, token_shapes: set[Shape], spans: Spans
) -> _Recipe:
    kind = end.dtype.kind
    if kind not in "fciub":
        raise ValueError(f"input {end.name} holds text, which cannot be made up")
    if positions := _positions(end, shape, bounds, spans):
        return positions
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


def _count(shape: Shape) -> int:
    return shape[-1] if shape else 1


def _positions(end: End, shape: Shape, bounds: Bounds, spans: Spans) -> _Recipe | None:
    """By default they follow a cache that is half full, which is the average case."""
    if math.isinf(bounds.cache_length) or end.dtype.kind not in "iu":
        return None
    length, count = int(bounds.cache_length), _count(shape)
    room = min(length, int(bounds.high) + 1) if bounds.is_index else length
    first = max(min(room // 2, room - count), 0)
    span: Span | None = _common((first, min(first + count, room) - 1), _held(end))
    if end.name in spans:
        span = _checked(spans[end.name], end)
    elif "" in spans:
        span = _common(spans[""], (0, room - 1)) or span
    if span is None or not 0 < count <= span[1] - span[0] + 1:
        return None
    return _Recipe(end, shape, span, cache_length=length)


def _as_causal(recipe: _Recipe, others: Sequence[_Recipe]) -> _Recipe:
    """A mask with a row for each position and a column for each entry of the cache."""
    for positions in others:
        rows, columns = _count(positions.shape), positions.cache_length
        if columns and "mask" in recipe.end.name.lower() and recipe.shape[-2:] == (rows, columns):
            return positions._replace(end=recipe.end, shape=recipe.shape, is_mask=True)
    return recipe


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
