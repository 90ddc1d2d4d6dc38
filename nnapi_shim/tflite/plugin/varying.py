"""The nodes whose shapes data decides: masks, a run-time k, growing loops, and what follows them.

Each new shape costs us a plan, and the host's kernels nothing, so such nodes stay with the host.
The library tells where such a shape arises. Only the file can tell where sizes are fixed again.
"""

from collections.abc import Collection, Mapping, Sequence
from weakref import WeakKeyDictionary

from nnapi_shim._printable import printable
from nnapi_shim.tflite.library.target import own_target
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.mapping.reasons import noting_refusal
from nnapi_shim.tflite.mapping.translation import Bodies, steps
from nnapi_shim.tflite.model.graph import (
    Body,
    Model,
    Node,
    Subgraph,
    Tensor,
    called_indices,
    free_tensors,
)
from nnapi_shim.tflite.model.variables import arguments_of

_SIZED_BY_DATA = ("EMBEDDING_LOOKUP_SPARSE", "SEGMENT_SUM", "SKIP_GRAM", "UNIQUE", "WHERE")
_GIVE_SCALARS = ("MEAN", "RANK", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "SUM")
_MAX_CALLERS = 16  # So many are followed outwards.

# By callee, the indices of its inputs whose shapes vary. One that is missing has fixed shapes
# throughout, whatever its arguments look like from the inside.
_Entries = dict[int, set[int]]
_entries: WeakKeyDictionary[Model, dict[int, _Entries]] = WeakKeyDictionary()  # By caller.


def may_vary(node: Node) -> bool:
    """Whether a node that the host keeps could be where a varying shape arises."""
    return (bool(node.callees) and node.name != "CALL_ONCE") or _opens_a_size(node)


def may_hide_growth(node: Node) -> bool:
    return node.name in ("IF", "WHILE") and any(x.open_axes for x in node.inputs)


def varying_nodes(subgraph: Subgraph, changing: Collection[Tensor]) -> dict[Node, str]:
    """Each with its reason. `changing` are further tensors whose shapes vary."""
    inputs = varying_inputs(subgraph)
    if inputs is None:
        return {}
    causes = dict.fromkeys(changing, "a variable") | dict.fromkeys(inputs, "the subgraph's caller")
    # A placeholder of 1 can hide that branches differ in shape, or that a loop's values grow.
    has_calls = any(map(may_hide_growth, subgraph.nodes))
    before = {x: x.shape for x in free_tensors(subgraph.nodes) if has_calls}
    for x, shape in before.items():
        x.shape = tuple(2 if n == 1 and i in x.open_axes else n for i, n in enumerate(shape))
    stretched = _Survey(subgraph.nodes, causes, {}).reasons if before else {}
    for x, shape in before.items():
        x.shape = shape
    return stretched | _Survey(subgraph.nodes, causes, {}).reasons


def varying_inputs(subgraph: Subgraph, depth: int = 0) -> list[Tensor] | None:
    """None if its callers find that no shape in it varies."""
    index = subgraph.index
    callers = {caller for caller, _ in subgraph.model.calls_to.get(index or 0, ())}
    if not (index and callers) or depth == _MAX_CALLERS:
        return []
    entries = [_entries_of(subgraph.model, caller, depth + 1) for caller in callers]
    if not (found := [each[index] for each in entries if index in each]):
        return None
    indices = set().union(*found)
    return [x for node in subgraph.nodes for x in node.inputs if x.index in indices]


def _entries_of(model: Model, caller: int, depth: int) -> _Entries:
    known = _entries.setdefault(model, {})
    if caller not in known:
        known[caller] = {}  # It may call itself.
        subgraph = model.subgraph(caller)
        if (inputs := varying_inputs(subgraph, depth)) is not None:
            known[caller] = _Survey(subgraph.nodes, dict.fromkeys(inputs, ""), {}).entries
    return known[caller]


def _opens_a_size(node: Node) -> bool:
    is_open = any(y.has_open_size for y in node.outputs)
    return node.name in _SIZED_BY_DATA or (
        is_open and not any(x.has_open_size for x in node.inputs)
    )


class _Survey:
    """Maps the nodes for their shapes alone, and goes on past any that fails.

    `causes` names, for each tensor whose shape varies, where that began.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        causes: Mapping[Tensor, str],
        turns: dict[tuple[Body, frozenset[int]], "_Survey"],
    ) -> None:
        self.causes = dict(causes)
        self.reasons: dict[Node, str] = {}
        self.entries: _Entries = {}
        self._turns = turns
        self._builder = builder = Builder(own_target(), Bodies(own_target()).callee, is_body=True)
        before = {y: y.shape for node in nodes for y in node.outputs}
        for tensor in causes:
            builder.forget_shape(tensor)
        for node, emit in steps(builder, nodes, ()):
            cause = next((self.causes[x] for x in node.inputs if x in self.causes), None)
            refusals: dict[Node, str] = {}
            if cause is None:
                with noting_refusal(node, refusals):
                    emit()
            is_fixed = all(map(builder.knows_shape, node.outputs))
            if cause is not None or refusals or not is_fixed:
                self._leave(node, cause, is_mapped=not refusals)
        self.shapes = {y: y.shape for y in before}
        for tensor, shape in before.items():
            tensor.shape = shape

    def _leave(self, node: Node, cause: str | None, is_mapped: bool) -> None:
        if cause is not None:
            self.reasons[node] = f"the shape of an input depends on data, through {cause}"
        elif is_mapped:
            self.reasons[node] = "data decides the shape of a result, or a setting"
        if node.callees:
            varying = self._follow_call(node)
        elif cause is not None:
            varying = [y for y in node.outputs if not self._is_fixed_again(node, y)]
        else:
            varying = node.outputs if is_mapped or _opens_a_size(node) else []
        self._builder.abandon(node.outputs)
        for tensor in varying:
            self.causes.setdefault(tensor, cause or f"node {node.index} ({printable(node.name)})")
        for tensor in self.causes.keys() & node.outputs:
            self._builder.forget_shape(tensor)

    def _is_fixed_again(self, node: Node, result: Tensor) -> bool:
        """The file is believed if it knew of the open size. Rank 0 there may mean any rank."""
        is_told = all(x.has_open_size for x in node.inputs if x in self.causes)
        has_rank = result.rank > 0 or node.name in _GIVE_SCALARS
        return is_told and has_rank and not result.has_open_size

    def _follow_call(self, node: Node) -> list[Tensor]:
        """The results whose shapes vary. Notes the same of the callees' inputs."""
        arguments = arguments_of(node)
        given = frozenset(i for i, x in enumerate(arguments) if x in self.causes)
        if node.name == "WHILE" and node.bodies:
            while more := self._changed(node.bodies[1], arguments, given, is_loop=True) - given:
                given |= more
            results = set(given)
        else:
            results = {i for body in node.bodies for i in self._changed(body, arguments, given)}
        for index in called_indices(node.params):
            self.entries.setdefault(index, set())
        for index, body in zip(called_indices(node.params), node.bodies, strict=False):
            self.entries[index] |= {x.index for i in given if (x := body.inputs[i])}
        if not node.bodies:
            return [y for y in node.outputs if y.has_open_size]
        return [y for position, y in enumerate(node.outputs) if position in results]

    def _changed(
        self,
        body: Body,
        arguments: Sequence[Tensor | None],
        given: frozenset[int],
        is_loop: bool = False,
    ) -> set[int]:
        """The positions of its results that vary, or that differ from a loop's arguments."""
        if (body, given) not in self._turns:
            for inner, outer in zip(body.inputs, arguments, strict=True):
                if inner and outer:
                    inner.shape = outer.shape
            causes = {x: "" for position in given if (x := body.inputs[position])}
            self._turns[body, given] = _Survey(body.nodes, causes, self._turns)
        survey = self._turns[body, given]
        changed = {i for i, y in enumerate(body.outputs) if y in survey.causes}
        for i, (x, y) in enumerate(zip(body.inputs, body.outputs, strict=False) if is_loop else ()):
            if x and survey.shapes.get(y, y.shape) != x.shape:
                changed.add(i)
        return changed
