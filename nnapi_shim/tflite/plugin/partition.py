"""A run of nodes that the host sees as one: its model, its compilation and its shapes."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from nnapi_shim._ffi import ffi
from nnapi_shim.client import Compilation, FeatureLevelCode, NnapiError
from nnapi_shim.tflite.library.devices import CPU, GPU, ON_CPU, Choice
from nnapi_shim.tflite.library.target import EXTENSION, Target, plan_ahead
from nnapi_shim.tflite.mapping.survey import survey
from nnapi_shim.tflite.mapping.translation import NodesDeclined, Translation
from nnapi_shim.tflite.model.graph import Declined, Node, Shape, Tensor, free_tensors

_PLACEMENT = (EXTENSION, ffi.integer_const("SHIM_ATTRIBUTE_PLACEMENT"))
_FLUSH_DENORMALS = (EXTENSION, ffi.integer_const("SHIM_ATTRIBUTE_FLUSH_DENORMALS"))


@dataclass(frozen=True)
class Setup:
    """What the delegate's options and the interpreter's settings come to."""

    target: Target
    threads: int | None
    relaxed: bool
    node_count: int  # Of the subgraph.
    choices: Mapping[int, Choice] | None  # A schedule's, by node index.


class Partition:
    """Built for the shapes that its inputs have now. Raises if some node cannot be taken."""

    def __init__(self, nodes: tuple[Node, ...], outputs: Sequence[Tensor], setup: Setup) -> None:
        self.nodes = nodes
        self.outputs = outputs
        self.setup = setup
        self.output_shapes: list[Shape | None] = []  # None where it depends on data.
        self.translation: Translation | None = None  # None if the nodes have no effect.
        self.compilation: Compilation | None = None
        self._shapes: dict[Tensor, Shape] = {}  # Of the inputs, as last compiled for.
        self.inputs = free_tensors(nodes)
        if outputs or any(tensor.is_variable for tensor in self.inputs):
            self._build()

    @property
    def may_use_gpu(self) -> bool:
        target, choices = self.setup.target, self.setup.choices
        if choices is None:
            return target.is_ours and target.device_name == GPU
        return any(choices.get(node.index, ON_CPU).device == GPU for node in self.nodes)

    def leave_gpu(self) -> None:
        self.setup, self.compilation = replace(self.setup, choices={}), None

    def compile(self) -> None:
        """Does nothing that has been done."""
        if self.translation is None:
            return
        if self.compilation is None:
            self.compilation = self._new_compilation(self.translation)
        if self.setup.target.is_ours:
            plan_ahead(self.compilation, self.translation.input_shapes)
        self._shapes = {tensor: tensor.shape for tensor in self.inputs}

    def resize(self, shapes: dict[Tensor, Shape]) -> None:
        """Adapts to these input shapes, keeping the compilation and its weights if that can be."""
        for tensor, shape in shapes.items():
            tensor.shape = shape
        if self.translation is None or shapes == self._shapes:
            return
        before, self._shapes = self._shapes, {}  # A failure must not pass for done.
        if not (before and self._stretch(self.translation, before)):
            self._build()
        self.compile()

    def _stretch(self, translation: Translation, before: dict[Tensor, Shape]) -> bool:
        """Whether the model that we have serves the new shapes."""
        target = self.setup.target
        same_ranks = all(tensor.rank == len(shape) for tensor, shape in before.items())
        if not (target.leaves_sizes_open and same_ranks) or translation.is_pinned:
            return False
        with suppress(Declined, NodesDeclined):
            self._note_shapes(translation.infer() if target.is_ours else self._survey_static())
            return True
        return False

    def _build(self) -> None:
        target = self.setup.target
        translate = partial(
            Translation, self.nodes, self.outputs, target, relaxed=self.setup.relaxed
        )
        if not target.is_ours:
            shapes = self._survey_static()
            translation = translate()
        elif guess := self._build_on_hints(translate):
            translation, shapes = guess
        else:
            translation = translate(extended=True, unranked=survey(self.nodes))
            shapes = translation.infer()
        self._check_devices(translation)
        self.translation, self.compilation = translation, None
        self._note_shapes(shapes)

    def _build_on_hints(
        self, translate: "partial[Translation]"
    ) -> tuple[Translation, list[Shape | None]] | None:
        """The quick way: one model with the ranks of the file, which the library then confirms."""
        results = {tensor for node in self.nodes for tensor in node.outputs}
        if any(not tensor.shape and not tensor.is_constant for tensor in results):
            return None  # A file writes an unknown rank as it does rank 0.
        with suppress(Declined, NodesDeclined, NnapiError):
            translation = translate()
            shapes = translation.infer()
            if None not in shapes and not translation.is_pinned:
                return translation, shapes
        return None

    def _survey_static(self) -> list[Shape | None]:
        dynamic = survey(self.nodes)
        if nodes := [node for node in self.nodes if not dynamic.isdisjoint(node.outputs)]:
            reason = "a shape that depends on data needs this package's NNAPI library"
            raise NodesDeclined({nodes[0]: reason})
        return [tensor.shape for tensor in self.outputs]

    def _note_shapes(self, shapes: list[Shape | None]) -> None:
        self.output_shapes = shapes
        for tensor, shape in zip(self.outputs, shapes, strict=True):
            if shape is not None:
                tensor.shape = shape

    def _check_devices(self, translation: Translation) -> None:
        target = self.setup.target
        devices = target.devices or target.library.devices
        if target.runs_everything or not devices:
            return
        supported = translation.supported_nodes(devices)
        if rest := [node for node in self.nodes if node not in supported]:
            names = " or ".join(device.name for device in devices)
            raise NodesDeclined(dict.fromkeys(rest, f"it is not supported by {names}"))

    def _new_compilation(self, translation: Translation) -> Compilation:
        target, options = self.setup.target, self.setup.target.options
        has_cache = options.cache_dir and target.has(FeatureLevelCode.LEVEL_3)
        has_quality_of_service = target.has(FeatureLevelCode.LEVEL_4)
        timeout_ns = options.max_compilation_timeout_duration_ns if has_quality_of_service else 0
        is_placed = self.may_use_gpu or self.setup.choices is not None
        attributes = {_FLUSH_DENORMALS: b""} if target.is_ours else {}
        if is_placed:
            attributes[_PLACEMENT] = self._placement(translation)
        return Compilation(
            translation.model,
            # A placement brings its own devices, and NNAPI takes timeouts only if one is named.
            target.devices[:1] if is_placed and target.devices else target.devices,
            preference=options.execution_preference,
            priority=options.execution_priority if has_quality_of_service else None,
            timeout=timeout_ns / 1e9 or None,
            cache=(options.cache_dir, self._cache_token(translation)) if has_cache else None,
            threads=self.setup.threads,
            attributes=attributes,
        )

    def _placement(self, translation: Translation) -> bytes:
        import json  # Few need it, and it takes a while.

        choices = self.setup.choices
        nodes = translation.nodes_by_operation
        placement = {
            "device": GPU if self.may_use_gpu else CPU,
            "is_whole": len(self.nodes) == self.setup.node_count,
            "operations": [choices.get(node.index, ON_CPU) for node in nodes] if choices else [],
        }
        return json.dumps(placement).encode()

    def _cache_token(self, translation: Translation) -> bytes:
        """The user's token names the file. The rest tells its partitions and shapes apart."""
        nodes = [
            (node.index, node.name, node.params, [_digest(tensor) for tensor in node.inputs])
            for node in self.nodes
        ]
        ends = [operand.type for operand in (*translation.model.inputs, *translation.model.outputs)]
        outputs = [tensor.index for tensor in self.outputs]
        identity = (self.setup.target.options.model_token, self.setup.relaxed, nodes, ends, outputs)
        return hashlib.sha256(repr(identity).encode(errors="surrogateescape")).digest()


def _digest(tensor: Tensor) -> tuple[int, bytes]:
    """Subgraphs of one file may differ in nothing but their weights, so those are sampled."""
    if not tensor.is_constant:
        return tensor.index, b""
    values = tensor.value.ravel()
    return tensor.index, values[:: values.size // 64 + 1].tobytes()
