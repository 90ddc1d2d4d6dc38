"""What the commands ask of a model, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from nnapi_shim._frontend import Array, ModelError, Shape
from nnapi_shim.session.nnpackage.files import Files
from nnapi_shim.toolkit.data.ends import OPEN, End

if TYPE_CHECKING:
    from nnapi_shim.tflite.report import SubgraphReport
    from nnapi_shim.toolkit.accuracy import Oracle
    from nnapi_shim.toolkit.interpreters import Kernels
    from nnapi_shim.toolkit.profiling import Unit
    from nnapi_shim.toolkit.random_inputs import RandomInputs, Spans


class Runner(ABC):
    """A model that we have opened to run."""

    @abstractmethod
    def bind(self, inputs: Sequence[Array]) -> Callable[[], object]:
        """The call to time: one run on these inputs."""

    @abstractmethod
    def results(self) -> list[Array]:
        """Of the last run."""

    @abstractmethod
    def reports(self) -> "list[SubgraphReport]":
        """Where the nodes ran."""

    @abstractmethod
    def units(self) -> "list[Unit]":
        """The compilations that the last run used."""

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        self.bind(inputs)()
        return self.results()


class Rival(NamedTuple):
    """What people would run the model with otherwise."""

    name: str
    invoke: Callable[[], object]


class Starts(NamedTuple):
    """The arguments of first_run.main for each side, but for the threads."""

    ours: Sequence[str]
    theirs: Sequence[str]


@dataclass(frozen=True)
class Part:
    """One of the models that a package joins."""

    model: str
    nodes: range  # In the first subgraph.


@dataclass(frozen=True, kw_only=True)
class Source(ABC):
    """A file or a package, with one of its signatures and the shapes of that one's inputs."""

    is_delegated: ClassVar[bool]

    name: str
    files: Files | None = None  # Of a package.
    signature: str | None = None  # The one that runs, if it has a name.
    signatures: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()  # Empty unless several models were joined.
    moved: int = 0  # Where the first subgraph is in the file.
    described: bytes | memoryview = b""  # The file, for its metadata.

    @abstractmethod
    def running(self, key: str | None) -> "Source":
        """With that signature, or the default one."""

    @abstractmethod
    def inputs(self) -> list[End]: ...

    @abstractmethod
    def outputs(self) -> list[End]: ...

    @abstractmethod
    def shapes(self) -> list[Shape]:
        """Of the inputs, with 1 for an open size that has not been given."""

    @abstractmethod
    def with_shapes(self, shapes: Sequence[Shape]) -> "Source": ...

    @abstractmethod
    def random_inputs(self, spans: "Spans") -> "RandomInputs": ...

    @abstractmethod
    def start(self, threads: int, options: Mapping[str, Any], rest: "Kernels") -> Runner:
        """`rest` runs what the delegate leaves."""

    @abstractmethod
    def oracle(self, has_goldens: bool) -> "Oracle":
        """What our answers are held to."""

    @abstractmethod
    def own_answer(self, inputs: Sequence[Array]) -> tuple[str, list[Array]]:
        """Which kernels, none of them our fast ones, have run the model, and their outputs."""

    @abstractmethod
    def rival(self, threads: int, inputs: Sequence[Array]) -> Rival | None: ...

    @abstractmethod
    def starts(self, folder: Path, inputs: Sequence[Array], options: Mapping[str, Any]) -> Starts:
        """The files that they name are put in the folder."""

    def spellings(self) -> list[list[str]]:
        """The lists of names by which a file of arrays may call the inputs."""
        return [[end.name for end in self.inputs()]]

    def detectors(self) -> list[list[int]]:
        """For each, where among the outputs its boxes, classes, scores and count are."""
        return []

    def filled(self, size: int) -> "Source":
        """With `size` for each open size, or itself if it has none.

        The first axis of an input that has others is taken for the batch, and stays 1.
        """
        before, shapes = self.shapes(), []
        for end, shape in zip(self.inputs(), before, strict=True):
            first = len(shape) > 1
            pairs = enumerate(zip(end.sizes, shape, strict=True))
            shapes.append((*(size if i >= first and p == (OPEN, 1) else p[1] for i, p in pairs),))
        return self if shapes == before else self.with_shapes(shapes)

    def locate(self, node: int) -> tuple[str | None, int]:
        """The package's model that a node of the first subgraph came from, and its index there."""
        places = (
            (part.model, node - part.nodes.start) for part in self.parts if node in part.nodes
        )
        return next(places, (None, node))

    def _check_signature(self, key: str) -> None:
        if key not in self.signatures:
            names = ", ".join(self.signatures)
            others = f"its signatures are {names}" if names else "it has none"
            raise ModelError(f"{self.name} has no signature {key}; {others}")
