"""Resource variables. One is an input of the model, and its last value an output."""

import math
from dataclasses import replace

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.mapping.builtins.table import builtin
from nnapi_shim.tflite.model.graph import Node, Tensor
from nnapi_shim.tflite.model.refusals import Unsupported
from nnapi_shim.tflite.model.variables import Access, accesses

_LIMITS = "a variable that the host needs too, or whose shape may change"


def stored(builder: Builder, access: Access) -> Tensor:
    """What stands for the variable's value between runs."""
    name, like = access.variable, access.value
    if isinstance(name, Tensor):
        raise Unsupported(f"nothing tells which variable tensor {name.index} names")
    if name not in builder.variables:
        builder.variables[name] = replace(
            like, load=None, index=-1, is_variable=True, variable=name, packed_bits=0
        )
    variable = builder.variables[name]
    if variable.dtype != like.dtype:
        raise Unsupported(f"its variable holds {variable.dtype}, not {like.dtype}")
    return variable


def value_of(builder: Builder, variable: Tensor) -> Tensor:
    """After the nodes that have been emitted."""
    return builder.states.get(variable, variable)


def _access(node: Node) -> Access:
    found = accesses(node)
    if not (found and node.inputs[0].is_handle) or found[0].value.is_handle:
        raise Unsupported("its operands are not a handle and a value")
    return found[0]


@builtin("VAR_HANDLE", limits=_LIMITS)
def var_handle(builder: Builder, node: Node) -> None:
    """The reader has put the variable's name on the handle."""


@builtin("CALL_ONCE", limits="a body that does more than give our variables constant values")
def call_once(builder: Builder, node: Node) -> None:
    """Whoever holds the variables runs its body, before the model's first run."""
    if builder.is_body:
        raise Unsupported("it is in a subgraph that another calls")


@builtin("READ_VARIABLE", limits=_LIMITS)
def read_variable(builder: Builder, node: Node) -> None:
    access = _access(node)
    builder.assign(access.value, value_of(builder, stored(builder, access)))


@builtin("ASSIGN_VARIABLE", limits=_LIMITS)
def assign_variable(builder: Builder, node: Node) -> None:
    access = _access(node)
    variable, value = stored(builder, access), access.value
    builder.states[variable] = _as_read(builder, value, variable) if builder.has_host else value


def _as_read(builder: Builder, value: Tensor, variable: Tensor) -> Tensor:
    """The host reads as many leading elements as the file says, whatever a resize has assigned.

    Only a read of rank 0 follows the value's shape.
    """
    count = math.prod(variable.shape)
    if not variable.rank and (value.rank or not builder.knows_shape(value)):
        raise Unsupported("it changes the shape of its variable")
    if builder.knows_shape(value) and math.prod(value.shape) > count:
        builder.fixed_shape(value)
        flat = builder.compute(Op.RESHAPE, [value, np.array([-1], np.int32)], value)
        bounds = np.zeros(1, np.int32), np.array([count], np.int32)
        value = builder.compute(Op.SLICE, [flat, *bounds], value)
    return builder.compute(Op.RESHAPE, [value, np.array(variable.shape, np.int32)], value)
