"""Writes C that computes any element of a tensor from its flat index.

In an element-wise producer, each element of the output is an *expression* in a few of the inputs'.
It asks the routine for those, and the routine loads them or writes their own expressions, so a
chain of producers becomes straight code. Indices are `uint32_t`, and values of `value_type`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np

from nnapi_shim._enums import Status
from nnapi_shim._families import Registry
from nnapi_shim.devices.cuda.source import literal
from nnapi_shim.graph import Array, Node, Shape, Tensor
from nnapi_shim.graph.strides import broadcast_strides, contiguous_strides, merge_axes
from nnapi_shim.primitives import Primitive

Values = list[str]  # C expressions, one for each element of a Run.


class Run(NamedTuple):
    """Consecutive elements. The index of the first is a multiple of their number."""

    first: str
    width: int = 1


Case = tuple[str | None, Callable[[], Values]]  # A condition, and what it gives.
Expression = Callable[["Routine", Node[Any], Run], Values]
EXPRESSIONS: Registry[type[Primitive], Expression] = Registry("nnapi_shim.devices.cuda")


def stored_type(tensor: Tensor) -> str:
    """Complex numbers are only ever moved, for which an integer serves."""
    return "uint64_t" if tensor.dtype.kind == "c" else literal(tensor.dtype)


def value_type(tensor: Tensor) -> str:
    """Halves are converted on their way in and out."""
    return "float" if tensor.type.is_float else stored_type(tensor)


def element(value: Array) -> str:
    """An array's one element as C."""
    return literal((value.ravel().view(np.int64) if value.dtype.kind == "c" else value).item())


class Pointers(Protocol):
    """Names the kernel's parameters, which it adds as they are asked for."""

    def pointer(self, tensor: Tensor, *, written: bool = False) -> str: ...

    def status(self) -> str: ...


class Routine:
    """The body of one function. The tensors in `producers` are computed, and all others loaded."""

    def __init__(self, pointers: Pointers, producers: Mapping[Tensor, Node[Any]]) -> None:
        self._pointers, self._producers = pointers, producers
        self._statements: list[str] = []
        self._names: dict[tuple[str, str], str] = {}
        self.known: dict[tuple[Tensor, Run], Values] = {}

    def __str__(self) -> str:
        return "\n".join(self._statements)

    # Statements

    def add(self, statement: str) -> None:
        self._statements.append(statement)

    def _fresh(self) -> str:
        return f"v{len(self._statements)}"

    def let(self, c_type: str, expression: str) -> str:
        """A name for the expression's value."""
        if (c_type, expression) not in self._names:
            name = self._names[c_type, expression] = self._fresh()
            self.add(f"const {c_type} {name} = ({c_type})({expression});")
        return self._names[c_type, expression]

    def index(self, expression: str) -> str:
        return expression if expression.isidentifier() else self.let("uint32_t", expression)

    def fail_if(self, condition: str, status: Status) -> None:
        """The run goes on, so what follows must be safe all the same."""
        self.add(f"if ({condition}) *{self._pointers.status()} = STATUS_{status.name};")

    @contextmanager
    def _scope(self, opening: str) -> Iterator[None]:
        outer = self._names, self.known
        self._names, self.known = dict(self._names), dict(self.known)
        self.add(f"{opening} {{")
        yield
        self.add("}")
        self._names, self.known = outer

    def choose(self, like: Tensor, width: int, cases: Iterable[Case]) -> Values:
        """The values of the first case whose condition holds. The last has None for one."""
        names = [f"{self._fresh()}_{lane}" for lane in range(width)]
        self.add(f"{value_type(like)} {', '.join(names)};")
        for place, (condition, compute) in enumerate(cases):
            with self._scope("else " * (place > 0) + (f"if ({condition})" if condition else "")):
                for name, value in zip(names, compute(), strict=True):
                    self.add(f"{name} = {value};")
        return names

    # Elements

    def values(self, tensor: Tensor, run: Run) -> Values:
        if (tensor, run) not in self.known:
            node = self._producers.get(tensor)
            values = (
                EXPRESSIONS[type(node.op)](self, node, run) if node else self._load(tensor, run)
            )
            self.known[tensor, run] = [self.let(value_type(tensor), value) for value in values]
        return self.known[tensor, run]

    def value(self, tensor: Tensor, index: str) -> str:
        return self.values(tensor, Run(self.index(index)))[0]

    def one_by_one(self, tensor: Tensor, run: Run) -> Values:
        """For a run whose elements do not come from consecutive ones."""
        return [self.value(tensor, f"{run.first} + {lane}u") for lane in range(run.width)]

    def coordinates(self, index: str, shape: Shape) -> list[str]:
        units = contiguous_strides(shape)
        quotients = [index if unit == 1 else f"{index} / {unit}u" for unit in units]
        rests = [f"{q} % {size}u" for q, size in zip(quotients[1:], shape[1:], strict=True)]
        return [self.index(coordinate) for coordinate in quotients[:1] + rests]

    def position(self, coordinates: Sequence[str], strides: Sequence[int], offset: int = 0) -> str:
        """Negative strides work by wrapping around."""
        pairs = zip(coordinates, strides, strict=True)
        terms = [c if stride == 1 else f"{c} * {stride % 2**32}u" for c, stride in pairs if stride]
        return self.index(" + ".join(terms + [f"{offset}u"] * bool(offset)) or "0")

    def view(
        self, x: Tensor, shape: Shape, strides: Sequence[int], run: Run, offset: int = 0
    ) -> Values:
        """A run of the tensor of this shape whose element c is `x.flat[offset + c . strides]`."""
        sizes, steps = zip(*(merge_axes(shape, strides) or [(1, 0)]), strict=True)

        def at(index: str, width: int = 1) -> Values:
            position = self.position(self.coordinates(index, sizes), steps, offset)
            return self.values(x, Run(position, width))

        if steps[-1] == 1 and math.gcd(sizes[-1], offset, *steps[:-1]) % run.width == 0:
            return at(run.first, run.width)
        if steps[-1] == 0 and sizes[-1] % run.width == 0:
            return at(run.first) * run.width
        return [at(self.index(f"{run.first} + {lane}u"))[0] for lane in range(run.width)]

    def broadcast(self, x: Tensor, shape: Shape, run: Run) -> Values:
        if x.size == math.prod(shape):
            return self.values(x, run)
        return self.view(x, shape, broadcast_strides(x.shape, len(shape)), run)

    # Memory

    def _vector(self, tensor: Tensor, width: int) -> str:
        name = self._fresh()
        self.add(f"typedef VECTOR({stored_type(tensor)}, {width}) {name};")
        return name

    def _load(self, tensor: Tensor, run: Run) -> Values:
        if tensor.is_constant and tensor.size == 1:
            return [element(tensor.array)]
        vector, name = self._vector(tensor, run.width), self._fresh()
        address = f"{self._pointers.pointer(tensor)} + {run.first}"
        self.add(f"const {vector} {name} = *(const {vector}*)({address});")
        form = "half_to_float({})" if tensor.dtype == np.float16 else "{}"
        return [form.format(f"{name}.at[{lane}]") for lane in range(run.width)]

    def store(self, tensor: Tensor, run: Run) -> None:
        form = "float_to_half({})" if tensor.dtype == np.float16 else "{}"
        elements = ", ".join(map(form.format, self.values(tensor, run)))
        vector, name = self._vector(tensor, run.width), self._fresh()
        self.add(f"const {vector} {name} = {{{{{elements}}}}};")
        address = f"{self._pointers.pointer(tensor, written=True)} + {run.first}"
        self.add(f"*({vector}*)({address}) = {name};")
