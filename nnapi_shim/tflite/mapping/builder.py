"""What a mapping writes NNAPI operations with.

Two choices are made here for all mappings. An operation is added in its standard form if the
library takes that, and else in the extended form. And a tensor of rank 0, which NNAPI
cannot spell, enters a model with the shape [1] and is squeezed by the extended form.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from nnapi_shim._enums import EXTENSION_BASE, FeatureLevelCode, OperandCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.client import Model, NnapiError, Operand, OperandType
from nnapi_shim.client._levels import first_level, first_level_of_form
from nnapi_shim.client._types import infer_type
from nnapi_shim.tflite.library.target import EXTENSION, Target
from nnapi_shim.tflite.mapping.operands import operand_type
from nnapi_shim.tflite.model.graph import Array, Declined, Shape, Tensor, constant

# Beside an operand of higher rank, these cannot tell rank 0 from the shape [1].
_BROADCASTING = {Op.ADD, Op.DIV, Op.MAXIMUM, Op.MINIMUM, Op.MUL, Op.POW, Op.PRELU, Op.SUB}
_BROADCASTING |= {Op.EQUAL, Op.GREATER, Op.GREATER_EQUAL, Op.LESS, Op.LESS_EQUAL, Op.NOT_EQUAL}
_BROADCASTING |= {Op.LOGICAL_AND, Op.LOGICAL_OR}


@dataclass(frozen=True)
class Omitted:
    """An optional operand that is left out. NNAPI wants to know its type all the same."""

    code: OperandCode = OperandCode.TENSOR_FLOAT32


# A bool, int, float or NumPy scalar is a scalar operand, an array a constant, and None Omitted().
Argument = Tensor | Omitted | Array | np.generic | bool | int | float | None


class Builder:
    """One model in the making. A tensor that is read before it is written becomes an input."""

    def __init__(self, target: Target, *, extended: bool, unranked: Collection[Tensor]) -> None:
        self.model = Model(target.library)
        self.has_extension = target.is_ours
        self.inputs: dict[Tensor, Operand] = {}
        self.states: dict[Tensor, Tensor] = {}  # For each variable, its value after the run.
        self.operation_count = 0
        self.is_pinned = False  # Whether the model is right only for the present sizes.
        self._target = target
        self._always_extended = extended
        self._unranked = set(unranked)
        self._operands: dict[Tensor, Operand] = {}
        self._vectors: dict[Tensor, Operand] = {}  # Tensors of rank 0, with the shape [1].

    def emit(
        self,
        op: Op,
        inputs: Sequence[Argument],
        outputs: Sequence[Tensor],
        *,
        extended: bool = False,
    ) -> None:
        """Adds an operation. `extended` is for where the standard one would mean something else."""
        tensors = [item for item in inputs if isinstance(item, Tensor)]
        if op in _BROADCASTING and any(tensor.rank for tensor in tensors):
            inputs = [self.as_vector(i) if isinstance(i, Tensor) else i for i in inputs]
        has_rank_0 = any(self._is_scalar(item) for item in (*inputs, *outputs))
        sources = [self._argument(item) for item in inputs]
        results = [self._declare(tensor) for tensor in outputs]
        self._add(op, sources, results, extended or has_rank_0)
        self._operands.update(zip(outputs, results, strict=True))

    def compute(
        self, op: Op, inputs: Sequence[Argument], like: Tensor, *, extended: bool = False
    ) -> Tensor:
        """Emits into a new tensor of the type of `like`, and returns that."""
        result = self.temporary(like)
        self.emit(op, inputs, [result], extended=extended)
        return result

    def temporary(self, like: Tensor | DTypeLike, shape: Shape | None = None) -> Tensor:
        """A tensor for `emit` to write. Other libraries may need its shape; ours does not."""
        model = like if isinstance(like, Tensor) else Tensor(np.dtype(like), ())
        tensor = replace(model, shape=shape or (), load=None, index=-1, is_variable=False)
        if (
            shape is None or self._always_extended
        ):  # A given shape may be one that is stale in the file.
            self._unranked.add(tensor)
        return tensor

    def next_state(self, variable: Tensor) -> Tensor:
        """A tensor for `emit` to write, whose value the host's variable has after each run."""
        if not variable.is_variable:
            raise Declined(f"its state, tensor {variable.index}, is not a variable")
        if variable in self.states:
            raise Declined(f"it keeps two states in tensor {variable.index}")
        self.states[variable] = self.temporary(variable, variable.shape)
        return self.states[variable]

    def knows_shape(self, tensor: Tensor) -> bool:
        """False if it depends on data. `tensor.shape`, and even its rank, are then guesses."""
        return tensor not in self._unranked

    def fixed_shape(self, tensor: Tensor) -> Shape:
        """The sizes of an input, to build on. A resize then costs a new model and compilation.

        `tensor.shape` is enough for a number that the library checks, such as a depth multiplier.
        """
        if not self.knows_shape(tensor):
            raise Declined(f"the shape of tensor {tensor.index} depends on data")
        self.is_pinned |= not tensor.is_constant
        return tensor.shape

    def as_vector(self, tensor: Tensor) -> Tensor:
        """The tensor, with the shape [1] if it has rank 0."""
        if not self._is_scalar(tensor):
            return tensor
        vector = self.temporary(tensor, (1,))
        if tensor in self._operands and tensor not in self._vectors:
            self.emit(Op.RESHAPE, [tensor, np.ones(1, np.int32)], [vector])
        else:
            self._operands[vector] = self._vector(tensor)
        return vector

    def require_input(self, tensor: Tensor) -> None:
        """Makes it an input even if nothing reads it, as its shape may have gone into the model."""
        if tensor not in self.inputs:
            self._source(tensor, tensor.shape or (1,))

    def operand(self, tensor: Tensor) -> Operand:
        if tensor not in self._operands:
            self._operands[tensor] = self._admit(tensor)
        return self._operands[tensor]

    def _is_scalar(self, item: Argument) -> bool:
        """Whether this is a tensor of rank 0. One that is only unranked has the same shape."""
        if not isinstance(item, Tensor) or item.shape:
            return False
        return item not in self._unranked

    def _argument(self, item: Argument) -> Operand | bool | int | float | np.generic:
        if isinstance(item, np.ndarray):
            item = constant(item)
        if isinstance(item, Tensor):
            return self.operand(item)
        if item is None or isinstance(item, Omitted):
            code = (item or Omitted()).code
            needs_scale = "QUANT" in code.name
            return self.model.add_constant(None, OperandType(code, scale=float(needs_scale)))
        return item

    def _admit(self, tensor: Tensor) -> Operand:
        """The operand for a constant or for an input of the model."""
        if not tensor.shape:
            self._require("a tensor of rank 0")
            return self._reshaped(tensor, Op.SQUEEZE, self._vector(tensor), (0,))
        if tensor.is_constant and 0 in tensor.shape:
            # To NNAPI a size of 0 is an unknown one, so an empty constant has to be computed.
            filler = self.operand(tensor.with_value(np.zeros(1, tensor.dtype)))
            return self._reshaped(tensor, Op.BROADCAST_TO, filler, tensor.shape)
        return self._source(tensor, tensor.shape)

    def _reshaped(self, tensor: Tensor, op: Op, source: Operand, argument: Shape) -> Operand:
        result = self.model.add_operand(self._type(tensor, ()))
        self._add(op, [source, self.model.add_constant(argument)], [result], extended=True)
        return result

    def _vector(self, tensor: Tensor) -> Operand:
        if tensor not in self._vectors:
            self._vectors[tensor] = self._source(tensor, (1,))
        return self._vectors[tensor]

    def _source(self, tensor: Tensor, shape: Shape) -> Operand:
        if tensor.is_constant:
            return self.model.add_constant(tensor.value.reshape(shape), self._type(tensor, shape))
        self.inputs[tensor] = self.model.add_operand(self._type(tensor, self._dims(shape)))
        return self.inputs[tensor]

    def _declare(self, tensor: Tensor) -> Operand:
        dims = () if tensor in self._unranked else self._dims(tensor.shape)
        if self._target.is_ours:  # It works sizes out itself, and the file's may be stale.
            dims = (0,) * len(dims)
        return self.model.add_operand(self._type(tensor, dims))

    def _dims(self, shape: Shape) -> Shape:
        if 0 in shape:
            self._require("an empty tensor")
        return (0,) * len(shape) if self._target.leaves_sizes_open else shape

    def _type(self, tensor: Tensor, dims: Shape) -> OperandType:
        type = operand_type(tensor, dims)
        if not self.has_extension:
            self._require(OperandCode(type.code).name, first_level(OperandCode(type.code)))
        if type.code < EXTENSION_BASE:
            return type
        code = self.model.extension_operand_code(EXTENSION, type.code - EXTENSION_BASE)
        return replace(type, code=code)

    def _add(
        self,
        op: Op,
        sources: Sequence[Operand | bool | int | float | np.generic],
        results: Sequence[Operand],
        extended: bool,
    ) -> None:
        self.operation_count += 1
        if not self.has_extension:
            inputs = [
                s.type if isinstance(s, Operand) else infer_type(np.array(s)) for s in sources
            ]
            form_level = (
                None if extended else first_level_of_form(op, inputs, [r.type for r in results])
            )
            self._require(op.name, first_level(op))
            self._require(f"this form of {op.name}", form_level)
            self.model.add_operation(op, sources, results)
            return
        if not (extended or self._always_extended or op >= EXTENSION_BASE):
            with suppress(NnapiError):
                self.model.add_operation(op, sources, results)
                return
        code = self.model.extension_operation_code(EXTENSION, op % EXTENSION_BASE)
        self.model.add_operation(code, sources, results)

    def _require(self, what: str, level: FeatureLevelCode | None = None) -> None:
        """Declines what the library is too old for. No level means that it takes our extension."""
        if self.has_extension:
            return
        if level is None:
            raise Declined(f"{what} needs this package's NNAPI library")
        if level > self._target.feature_level:
            raise Declined(f"{what} needs NNAPI feature {level.name.lower().replace('_', ' ')}")
