"""The inputs that a subcommand gives a model: from the user's files, or seeded random."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nnapi_shim.cli._console import InputError, alike, and_more, counted, print_row, unnumbered
from nnapi_shim.cli._models import OPEN_SIZE, blaming
from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit.data.arrays import holds_arrays, in_order, read_arrays
from nnapi_shim.toolkit.data.ends import End, type_text
from nnapi_shim.toolkit.data.metadata import stated_scaling
from nnapi_shim.toolkit.data.photos import Scaling, parse_scaling, read_photo, scale_array
from nnapi_shim.toolkit.random_inputs import Spans
from nnapi_shim.toolkit.runners.base import Source


@dataclass(frozen=True)
class Fed:
    """The value of one input in one run."""

    end: End
    value: Array
    origin: str
    changes: Sequence[str] = ()

    @property
    def story(self) -> str:
        return f"{self.origin}: {', '.join(self.changes)}" if self.changes else self.origin

    def as_json(self) -> dict[str, Any]:
        tensor = {"name": self.end.name, "dtype": self.end.dtype.name, "shape": self.value.shape}
        return tensor | {"origin": self.origin, "changes": self.changes}


@dataclass(frozen=True)
class Feeds:
    source: Source  # With the first run's shapes where its sizes are open.
    runs: list[list[Fed]]

    @property
    def values(self) -> list[list[Array]]:
        return [[fed.value for fed in run] for run in self.runs]

    @property
    def distinct(self) -> list[Fed]:
        """One for each input and origin."""
        return [*{(i, f.origin): f for run in self.runs for i, f in enumerate(run)}.values()]

    def print(self) -> None:
        rows = [
            (
                first.end.name,
                type_text(first.end.dtype, first.value.shape),
                *dict.fromkeys(run[position].story for run in self.runs),
            )
            for position, first in enumerate(self.runs[0])
        ]
        for group in alike(rows, lambda row: (unnumbered(row[0]), row[1:])):
            name, kind, *stories = group[0]
            print_row("input", f"{and_more(name, group)}  {kind}")
            for story in stories:
                print_row("", story)


def single_feed(
    source: Source,
    files: Sequence[Path] | None,
    scale: str | None,
    seed: int,
    spans: Spans,
    open_size: int = OPEN_SIZE,
) -> Feeds:
    """For one run: from the files, if there are any."""
    if files:
        return read_feeds(source, files, scale, is_one_run=True)
    sized, runs = random_runs(source, seed, spans, open_size)
    with blaming(source.name):
        return Feeds(sized, [next(runs)])


def random_runs(
    source: Source, seed: int, spans: Spans, open_size: int = OPEN_SIZE
) -> tuple[Source, Iterator[list[Fed]]]:
    """The model with its open sizes filled, and runs without end."""
    with blaming(source.name):
        sized = source.filled(open_size)
        inputs = sized.random_inputs(spans)
    filled = [] if sized is source else [f"{open_size} for open sizes"]
    changes = [[*filled, text] if text else filled for text in inputs.descriptions]

    def runs() -> Iterator[list[Fed]]:
        rng = np.random.default_rng(seed)
        while True:
            drawn = zip(inputs.ends, inputs.draw(rng), changes, strict=True)
            yield [Fed(end, value, f"random (seed {seed})", said) for end, value, said in drawn]

    return sized, runs()


def read_feeds(
    source: Source, files: Sequence[Path], scale: str | None, is_one_run: bool = False
) -> Feeds:
    """The files fill the inputs in order, and then those of another run."""
    try:
        scaling = None if scale is None else parse_scaling(scale)
    except ValueError as error:
        raise InputError(f"--scale: {error}") from None
    reader = FeedReader(source, scaling)
    has_picture = False
    for file in files:
        with blaming(file):
            content = file.read_bytes()
        has_picture |= not holds_arrays(content)
        reader.read(str(file), content)
    if scaling and not has_picture:
        raise InputError(f"--scale is for pictures, and {files[0]} holds arrays")
    return reader.finish(is_one_run)


class FeedReader:
    def __init__(self, source: Source, scaling: Scaling | None = None) -> None:
        self._source, self._scaling = source, scaling
        self._fed: list[Fed] = []
        with blaming(source.name):
            self._ends, self._spellings = source.inputs(), source.spellings()
        if not self._ends:
            raise InputError(f"{source.name} has no inputs")

    def read(self, name: str, content: bytes) -> None:
        with blaming(name):
            if holds_arrays(content):
                for value in self._ordered(read_arrays(content)):
                    self._add(name, *self._fit(value))
            else:
                scaling = self._scaling or self._stated_scaling()
                self._add(name, *read_photo(content, self._next, scaling))

    def finish(self, is_one_run: bool) -> Feeds:
        width, given = len(self._ends), len(self._fed)
        if given % width or (is_one_run and given != width):
            files = ", ".join(dict.fromkeys(fed.origin for fed in self._fed))
            wanted = f"{counted(width, 'input')}, {', '.join(map(str, self._ends))}"
            raise InputError(f"{self._source.name} has {wanted}, but got {given} from {files}")
        runs = [self._fed[start : start + width] for start in range(0, given, width)]
        shapes = [fed.value.shape for fed in runs[0]]
        return Feeds(self._source.with_shapes(shapes), runs)

    @property
    def _position(self) -> int:
        return len(self._fed) % len(self._ends)

    @property
    def _next(self) -> End:
        return self._ends[self._position]

    def _stated_scaling(self) -> Scaling | None:
        """The metadata give real values, which plain integers cannot hold."""
        if self._next.dtype.kind == "f" or self._next.scale:
            return stated_scaling(self._source.described, self._source.moved, self._position)
        return None

    def _fit(self, value: Array) -> tuple[Array, list[str]]:
        end = self._next
        if value.dtype == np.uint8 != end.dtype and (scaling := self._stated_scaling()):
            value, changes = end.fit(scale_array(value, end, scaling))
            return value, [*changes, scaling.description]
        return end.fit(value)

    def _add(self, origin: str, value: Array, changes: list[str]) -> None:
        self._fed.append(Fed(self._next, value, origin, changes))

    def _ordered(self, arrays: dict[str, Array]) -> list[Array]:
        for names in self._spellings:
            # Named arrays may come in several files, but not out of order.
            due = names[self._position :][: len(arrays)]
            if "" not in arrays and arrays.keys() <= {*names}:
                if arrays.keys() != {*due}:
                    raise ValueError(
                        f"it holds {', '.join(arrays)}, but {due[0]} is the next input"
                    )
                return [arrays[name] for name in due]
        values = in_order(arrays)
        if values is None:
            inputs = ", ".join(self._spellings[0])
            raise ValueError(f"it holds {', '.join(arrays)}, but the inputs are {inputs}")
        return values
