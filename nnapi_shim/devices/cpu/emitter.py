"""Turns canonical nodes into steps: where each tensor lives, and how a kernel's work is tiled."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from nnapi_shim import _native
from nnapi_shim._enums import Isa, Space
from nnapi_shim._families import Registry
from nnapi_shim.devices.emitting import Args, BaseEmitter
from nnapi_shim.graph import Graph, Node, Origin, Tensor
from nnapi_shim.graph.constant import Stored
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.constants import shared_blob
from nnapi_shim.plan.steps import KernelCall, Repeat, Section, Step, Tiles, params
from nnapi_shim.primitives import Primitive, Work
from nnapi_shim.primitives.storage import Reshape

# Handing a tile to another thread costs about this many cycles, so none is made smaller.
MIN_TILE_CYCLES = 6000
# More tiles than threads lets the others make up for one that falls behind.
TILES_PER_THREAD = 4

Handler = Callable[["Emitter", Node[Any]], None]
_H = TypeVar("_H", bound=Handler)

HANDLERS: Registry[type[Primitive], Handler] = Registry("nnapi_shim.devices.cpu.emit")


def emits(*primitives: type[Primitive]) -> Callable[[_H], _H]:
    """Registers the function that emits the steps of these primitives."""

    def register(handler: _H) -> _H:
        for primitive in primitives:
            HANDLERS.declare(primitive, handler)
        return handler

    return register


def split(size: int, parts: int, multiple: int = 1) -> list[range]:
    """At most `parts` nearly equal ranges that cover `size`, cut at multiples of `multiple`."""
    units = ceil_div(size, multiple)
    parts = max(min(parts, units), 1)
    cuts = [min(units * part // parts * multiple, size) for part in range(parts + 1)]
    return list(itertools.starmap(range, itertools.pairwise(cuts)))


class Emitter(BaseEmitter):
    """Collects the steps of one plan."""

    def __init__(
        self,
        isa: Isa,
        threads: int,
        fuse: Callable[[Graph[Primitive]], Graph[Primitive]],
        algorithms: Algorithms,
    ) -> None:
        super().__init__(algorithms)
        self.isa = isa
        self._most_threads = threads
        self._threads: dict[Origin, int] = {}
        self._fuse = fuse
        self._steps: list[Step] = []
        self._views: dict[Tensor, tuple[Ref, int]] = {}

    # Storage

    def ref(self, tensor: Tensor) -> Ref:
        assert tensor in self._refs or tensor not in self._views, "the tensor has gaps"
        return super().ref(tensor)

    def pixels(self, tensor: Tensor) -> tuple[Ref, int]:
        """Where an image begins, and the bytes of any gap after each pixel."""
        return self._views.get(tensor) or (self.ref(tensor), 0)

    def view(self, part: Tensor, whole: Tensor, channel: int) -> None:
        """Makes `part` some channels of `whole`. Only `pixels` can then find it."""
        size = whole.dtype.itemsize
        gap = (whole.shape[-1] - part.shape[-1]) * size
        self._views[part] = self.ref(whole).plus(channel * size), gap

    def alias(self, tensor: Tensor, source: Ref) -> None:
        """Makes `tensor` the bytes at `source`. They are copied only if it has a place already."""
        place = self._refs.setdefault(tensor, source)
        if place != source:
            self.copy(source, place, tensor.type.nbytes)

    def scratch(self, size: int) -> Ref:
        """Bytes that each thread has to itself for the length of a tile, with any contents."""
        return Ref(Buffer(Space.SCRATCH, size))

    def table(self, tensor: Tensor) -> Ref:
        """For a kernel that picks from it and needs no alignment: a model's own is not copied."""
        if not isinstance(tensor.data, Stored):
            return self.ref(tensor)
        blob = _native.Blob.borrow(tensor.stored_bytes)
        return Ref(Buffer(Space.CONSTANT, tensor.type.nbytes, data=blob))

    # Steps

    @property
    def threads(self) -> int:
        """How many to cut the node's work for. A schedule may have found fewer to be quicker."""
        if self.origin not in self._threads:
            counts = {"all": self._most_threads, "half": self._most_threads // 2}
            counts = {name: count for name, count in counts.items() if count > 1} | {"one": 1}
            self._threads[self.origin] = counts[
                self.choose("threads", [*counts], next(iter(counts)))
            ]
        return self._threads[self.origin]

    def kernel(self, name: str) -> _native.Kernel:
        return _native.find_kernel(name, self.isa)

    def add(self, step: Step) -> None:
        self._steps.append(step)

    def run_tiles(self, tiles: Sequence[Sequence[KernelCall]]) -> None:
        self.add(Tiles(self.origin, tiles))

    def tile_count(self, cycles: float) -> int:
        """How many tiles work of about this many cycles is worth."""
        most = 1 if self.threads == 1 else self.threads * TILES_PER_THREAD
        worth = max(min(int(cycles / MIN_TILE_CYCLES), most), 1)
        return worth if worth < self.threads else worth - worth % self.threads

    def run(
        self,
        kernel: str,
        params: bytes,
        args: Args,
        rows: int = 1,
        channels: int = 1,
        cycles: float = 1.0,
    ) -> None:
        """A step of one kernel, tiled by rows and then by channels. `cycles` is per element."""
        if rows == 0 or channels == 0:
            return
        info, refs = self.kernel(kernel), self.refs(args)
        count = self.tile_count(rows * channels * cycles)
        bands = split(rows, count, info.tile_rows)
        slices = split(channels, count // len(bands), info.tile_channels)
        self.run_tiles([[KernelCall(kernel, params, refs, r, c)] for r in bands for c in slices])

    def copy(self, source: Tensor | Ref, target: Tensor | Ref, size: int) -> None:
        self.run("copy_rows", params("nk_copy_rows_params"), [source, target], 1, size, 1 / 16)

    def prepare(
        self, kernel: str, params: bytes, args: Args, size: int, rows: int = 1, channels: int = 1
    ) -> Ref:
        """`size` bytes that a kernel, such as a packing one, writes to its last argument.

        If `args` are constants it runs now, once for all plans; otherwise it becomes a step.
        """
        refs = self.refs(args)
        if any(ref is not None and ref.buffer.space != Space.CONSTANT for ref in refs):
            result = self.temporary(size)
            self.run(kernel, params, [*refs, result], rows, channels, size / (rows * channels))
            return result

        sources = [ref and (_constant_in(ref), ref.offset) for ref in refs]

        def pack(blob: _native.Blob) -> None:
            arrays = [source and source[0].stored_bytes[source[1] :] for source in sources]
            self.kernel(kernel)(params, [*arrays, blob], (0, rows, 0, channels))

        keys = (source and (source[0].data_key, source[1]) for source in sources)
        blob = shared_blob((kernel, self.isa, params, rows, channels, size, *keys), size, pack)
        return Ref(Buffer(Space.CONSTANT, size, data=blob))

    @contextmanager
    def block(self) -> Iterator[list[Step]]:
        """Collects the steps emitted inside it, for the caller to nest in a step."""
        outer, origin = self._steps, self.origin
        self._steps = []
        yield self._steps
        self._steps, self.origin = outer, origin

    @contextmanager
    def repeat(self, count: int) -> Iterator[None]:
        """Runs the steps emitted inside it `count` times. References advance by their stride."""
        with self.block() as body:
            yield
        self.add(Repeat(self.origin, count, body))

    def node(self, node: Node[Any]) -> None:
        HANDLERS[type(node.op)](self, node)

    def graph(
        self, graph: Graph[Primitive], inputs: Sequence[Ref | None], outputs: Sequence[Ref | None]
    ) -> list[Section]:
        """Emits a graph that reads and writes the given places, which must not overlap."""
        graph = self._fuse(graph)
        self._refs.update((t, ref) for t, ref in zip(graph.inputs, inputs, strict=True) if ref)
        producers = graph.producers()
        for tensor, place in zip(graph.outputs, outputs, strict=True):
            # Have the output's producer, seen through reshapes, write it where it belongs.
            while tensor in producers and isinstance(producers[tensor].op, Reshape):
                tensor = producers[tensor].inputs[0]
            if tensor in producers and place is not None:
                self._refs.setdefault(tensor, place)
        sections: list[Section] = []
        for node in graph.nodes:
            with self._section(sections, node.origin, node.op.work(node)):
                self.node(node)
        for tensor, place in zip(graph.outputs, outputs, strict=True):
            if place is not None and self.ref(tensor) != place:
                with self._section(sections, Origin(), Work(bytes=2 * tensor.type.nbytes)):
                    self.copy(tensor, place, tensor.type.nbytes)
        return sections

    @contextmanager
    def _section(self, sections: list[Section], origin: Origin, work: Work) -> Iterator[None]:
        self.origin, first = origin, len(self._steps)
        yield
        if steps := self._steps[first:]:
            sections.append(Section(origin, steps, work))


def _constant_in(ref: Ref) -> Tensor:
    assert isinstance(ref.buffer.data, Tensor)
    return ref.buffer.data


@emits(Reshape)
def _reshape(emit: Emitter, node: Node[Reshape]) -> None:
    emit.alias(node.output, emit.ref(node.inputs[0]))
