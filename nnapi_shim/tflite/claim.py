"""Deciding which nodes of a subgraph to take. A node is taken only once it has been compiled."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from nnapi_shim._interruptions import pass_on_interruption
from nnapi_shim.client import NnapiError
from nnapi_shim.tflite.builtins import find_entry
from nnapi_shim.tflite.graph import Declined, Node, Shape, free_tensors
from nnapi_shim.tflite.host import HostSubgraph, Subset
from nnapi_shim.tflite.partition import Partition, Setup
from nnapi_shim.tflite.translation import NodesDeclined, explain, noting_refusal

_STAND_IN_SIZES = (256, 32)


class Claim:
    """`partitions` in the order in which they run, and `reasons` for all the other nodes."""

    def __init__(self, subgraph: HostSubgraph, setup: Setup) -> None:
        self.nodes = subgraph.nodes
        self.partitions: list[Partition] = []
        self.reasons: dict[Node, str] = {}
        self.gpu_failures: list[str] = []  # Why partitions that were to use the GPU do not.
        self.subgraph = subgraph  # Of use only while the host's Prepare call lasts.
        self._setup = setup
        self._built: dict[Subset, Partition] = {}
        self._graph_outputs = {t for subset in subgraph.subsets(self.nodes) for t in subset.outputs}

        self._screen()
        # Each node that a step declines changes the partitions, so the steps start over.
        steps = (self._leave_shared_constants, self._build, self._limit_partitions, self._compile)
        position = 0
        while position < len(steps):
            declined = len(self.reasons)
            steps[position]()
            position = position + 1 if len(self.reasons) == declined else 0

    @property
    def taken(self) -> list[Node]:
        return [node for node in self.nodes if node not in self.reasons]

    def _screen(self) -> None:
        users = Counter(t for node in self.nodes for t in set(node.inputs) if t.is_variable)
        for node in self.nodes:
            with noting_refusal(node, self.reasons):
                find_entry(node)
                for tensor in node.inputs:
                    # The host does not know that such nodes depend on each other.
                    if users[tensor] > 1:
                        raise Declined(
                            f"it shares variable tensor {tensor.index} with another node"
                        )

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
        """A network is often too deep for the 1x1 image that a file has where sizes are open."""
        inputs = {tensor: tensor.shape for tensor in free_tensors(subset.nodes)}
        is_open = any(tensor.open_axes for tensor in inputs)
        refusals = []
        for size in (1, *_STAND_IN_SIZES) if is_open else (1,):
            for tensor, shape in inputs.items():
                tensor.shape = _with_stand_in(shape, tensor.open_axes, size)
            try:
                return Partition(*subset, self._setup)
            except NodesDeclined as declined:
                refusals.append(declined.reasons)
        for tensor, shape in inputs.items():
            tensor.shape = shape
        raise NodesDeclined(min(refusals, key=len))

    def _limit_partitions(self) -> None:
        limit = self._setup.target.options.max_number_delegated_partitions
        if limit <= 0:
            return
        by_size = sorted(self.partitions, key=lambda p: -sum(not n.is_folded for n in p.nodes))
        reason = f"max_number_delegated_partitions is {limit}, and its partition is a smaller one"
        self.reasons |= {node: reason for partition in by_size[limit:] for node in partition.nodes}

    def _compile(self) -> None:
        for partition in self.partitions:
            with self._declining(partition.nodes):
                self._compile_somewhere(partition)

    def _compile_somewhere(self, partition: Partition) -> None:
        try:
            partition.compile()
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
        except NodesDeclined as declined:
            self.reasons |= declined.reasons
        except Exception as error:
            pass_on_interruption(error)
            self.reasons |= self._find_culprits(nodes) or dict.fromkeys(nodes, explain(error))

    def _find_culprits(self, nodes: tuple[Node, ...]) -> dict[Node, str]:
        reasons: dict[Node, str] = {}
        for node in nodes:
            if not node.is_folded:
                with noting_refusal(node, reasons):
                    Partition((node,), node.outputs, self._setup).compile()
        return reasons


def _with_stand_in(shape: Shape, open_axes: tuple[int, ...], size: int) -> Shape:
    """Beside other open axes the first is taken for the batch, and stays 1."""
    axes = [axis for axis in open_axes if axis] or open_axes
    return tuple(size if axis in axes and n == 1 else n for axis, n in enumerate(shape))
