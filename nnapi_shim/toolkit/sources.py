"""Opening a .tflite file or an nnpackage as one model."""

from dataclasses import dataclass, replace
from pathlib import Path

from nnapi_shim._frontend import ModelError
from nnapi_shim.session import sources
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.session.nnpackage.files import Files


@dataclass(frozen=True)
class Part:
    """One of the models that a package joins."""

    model: str
    nodes: range  # In the first subgraph.


@dataclass(frozen=True)
class Source:
    name: str
    content: bytes
    parts: tuple[Part, ...] = ()  # Empty unless several models were joined.
    files: Files | None = None  # Of a package.
    signature: str | None = None  # That of the first subgraph, if it has one.
    signatures: tuple[str, ...] = ()
    moved: int = 0  # Where the first subgraph is in the file.
    described: bytes = b""  # The file, whose metadata are of its first subgraph, if that is ours.

    def running(self, key: str | None) -> "Source":
        """With that signature first and its ends named by it, or else as the file has it."""
        from nnapi_shim.toolkit.signatures import put_first, read_signatures  # A slow import.

        found = {signature.key: signature for signature in read_signatures(self.content)}
        first = next((name for name, each in found.items() if each.subgraph == 0), None)
        source = replace(self, signature=first, signatures=(*found,), described=self.content)
        if key is None:
            return source
        if key not in found:
            others = f"its signatures are {', '.join(found)}" if found else "it has none"
            raise ModelError(f"{self.name} has no signature {key}; {others}")
        content, moved = put_first(self.content, found[key]), found[key].subgraph
        described = b"" if moved else self.content
        return replace(source, content=content, signature=key, moved=moved, described=described)

    def locate(self, node: int) -> tuple[str | None, int]:
        """The package's model that a node of the first subgraph came from, and its index there."""
        places = (
            (part.model, node - part.nodes.start) for part in self.parts if node in part.nodes
        )
        return next(places, (None, node))


def open_source(path: Path) -> Source:
    """Raises ModelError."""
    try:
        found = sources.open_source(path)
    except OSError as error:
        raise ModelError(f"{error.filename or path}: {error.strerror}") from None
    contents = list(map(_loadable, found.models))
    if found.manifest is None or not found.is_wired:
        return Source(found.name, contents[0], files=found.files)

    from nnapi_shim.session.nnpackage.wiring import Circuit
    from nnapi_shim.tflite.file.reader import FileModel
    from nnapi_shim.tflite.file.signatures import read_signatures
    from nnapi_shim.toolkit.linking import link

    signatures = [read_signatures(FileModel(each.content))[0][0] for each in found.models]
    with found.blaming_manifest():
        content, spans = link(Circuit(found.manifest, signatures), contents)
    parts = tuple(Part(found.manifest.models[number], nodes) for number, nodes in spans.items())
    return Source(found.name, content, parts, found.files)


def _loadable(file: ModelFile) -> bytes:
    from nnapi_shim.toolkit.interpreters import open_unprepared

    if file.format != "tflite":
        raise ModelError(f"{file.name} is a circle or ONNX model; this takes only TFLite")
    try:
        open_unprepared(content := bytes(file.content))
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise ModelError(f"{file.name} is cut short, damaged or too new: {cause}") from None
    return content
