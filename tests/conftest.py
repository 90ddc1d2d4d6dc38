"""Every graph that a test compiles is verified after lowering and after each pass."""

from dataclasses import replace
from weakref import WeakSet

import pytest

from nnapi_shim.graph import Element, Tensor, rewrite
from nnapi_shim.graph.verify import verify
from nnapi_shim.primitives.type_rules import TypeRuleError
from tests.support.faults import raising_faults

_checked = WeakSet()


def _widened(x):
    is_half = x.element is Element.FLOAT16
    return Tensor(replace(x.type, element=Element.FLOAT32)) if is_half else x


def _check_types(node, may_narrow):
    """The GPU's passes store some float32 tensors as float16."""
    if may_narrow and (inner := node.op.inner_nodes()):
        for each in inner:
            _check_types(each, may_narrow)
        return
    try:
        node.op.output_types(node.inputs, [y.type for y in node.outputs])
    except TypeRuleError:
        if not may_narrow:
            raise
        node.op.output_types(
            list(map(_widened, node.inputs)), [_widened(y).type for y in node.outputs]
        )


def verify_canonical(graph, made_by=None):
    verify(graph)
    may_narrow = ".cuda." in getattr(made_by, "func", made_by).__module__ if made_by else False
    for node in graph.nodes:
        if node not in _checked:
            _check_types(node, may_narrow)
            _checked.add(node)


@pytest.fixture(autouse=True, scope="session")
def graph_faults():
    """They are kept, since the C API and the delegate turn an exception into a refusal."""
    faults = []

    def observe(graph, made_by):
        try:
            verify_canonical(graph, made_by)
        except Exception as error:
            faults.append(f"after {made_by or 'lowering'}: {error}")
            raise

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rewrite, "_observer", observe)
        yield faults


@pytest.fixture(autouse=True)
def _no_graph_faults(graph_faults):
    yield
    faults, graph_faults[:] = list(graph_faults), []
    assert not faults


@pytest.fixture(autouse=True)
def faults():
    """An internal error in a mapping fails any test. One that provokes it clears this list."""
    with raising_faults() as found:
        yield found
