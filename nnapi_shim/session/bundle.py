"""What the user names as a model: a file, bytes, or an nnpackage of several files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nnapi_shim._frontend import ModelError
from nnapi_shim.session.formats import ModelFile, format_of, map_file
from nnapi_shim.session.nnpackage.manifest import MANIFEST, Manifest, ManifestError, parse_manifest

if TYPE_CHECKING:
    from nnapi_shim.session.nnpackage.files import Files


@dataclass(frozen=True)
class Bundle:
    name: str
    models: list[ModelFile]
    files: "Files | None" = None  # Of a package, as is the manifest.
    manifest: Manifest | None = None

    @property
    def is_wired(self) -> bool:
        return len(self.models) > 1

    @contextmanager
    def blaming_manifest(self) -> Iterator[None]:
        try:
            yield
        except ManifestError as error:
            raise ModelError(f"{self.name}/{MANIFEST}: {error}") from None


def open_bundle(given: Path | bytes) -> Bundle:
    """Raises ModelError, or OSError for a file that cannot be opened."""
    if isinstance(given, bytes):
        return Bundle("the model", [ModelFile.of("the model", memoryview(given))])
    if given.is_dir():
        return _open_package(given)
    with given.open("rb") as file:
        content = map_file(file)
    if bytes(content[:2]) == b"PK" and not format_of(content):
        return _open_package(given)
    if given.name == Path(MANIFEST).name:
        raise ModelError(f"{given} is only a manifest; name the package's folder")
    return Bundle(str(given), [ModelFile.of(str(given), content, given)])


def _open_package(path: Path) -> Bundle:
    from nnapi_shim.session.nnpackage.files import Folder, Zip  # zipfile is slow to import.

    files = Folder(path) if path.is_dir() else Zip(path)
    with Bundle(str(path), []).blaming_manifest():
        manifest = parse_manifest(files.read(MANIFEST))
    return Bundle(str(path), list(map(files.model, manifest.models)), files, manifest)
