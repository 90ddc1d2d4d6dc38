"""Which resource variables we take. The host cannot see our value, nor we the host's.

So every node that holds a variable's handle must be ours, in every subgraph. The first subgraph
that mentions it decides, having checked that the others need no more than to read and assign it.
Its storage (delegate/variables.h) then binds all later claims, those after a resize included.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from nnapi_shim._ffi import ffi
from nnapi_shim.tflite.model.graph import Body, Node, Tensor, VariableName, called_indices
from nnapi_shim.tflite.model.variables import Access, accesses
from nnapi_shim.tflite.plugin.host import HostModel, HostSubgraph

_CHANGES_SHAPE = "its variable may change its shape"


@dataclass
class _Variable:
    """What the whole model does with one."""

    accesses: list[Access] = field(default_factory=list)
    obstacle: str = ""  # Why the host must have it.
    initial: Tensor | None = None  # A constant, if it has that value before any node touches it.
    mentioned_in: set[int] = field(default_factory=set)  # Subgraphs.
    passed_in: set[int] = field(default_factory=set)  # Those that pass its handle to another.
    handles: list[tuple[int, int]] = field(default_factory=list)  # A subgraph and a tensor.


_found: WeakKeyDictionary[HostModel, dict[VariableName, _Variable]] = WeakKeyDictionary()


def stored_tensors(subgraph: HostSubgraph) -> dict[VariableName, Tensor]:
    """For each variable, a tensor with the type and shape of its storage, and its number."""
    if not any(map(_names, subgraph.nodes)) or not subgraph.model.subgraph_count:
        return {}
    return {
        name: replace(read, load=None, index=number, is_variable=True, variable=name)
        for number, (name, variable) in enumerate(_variables(subgraph.model).items())
        if (read := _first_read(variable))
    }


class Ownership:
    """The variables of one claim. `exists` tells whether we have storage of a number already."""

    def __init__(
        self,
        subgraph: HostSubgraph,
        stored: dict[VariableName, Tensor],
        exists: Callable[[int], bool],
        obstacle: str,
    ) -> None:
        self._stored = stored
        self._variables = _variables(subgraph.model) if stored else {}
        self._names = {node: names for node in subgraph.nodes if (names := _names(node))}
        held = {name for name, tensor in stored.items() if exists(tensor.index)}
        self._lost: dict[object, str] = {
            name: reason
            for name in {name for names in self._names.values() for name in names} - held
            if (reason := obstacle or self._obstacle(name, subgraph))
        }
        self._once = {node for node in self._names if self._replaces_call(node)}
        self._binding = {node: names for node in self._names if (names := _held_names(node))}
        self._binding |= {node: self._names[node] for node in self._once}
        # These cannot be left to the host any more.
        self.required = {node for node, names in self._binding.items() if names <= held}

    @property
    def changing(self) -> set[Tensor]:
        """What is read from variables that change their shapes, where the file lets it follow."""
        return {
            value
            for node, names in self._names.items()
            if node.name == "READ_VARIABLE" and _CHANGES_SHAPE in map(self._lost.get, names)
            for value in node.outputs
            if value.has_open_size or not value.rank
        }

    def reasons(self, nodes: Iterable[Node], declined: Collection[Node]) -> dict[Node, str]:
        """For those of the nodes that must stay with the host, given that others do."""
        for node, names in self._binding.items():
            for name in names if node in declined else ():
                self._lost.setdefault(name, f"the host keeps node {node.index} of its variable")
        found = {}
        for node in nodes:
            if node.name == "CALL_ONCE" and node not in self._once:
                found[node] = "its subgraph does more than give our variables their first values"
            elif lost := [name for name in self._names.get(node, ()) if name in self._lost]:
                found[node] = min(self._lost[name] for name in lost)
        return found

    def initial_values(self, taken: Iterable[Node]) -> bytes:
        """For each variable of these nodes, a delegate_variable and its value."""
        names = {name for node in taken for name in self._names.get(node, ())}
        parts: list[bytes] = []
        for name, tensor in self._stored.items():
            if name in names:
                initial = self._variables[name].initial
                size = math.prod(tensor.shape) * tensor.dtype.itemsize
                value = initial.value.tobytes()[:size].rstrip(b"\0") if initial else b""
                head = ffi.new("delegate_variable*", (tensor.index, size, len(value)))
                parts += bytes(ffi.buffer(head)), value
        return b"".join(parts)

    def _obstacle(self, name: VariableName | Tensor, subgraph: HostSubgraph) -> str:
        if isinstance(name, Tensor):
            return "its handle comes from the host"
        if name not in self._stored:
            return "nothing that we can see reads its variable"
        variable, model, here = self._variables[name], subgraph.model, subgraph.index or 0
        others = variable.mentioned_in - {here}
        if (
            subgraph.delegates
            or any(index < here or model.subgraph(index).delegates for index in others)
            or any(model.has_data(*handle) for handle in variable.handles)
        ):
            return variable.obstacle or "the host has its variable already"
        if passing := variable.passed_in - {here}:
            return f"subgraph {min(passing)} passes its variable to another"
        return variable.obstacle

    def _replaces_call(self, node: Node) -> bool:
        """Whether it is a CALL_ONCE for which the first values of our storage stand."""
        return node.name == "CALL_ONCE" and all(
            name not in self._lost
            and not isinstance(name, Tensor)
            and self._variables[name].initial
            for name in self._names[node]
        )


def _held_names(node: Node) -> set[VariableName | Tensor]:
    """Of the handles among its operands. One of unknown origin stands for itself."""
    return {t.variable or t for t in (*node.inputs, *node.outputs) if t.is_handle}


def _names(node: Node) -> set[VariableName | Tensor]:
    """With those that it touches in its bodies."""
    return _held_names(node) | {access.variable for access in accesses(node)}


def _first_read(variable: _Variable) -> Tensor | None:
    return next((access.value for access in variable.accesses if not access.assigns), None)


def _variables(model: HostModel) -> dict[VariableName, _Variable]:
    if model not in _found:
        _found[model] = _survey([model.subgraph(i) for i in range(model.subgraph_count)])
    return _found[model]


def _survey(subgraphs: Sequence[HostSubgraph]) -> dict[VariableName, _Variable]:
    found: defaultdict[object, _Variable] = defaultdict(_Variable)
    nodes = [(index, node) for index, each in enumerate(subgraphs) for node in each.nodes]
    for index, node in nodes:
        for name in _held_names(node):
            _note_holder(found[name], index, node)
        for access in accesses(node):
            found[access.variable].accesses.append(access)
            if node.name == "CALL_ONCE":
                found[access.variable].mentioned_in.add(index)
    variables = {name: found[name] for name in sorted(n for n in found if isinstance(n, tuple))}

    calls = [node for _, node in nodes if node.name == "CALL_ONCE"]
    started = {access.variable for node in calls for access in accesses(node) if access.assigns}
    is_obscure = any(each.excess for each in subgraphs) or any(
        node.callees and t.is_handle and not t.variable for _, node in nodes for t in node.outputs
    )
    for name, variable in variables.items():
        if is_obscure:
            variable.obstacle = "we cannot tell all that touches its variable"
        elif name not in started:
            variable.obstacle = "no CALL_ONCE gives its variable a first value"
        variable.obstacle = _misfit(variable) or variable.obstacle

    called = {index for _, node in nodes for index in called_indices(node.params)}
    roots = [each.nodes for index, each in enumerate(subgraphs) if index not in called]
    bodies = {index: body for n in calls for index in called_indices(n.params) for body in n.bodies}
    if len(bodies) == 1:  # Converters write no more, and two could undo each other's work.
        [body] = bodies.values()
        values = _constant_values(body)
        if all(_starts_with_call(root, values.keys()) for root in roots):
            for name in variables.keys() & values.keys():
                variables[name].initial = values[name]
    return variables


def _note_holder(variable: _Variable, index: int, node: Node) -> None:
    variable.mentioned_in.add(index)
    if node.defect or node.custom_options is not None:
        variable.obstacle = f"we cannot take node {node.index} of subgraph {index}"
    elif node.name == "VAR_HANDLE":
        variable.handles += [(index, handle.index) for handle in node.outputs]
    elif node.name in ("IF", "WHILE"):
        variable.passed_in.add(index)
    elif node.bodies or not accesses(node):
        variable.obstacle = f"we cannot take node {node.index} of subgraph {index}"


def _misfit(variable: _Variable) -> str:
    """Why its values do not fit one buffer."""
    read, values = _first_read(variable), [access.value for access in variable.accesses]
    if any(t.defect or t.is_handle or t.packed_bits or len(t.scales) > 1 for t in values):
        return "its variable has a type that we do not hold"
    if read and any(t.dtype != read.dtype for t in values):
        return "its variable changes its type"
    is_open = any(each.value.has_open_size for each in variable.accesses if not each.assigns)
    if is_open or (read and any(t.shape != read.shape or 0 in t.shape for t in values)):
        return _CHANGES_SHAPE
    return ""


def _constant_values(body: Body) -> dict[object, Tensor]:
    """By variable. Empty unless the body does nothing but assign these."""
    nodes = [node for node in body.nodes if not (node.is_folded or node.name == "VAR_HANDLE")]
    found = [a for node in nodes if node.name == "ASSIGN_VARIABLE" for a in accesses(node)]
    is_plain = len(found) == len(nodes) and all(access.value.is_constant for access in found)
    return {access.variable: access.value for access in found} if is_plain else {}


def _starts_with_call(nodes: Sequence[Node], names: Collection[object]) -> bool:
    """Whether none of these variables is touched before a CALL_ONCE."""
    touching = (node for node in nodes if any(a.variable in names for a in accesses(node)))
    return (first := next(touching, None)) is None or first.name == "CALL_ONCE"
