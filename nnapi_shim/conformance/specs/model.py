"""A spec's `Model`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from nnapi_shim._enums import EXTENSION_BASE
from nnapi_shim.client import OperationCode
from nnapi_shim.conformance.cases import Lifetime
from nnapi_shim.conformance.specs.draft import Draft, Operand, Step
from nnapi_shim.conformance.specs.operands import Operands


class Reference(Operand):
    """`SubgraphReference`: an operand whose value is a model."""

    def __init__(self, operands: Operands, name: str | None, model: Model) -> None:
        super().__init__(operands.declare(Lifetime.SUBGRAPH, name or "param", "SUBGRAPH").declared)
        self.model = model


class Model:
    def __init__(self, operands: Operands, name: str | None = None) -> None:
        self.name = name
        self.version: str | None = None
        self._factory = operands
        self._operands: dict[Operand, None] = {}  # In the order of their first mention.
        self._steps: list[Step] = []
        self._named_ports: dict[Lifetime, tuple[Operand, ...]] = {}
        self._relaxed = False

    def Operation(self, name: str, *inputs: Any) -> Model:
        if name not in OperationCode.__members__ or OperationCode[name] >= EXTENSION_BASE:
            raise ValueError(f"{name} is not an operation of NNAPI")
        self._steps.append(Step(OperationCode[name], self._mention(inputs)))
        return self

    def To(self, *outputs: Any) -> Model:
        listed = outputs[0] if isinstance(outputs[0], list | tuple) else outputs
        self._steps[-1] = self._steps[-1]._replace(outputs=self._mention(listed))
        return self

    def IdentifyInputs(self, *inputs: Operand) -> Model:
        self._named_ports[Lifetime.INPUT] = self._mention(inputs)
        return self

    def IdentifyOutputs(self, *outputs: Operand) -> Model:
        self._named_ports[Lifetime.OUTPUT] = self._mention(outputs)
        return self

    def RelaxedExecution(self, relaxed: bool) -> Model:
        self._relaxed = relaxed
        return self

    def IntroducedIn(self, version: str) -> Model:
        self.version = version
        return self

    def draft(self, drafts: dict[Model, Draft]) -> Draft:
        """`drafts` remembers the models met so far, so that one called twice stays one."""
        if self not in drafts:
            states = {
                operand: replace(operand.declared, model=operand.model.draft(drafts))
                if isinstance(operand, Reference)
                else operand.declared
                for operand in self._operands
            }
            ports = self._ports(Lifetime.INPUT), self._ports(Lifetime.OUTPUT)
            drafts[self] = Draft(states, tuple(self._steps), *ports, self._relaxed)
        return drafts[self]

    def _ports(self, lifetime: Lifetime) -> tuple[Operand, ...]:
        declared = tuple(o for o in self._operands if o.declared.lifetime is lifetime)
        return self._named_ports.get(lifetime, declared)

    def _mention(self, items: Any) -> tuple[Operand, ...]:
        operands = tuple(map(self._as_operand, items))
        self._operands.update(dict.fromkeys(operands))
        return operands

    def _as_operand(self, item: Any) -> Operand:
        if isinstance(item, Model):
            return Reference(self._factory, item.name, item)
        return item if isinstance(item, Operand) else self._factory.literal(item)
