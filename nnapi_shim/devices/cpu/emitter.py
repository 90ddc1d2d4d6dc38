"""Turns canonical nodes into steps: finds each node's handler, and each tensor's place."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

from nnapi_shim import _native
from nnapi_shim._enums import Isa, Space
from nnapi_shim._families import Registry
from nnapi_shim.devices.cpu import tiling
from nnapi_shim.devices.cpu.tiling import Cost, Grid, Tileable
from nnapi_shim.devices.emitting import Args, BaseEmitter
from nnapi_shim.graph import Graph, Node, Origin, Tensor
from nnapi_shim.graph.constant import Stored
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.constants import shared_blob
from nnapi_shim.plan.indices import ITERATION, Int, Share
from nnapi_shim.plan.steps import Copy, KernelCall, Repeat, Section, Step, Tiles, params
from nnapi_shim.primitives import Primitive, Work
from nnapi_shim.primitives.storage import Reshape

if TYPE_CHECKING:
    from nnapi_shim.plan.extents import Extents

# It returns its last step for the tiler to cut, after running any earlier ones itself.
Handler = Callable[["Emitter", Node[Any]], Tileable | None]
_H = TypeVar("_H", bound=Handler)
_T = TypeVar("_T")

HANDLERS: Registry[type[Primitive], Handler] = Registry(
    "nnapi_shim.devices.cpu.emit",
    "regions",
    "convolution",
    "reduction",
    "image",
    "elementwise",
    "products",
    "conversion",
    "movement",
    "indexing",
    "attention",
    "recurrent",
)


_find_kernel = cache(_native.find_kernel)


def emits(*primitives: type[Primitive]) -> Callable[[_H], _H]:
    """Registers the function that emits the steps of these primitives."""

    def register(handler: _H) -> _H:
        for primitive in primitives:
            HANDLERS.declare(primitive, handler)
        return handler

    return register


def suffix(tensor: Tensor) -> str:
    """What the names of kernels for this element type end in: f32, i8, u16, bool."""
    dtype = tensor.dtype
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


class Emitter(BaseEmitter):
    """Collects the steps of one plan."""

    trusts_filters = False  # Whether those that come at run time may be taken to be finite.

    def __init__(
        self,
        isa: Isa,
        threads: int,
        fuse: Callable[[Graph[Primitive]], Graph[Primitive]],
        algorithms: Algorithms,
        extents: Extents | None = None,
    ) -> None:
        super().__init__(algorithms)
        self.isa = isa
        self._max_threads = threads
        self._threads: dict[Origin, int] = {}
        self._fuse = fuse
        self._extents = extents
        self._steps: list[Step] = []
        self._views: dict[Tensor, tuple[Ref, int]] = {}
        self._tables: dict[Stored, Ref] = {}
        self._made: dict[Hashable, Any] = {}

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

    def place(self, tensor: Tensor, ref: Ref) -> None:
        """Has the handlers that are called from now on find `tensor` there."""
        self._refs[tensor] = ref

    def scratch(self, size: int) -> Ref:
        """Bytes that each thread has to itself for the length of a tile, with any contents."""
        return Ref(Buffer(Space.SCRATCH, size))

    def table(self, tensor: Tensor) -> Ref:
        """For a kernel that picks from it and needs no alignment: a model's own is not copied."""
        if not isinstance(tensor.data, Stored):
            return self.ref(tensor)
        if tensor.data not in self._tables:  # Once, or a cache would store it for each reader.
            blob = _native.Blob.borrow(tensor.stored_bytes)
            self._tables[tensor.data] = Ref(Buffer(Space.CONSTANT, tensor.type.nbytes, data=blob))
        return self._tables[tensor.data]

    @property
    def has_extents(self) -> bool:
        return self._extents is not None

    @property
    def extents(self) -> Extents:
        assert self._extents is not None, "the plan is not one for bounds"
        return self._extents

    def share(self, tensor: Tensor) -> Share | None:
        """The part of a result that is worth computing, if the rest is known to be padding."""
        return None if self._extents is None else self._extents.share(tensor)

    # Steps

    @property
    def threads(self) -> int:
        """How many to cut the node's work for. A schedule may have found fewer to be quicker."""
        if self.origin not in self._threads:
            counts = {"all": self._max_threads, "half": self._max_threads // 2}
            counts = {name: count for name, count in counts.items() if count > 1} | {"one": 1}
            chosen = self.choose("threads", [*counts], next(iter(counts)))
            self._threads[self.origin] = counts[chosen]
        return self._threads[self.origin]

    def kernel(self, name: str) -> _native.Kernel:
        return _find_kernel(name, self.isa)

    def add(self, step: Step) -> None:
        self._steps.append(step)

    def call(
        self,
        kernel: str,
        params: bytes,
        args: Args,
        rows: int = 1,
        channels: int = 1,
        cycles: float = 1.0,
    ) -> Tileable:
        """The work of one kernel over a grid. `cycles` is for one row of one channel."""
        info, refs = self.kernel(kernel), self.refs(args)
        return Tileable(
            Grid(rows, channels, info.tile_rows, info.tile_channels),
            Cost(rows * channels * cycles),
            lambda tile: [KernelCall(kernel, params, refs, tile.rows, tile.channels)],
        )

    def run(self, *works: Tileable | None) -> None:
        """Adds one step, of works that do not depend on each other."""
        if some := [w for w in works if w and w.grid.batch and w.grid.rows and w.grid.channels]:
            self.add(Tiles(self.origin, *tiling.tile(some, self.threads)))

    def copy(self, source: Ref, target: Ref, size: int) -> None:
        """Buffer assignment drops it where both can be the same bytes."""
        if size:
            tiles = tiling.tile([self.copy_rows(source, target, 1, size)], self.threads)
            self.add(Tiles(self.origin, *tiles, Copy(source, target, size)))

    def copy_rows(
        self, source: Ref, target: Ref, rows: int, size: int, strides: tuple[int, int] = (0, 0)
    ) -> Tileable:
        """Rows of `size` bytes, which are `strides` apart in the source and in the target."""
        layout = params("nk_copy_rows_params", input_stride=strides[0], output_stride=strides[1])
        return self.call("copy_rows", layout, [source, target], rows, size, 1 / 16)

    def prepare(
        self, kernel: str, params: bytes, args: Args, size: int, rows: int = 1, channels: int = 1
    ) -> Ref:
        """`size` bytes that a kernel, such as a packing one, writes to its last argument.

        If `args` are constants it runs now, once for all plans; otherwise it becomes a step.
        """
        refs = self.refs(args)
        if any(ref is not None and ref.buffer.space != Space.CONSTANT for ref in refs):
            result = self.temporary(size)
            cycles = size / (rows * channels)
            self.run(self.call(kernel, params, [*refs, result], rows, channels, cycles))
            return result

        sources = [ref and (_constant_in(ref), ref.offset) for ref in refs]

        def pack(blob: _native.Blob) -> None:
            arrays = [source and source[0].stored_bytes[source[1] :] for source in sources]
            threads = tiling.packing_threads(size, self._max_threads)
            self.kernel(kernel)(params, [*arrays, blob], (0, rows, 0, channels), threads)

        keys = (source and (source[0].data_key, source[1]) for source in sources)
        blob = shared_blob((kernel, self.isa, params, rows, channels, size, *keys), size, pack)
        return Ref(Buffer(Space.CONSTANT, size, data=blob))

    def once(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """What `make` emits for the first of a block's nodes to ask with this key."""
        if key not in self._made:
            self._made[key] = make()
        return cast(_T, self._made[key])

    @contextmanager
    def block(self) -> Iterator[list[Step]]:
        """Collects the steps emitted inside it, for the caller to nest in a step."""
        outer = self._steps, self.origin, self._made
        self._steps, self._made = [], {}
        yield self._steps
        self._steps, self.origin, self._made = outer

    @contextmanager
    def repeat(self, count: Int) -> Iterator[Int]:
        """Runs the steps emitted inside it `count` times. It yields their counter."""
        with self.block() as body:
            yield ITERATION
        self.add(Repeat(self.origin, count, body))

    def tileable(self, node: Node[Any]) -> Tileable | None:
        """Emits all but the node's last step, which the caller may extend and must run.

        The handler of a node that may work in place finds that input already in its output.
        """
        if (position := node.op.in_place_input(node)) is not None:
            old = node.inputs[position]
            self.copy(self.ref(old), self.ref(node.output), old.type.nbytes)
        return HANDLERS[type(node.op)](self, node)

    def node(self, node: Node[Any]) -> None:
        self.run(self.tileable(node))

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
                    self.copy(self.ref(tensor), place, tensor.type.nbytes)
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
