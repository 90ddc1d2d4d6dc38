"""A run of nodes that the host sees as one: its model, its compilation and its shapes."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from nnapi_shim._record import Record
from nnapi_shim.client import Compilation, FeatureLevelCode
from nnapi_shim.tflite.library.devices import CPU, GPU, ON_CPU, Choice
from nnapi_shim.tflite.library.private import plan_ahead
from nnapi_shim.tflite.library.target import Target, own_target
from nnapi_shim.tflite.mapping.reasons import NodesDeclined
from nnapi_shim.tflite.mapping.translation import Translation
from nnapi_shim.tflite.model.constants import stored_values
from nnapi_shim.tflite.model.graph import Node, Shape, Subgraph, Tensor, VariableName, free_tensors
from nnapi_shim.tflite.model.variables import accesses


class Setup(Record):
    """What the delegate's options and the interpreter's settings come to."""

    target: Target
    threads: int | None
    relaxed: bool
    node_count: int  # Of the subgraph.
    choices: Mapping[int, Choice] | None  # A schedule's, by node index.
    is_scheduled: Callable[[Subgraph], bool]  # Whether a schedule has choices for its nodes.
    variables: dict[VariableName, Tensor]  # Each has its number as its index.


class Partition:
    """Built for the shapes that its inputs have now. Raises if some node cannot be taken.

    A dormant one is built only by `resize`.
    """

    def __init__(
        self,
        nodes: tuple[Node, ...],
        outputs: Sequence[Tensor],
        setup: Setup,
        *,
        is_dormant: bool = False,
    ) -> None:
        self.nodes = nodes
        self.outputs = [tensor for tensor in outputs if not tensor.is_handle]
        self.setup = setup
        self.translation: Translation | None = None  # None if the nodes have no effect.
        self.compilation: Compilation | None = None
        self._own: Translation | None = None  # Our library's, which knows the shapes.
        self._shapes: dict[Tensor, Shape] = {}  # Of the inputs, as last translated for.
        self.inputs = free_tensors(nodes)
        self._has_effect = (
            bool(self.outputs)
            or any(tensor.is_variable for tensor in self.inputs)
            or any(a.assigns for node in nodes if node.name != "CALL_ONCE" for a in accesses(node))
        )
        if self._has_effect and not is_dormant:
            self._build()

    @property
    def may_use_gpu(self) -> bool:
        target, choices = self.setup.target, self.setup.choices
        if choices is None:
            return target.is_ours and target.device_name == GPU
        return any(choices.get(node.index, ON_CPU).device == GPU for node in self.nodes)

    def is_compiled_for(self, shapes: dict[Tensor, Shape]) -> bool:
        return self.compilation is not None and shapes == self._shapes

    def leave_gpu(self) -> None:
        self.setup, self.compilation = replace(self.setup, choices={}), None

    def compile(self, *, plans: bool = True) -> None:
        """Does nothing that has been done."""
        if self.translation is None:
            return
        if self.compilation is None:
            self.compilation = self._new_compilation(self.translation)
        if self.setup.target.is_ours and plans:
            plan_ahead(self.compilation, self.translation.input_shapes)
        self._shapes = {tensor: tensor.shape for tensor in self.inputs}

    def resize(self, shapes: dict[Tensor, Shape]) -> None:
        """Adapts to these input shapes, for `compile`. It keeps the compilation if that can be."""
        for tensor, shape in shapes.items():
            tensor.shape = shape
        if not self._has_effect or (self._own and shapes == self._shapes):
            return
        before, self._shapes = self._shapes, {}  # A failure must not pass for done.
        if not (
            before and self._own and self.setup.target.leaves_sizes_open and self._own.resize()
        ):
            self._build()
        self._shapes = dict(shapes)

    def shape_of(self, tensor: Tensor) -> Shape | None:
        """Of any tensor of its nodes. None if it depends on data."""
        return self._own.shape_of(tensor) if self._own else None

    def _build(self) -> None:
        target, relaxed, variables = self.setup.target, self.setup.relaxed, self.setup.variables
        translate = partial(
            Translation, self.nodes, self.outputs, relaxed=relaxed, variables=variables
        )
        translation = own = translate(target if target.is_ours else own_target())
        if not target.is_ours:
            for node in self.nodes:
                if None in map(own.shape_of, node.outputs):
                    reason = "a shape that depends on data needs this package's NNAPI library"
                    raise NodesDeclined({node: reason})
            translation = translate(target)
        self._check_devices(translation)
        self.translation, self._own, self.compilation = translation, own, None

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
        is_stored_by_c = target.can_replay and not self.may_use_gpu
        has_cache = target.cache_dir and target.has(FeatureLevelCode.LEVEL_3) and not is_stored_by_c
        has_quality_of_service = target.has(FeatureLevelCode.LEVEL_4)
        timeout_ns = options.max_compilation_timeout_duration_ns if has_quality_of_service else 0
        is_placed = self.may_use_gpu or self.setup.choices is not None
        placement = self._placement(translation) if is_placed else None
        return Compilation(
            translation.model,
            # A placement brings its own devices, and NNAPI takes timeouts only if one is named.
            target.devices[:1] if is_placed and target.devices else target.devices,
            preference=options.execution_preference,
            priority=options.execution_priority if has_quality_of_service else None,
            timeout=timeout_ns / 1e9 or None,
            cache=(target.cache_dir, self._cache_token(translation)) if has_cache else None,
            threads=self.setup.threads,
            attributes=target.compilation_attributes(placement),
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
    values = stored_values(tensor).ravel()
    return tensor.index, values[:: values.size // 64 + 1].tobytes()
