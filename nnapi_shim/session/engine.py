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

from nnapi_shim._cached import cached_property
from nnapi_shim._compiling import compiling
from nnapi_shim._frontend import (
    Array,
    Frontend,
    Graph,
    ModelError,
    Ports,
    Shape,
    Signature,
    Variable,
)
from nnapi_shim._printable import printable
from nnapi_shim.client import Compilation, FeatureLevelCode, NnapiError, OperandType
from nnapi_shim.session.cells import Cell, array_of
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.session.program import Binding, Program, Residence, Value
from nnapi_shim.session.stored import StoredModel
from nnapi_shim.tflite.library.devices import CPU, GPU, REFERENCE
from nnapi_shim.tflite.library.private import planned_shapes, refusals_muted
from nnapi_shim.tflite.library.target import Target
from nnapi_shim.tflite.mapping.reasons import explain
from nnapi_shim.tflite.model.refusals import Declined

_ALL_ON_GPU = b'{"device": "%s", "is_whole": true, "operations": []}' % GPU.encode()
_MAX_COMPILATIONS = 32
_MAX_PROGRAMS = 4096
_MAX_IDLE = 16
_SAMPLED_BYTES = 4096


@dataclass(eq=False)
class Compiled:
    signature: str
    settings: tuple[tuple[Shape, bytes], ...]
    ports: Ports
    compilation: Compilation


class Ready(NamedTuple):
    compiled: Compiled
    program: Program
    # For each input of the NNAPI model, a position among the signature's or the value itself.
    sources: list[int | Array | Cell]
    updates: dict[int, Cell]


class Engine:
    """Everything raises ModelError, which names the file."""

    def __init__(self, file: ModelFile, target: Target, *, recalls: bool = False) -> None:
        """If it `recalls`, a compilation may be a stored one, which tells nothing of its nodes."""
        self._file = file
        self._name, self._mapped, self.target = file.name, file.lasting_mapping, target
        self._digest = _digest(file.content, target) if target.cache_dir else b""
        self.compiled: list[Compiled] = []  # The newest last.
        self.latest: Ready | None = None  # What ran last.
        self._ready: dict[Hashable, Ready] = {}
        self._steady: tuple[object, Binding] | None = None  # The last run, if it can be repeated.
        self._variables: dict[Variable, Cell] = {}
        self._resizable: list[Cell] = []  # Those of the variables whose shapes may change.
        self._initialized: set[str] = set()
        self._idle: deque[Binding] = deque(maxlen=_MAX_IDLE)
        self.lock = threading.RLock()  # For the front end, and for runs that have state.
        _engines.add(self)
        self._stored = StoredModel.open(file, target, self._digest) if recalls else None
        if outline := self._stored and self._stored.outline():
            self.signatures, self.pairs = outline
            self._settings: dict[str, list[int]] = {each.name: [] for each in self.signatures}
            self._initializers: dict[str, Sequence[Signature]] = dict.fromkeys(self._settings, ())
        else:
            with naming_file(self._name):
                self._read_outline()
        self._has_state = any(self._initializers.values())

    @cached_property
    def frontend(self) -> Frontend:
        return compiling(self._file.open, self.target)

    def _read_outline(self) -> None:
        frontend = self.frontend
        self.signatures, self.pairs = frontend.signatures, frontend.pairs
        self._settings = {each.name: sorted(frontend.settings(each)) for each in self.signatures}
        self._initializers = {each.name: frontend.initializers(each) for each in self.signatures}
        if any((*self._settings.values(), *self._initializers.values())):
            self._stored = None
        elif self._stored:
            self._stored.keep_outline(self.signatures, self.pairs)

    def prepare(self) -> None:
        """Compiles the default signature if its shapes are fixed, so that refusals come early."""
        signature = self.signatures[0]
        declared = [info.shape for info in signature.inputs]
        shapes = [tuple(size or 0 for size in shape or ()) for shape in declared]
        if shapes == declared and not self._settings[signature.name]:
            self._initialize(signature)
            self._prepare(signature, shapes, {})

    def run(
        self,
        signature: Signature,
        inputs: Sequence[Value],
        kept: Mapping[int, Cell],
        repetition: object = None,
    ) -> list[Array]:
        """The outputs at the positions in `kept` go to those cells, which the caller guards.

        A run with the same `repetition` as the last may differ from it only in its arrays' values.
        Its cost then does not grow with its cells.
        """
        self._check_files()
        if self._steady and self._steady[0] == repetition:
            return self._repeat(self._steady[1], inputs)
        self._steady = None
        if not self._has_state:
            ready = self._ready_for(signature, inputs)
            if not self._has_state:  # Building may have brought variables to light.
                results = self._execute(ready, inputs, kept)
                if repetition and (binding := _steady_binding(ready, inputs, kept)):
                    self._steady = repetition, binding
                return results
        with self.lock:
            self._initialize(signature)
            return self._execute(self._ready_for(signature, inputs), inputs, kept)

    def _repeat(self, binding: Binding, inputs: Sequence[Value]) -> list[Array]:
        try:
            return binding.run(inputs)
        except NnapiError:
            with naming_file(self._name):
                raise

    def _check_files(self) -> None:
        """The model's file and the compiled one: either may have been overwritten while mapped."""
        if self._mapped is not None and self._mapped.has_changed():
            raise ModelError(printable(f"{self._name} has been written to since it was opened"))
        if (stored := self._stored) and stored.is_spoilt:
            with self.lock:
                self.compiled, self.latest, self._ready, self._steady = [], None, {}, None
                self._idle.clear()
                self._stored = None  # Last, since other threads look without the lock.

    def reset(self) -> None:
        with self.lock:
            self._steady = None
            self._initialized.clear()
            for cell in self._variables.values():
                cell.reset()

    def _initialize(self, signature: Signature) -> None:
        for initializer in self._initializers[signature.name]:
            if initializer.name not in self._initialized:
                self._execute(self._ready_for(initializer, ()), (), {})
                self._initialized.add(initializer.name)

    def _ready_for(self, signature: Signature, inputs: Sequence[Value]) -> Ready:
        shapes, settings = [value.shape for value in inputs], {}
        for position in self._settings.get(signature.name, ()):
            settings[position] = array_of(inputs[position])
        ready = self._ready.get(self._key(signature, shapes, settings))
        return ready or self._prepare(signature, shapes, settings)

    def _execute(
        self, ready: Ready, inputs: Sequence[Value], kept: Mapping[int, Cell]
    ) -> list[Array]:
        self.latest = ready
        sources = [inputs[each] if isinstance(each, int) else each for each in ready.sources]
        try:
            return ready.program.run(sources, {**kept, **ready.updates} if kept else ready.updates)
        except (NnapiError, ModelError):
            with naming_file(self._name):
                raise

    def _key(
        self, signature: Signature, shapes: list[Shape], settings: Mapping[int, Array]
    ) -> Hashable:
        if not (settings or self._resizable):
            return signature.name, *shapes
        values = (value.tobytes() for value in settings.values())
        return signature.name, *shapes, *values, *[cell.shape for cell in self._resizable]

    def _prepare(
        self, signature: Signature, shapes: list[Shape], settings: dict[int, Array]
    ) -> Ready:
        with self.lock, naming_file(self._name):
            if ready := self._ready.get(self._key(signature, shapes, settings)):
                return ready
            if self._stored is None:  # The formats that are stored have no such rules.
                self.frontend.check_shapes(signature, shapes)
            for variable, cell in self._variables.items():
                variable.shape = None if variable.shape is None else cell.shape
            compiled, output_shapes = self._compiled_for(signature, shapes, settings)
            sources = self._sources(compiled)
            updated = map(self._cell, compiled.ports.updates)
            updates = dict(enumerate(updated, len(signature.outputs)))
            dtypes = [each.dtype for each in signature.outputs]
            dtypes += [cell.dtype for cell in updates.values()]
            program = Program(
                compiled.compilation,
                _shapes_of(sources, shapes),
                list(zip(dtypes, output_shapes, strict=True)),
                self._idle,
                _residence(self.target),
            )
            if len(self._ready) >= _MAX_PROGRAMS:
                del self._ready[next(iter(self._ready))]
            ready = Ready(compiled, program, sources, updates)
            self._ready[self._key(signature, shapes, settings)] = ready  # With any new variables.
            return ready

    def _compiled_for(
        self, signature: Signature, shapes: list[Shape], settings: dict[int, Array]
    ) -> tuple[Compiled, Sequence[Shape | None]]:
        """The signature's latest compilation if its open sizes serve, or else a new one."""
        identity = signature.name, tuple((each.shape, each.tobytes()) for each in settings.values())
        earlier = [each for each in self.compiled if (each.signature, each.settings) == identity]
        may_resize = earlier and self.target.is_ours and self.target.leaves_sizes_open
        if may_resize and (output_shapes := self._resize(earlier[-1], shapes)) is not None:
            return earlier[-1], output_shapes
        found = self._stored and self._stored.compilation(signature, shapes)
        ports, compilation = found or self._build(signature, shapes, settings, identity)
        self.compiled.append(Compiled(*identity, ports, compilation))
        if len(self.compiled) > _MAX_COMPILATIONS:
            oldest = self.compiled.pop(0)
            self._ready = {k: r for k, r in self._ready.items() if r.compiled is not oldest}
        return self.compiled[-1], ports.output_shapes

    def _build(
        self,
        signature: Signature,
        shapes: list[Shape],
        settings: dict[int, Array],
        identity: object,
    ) -> tuple[Graph, Compilation]:
        graph = compiling(
            self.frontend.build, signature, shapes, {i: v.copy() for i, v in settings.items()}
        )
        self._check_devices(graph)
        compilation = self._compile(graph, identity)
        if self._stored:
            self._stored.keep_compilation(signature, shapes, graph, compilation)
        return graph, compilation

    def _resize(self, compiled: Compiled, shapes: list[Shape]) -> Sequence[Shape | None] | None:
        """A plan may serve a range of sizes, and then tells the outputs' with no work in Python."""
        if compiled.ports.serves(shapes):
            given = [shape or (1,) for shape in _shapes_of(self._sources(compiled), shapes)]
            if found := planned_shapes(compiled.compilation, given):
                return found
        return compiled.ports.resize(shapes)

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
        has_cache = target.cache_dir and target.has(FeatureLevelCode.LEVEL_3)
        is_placed = target.is_ours and target.device_name == GPU  # Else the CPU would come first.
        return Compilation(
            graph.model,
            target.devices,
            cache=(target.cache_dir, self._cache_token(graph, identity)) if has_cache else None,
            threads=options.num_threads or None,
            attributes=target.compilation_attributes(_ALL_ON_GPU if is_placed else None),
        )

    def _cache_token(self, graph: Graph, identity: object) -> bytes:
        if self.target.is_ours:
            return self._digest
        ends = [operand.type for operand in (*graph.model.inputs, *graph.model.outputs)]
        digest = hashlib.sha256(repr((self._digest, identity, ends)).encode())
        for weights in graph.model._kept:  # They may have come from other files.
            if isinstance(weights, np.ndarray):
                digest.update(weights.data)
        return digest.digest()

    def _sources(self, compiled: Compiled) -> list[int | Array | Cell]:
        return list(map(self._source, compiled.ports.sources, compiled.compilation._input_types))

    def _source(self, source: int | Variable | None, type: OperandType) -> int | Array | Cell:
        if source is None:
            return np.zeros([size or 1 for size in type.shape], type.dtype)
        return source if isinstance(source, int) else self._cell(source)

    def _cell(self, variable: Variable) -> Cell:
        if variable not in self._variables:
            cell = self._variables[variable] = Cell(variable.initial, in_place=variable.in_place)
            self._resizable += [] if variable.shape is None else [cell]
            self._has_state = True
        return self._variables[variable]


@contextmanager
def naming_file(name: str, *faults: type[Exception]) -> Iterator[None]:
    """Makes one line, with the file's name, of whatever is wrong with the model."""
    stated: tuple[type[Exception], ...] = (ModelError, *faults)
    try:
        with refusals_muted():
            yield
    except stated as error:
        raise ModelError(printable(f"{name}: {error}")) from None
    except (Declined, NnapiError) as error:
        raise ModelError(printable(f"{name}: {explain(error)}")) from None


def _steady_binding(
    ready: Ready, inputs: Sequence[Value], kept: Mapping[int, Cell]
) -> Binding | None:
    """Repeats the run that has just ended, given the signature's inputs."""
    positions = [each for each in ready.sources if isinstance(each, int)]
    if ready.compiled.settings or len(positions) < len(ready.sources):
        return None
    binding = ready.program.steady_binding([inputs[each] for each in positions], kept)
    return binding and binding._replace(copied=[(positions[i], x) for i, x in binding.copied])


def _digest(content: memoryview, target: Target) -> bytes:
    """Our library checks a plan against the whole model. Any other trusts the token."""
    if target.is_ours:
        return hashlib.sha256(bytes(content[:: len(content) // _SAMPLED_BYTES + 1])).digest()
    from importlib.metadata import version  # Slow to import.

    digest = hashlib.sha256(version("nnapi-shim").encode())  # Another may map the file otherwise.
    digest.update(content)
    return digest.digest()


def _residence(target: Target) -> Residence:
    if target.is_ours and target.device_name == GPU:
        return Residence.GPU
    has_memory = target.feature_level >= FeatureLevelCode.LEVEL_4
    is_cpu = target.device_name in ("", CPU, REFERENCE)
    return Residence.DEVICE if has_memory and not is_cpu else Residence.HOST


def _shapes_of(sources: Iterable[int | Array | Cell], inputs: Sequence[Shape]) -> list[Shape]:
    return [inputs[each] if isinstance(each, int) else each.shape for each in sources]


def _renew_locks() -> None:
    """Whichever thread held one is not in the child."""
    for engine in _engines:
        engine.lock = threading.RLock()


_engines: WeakSet[Engine] = WeakSet()
os.register_at_fork(after_in_child=_renew_locks)
