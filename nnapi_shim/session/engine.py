"""One model: its front end, its compilations for the shapes that it has met, and its variables."""

import hashlib
import os
import threading
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from nnapi_shim._ffi import ffi
from nnapi_shim._frontend import Array, Graph, ModelError, Shape, Signature, Variable
from nnapi_shim._printable import printable
from nnapi_shim.client import Compilation, FeatureLevelCode, NnapiError, Operand
from nnapi_shim.session.cells import Cell, array_of
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.session.program import Binding, Program
from nnapi_shim.tflite.library.devices import GPU
from nnapi_shim.tflite.library.private import planned_shapes, refusals_muted
from nnapi_shim.tflite.library.target import EXTENSION, Target
from nnapi_shim.tflite.mapping.reasons import explain
from nnapi_shim.tflite.model.refusals import Declined

_FLUSH_DENORMALS = (EXTENSION, ffi.integer_const("SHIM_ATTRIBUTE_FLUSH_DENORMALS"))
_MAX_COMPILATIONS = 32
_MAX_PROGRAMS = 4096
_MAX_IDLE = 16
_SAMPLED_BYTES = 4096


@dataclass(eq=False)
class Compiled:
    signature: str
    settings: Hashable
    graph: Graph
    compilation: Compilation


class _Ready(NamedTuple):
    compiled: Compiled
    program: Program
    # For each input of the NNAPI model, a position among the signature's or the value itself.
    sources: list[int | Array | Cell]
    updates: dict[int, Cell]


class Engine:
    """Everything raises ModelError, which names the file."""

    def __init__(self, file: ModelFile, target: Target) -> None:
        self.file, self.target = file, target
        self.compiled: list[Compiled] = []  # The newest last.
        self._ready: dict[Hashable, _Ready] = {}
        self._variables: dict[Variable, Cell] = {}
        self._idle: deque[Binding] = deque(maxlen=_MAX_IDLE)
        self._lock = threading.RLock()  # For the front end, and for runs that have state.
        _engines.add(self)
        with self._naming_file():
            self.frontend = frontend = file.open(target)
        self.signatures, self.pairs = frontend.signatures, frontend.pairs
        self._settings = {each.name: sorted(frontend.settings(each)) for each in self.signatures}
        self._prepare_if_fixed(self.signatures[0])

    def run(
        self, signature: Signature, inputs: Sequence[Array | Cell], kept: Mapping[int, Cell]
    ) -> list[Array]:
        """The outputs at the positions in `kept` go to those cells."""
        if kept or self._variables:
            with self._lock:
                return self._run(signature, inputs, kept)
        return self._run(signature, inputs, kept)

    def reset(self) -> None:
        with self._lock:
            for cell in self._variables.values():
                cell.reset()

    def _run(
        self, signature: Signature, inputs: Sequence[Array | Cell], kept: Mapping[int, Cell]
    ) -> list[Array]:
        shapes = [value.shape for value in inputs]
        key: tuple[Hashable, ...] = (signature.name, *shapes)
        settings = {}
        for position in self._settings[signature.name]:
            settings[position] = array_of(inputs[position])
            key += (settings[position].tobytes(),)
        if (ready := self._ready.get(key)) is None:
            self._prepare(key, signature, shapes, settings)
            return self.run(signature, inputs, kept)  # It may have turned out to have state.
        sources = [inputs[each] if isinstance(each, int) else each for each in ready.sources]
        try:
            return ready.program.run(sources, {**kept, **ready.updates} if kept else ready.updates)
        except NnapiError:
            with self._naming_file():
                raise

    def _prepare_if_fixed(self, signature: Signature) -> None:
        """So that what the mappings or the devices refuse shows when the model is opened."""
        declared = [info.shape for info in signature.inputs]
        shapes = [tuple(size or 0 for size in shape or ()) for shape in declared]
        if shapes == declared and not self._settings[signature.name]:
            self._prepare((signature.name, *shapes), signature, shapes, {})

    def _prepare(
        self, key: Hashable, signature: Signature, shapes: list[Shape], settings: dict[int, Array]
    ) -> None:
        with self._lock, self._naming_file():
            if key in self._ready:
                return
            compiled, output_shapes = self._compiled_for(signature, shapes, settings)
            graph = compiled.graph
            sources = list(map(self._source, graph.sources, graph.model.inputs))
            cells = list(map(self._cell, graph.updates))
            dtypes = [info.dtype for info in signature.outputs]
            program = Program(
                compiled.compilation,
                _shapes_of(sources, shapes),
                [*zip(dtypes, output_shapes, strict=True), *((c.dtype, c.shape) for c in cells)],
                self._idle,
                uses_device_memory=self.target.is_ours and self.target.device_name == GPU,
            )
            if len(self._ready) >= _MAX_PROGRAMS:
                del self._ready[next(iter(self._ready))]
            self._ready[key] = _Ready(
                compiled, program, sources, dict(enumerate(cells, len(dtypes)))
            )

    def _compiled_for(
        self, signature: Signature, shapes: list[Shape], settings: dict[int, Array]
    ) -> tuple[Compiled, Sequence[Shape | None]]:
        """The signature's latest compilation if its open sizes serve, or else a new one."""
        identity = signature.name, [(each.shape, each.tobytes()) for each in settings.values()]
        earlier = [each for each in self.compiled if (each.signature, each.settings) == identity]
        may_resize = earlier and self.target.is_ours and self.target.leaves_sizes_open
        if may_resize and (output_shapes := self._resize(earlier[-1], shapes)) is not None:
            return earlier[-1], output_shapes
        graph = self.frontend.build(signature, shapes, {i: v.copy() for i, v in settings.items()})
        self._check_devices(graph)
        compilation = self._compile(graph, (identity, shapes))
        self.compiled.append(Compiled(*identity, graph, compilation))
        if len(self.compiled) > _MAX_COMPILATIONS:
            oldest = self.compiled.pop(0)
            self._ready = {
                k: each for k, each in self._ready.items() if each.compiled is not oldest
            }
        return self.compiled[-1], graph.output_shapes

    def _resize(self, compiled: Compiled, shapes: list[Shape]) -> Sequence[Shape | None] | None:
        """A plan may serve a range of sizes, and then tells the outputs' with no work in Python."""
        graph = compiled.graph
        if graph.serves(shapes):
            sources = map(self._source, graph.sources, graph.model.inputs)
            given = [shape or (1,) for shape in _shapes_of(sources, shapes)]
            if found := planned_shapes(compiled.compilation, given):
                return found[: len(graph.output_shapes)]
        return graph.resize(shapes)

    def _check_devices(self, graph: Graph) -> None:
        devices = self.target.devices or self.target.library.devices
        if self.target.runs_everything or not devices:
            return
        supported = zip(graph.nodes, graph.model.supported_operations(devices), strict=False)
        if lacking := dict.fromkeys(name for (_, name), can in supported if not can):
            names = " or ".join(device.name for device in devices)
            raise ModelError(f"cannot run {', '.join(lacking)} on {names}")

    def _compile(self, graph: Graph, identity: object) -> Compilation:
        target, options = self.target, self.target.options
        has_cache = options.cache_dir and target.has(FeatureLevelCode.LEVEL_3)
        return Compilation(
            graph.model,
            target.devices,
            cache=(options.cache_dir, self._cache_token(graph, identity)) if has_cache else None,
            threads=options.num_threads or None,
            attributes={_FLUSH_DENORMALS: b""} if target.is_ours else {},
        )

    def _cache_token(self, graph: Graph, identity: object) -> bytes:
        """Our library checks a plan against the whole model. Any other trusts the token."""
        content = self.file.content
        if self.target.is_ours:
            return hashlib.sha256(bytes(content[:: len(content) // _SAMPLED_BYTES + 1])).digest()
        digest = hashlib.sha256(repr(identity).encode())
        # Weights may have come from other files.
        for part in (content, *(x for x in graph.model._kept if isinstance(x, np.ndarray))):
            digest.update(part)
        return digest.digest()

    def _source(self, source: int | Variable | None, operand: Operand) -> int | Array | Cell:
        if source is None:
            return np.zeros([size or 1 for size in operand.type.shape], operand.type.dtype)
        return source if isinstance(source, int) else self._cell(source)

    def _cell(self, variable: Variable) -> Cell:
        cell = Cell(variable.initial, in_place=variable.in_place)
        return self._variables.setdefault(variable, cell)

    @contextmanager
    def _naming_file(self) -> Iterator[None]:
        try:
            with refusals_muted():
                yield
        except (ModelError, Declined, NnapiError) as error:
            cause = str(error) if isinstance(error, ModelError) else explain(error)
            raise ModelError(printable(f"{self.file.name}: {cause}")) from None


def _shapes_of(sources: Iterable[int | Array | Cell], inputs: Sequence[Shape]) -> list[Shape]:
    return [inputs[each] if isinstance(each, int) else each.shape for each in sources]


def _renew_locks() -> None:
    """Whichever thread held one is not in the child."""
    for engine in _engines:
        engine._lock = threading.RLock()


_engines: WeakSet[Engine] = WeakSet()
os.register_at_fork(after_in_child=_renew_locks)
