"""What a mapping writes NNAPI operations with.

Our library is asked for the shapes of each operation's results as soon as that is added. So a
mapping sees the true shapes of its inputs, whatever the file says, and a fault is its own node's.

Our devices get the extended form of every operation, which only lifts limits. A driver beside them
needs the standard form, so the library is then asked whether that will do. Another library gets
the standard form or nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from nnapi_shim._enums import EXTENSION_BASE, FeatureLevelCode, OperandCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim._record import NamedTuple, Record
from nnapi_shim.client import Model, Operand, OperandType
from nnapi_shim.client._levels import first_level, first_level_of_form
from nnapi_shim.client._types import convert
from nnapi_shim.tflite.library import private
from nnapi_shim.tflite.library.target import EXTENSION, Target
from nnapi_shim.tflite.mapping.operands import crosses_unchanged, descriptor, standard_type
from nnapi_shim.tflite.model.constants import Dequantized, Packed
from nnapi_shim.tflite.model.graph import Array, Body, Shape, Tensor, VariableName, constant
from nnapi_shim.tflite.model.refusals import DiffersFromHost, Unsupported

# Beside an operand of higher rank, these cannot tell rank 0 from the shape [1].
_BROADCASTING = {Op.ADD, Op.DIV, Op.MAXIMUM, Op.MINIMUM, Op.MUL, Op.POW, Op.PRELU, Op.SUB}
_BROADCASTING |= {Op.EQUAL, Op.GREATER, Op.GREATER_EQUAL, Op.LESS, Op.LESS_EQUAL, Op.NOT_EQUAL}
_BROADCASTING |= {Op.LOGICAL_AND, Op.LOGICAL_OR}

_MAX_UNPACKED_ELEMENTS = 1 << 14  # A copy of so few costs less than a further operation.


class Omitted(Record):
    """An optional operand that is left out. NNAPI wants to know its type all the same."""

    code: OperandCode = OperandCode.TENSOR_FLOAT32


# A bool, int, float or NumPy scalar is a scalar operand, an array a constant, and None Omitted().
Argument = Tensor | Operand | Omitted | Array | np.generic | bool | int | float | None


class Callee(NamedTuple):
    """A body as a model."""

    model: Model
    shapes: list[Shape | None]  # Of its outputs. None where data decides.


class Builder:
    """One model in the making. A tensor that is read before it is written becomes an input.

    translate_body: takes a body, its arguments, and the positions of those of unknown shape.
    is_body: only operations call the model, so its inputs may have rank 0 or unknown shapes.
    variables: for each resource variable, the tensor that stands for its stored value. Mappings
    add those that are missing.
    """

    def __init__(
        self,
        target: Target,
        translate_body: Callable[[Body, Sequence[Tensor], Collection[int]], Callee] | None = None,
        *,
        has_host: bool = True,
        is_body: bool = False,
        variables: dict[VariableName, Tensor] | None = None,
    ) -> None:
        self.model = Model(target.library)
        self.has_extension = target.is_ours
        self.inputs: dict[Tensor, Operand] = {}
        self.states: dict[Tensor, Tensor] = {}  # For each variable, its value after the run.
        self.variables = {} if variables is None else variables
        self.has_host = has_host
        self.is_body = is_body
        self.operation_count = 0
        self.is_shape_specialized = False  # Whether the model is right only for the present sizes.
        self._target = target
        self._translate_body = translate_body
        self._unknown: set[Tensor] = set()  # Those whose shapes are not known.
        self._new_inputs: list[tuple[Operand, Shape]] = []  # The library has yet to learn these.
        self._operands: dict[Tensor, Operand] = {}
        self._results: set[Operand] = set()  # What operations write.
        self._arrays: dict[Hashable, Operand] = {}
        self._callees: dict[Model, Operand] = {}
        if self.has_extension:  # Our extension's codes all count from here.
            self._first_code = self.model.extension_operation_code(EXTENSION, 0)

    def emit(
        self,
        op: Op,
        inputs: Sequence[Argument],
        outputs: Sequence[Tensor],
        *,
        extended: bool = False,
        dialect: bool = False,
        if_extended: Sequence[Argument] = (),
    ) -> None:
        """Adds an operation, and gives the outputs their shapes.

        extended: the operands are past Android's limits, whether or not a library notices.
        dialect: appends the flag that asks for TFLite's rule, which only the extended form has.
        if_extended: further operands, for cases that the standard form refuses.
        """
        tensors = [item for item in inputs if isinstance(item, Tensor)]
        if op in _BROADCASTING and any(t.rank and self.knows_shape(t) for t in tensors):
            inputs = [self.as_vector(i) if isinstance(i, Tensor) else i for i in inputs]
        has_rank_0 = not self.has_extension and any(map(self._is_scalar, (*inputs, *outputs)))
        sources = [self._argument(item) for item in (*inputs, *[True] * dialect)]
        results = [self._declare(tensor) for tensor in outputs]
        self._add(op, sources, results, extended or dialect or has_rank_0, if_extended)
        self._operands.update(zip(outputs, results, strict=True))
        if self.has_extension:
            for tensor, shape in zip(outputs, self._infer(results), strict=True):
                if shape is None:
                    self._unknown.add(tensor)
                else:
                    self._unknown.discard(tensor)
                    tensor.shape = shape

    @property
    def has_only_our_devices(self) -> bool:
        return self._target.has_only_our_devices

    def compute(self, op: Op, inputs: Sequence[Argument], like: Tensor) -> Tensor:
        """Emits into a new tensor of the type of `like`, and returns that."""
        result = self.temporary(like)
        self.emit(op, inputs, [result])
        return result

    def temporary(self, like: Tensor | DTypeLike, shape: Shape | None = None) -> Tensor:
        """A tensor for `emit` to write. Other libraries may need its shape; ours does not."""
        model = like if isinstance(like, Tensor) else Tensor(np.dtype(like), ())
        tensor = replace(
            model, shape=shape or (), load=None, index=-1, is_variable=False, variable=None
        )
        if shape is None:
            self._unknown.add(tensor)
        return tensor

    def assign(self, result: Tensor, source: Tensor) -> None:
        """Gives `result` the stored values of `source`, whatever their scales."""
        if result.storage != source.storage:
            self._copy(source, result)
            return
        self._operands[result], result.shape = self.operand(source), source.shape
        (self._unknown.discard if self.knows_shape(source) else self._unknown.add)(result)

    def callee(
        self, body: Body, arguments: Sequence[Tensor], changing: Collection[int] = ()
    ) -> Callee:
        """Its model takes any shape for the inputs at the positions in `changing`.

        There is an argument for each input that the body reads.
        """
        # The body's nodes may still reach other devices.
        if not (self._translate_body and self._target.has_only_our_devices):
            raise Unsupported("calling a subgraph needs this package's NNAPI library and devices")
        unknown = {i for i, x in enumerate(arguments) if i in changing or not self.knows_shape(x)}
        return self._translate_body(body, arguments, unknown)

    def model_operand(self, model: Model) -> Operand:
        if model not in self._callees:
            self._callees[model] = self.model.add_constant(model)
        return self._callees[model]

    def host_differs(self, reason: str) -> None:
        """Declines the node if there is a host, whose result must not change. Else goes on."""
        if self.has_host:
            raise DiffersFromHost(reason)

    def abandon(self, outputs: Sequence[Tensor]) -> None:
        """Makes a refused node's results inputs, so that the nodes after it can still be judged."""
        for tensor in outputs:
            self._operands.pop(tensor, None)
            self._unknown.discard(tensor)

    def next_state(self, variable: Tensor) -> Tensor:
        """A tensor for `emit` to write, whose value the host's variable has after each run."""
        if not variable.is_variable:
            raise Unsupported(f"its state, tensor {variable.index}, is not a variable")
        if variable in self.states:
            raise Unsupported(f"it keeps two states in tensor {variable.index}")
        self.states[variable] = self.temporary(variable, variable.shape)
        return self.states[variable]

    def knows_shape(self, tensor: Tensor) -> bool:
        """False if it depends on data. `tensor.shape`, and even its rank, are then guesses."""
        return tensor not in self._unknown

    def forget_shape(self, tensor: Tensor) -> None:
        """For an input of a body, before it is required."""
        self._unknown.add(tensor)

    def fixed_shape(self, tensor: Tensor) -> Shape:
        """The sizes of an input, to build on. A resize then costs a new model and compilation.

        `tensor.shape` is enough for a number that the library checks, such as a depth multiplier.
        """
        if not self.knows_shape(tensor):
            raise Unsupported(f"the shape of tensor {tensor.index} depends on data")
        self.is_shape_specialized |= not tensor.is_constant
        return tensor.shape

    def as_vector(self, tensor: Tensor) -> Tensor:
        """The tensor, with the shape [1] if it has rank 0."""
        if not self._is_scalar(tensor):
            return tensor
        if tensor.is_constant:
            return tensor.with_value(tensor.value.reshape(1))
        vector = self.temporary(tensor, (1,))
        if tensor in self._operands and tensor not in self.inputs:
            self.emit(Op.RESHAPE, [tensor, np.ones(1, np.int32)], [vector])
        else:
            self._operands[vector] = self.require_input(tensor)
        return vector

    def require_input(self, tensor: Tensor) -> Operand:
        if tensor in self.inputs:
            return self.inputs[tensor]
        if self.knows_shape(tensor):
            shape = self.input_shape(tensor)
            self.inputs[tensor] = self._add_operand(tensor, self._dims(shape))
            self._new_inputs.append((self.inputs[tensor], shape))
        else:
            self.inputs[tensor] = self._add_operand(tensor, ())
        return self.inputs[tensor]

    def input_shape(self, tensor: Tensor) -> Shape:
        """An execution cannot say rank 0, so such an input has the shape [1]."""
        return tensor.shape if self.is_body else tensor.shape or (1,)

    def finish(self, outputs: Sequence[Tensor], *, relaxed: bool = False) -> None:
        """An output of a model must be written by an operation and listed once, or is copied."""
        listed: dict[Operand, None] = {}
        for tensor in outputs:
            operand = self.operand(tensor)
            if operand in listed or operand not in self._results:
                copy = self.temporary(tensor, tensor.shape)
                self._copy(tensor, copy)
                operand = self.operand(copy)
            listed[operand] = None
        self.model.finish(list(self.inputs.values()), list(listed), relaxed=relaxed)

    def operand(self, tensor: Tensor) -> Operand:
        if tensor not in self._operands:
            self._operands[tensor] = self._admit(tensor)
        return self._operands[tensor]

    def _copy(self, source: Tensor, result: Tensor) -> None:
        shape: Argument
        if self.has_extension and not source.is_constant:
            shape = self.temporary(np.int32)
            self.emit(Op.SHAPE, [source], [shape])
        else:
            shape = np.array(self.fixed_shape(source), np.int32)
        self.emit(Op.RESHAPE, [source, shape], [result], extended=self.has_extension)

    def _is_scalar(self, item: Argument) -> bool:
        return isinstance(item, Tensor) and not item.shape and self.knows_shape(item)

    def _argument(self, item: Argument) -> Operand:
        if isinstance(item, np.ndarray):  # Every layer has the same few shapes and bounds.
            key = item.dtype, item.shape, item.tobytes()
            if key not in self._arrays:
                self._arrays[key] = self.operand(constant(item))
            return self._arrays[key]
        if isinstance(item, Tensor):
            return self.operand(item)
        if isinstance(item, Operand):
            return item
        if item is None or isinstance(item, Omitted):
            code = (item or Omitted()).code
            needs_scale = "QUANT" in code.name
            return self.model.add_constant(None, OperandType(code, scale=float(needs_scale)))
        return self.model._literal(item)

    def _admit(self, tensor: Tensor) -> Operand:
        """The operand for a constant or for an input of the model."""
        if not tensor.shape:
            self._require("a tensor of rank 0")
        if tensor.is_constant:
            return self._add_constant(tensor)
        operand = self.require_input(tensor)
        if tensor.shape or self.is_body:
            return operand
        axes = self.model.add_constant([0])
        return self._add(Op.SQUEEZE, [operand, axes], [self._declare(tensor)], extended=True)[0]

    def _add_constant(self, tensor: Tensor) -> Operand:
        """Our devices take weights as the file has them, and unpack them only to pack them anew."""
        load, is_for_us = tensor.load, self._target.has_only_our_devices
        is_large = math.prod(tensor.shape) > _MAX_UNPACKED_ELEMENTS
        if (
            is_for_us
            and is_large
            and isinstance(load, Dequantized)
            and crosses_unchanged(load.source)
        ):
            return self._add(Op.DEQUANTIZE, [self.operand(load.source)], [self._declare(tensor)])[0]
        if 0 in tensor.shape:
            self._require("an empty tensor")
            return self._add_described(tensor, tensor.shape)  # That gives it its value too.
        if self.has_extension and (isinstance(load, Packed) or not tensor.shape):
            operand = self._add_described(tensor, tensor.shape)
        else:
            operand = self._add_operand(tensor, tensor.shape)
        value = load.packed if isinstance(load, Packed) and self.has_extension else tensor.value
        self.model._set_value(operand, convert(value, operand.type))
        return operand

    def _declare(self, tensor: Tensor) -> Operand:
        """Our library works a result's shape out itself."""
        is_open = self.has_extension or not self.knows_shape(tensor)
        return self._add_operand(tensor, () if is_open else self._dims(tensor.shape))

    def _dims(self, shape: Shape) -> Shape:
        if 0 in shape:
            self._require("an empty tensor")
        return (0,) * len(shape) if self._target.leaves_sizes_open else shape

    def _add_operand(self, tensor: Tensor, dims: Shape) -> Operand:
        if (type := standard_type(tensor, dims)) is None:
            self._require(f"this tensor of {tensor.dtype}")
            return self._add_described(tensor, dims)
        if not self.has_extension:
            self._require(OperandCode(type.code).name, first_level(OperandCode(type.code)))
        return self.model.add_operand(type)

    def _add_described(self, tensor: Tensor, dims: Shape) -> Operand:
        code = self._first_code + OperandCode.TENSOR_DESCRIBED % EXTENSION_BASE
        operand = self.model.add_operand(OperandType(code, dims))
        self.model.set_extension_data(operand, descriptor(tensor))
        return operand

    def _add(
        self,
        op: Op,
        sources: Sequence[Operand],
        results: Sequence[Operand],
        extended: bool = False,
        if_extended: Sequence[Argument] = (),
    ) -> Sequence[Operand]:
        code: int = op
        if not self.has_extension:
            self._require(op.name, first_level(op))
            types = [source.type for source in sources], [result.type for result in results]
            self._require(
                f"this form of {op.name}", None if extended else first_level_of_form(op, *types)
            )
        elif extended or not self._may_reach_driver(op, sources, results):
            code = self._first_code + op % EXTENSION_BASE
            sources = [*sources, *map(self._argument, if_extended)]
        self.model.add_operation(code, sources, results)
        self._results.update(results)
        self.operation_count += 1
        return results

    def _may_reach_driver(
        self, op: Op, sources: Sequence[Operand], results: Sequence[Operand]
    ) -> bool:
        if self._target.has_only_our_devices or op >= EXTENSION_BASE:
            return False
        self._infer(())
        return private.is_standard(self.model, op, sources, results)

    def _infer(self, wanted: Sequence[Operand]) -> list[Shape | None]:
        inputs, self._new_inputs = self._new_inputs, []
        return private.infer_shapes(self.model, inputs, wanted)

    def _require(self, what: str, level: FeatureLevelCode | None = None) -> None:
        """Declines what the library is too old for. No level means that it takes our extension."""
        if self.has_extension:
            return
        if level is None:
            raise Unsupported(f"{what} needs this package's NNAPI library")
        if level > self._target.feature_level:
            raise Unsupported(f"{what} needs NNAPI feature {level.name.lower().replace('_', ' ')}")
