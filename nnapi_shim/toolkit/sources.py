"""Opening a .tflite file or an nnpackage as one model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from nnapi_shim.toolkit.model_files import HEAD_BYTES, FileError, check_model, is_model
from nnapi_shim.toolkit.nnpackage.files import Files, Folder, Zip
from nnapi_shim.toolkit.nnpackage.manifest import MANIFEST, ManifestError, parse_manifest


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
            raise FileError(f"{self.name} has no signature {key}; {others}")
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
    """Raises FileError."""
    try:
        if path.is_dir():
            return _open_package(Folder, path)
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
            content = head + file.read() if is_model(head) else head
        if head.startswith(b"PK") and not is_model(head):
            return _open_package(Zip, path)
    except OSError as error:
        raise FileError(f"{error.filename or path}: {error.strerror}") from None
    if path.name == Path(MANIFEST).name:
        raise FileError(f"{path} is only a manifest; name the package's folder")
    return Source(str(path), check_model(str(path), content))


def _open_package(kind: Callable[[Path], Files], path: Path) -> Source:
    files = kind(path)
    try:
        manifest = parse_manifest(files.read(MANIFEST))
        models = [check_model(files.title(name), files.read(name)) for name in manifest.models]
        if manifest.wiring is None:
            return Source(str(path), models[0], files=files)

        from nnapi_shim.toolkit.nnpackage.linking import link  # The schema is slow to import.

        content, spans = link(manifest.models, models, manifest.wiring)
    except ManifestError as error:
        raise FileError(f"{files.title(MANIFEST)}: {error}") from None
    parts = tuple(Part(manifest.models[number], nodes) for number, nodes in spans.items())
    return Source(str(path), content, parts, files)
