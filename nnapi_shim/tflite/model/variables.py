"""Resource variables: which nodes touch which, and how they start."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from nnapi_shim._record import NamedTuple
from nnapi_shim.tflite.model.graph import Body, Node, Tensor, VariableName


class Access(NamedTuple):
    variable: VariableName | Tensor  # Or the handle, if nothing tells what that names.
    value: Tensor  # What is read or assigned.
    assigns: bool


_body_accesses: WeakKeyDictionary[Body, list[Access]] = WeakKeyDictionary()


def named_by(handle: Tensor) -> VariableName | Tensor:
    return handle.variable or handle


def arguments_of(node: Node) -> Sequence[Tensor | None]:
    """What a node passes to each of its bodies."""
    return node.operands[1:] if node.name == "IF" else node.operands


def accesses(node: Node) -> list[Access]:
    """Of the node and of all that it calls."""
    if node.custom_options is not None:
        return []
    if node.name == "READ_VARIABLE" and (len(node.inputs), len(node.outputs)) == (1, 1):
        return [Access(named_by(node.inputs[0]), node.outputs[0], assigns=False)]
    if node.name == "ASSIGN_VARIABLE" and len(node.inputs) == 2:
        return [Access(named_by(node.inputs[0]), node.inputs[1], assigns=True)]
    found = []
    for body in node.bodies:
        pairs = zip(body.inputs, arguments_of(node), strict=True)
        given: dict[object, VariableName | Tensor] = {
            inner: named_by(outer) for inner, outer in pairs if outer and outer.is_handle
        }
        found += [
            each._replace(variable=given.get(each.variable, each.variable))
            for each in body_accesses(body)
        ]
    return found


def body_accesses(body: Body) -> list[Access]:
    """At most one read and one assignment of each variable."""
    if body not in _body_accesses:
        found = (each for node in body.nodes for each in accesses(node))
        _body_accesses[body] = list({(a.variable, a.assigns): a for a in found}.values())
    return _body_accesses[body]


def initializers(nodes: Iterable[Node]) -> list[Body]:
    return [body for node in nodes if node.name == "CALL_ONCE" for body in node.bodies]
