"""IF and WHILE as steps."""

from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.graph import Node
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.steps import Branch, Loop
from nnapi_shim.primitives.control import If, While


@emits(If)
def _if(emit: Emitter, node: Node[If]) -> None:
    arguments, results = emit.refs(node.inputs[1:]), emit.refs(node.outputs)
    with emit.block() as then:
        emit.graph(node.op.then, arguments, results)
    with emit.block() as otherwise:
        emit.graph(node.op.otherwise, arguments, results)
    emit.add(Branch(emit.origin, emit.ref(node.inputs[0]), then, otherwise))


@emits(While)
def _while(emit: Emitter, node: Node[While]) -> None:
    sizes = [tensor.type.nbytes for tensor in node.op.body.outputs]
    results = [emit.ref(tensor) for tensor in node.outputs]
    state = results + [emit.temporary(size) for size in sizes[len(results) :]]
    # The body may read any of its inputs after writing an output, so it writes elsewhere.
    # Buffer assignment undoes that wherever the old value is not needed.
    next_state = [emit.temporary(size) for size in sizes]
    arguments = [*state, *emit.refs(node.inputs[len(state) :])]
    flag = emit.temporary(1)

    def set_state(values: list[Ref]) -> None:
        for value, place, size in zip(values, state, sizes, strict=True):
            emit.copy(value, place, size)

    set_state([emit.ref(tensor) for tensor in node.inputs[: len(state)]])
    with emit.block() as condition:
        emit.graph(node.op.condition, arguments, [flag])
    with emit.block() as body:
        emit.graph(node.op.body, arguments, next_state)
        set_state(next_state)
    emit.add(Loop(emit.origin, flag, condition, body, node.op.is_timed))
