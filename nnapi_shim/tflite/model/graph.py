"""Tensors, nodes, subgraphs and models."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnapi_shim._enums import OperandCode
from nnapi_shim.tflite.model.codes import max_version
from nnapi_shim.tflite.model.refusals import Unsupported

Array = NDArray[Any]
Shape = tuple[int, ...]

_BRANCHING_OPS = ("IF", "STABLEHLO_CASE", "WHILE")


@dataclass(eq=False)
class Tensor:
    """A stored integer q stands for `(q - zero_point) * scale`, if the tensor has scales."""

    dtype: np.dtype[Any]
    # The file's, until our library has found the true one. A resize may change the sizes under a
    # finished model, but not the rank.
    shape: Shape
    scales: tuple[float, ...] = ()  # None, one, or one for each index of `axis`.
    zero_points: tuple[int, ...] = ()
    axis: int = 0
    load: Callable[[], Array] | None = None  # Set for a constant.
    index: int = -1  # Among the host's tensors, if it is one of them.
    open_axes: tuple[int, ...] = ()  # Where the file has a 1 in place of a size to be given later.
    is_variable: bool = False
    packed_bits: int = 0  # 2 or 4 if the host stores it so. Here it is int8.
    is_sparse: bool = False  # Likewise. Here it is dense.
    defect: str = ""  # Why NNAPI cannot hold it.
    # Of an int4 matrix: float16 [rows, blocks]. It has a defect too, as few builtins take it.
    block_scales: Tensor | None = None
    code: OperandCode | None = None  # Overrides what the dtype and the scales suggest.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def scale(self) -> float:
        """0 unless there is exactly one."""
        return self.scales[0] if len(self.scales) == 1 else 0.0

    @property
    def zero_point(self) -> int:
        return self.zero_points[0] if len(self.scales) == 1 else 0

    @property
    def block_size(self) -> int:
        return self.shape[1] // self.block_scales.shape[1] if self.block_scales else 0

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_constant(self) -> bool:
        return self.load is not None

    @cached_property
    def value(self) -> Array:
        """Dense, unpacked and read-only. Declines the node unless the tensor is a constant."""
        if self.load is None:
            raise Unsupported(f"tensor {self.index} is computed, and has to be a constant")
        return self.load()

    def with_value(self, value: Array, **changes: Any) -> Tensor:
        """A constant that is quantised like this tensor, but for the fields in `changes`."""
        plain = replace(self, dtype=value.dtype, shape=value.shape, load=lambda: value, index=-1)
        return replace(plain, **changes)


def constant(value: ArrayLike, scale: float = 0.0, zero_point: int = 0) -> Tensor:
    """A constant with the dtype of `value`, which may have rank 0 or no elements."""
    array = np.asarray(value)
    scales, zero_points = ((scale,), (zero_point,)) if scale else ((), ())
    return Tensor(array.dtype, array.shape, scales, zero_points, load=lambda: array)


@dataclass(eq=False)
class Node:
    index: int
    name: str  # The builtin's, or the custom op's.
    operands: list[Tensor | None]  # The inputs by position, with None for one left out.
    outputs: list[Tensor]
    params: SimpleNamespace = field(default_factory=SimpleNamespace)  # By the schema's names.
    intermediates: list[Tensor] = field(default_factory=list)  # Only their scales mean anything.
    custom_options: bytes | None = None  # None for a builtin.
    is_folded: bool = False  # It only unpacks a constant, so its output is one too.
    version: int = 1
    unreadable: str = ""  # Why it has no `params`.
    callees: tuple[Subgraph, ...] = ()  # In the order of the params that name them.
    body: Body | None = None  # A composite's, unless it is `unreadable`.

    @property
    def defect(self) -> str:
        """Why we cannot know what it computes."""
        if self.version > (known := max_version(self.name)):
            return f"it has version {self.version}; the newest that we know is {known}"
        if getattr(self.params, "quant_spec", None):
            return "it has a quant_spec that we do not know"
        return self.unreadable

    @property
    def inputs(self) -> list[Tensor]:
        """The inputs that are present."""
        return [tensor for tensor in self.operands if tensor is not None]

    def optional(self, position: int) -> Tensor | None:
        """The input at this position, unless it is left out or the list ends before it."""
        return self.operands[position] if position < len(self.operands) else None

    def required(self, position: int) -> Tensor:
        tensor = self.optional(position)
        if tensor is None:
            raise Unsupported(f"input {position} is missing")
        return tensor


@dataclass(frozen=True, eq=False)
class Body:
    """What a composite computes. Equal subgraphs of a model are one body."""

    nodes: tuple[Node, ...]
    inputs: tuple[Tensor | None, ...]  # In the order of the caller's. None for one that is unread.
    outputs: tuple[Tensor, ...]


class Subgraph(ABC):
    model: Model

    @property
    @abstractmethod
    def index(self) -> int | None:
        """Among the model's subgraphs, if the reader can tell."""

    @property
    @abstractmethod
    def nodes(self) -> list[Node]:
        """In the order in which they run."""

    @property
    @abstractmethod
    def digest(self) -> str:
        """Of the operators, their wiring, the tensors' types and the constants, but not of sizes.

        Stored schedules hold it, so it takes only what the file says, and must never change.
        """


class Call(NamedTuple):
    caller: int  # The index of a subgraph.
    op: str


class Model(ABC):
    """Subgraphs, and the calls between them."""

    def __init__(self) -> None:
        self.calls_to: defaultdict[int, set[Call]] = defaultdict(set)
        # By caller, the subgraphs that it calls only from composites which we have taken.
        self.absorbed: dict[int, set[int]] = {}

    @abstractmethod
    def subgraph(self, index: int) -> Subgraph:
        """Its nodes are read when they are first asked for."""

    def is_conditional(self, index: int) -> bool:
        """Whether this subgraph is a branch or part of a loop, or is called from one."""
        seen, pending = {index}, [index]
        while pending:
            for caller, op in self.calls_to.get(pending.pop(), ()):
                if op in _BRANCHING_OPS:
                    return True
                if caller not in seen:
                    seen.add(caller)
                    pending.append(caller)
        return False

    def is_absorbed(self, index: int) -> bool:
        """Whether each known way to this subgraph leads through a composite that we have taken."""
        seen, pending = {index}, [index]
        while pending:
            callee = pending.pop()
            if not (callee and self.calls_to.get(callee)):
                return False
            callers = {caller for caller, _ in self.calls_to[callee]} - seen
            callers = {caller for caller in callers if callee not in self.absorbed.get(caller, ())}
            seen |= callers
            pending += callers
        return True


def called_indices(params: SimpleNamespace) -> list[int]:
    """The subgraphs that a node's options name."""
    single = [value for name, value in vars(params).items() if name.endswith("_subgraph_index")]
    return [*single, *getattr(params, "branch_subgraph_indices", ())]


def free_tensors(nodes: Sequence[Node]) -> list[Tensor]:
    """What these nodes read and neither compute nor hold as a constant."""
    written = {tensor for node in nodes for tensor in node.outputs}
    read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs)
    return [tensor for tensor in read if tensor not in written and not tensor.is_constant]
