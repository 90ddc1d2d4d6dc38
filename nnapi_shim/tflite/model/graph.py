"""Tensors, nodes, subgraphs and models."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nnapi_shim._cached import cached_property
from nnapi_shim._dtypes import Array as Array
from nnapi_shim._dtypes import Shape as Shape
from nnapi_shim._enums import OperandCode
from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple, Record
from nnapi_shim.tflite.model.codes import max_version
from nnapi_shim.tflite.model.refusals import Declined, Unsupported

VariableName = tuple[str, str]  # Of a resource variable: its container and its shared name.

_MAX_NESTING = ffi.integer_const("SHIM_MAX_NESTING")
_MAX_OPERATIONS = ffi.integer_const("SHIM_MAX_OPERATIONS")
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
    usual_shape: Shape = ()  # The file's, with 0 for each size that it leaves open.
    is_variable: bool = False
    packed_bits: int = 0  # 2 or 4 if the host stores it so. Here it is int8.
    is_sparse: bool = False  # Likewise. Here it is dense.
    defect: str = ""  # Why NNAPI cannot hold it.
    # Of an int4 matrix: float16 [rows, blocks]. It has a defect too, as few builtins take it.
    block_scales: Tensor | None = None
    code: OperandCode | None = None  # Overrides what the dtype and the scales suggest.
    is_handle: bool = False  # Of the type resource. No operand stands for it.
    # The resource variable that a handle names, or whose stored value this is. In a body, a handle
    # may instead name the input that it came from.
    variable: VariableName | Tensor | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def has_open_size(self) -> bool:
        return 0 in self.usual_shape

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
    def storage(self) -> tuple[object, ...]:
        """Equal for tensors whose bytes mean the same."""
        if self.is_float or self.is_handle:
            return self.dtype, self.is_handle
        axis = self.axis if len(self.scales) > 1 else None
        return self.dtype, self.packed_bits, self.scales, self.zero_points, axis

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
    bodies: tuple[Body, ...] = ()  # What they compute, unless the node is `unreadable`.

    @property
    def defect(self) -> str:
        """Why we cannot know what it computes."""
        if self.version > (known := max_version(self.name)):
            return f"it has version {self.version}; the newest that we know is {known}"
        if getattr(self.params, "quant_spec", None):
            return "it has a quant_spec that we do not know"
        return self.unreadable

    @property
    def settings(self) -> Hashable:
        """Its params, with its bodies in place of the indices of their subgraphs."""
        return self.bodies, *(v for name, v in vars(self.params).items() if "subgraph" not in name)

    @property
    def inputs(self) -> list[Tensor]:
        """The inputs that are present."""
        return list(filter(None, self.operands))

    def optional(self, position: int) -> Tensor | None:
        """The input at this position, unless it is left out or the list ends before it."""
        return self.operands[position] if position < len(self.operands) else None

    def required(self, position: int) -> Tensor:
        tensor = self.optional(position)
        if tensor is None:
            raise Unsupported(f"input {position} is missing")
        return tensor


class Body(Record, eq=False):
    """A subgraph as a function. Equal subgraphs of a model are one body."""

    nodes: tuple[Node, ...]
    inputs: tuple[Tensor | None, ...]  # In the order of the caller's. None for one that is unread.
    outputs: tuple[Tensor, ...]

    @cached_property
    def nesting(self) -> int:
        """The depth of its calls, with the one that leads to it."""
        return 1 + max((body.nesting for node in self.nodes for body in node.bodies), default=0)

    @cached_property
    def size(self) -> int:
        """Its nodes, and those of the bodies that it calls, once for each call."""
        return sum(1 + sum(body.size for body in node.bodies) for node in self.nodes)


def checked_body(
    nodes: Sequence[Node], inputs: Sequence[Tensor | None], outputs: Sequence[Tensor | None]
) -> Body:
    """Declines unless these are the ends of a function that the nodes compute."""
    given = [tensor for tensor in inputs if tensor]
    results = tuple(tensor for tensor in outputs if tensor)
    written = {tensor for node in nodes for tensor in node.outputs}
    needed = {*free_tensors(nodes), *(t for t in results if not t.is_constant)} - written
    if any(tensor.is_variable for tensor in (*needed, *written)):
        raise Unsupported("its body keeps state")
    free = {tensor for tensor in given if not tensor.is_constant} - written
    if len(free) < len(given) or len(results) < len(outputs) or not needed <= free:
        raise Unsupported("the inputs and outputs of its body do not fit the body's nodes")
    body = Body(tuple(nodes), tuple(inputs), results)
    if body.size > _MAX_OPERATIONS:
        raise Unsupported(f"its body comes to {body.size} nodes; the limit is {_MAX_OPERATIONS}")
    return body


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

    @abstractmethod
    def as_body(self, input_count: int, output_count: int) -> tuple[Hashable, Body]:
        """With a key that is the same only for subgraphs which compute the same.

        Declines unless it is certain to have so many inputs and outputs.
        """


class _TooDeepError(Exception):
    """It passes through the inner calls, as those may still be shallow enough by themselves."""


class Call(NamedTuple):
    caller: int  # The index of a subgraph.
    op: str


class Model(ABC):
    """Subgraphs, and the calls between them."""

    def __init__(self) -> None:
        self.calls_to: defaultdict[int, set[Call]] = defaultdict(set)
        # By caller, the subgraphs that it calls only from nodes which we have taken.
        self.absorbed: dict[int, set[int]] = {}
        self._bodies: dict[tuple[int, int, int], Body | str] = {}  # Or why there is none.
        self._distinct_bodies: dict[Hashable, Body] = {}
        self._being_read: list[int] = []  # Subgraphs, each called by the one before.

    @abstractmethod
    def subgraph(self, index: int) -> Subgraph:
        """Its nodes are read when they are first asked for."""

    def read_bodies(self, node: Node) -> None:
        """Completes a node that has its params: with what it calls, and what its handles name."""
        if node.custom_options is not None or node.unreadable:
            return
        indices = called_indices(node.params)
        try:
            node.callees = tuple(map(self.subgraph, indices))
            calls = zip(indices, _end_counts(node), strict=False)
            node.bodies = tuple(self._body(index, *counts) for index, counts in calls)
        except Declined as declined:
            node.unreadable = str(declined)
        except _TooDeepError:
            if self._being_read:
                raise
            node.unreadable = f"its calls nest past the limit of {_MAX_NESTING}"
        _name_handles(node)

    def _body(self, index: int, input_count: int, output_count: int) -> Body:
        call = index, input_count, output_count
        if index in self._being_read:
            raise Unsupported("it calls itself")
        if call not in self._bodies:
            if len(self._being_read) == _MAX_NESTING:
                raise _TooDeepError
            self._being_read.append(index)
            try:
                key, body = self.subgraph(index).as_body(input_count, output_count)
                self._bodies[call] = self._distinct_bodies.setdefault(key, body)
            except Declined as declined:
                self._bodies[call] = str(declined)
            finally:
                self._being_read.pop()
        if isinstance(found := self._bodies[call], str):
            raise Unsupported(found)
        if len(self._being_read) + found.nesting > _MAX_NESTING:
            raise _TooDeepError
        return found

    def is_conditional(self, index: int) -> bool:
        """Whether this subgraph is a branch or part of a loop, or is called from one."""
        return self.is_reached_through(index, _BRANCHING_OPS)

    def is_reached_through(self, index: int, ops: Collection[str]) -> bool:
        seen, pending = {index}, [index]
        while pending:
            for caller, op in self.calls_to.get(pending.pop(), ()):
                if op in ops:
                    return True
                if caller not in seen:
                    seen.add(caller)
                    pending.append(caller)
        return False

    def is_absorbed(self, index: int) -> bool:
        """Whether each known way to this subgraph leads through a node that we have taken."""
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


def _end_counts(node: Node) -> list[tuple[int, int]]:
    """How many inputs and outputs each of its bodies has."""
    given, results = len(node.operands), len(node.outputs)
    return {
        "CALL_ONCE": [(0, 0)],
        "IF": [(given - 1, results)] * 2,
        "STABLEHLO_COMPOSITE": [(given, results)],
        "WHILE": [(given, 1), (given, given)],
    }.get(node.name, [])


def _name_handles(node: Node) -> None:
    if node.name == "VAR_HANDLE":
        for handle in node.outputs:
            handle.variable = node.params.container, node.params.shared_name
    elif node.name == "WHILE" and node.bodies:
        loop = node.bodies[1]
        ends = zip(node.operands, loop.inputs, loop.outputs, node.outputs, strict=False)
        for argument, before, after, result in ends:
            if argument and argument.is_handle and before in (after, after.variable):
                result.variable = argument.variable or argument


def free_tensors(nodes: Sequence[Node]) -> list[Tensor]:
    """The values that these nodes read and neither compute nor hold as a constant."""
    written = {tensor for node in nodes for tensor in node.outputs}
    read = dict.fromkeys([tensor for node in nodes for tensor in node.inputs])
    return [t for t in read if not (t in written or t.is_constant or t.is_handle)]
