"""A .tflite file, or a package of those alone, which LiteRT runs with our delegate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nnapi_shim._cached import cached_property
from nnapi_shim._frontend import Array, ModelError, Shape, Signature
from nnapi_shim.session.bundle import Bundle
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.tflite.report import SubgraphReport, describe
from nnapi_shim.toolkit import accuracy, interpreters
from nnapi_shim.toolkit.data.ends import End
from nnapi_shim.toolkit.interpreters import Interpreter, Kernels
from nnapi_shim.toolkit.profiling import Unit, units_of
from nnapi_shim.toolkit.random_inputs import RandomInputs, Spans
from nnapi_shim.toolkit.runners.base import Part, Rival, Runner, Source, Starts
from nnapi_shim.toolkit.signatures import put_first, read_signatures


class DelegatedRunner(Runner):
    def __init__(self, content: bytes, threads: int, options: Mapping[str, Any], rest: Kernels):
        self._interpreter, self._claims = interpreters.offer(content, threads, options, rest)
        self._reports = list(map(describe, self._claims))
        self._interpreter.allocate_tensors()

    def bind(self, inputs: Sequence[Array]) -> Callable[[], object]:
        interpreters.set_inputs(self._interpreter, inputs)
        return self._interpreter.invoke  # type: ignore[no-any-return]

    def results(self) -> list[Array]:
        return interpreters.get_outputs(self._interpreter)

    def reports(self) -> list[SubgraphReport]:
        return self._reports

    def units(self) -> list[Unit]:
        return units_of(self._claims)


@dataclass(frozen=True, kw_only=True)
class DelegatedSource(Source):
    is_delegated = True

    content: bytes  # A package's models come joined into one.

    @classmethod
    def of(cls, found: Bundle) -> "DelegatedSource":
        contents = list(map(_loadable, found.models))
        if found.manifest is None or not found.is_wired:
            return cls(name=found.name, content=contents[0], files=found.files)

        from nnapi_shim.session.nnpackage.wiring import Circuit
        from nnapi_shim.toolkit.linking import link

        first = list(map(_first_signature, found.models))
        with found.blaming_manifest():
            content, spans = link(Circuit(found.manifest, first), contents)
        parts = tuple(Part(found.manifest.models[number], nodes) for number, nodes in spans.items())
        return cls(name=found.name, content=content, parts=parts, files=found.files)

    @cached_property
    def _unprepared(self) -> Interpreter:
        return interpreters.open_unprepared(self.content)

    def running(self, key: str | None) -> "DelegatedSource":
        """With that signature first and its ends named by it, or else as the file has it."""
        found = {signature.key: signature for signature in read_signatures(self.content)}
        first = next((name for name, each in found.items() if each.subgraph == 0), None)
        source = replace(self, signature=first, signatures=(*found,), described=self.content)
        if key is None:
            return source
        source._check_signature(key)
        content, moved = put_first(self.content, found[key]), found[key].subgraph
        return replace(source, content=content, signature=key, moved=moved)

    def inputs(self) -> list[End]:
        return list(map(End.of, self._unprepared.get_input_details()))

    def outputs(self) -> list[End]:
        return list(map(End.of, self._unprepared.get_output_details()))

    def shapes(self) -> list[Shape]:
        return [tuple(each["shape"].tolist()) for each in self._unprepared.get_input_details()]

    def with_shapes(self, shapes: Sequence[Shape]) -> "DelegatedSource":
        return replace(self, content=interpreters.with_input_shapes(self.content, shapes))

    def spellings(self) -> list[list[str]]:
        found, details = super().spellings(), self._unprepared.get_input_details()
        for signature in self._unprepared._get_full_signature_list().values():
            keys = {index: key for key, index in signature["inputs"].items()}
            found.append([keys.get(detail["index"], "") for detail in details])
        return found

    def detectors(self) -> list[list[int]]:
        return list(accuracy.detector_outputs(self._unprepared))

    def random_inputs(self, spans: Spans) -> RandomInputs:
        return RandomInputs(self.content, spans)

    def start(self, threads: int, options: Mapping[str, Any], rest: Kernels) -> Runner:
        return DelegatedRunner(self.content, threads, options, rest)

    def oracle(self, has_goldens: bool) -> accuracy.Baseline:
        """Golden files come from the reference kernels, so their limits must too."""
        return accuracy.Baseline(self.content, by_kernels=has_goldens)

    def own_answer(self, inputs: Sequence[Array]) -> tuple[str, list[Array]]:
        kernels, outputs = accuracy.own_answer(self.content, inputs)
        return kernels.name.lower(), outputs

    def rival(self, threads: int, inputs: Sequence[Array]) -> Rival:
        interpreter = interpreters.open_plain(self.content, Kernels.DEFAULT, threads)
        interpreters.set_inputs(interpreter, inputs)
        return Rival(f"LiteRT {version('ai-edge-litert')} with XNNPACK", interpreter.invoke)

    def starts(self, folder: Path, inputs: Sequence[Array], options: Mapping[str, Any]) -> Starts:
        (file := folder / "model.tflite").write_bytes(self.content)  # A joined model has no other.
        settings = (f"{key}={value}" for key, value in options.items())
        return Starts(("delegate", str(file), *settings), ("litert", str(file)))


def _first_signature(file: ModelFile) -> Signature:
    from nnapi_shim.tflite.file import reader, signatures

    try:
        return signatures.read_signatures(reader.FileModel(file.content))[0][0]
    except ModelError as error:
        raise ModelError(f"{file.name}: {error}") from None


def _loadable(file: ModelFile) -> bytes:
    try:
        interpreters.open_unprepared(content := bytes(file.content))
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise ModelError(f"{file.name} is cut short, damaged or too new: {cause}") from None
    return content
