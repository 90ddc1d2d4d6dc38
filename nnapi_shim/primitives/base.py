"""The contract that every primitive keeps, and what their families share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, cast, final

from nnapi_shim._record import NamedTuple, Record
from nnapi_shim.graph import Array, Node, Tensor
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives.type_rules import Inputs, TypeRuleError, Types, expect, require_alike


class Primitive(Record):
    """The `op` of a canonical node. A subclass is a record of its attributes.

    Its contract is a type rule, a reference, its work, and traits that passes ask in place of its
    class. A trait's default is the cautious answer.
    """

    # Each output element is a function of one element of each input, which may be broadcast, or of
    # a small table.
    is_elementwise: ClassVar[bool] = False

    def infer(self, inputs: Inputs, like: Types) -> Types:
        """The type rule: checks the inputs and gives the outputs' types.

        What the inputs do not decide, such as a scale, comes from `like`. The default serves a
        device's own fusion of nodes.
        """
        for each in self.inner_nodes():
            each.op.output_types(each.inputs, [y.type for y in each.outputs])
        return like

    def reference(self, node: Node[Primitive]) -> Array | list[Array]:
        """The outputs for constant inputs. They are reshaped and go through `store`."""
        raise NotImplementedError(f"{self} has no reference")

    @final
    def output_types(self, inputs: Inputs, given: Types = ()) -> Types:
        """Applies the type rule. Given types, which may lack a shape, must agree with it."""
        try:
            types = self.infer(inputs, given or [inputs[0].type.with_shape(None)])
            for wanted, found in zip(given, types, strict=bool(given)):
                if wanted is not found:
                    require_alike(wanted, found)
                    expect(found, shape=wanted.dims)
        except (TypeRuleError, ValueError) as error:  # Too many or too few of something.
            operands = ", ".join(str(x.type) for x in inputs)
            raise TypeRuleError(f"{self} of ({operands}): {error}") from None
        return types

    def aligned_inputs(self, node: Node[Any]) -> Sequence[int]:
        """The positions of the inputs whose element i is read for output element i alone."""
        if not self.is_elementwise:
            return ()
        return [k for k, x in enumerate(node.inputs) if x.size == node.outputs[0].size]

    def in_place_input(self, node: Node[Any]) -> int | None:
        """The position of the input that the output updates a part of, and so may overwrite."""
        return None

    def may_fail(self, node: Node[Any]) -> bool:
        """Whether some input values fail the run, so that no element may be skipped."""
        return any(each.op.may_fail(each) for each in self.inner_nodes())

    def final_clamp(self) -> Clamp | None:
        """The attribute `clamp`, if applying it is the last thing that the primitive does."""
        return None

    def then_clamp(self, clamp: Clamp) -> Primitive | None:
        """The primitive that also applies these bounds, if it ends in a clamp."""
        own, op = self.final_clamp(), cast(Any, self)
        return None if own is None else replace(op, clamp=own.then(clamp))

    def inner_nodes(self) -> Sequence[Node[Primitive]]:
        """The nodes that a fused primitive stands for."""
        return ()

    def work(self, node: Node[Any]) -> Work:
        """By default, the inner nodes' products and one pass over each operand."""
        float_macs = integer_macs = 0
        for each in self.inner_nodes():
            inner = each.op.work(each)
            float_macs += inner.float_macs
            integer_macs += inner.integer_macs
        sizes = [x.type.nbytes for x in {*node.inputs, *node.outputs} if not x.omitted]
        return Work(float_macs, integer_macs, sum(sizes))


class Work(NamedTuple):
    """What a node takes by its definition, whatever the kernels do: a `shim_work`'s fields."""

    float_macs: int = 0
    integer_macs: int = 0
    bytes: int = 0

    def with_macs(self, weights: Tensor, count: int) -> Work:
        """With `count` more multiply-accumulates, of the kind that these weights take."""
        if weights.type.is_float:
            return Work(self.float_macs + count, self.integer_macs, self.bytes)
        return Work(self.float_macs, self.integer_macs + count, self.bytes)

    def with_product(self, rows: Tensor, weights: Tensor) -> Work:
        """With every weight used once for each vector along the last axis of `rows`."""
        if weights.omitted:
            return self
        return self.with_macs(weights, rows.size // max(rows.shape[-1], 1) * weights.size)

    def picking(self, source: Tensor, result: Tensor) -> Work:
        """For a node that picks from `source`, and so reads no more of it than it writes."""
        return self._replace(bytes=self.bytes - max(source.type.nbytes - result.type.nbytes, 0))
