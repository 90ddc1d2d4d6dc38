"""Runs one spec file, and makes cases of the examples that it declares."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from nnapi_shim.conformance.cases import LEVELS, Case, Graph, Lifetime, level_of_folder
from nnapi_shim.conformance.specs import variations
from nnapi_shim.conformance.specs.draft import Draft, Names
from nnapi_shim.conformance.specs.example import Example
from nnapi_shim.conformance.specs.lifetimes import AsInternal, TensorsAsInputs
from nnapi_shim.conformance.specs.model import Model, Reference
from nnapi_shim.conformance.specs.operands import Operands

SUFFIX = ".mod.py"

_CONVERTERS = (
    variations.ActivationConverter,
    variations.AxisConverter,
    variations.DataLayoutConverter,
    variations.DataTypeConverter,
    variations.DefaultVariation,
    variations.RelaxedModeConverter,
)


class Spec:
    """The state of one file while it runs. To that file it is also `Example`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._operands = Operands()
        self._models: list[Model] = []
        self._examples: list[Example] = []
        self._versions: dict[str, str] = {}  # By case.

    def __call__(
        self, *values: Any, model: Model | None = None, name: str | None = None
    ) -> Example:
        self._examples.append(Example(values, model or self._models[-1], name))
        return self._examples[-1]

    def SetVersion(self, version: str, *case_names: str) -> None:
        self._versions |= dict.fromkeys(case_names, version)

    def cases(self) -> Iterator[Case]:
        """Executes the file, so this may raise anything."""
        exec(compile(self._path.read_bytes(), self._path, "exec", dont_inherit=True), self._words())
        if not self._examples:
            raise ValueError("it has no Example")
        names, stem = Names("_", 2), self._path.name.removesuffix(SUFFIX)
        lifetimes = TensorsAsInputs(), AsInternal(self._operands, Lifetime.INPUT)
        for example in self._examples:
            for words, draft in example.drafts(lifetimes):
                yield self._case(names.unique("_".join([stem, *words])), example, draft)

    def _words(self) -> dict[str, object]:
        return {
            **self._operands.words(),
            **{converter.__name__: converter for converter in _CONVERTERS},
            "AllTensorsAsInputsConverter": TensorsAsInputs,
            # The language spells these two so.
            "AllInputsAsInternalCoverter": partial(AsInternal, self._operands, Lifetime.INPUT),
            "AllOutputsAsInternalCoverter": partial(AsInternal, self._operands, Lifetime.OUTPUT),
            "Example": self,
            "Model": self._model,
            "SubgraphReference": partial(Reference, self._operands),
        }

    def _model(self, name: str | None = None) -> Model:
        self._models.append(Model(self._operands, name))
        return self._models[-1]

    def _case(self, name: str, example: Example, draft: Draft) -> Case:
        referenced: dict[Draft, Graph | None] = {}
        return Case(
            name,
            draft.graph(referenced),
            tuple(filter(None, referenced.values())),
            draft.relaxed,
            example.expect_failure,
            example.multinomial_tolerance,
            self._level(self._versions.get(name) or example.model.version),
        )

    def _level(self, version: str | None) -> int:
        """A case with no version of its own has its folder's."""
        if version is None:
            return level_of_folder(self._path.resolve().parent.name)
        return LEVELS[version]
