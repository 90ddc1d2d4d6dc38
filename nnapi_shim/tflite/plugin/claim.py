"""Deciding which nodes of a subgraph to take. A node is taken only once it has been compiled.

Only the planning of a further signature waits for its first use, since many are never used.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import product

from nnapi_shim._cached import cached_property
from nnapi_shim.client import NnapiError
from nnapi_shim.tflite.library.devices import CPU, REFERENCE
from nnapi_shim.tflite.library.private import planned_shapes
from nnapi_shim.tflite.mapping.builtins import find_entry
from nnapi_shim.tflite.mapping.builtins.convolution import check_stored_sizes
from nnapi_shim.tflite.mapping.reasons import NodesDeclined, as_refusal, explain, noting_refusal
from nnapi_shim.tflite.model.graph import Body, Node, Shape, Tensor, called_indices, free_tensors
from nnapi_shim.tflite.model.refusals import Declined, DiffersFromHost
from nnapi_shim.tflite.plugin.host import HostSubgraph, Subset
from nnapi_shim.tflite.plugin.in_place import hazards
from nnapi_shim.tflite.plugin.loops import is_too_light, uncounted_loops
from nnapi_shim.tflite.plugin.partition import Partition, Setup
from nnapi_shim.tflite.plugin.variables import Ownership
from nnapi_shim.tflite.plugin.varying import (
    may_hide_growth,
    may_vary,
    varying_inputs,
    varying_nodes,
)

_STAND_IN_SIZES = (256, 32)  # A network is often too deep for an image of 1x1.
_FEW_NODES = 16  # More of the host's push our code out of the caches between two runs.
_UNCOUNTED = "data decides how many turns a loop takes, so the host runs it and can cancel it"
_Sizes = dict[tuple[Tensor, int], int]  # By tensor and axis.


class Claim:
    """`partitions` in the order in which they run, and `reasons` for all the other nodes.

    A subgraph that `is_absorbed` is the body of nodes that we have taken, and shows no nodes.
    We take it all the same, so that no other delegate compiles it, and since a signature may name
    it. Its partitions are `dormant`: they are built only if the host prepares them.

    `variables` are the resource variables that need storage, as a delegate_claim lists them.
    `has_variable` tells by its number whether one has that already.
    """

    def __init__(
        self, subgraph: HostSubgraph, setup: Setup, has_variable: Callable[[int], bool]
    ) -> None:
        self.is_absorbed = subgraph.is_absorbed
        self.nodes = [] if self.is_absorbed else subgraph.nodes
        self.dormant: list[Partition] = []
        self.partitions: list[Partition] = []
        self.reasons: dict[Node, str] = {}
        self.gpu_failures: list[str] = []  # Why partitions that were to use the GPU do not.
        self.variables = b""
        self.subgraph = subgraph  # Of use only while the host's Prepare call lasts.
        if self.is_absorbed:
            subsets = subgraph.subsets(subgraph.nodes)
            self.dormant = [Partition(*subset, setup, is_dormant=True) for subset in subsets]
            return
        self._setup = setup
        self._built: dict[Subset, Partition] = {}
        self._graph_outputs = {t for subset in subgraph.subsets(self.nodes) for t in subset.outputs}

        self._ownership = Ownership(subgraph, setup.variables, has_variable, _unshareable(setup))
        self._screened: dict[Body, dict[Node, str]] = {}
        self._decline(dict.fromkeys(uncounted_loops(self.nodes), _UNCOUNTED))
        self._decline(self._screen(self.nodes))
        # Each node that a step declines changes the partitions, so the steps start over.
        self._varying: dict[Node, str] | None = None
        steps = (
            self._leave_variables,
            self._leave_shared_constants,
            self._build,
            self._leave_varying_shapes,
            self._leave_light_partitions,
            self._limit_partitions,
            self._keep_updates_in_order,
            self._compile,
            self._leave_numpy,
        )
        position = 0
        while position < len(steps):
            declined = len(self.reasons)
            steps[position]()
            position = position + 1 if len(self.reasons) == declined else 0
        self.variables = self._ownership.initial_values(self.taken)

    @property
    def taken(self) -> list[Node]:
        return [node for node in self.subgraph.nodes if node not in self.reasons]

    @property
    def absorbed(self) -> set[int]:
        """The subgraphs that only nodes which we have taken call."""
        taken = {index for node in self.taken for index in called_indices(node.params)}
        return taken - {index for node in self.reasons for index in called_indices(node.params)}

    def _decline(self, reasons: dict[Node, str]) -> None:
        self.reasons |= {n: r for n, r in reasons.items() if n not in self._ownership.required}

    def _screen(self, nodes: Sequence[Node]) -> dict[Node, str]:
        """The reasons that need no library."""
        reasons: dict[Node, str] = {}
        users = Counter(t for node in nodes for t in set(node.inputs) if t.is_variable)
        for node in nodes:
            with noting_refusal(node, reasons):
                find_entry(node)
                check_stored_sizes(node)
                self._screen_call(node)
                for tensor in node.inputs:
                    # The host does not know that such nodes depend on each other.
                    if users[tensor] > 1:
                        raise DiffersFromHost(
                            f"it shares variable tensor {tensor.index} with another node"
                        )
        return reasons

    def _screen_call(self, node: Node) -> None:
        if any(map(self._setup.is_scheduled, node.callees)):
            raise Declined("the schedule places the nodes of its body")
        for body in node.bodies:
            if body not in self._screened:
                self._screened[body] = self._screen(body.nodes)
            if self._screened[body]:
                raise NodesDeclined(self._screened[body]).for_caller()

    def _leave_variables(self) -> None:
        self._decline(self._ownership.reasons(self.taken, self.reasons))

    def _leave_varying_shapes(self) -> None:
        """The survey costs as much as building, so it is made only if something hints at a need."""
        if self._varying is not None or not (self.partitions and self._minds_speed):
            return
        self._varying = {}
        results = ((part, y) for part in self.partitions for n in part.nodes for y in n.outputs)
        if (
            any(part.translation and part.shape_of(y) is None for part, y in results)
            or any(map(may_vary, self.reasons))
            or any(map(may_hide_growth, self.taken))
            or self._ownership.changing
            or varying_inputs(self.subgraph)
        ):
            found = self._varying = varying_nodes(self.subgraph, self._ownership.changing)
            self._decline({node: found[node] for node in self.taken if node in found})

    def _leave_light_partitions(self) -> None:
        """Entering them adds up in a loop, and costs more after much work of the host's."""
        if not (self.partitions and self._minds_speed):
            return
        in_loop = self.subgraph.model.is_reached_through(self.subgraph.index or 0, ["WHILE"])
        is_busy = len(self.reasons) > _FEW_NODES or _UNCOUNTED in self.reasons.values()
        # A vendor's device may have few ops, and is listed in order to run them.
        if in_loop or (is_busy and self._setup.target.has_only_our_devices):
            where = "in the host's loop" if in_loop else "beside so much that the host keeps"
            reason = f"{where}, a partition this small costs more than it saves"
            for partition in self.partitions:
                if is_too_light(partition.nodes, buffers_move=in_loop and bool(self._varying)):
                    self._decline(dict.fromkeys(partition.nodes, reason))

    def _leave_numpy(self) -> None:
        """A node that only the reference has would put its whole partition in Python's hands."""
        target = self._setup.target
        for partition in self.partitions if target.runs_everything and self._minds_speed else ():
            translation, compilation = partition.translation, partition.compilation
            if (
                translation
                and compilation
                and target.has_only_our_devices
                and planned_shapes(compilation, translation.input_shapes) is None
            ):
                slow = set(partition.nodes) - translation.supported_nodes(
                    [target.library.device(CPU)]
                )
                self._decline(dict.fromkeys(slow, f"only {REFERENCE} has it, which is slower"))

    @cached_property
    def _may_wait(self) -> bool:
        """A compiled file is to serve every signature, and so gets their plans at once."""
        target, index = self._setup.target, self.subgraph.index
        is_signature = bool(index) and not self.subgraph.model.calls_to.get(index or 0)
        is_plain = target.can_replay and target.runs_everything and not target.cache_dir
        return is_signature and is_plain

    @property
    def _minds_speed(self) -> bool:
        return self._setup.target.device_name != REFERENCE

    def _leave_shared_constants(self) -> None:
        """The host unpacks a constant once, where we would hand it over at every run."""
        needed = {tensor for node in self.reasons for tensor in node.inputs}
        for node in self.taken:
            if node.is_folded and node.outputs[0] in needed:
                self.reasons[node] = "it unpacks a constant for a node that the host keeps"

    def _build(self) -> None:
        self.partitions = []
        for nodes, outputs in self.subgraph.subsets(self.taken):
            needed = tuple(t for t in outputs if not t.is_constant or t in self._graph_outputs)
            subset = Subset(nodes, needed)
            with self._declining(nodes):
                if subset not in self._built:
                    self._built[subset] = self._build_partition(subset)
                self.partitions.append(self._built[subset])

    def _build_partition(self, subset: Subset) -> Partition:
        """The file has 1 for an open size. If the nodes refuse that, others stand in for it.

        A claim cannot be given back, so it needs proof that the nodes run at some size.
        """
        inputs = {tensor: tensor.shape for tensor in free_tensors(subset.nodes)}
        refusals: list[dict[Node, str]] = []

        def build(shapes: dict[Tensor, Shape]) -> Partition | None:
            _set_shapes(shapes)
            try:
                return Partition(*subset, self._setup)
            except NodesDeclined as declined:
                refusals.append(declined.reasons)
                return None

        if partition := build(inputs):
            return partition
        implied = _implied_sizes(subset.nodes, refusals[0])
        tried = [inputs]
        for given, size in product(({}, implied), (1, *_STAND_IN_SIZES)):
            shapes = {t: _with_stand_in(t, shape, size, given) for t, shape in inputs.items()}
            if shapes not in tried and (partition := build(shapes)):
                return partition
            tried.append(shapes)
        _set_shapes(inputs)
        raise NodesDeclined(min(refusals, key=len))

    def _limit_partitions(self) -> None:
        limit = self._setup.target.options.max_number_delegated_partitions
        if limit <= 0:
            return
        by_size = sorted(self.partitions, key=lambda p: -sum(not n.is_folded for n in p.nodes))
        reason = f"max_number_delegated_partitions is {limit}, and its partition is a smaller one"
        self.reasons |= {node: reason for partition in by_size[limit:] for node in partition.nodes}

    def _keep_updates_in_order(self) -> None:
        reason = "taking it could let an input be updated in place before its old value is read"
        nodes = hazards(self.nodes, self.partitions, self._graph_outputs)
        self._decline(dict.fromkeys(nodes, reason))

    def _compile(self) -> None:
        for partition in self.partitions:
            with self._declining(partition.nodes):
                self._compile_somewhere(partition)

    def _compile_somewhere(self, partition: Partition) -> None:
        try:
            partition.compile(plans=not self._may_wait or partition.may_use_gpu)
        except (Declined, NnapiError) as error:
            if not partition.may_use_gpu:
                raise
            partition.leave_gpu()
            partition.compile()
            self.gpu_failures.append(explain(error))

    @contextmanager
    def _declining(self, nodes: tuple[Node, ...]) -> Iterator[None]:
        """Turns a failure of these nodes into reasons, for as few of them as can be blamed."""
        try:
            yield
        except Exception as error:
            if isinstance(error, NodesDeclined):
                reasons = error.reasons
            else:
                reason = as_refusal(error)
                reasons = self._find_culprits(nodes) or dict.fromkeys(nodes, reason)
            if reasons.keys() <= self._ownership.required:
                raise
            self._decline(reasons)

    def _find_culprits(self, nodes: tuple[Node, ...]) -> dict[Node, str]:
        """For a compilation that fails though each node has passed: NNAPI does not say where."""
        reasons: dict[Node, str] = {}
        for node in nodes:
            if not node.is_folded:
                with noting_refusal(node, reasons):
                    Partition((node,), node.outputs, self._setup).compile()
        return reasons


def _unshareable(setup: Setup) -> str:
    """Why we could not promise to take a variable's nodes in every subgraph."""
    if not setup.target.has_only_our_devices:
        return "a resource variable needs this package's NNAPI library and devices"
    if setup.target.options.max_number_delegated_partitions > 0:
        return "max_number_delegated_partitions could leave some nodes of its variable to the host"
    return ""


def _set_shapes(shapes: dict[Tensor, Shape]) -> None:
    for tensor, shape in shapes.items():
        tensor.shape = shape


def _unknown_axes(tensor: Tensor) -> Sequence[int]:
    """Beside other open axes the first is taken for the batch, and stays 1."""
    return [axis for axis in tensor.open_axes if axis] or tensor.open_axes


def _with_stand_in(tensor: Tensor, shape: Shape, size: int, given: _Sizes) -> Shape:
    axes = _unknown_axes(tensor)
    return tuple(
        given.get((tensor, axis), size) if axis in axes and n == 1 else n
        for axis, n in enumerate(shape)
    )


def _implied_sizes(nodes: Sequence[Node], refused: Collection[Node]) -> _Sizes:
    """Guesses open sizes from the other inputs of the refused nodes, such as a layer's weights.

    A guess is handed back to the inputs of the nodes before. The library then judges it.
    """
    sizes: _Sizes = {}
    for node in reversed(nodes):
        for tensor in node.inputs:
            peers = [t for t in node.inputs if node in refused and t.rank in (1, tensor.rank)]
            for axis in _unknown_axes(tensor):
                guesses = [sizes.get((output, axis), 1) for output in node.outputs]
                guesses += [peer.shape[axis] for peer in peers if axis < peer.rank]
                if size := next((guess for guess in guesses if guess > 1), None):
                    sizes[tensor, axis] = size
    return sizes
