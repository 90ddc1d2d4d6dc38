"""Naming the classes that a model finds."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nnapi_shim.session.formats import describe_other
from nnapi_shim.tflite.model.graph import Array

_BACKGROUND = ("background", "__background__", "_background_", "dummy", "???")
_IMAGENET_CLASSES = 1000
# A number and a name, as typed or as a spreadsheet saves them.
_NUMBERED = re.compile(r'"?(\d{1,9})(?:\.0)?"?(?:[.)]\s+|[\s:,;]+)("?)(.+?)\2[,;]*')


@dataclass(frozen=True)
class Class:
    index: int
    label: str
    score: float


def read_labels(content: bytes, max_classes: float = math.inf) -> dict[int, str]:
    """One to a line. If every line begins with a number that can be a class, that is its class."""
    lines = _lines(content)
    matches = {n: _NUMBERED.fullmatch(line) for n, line in enumerate(lines, 1) if line.strip(",;")}
    numbered = [(int(found[1]), found) for found in matches.values() if found]
    numbers = Counter(number for number, _ in numbered)
    if len(numbered) <= len(matches) / 2 or max(numbers) > max_classes:
        return dict(enumerate(lines))
    headings = [1] if 0 in numbers and len(lines) != max_classes else []
    if stray := [line for line, found in matches.items() if not found and line not in headings]:
        if [*numbers] != sorted(numbers):  # Then a line's place cannot be its class.
            raise ValueError(f"its labels are numbered, but line {stray[0]} is not")
        return dict(enumerate(lines))
    [(commonest, times)] = numbers.most_common(1)
    if 0 in numbers and times > 1:
        raise ValueError(f"it names class {commonest} more than once")
    if 0 in numbers:
        return {number: found[3] for number, found in numbered}
    if times > 1:
        return dict(enumerate(lines))
    # Class 0 is then a background, if there is one. The number stays, for a name like "2 stars".
    return {0: _BACKGROUND[0]} | {number: found[0] for number, found in numbered}


def _lines(content: bytes) -> list[str]:
    if other := describe_other(content):
        raise ValueError(f"it is {other}")
    try:
        text = content.decode(json.detect_encoding(content))  # It goes by the byte order mark.
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None
    lines = [line.strip() for line in re.split(r"\r*\n|\r", text.rstrip("\x1a").rstrip())]
    if not any(lines):
        raise ValueError("it holds no labels")
    return lines


def top_classes(
    outputs: Sequence[Array], content: bytes, count: int, is_packed: bool = False
) -> list[Class]:
    """Of the first output whose last axis has a score for each label in the file.

    Where it has many rows (pixels, say), a class's score is the share of them in which it is best.
    A packed file with a line for each class goes by their order, as in TFLite's own tools.
    """
    scored = [value for value in outputs if value.ndim and value.size and value.dtype.kind in "fiu"]
    counts = [value.shape[-1] for value in scored]
    if is_packed and len(lines := _lines(content)) in counts:
        labels = dict(enumerate(lines))
    else:
        labels = read_labels(content, max(counts, default=0))
    for is_exact in (True, False):
        for value in scored:
            names = _aligned(labels, value.shape[-1], is_exact)
            if names is None:
                continue
            rows = value.reshape(-1, value.shape[-1]).astype(np.float64)
            if len(rows) == 1:
                return _best(rows[0], np.arange(rows.size), names, count)
            return top_values(rows.argmax(1), names, count)
    sizes = " or ".join(dict.fromkeys(map(str, counts))) or "no"
    raise ValueError(f"it has {max(labels) + 1} labels, but the model scores {sizes} classes")


def top_values(classes: Array, labels: Mapping[int, str], count: int) -> list[Class]:
    """The commonest of these classes, each with its share."""
    found, times = np.unique(classes[np.isfinite(classes)].astype(np.int64), return_counts=True)
    return _best(times / classes.size, found, labels, count)


def top_detections(parts: Sequence[Array], labels: Mapping[int, str], count: int) -> list[Class]:
    """Of the four outputs of TFLite's detector."""
    _, classes, scores, found = (part[0] for part in parts)
    return _best(scores[: int(found)], classes.astype(int), labels, count)


def _aligned(labels: Mapping[int, str], size: int, is_exact: bool) -> Mapping[int, str] | None:
    """Lists of ImageNet's classes, and its models, come with and without a background."""
    if not is_exact and (len(labels), size) == (_IMAGENET_CLASSES, _IMAGENET_CLASSES + 1):
        return {0: _BACKGROUND[0]} | {index + 1: label for index, label in labels.items()}
    names = labels if is_exact else without_background(labels)
    return names if max(names, default=-1) + 1 == size else None


def without_background(labels: Mapping[int, str]) -> Mapping[int, str]:
    if labels[0].lower() not in _BACKGROUND:
        return labels
    return {index - 1: label for index, label in labels.items() if index}


def _best(scores: Array, classes: Array, names: Mapping[int, str], count: int) -> list[Class]:
    best = np.argsort(-scores, kind="stable")[:count]
    best = best[scores[best] != 0] if scores.min(initial=0) == 0 else best  # They all tie.
    return [Class(int(classes[i]), names.get(classes[i], ""), float(scores[i])) for i in best]
