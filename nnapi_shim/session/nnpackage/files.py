"""The files of a package, in a folder or in a zip archive. Nothing outside it is ever read."""

import lzma
import os
import posixpath
import stat
import unicodedata
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nnapi_shim._frontend import ModelError
from nnapi_shim.session.formats import MAX_BYTES, ModelFile, map_file
from nnapi_shim.session.nnpackage.manifest import MANIFEST

_MAX_LINKS = 8
_NAME_IS_UTF8 = 0x800
_IS_ENCRYPTED = 0x1


class Files(ABC):
    """Names are relative to the package. Everything raises ModelError or OSError."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def title(self, name: str) -> str:
        return f"{self.path}/{name}"

    def read(self, name: str) -> bytes:
        content = self.find(name)
        if content is None and name == MANIFEST:
            raise ModelError(f"{self.path} is not an nnpackage: it has no {MANIFEST}")
        if content is None:
            raise ModelError(f"{self.path} has no file {name}, which its manifest lists")
        return content

    def find(self, name: str) -> bytes | None:
        return self._find(self._plain(name))

    def model(self, name: str) -> ModelFile:
        return ModelFile.of(self.title(name), memoryview(self.read(name)))

    def _plain(self, name: str) -> str:
        return self._inside(name.replace("\\", "/"), f"the path {name}")

    def _inside(self, name: str, culprit: str) -> str:
        plain = posixpath.normpath(name)
        if plain.partition("/")[0] in ("", ".."):
            raise self._leaves(culprit)
        return plain

    def _leaves(self, culprit: str) -> ModelError:
        return ModelError(f"{self.path}: {culprit} leaves the package")

    @abstractmethod
    def names(self) -> Iterator[str]: ...

    @abstractmethod
    def _find(self, name: str) -> bytes | None: ...


class Folder(Files):
    def names(self) -> Iterator[str]:
        for folder, _, names in os.walk(self.path, followlinks=True):
            files = filter(Path.is_file, (Path(folder, name) for name in names))
            yield from (str(file.relative_to(self.path)) for file in files)

    def model(self, name: str) -> ModelFile:
        """Mapped, and with the path beside which its external data are."""
        if (path := self._locate(self._plain(name))) is None:
            return super().model(name)
        with path.open("rb") as file:
            return ModelFile.of(self.title(name), map_file(file), path)

    def _find(self, name: str) -> bytes | None:
        path = self._locate(name)
        return None if path is None else path.read_bytes()

    def _locate(self, name: str) -> Path | None:
        # macOS decomposes the accents in the names of files, but not in a manifest's text.
        spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
        try:
            for file in (self.path / spelling for spelling in spellings):
                if not file.resolve().is_relative_to(self.path.resolve()):
                    raise self._leaves(f"{name}, through a link,")
                if file.is_file():
                    return file
        except OSError as error:
            raise ModelError(f"{self.title(name)}: {error.strerror}") from None
        except RuntimeError:  # Before Python 3.13.
            raise ModelError(f"{self.title(name)} is a loop of links") from None
        return None


class Zip(Files):
    """The package may be at the top of the archive or in a folder of it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._archive() as archive:
            # ZipInfo.is_dir misses the folders that PowerShell writes.
            files = (each for each in archive.infolist() if not each.filename.endswith(("/", "\\")))
            entries = {_name(entry): entry for entry in files}
        roots = [
            name.removesuffix(MANIFEST)
            for name in entries
            if f"/{name}".endswith(f"/{MANIFEST}") and not name.startswith("__MACOSX/")
        ]
        root = min(roots, key=len, default="")
        if not all(other.startswith(root) for other in roots):
            raise ModelError(f"{path} holds several packages: {', '.join(sorted(roots))}")
        self._entries = {n.removeprefix(root): e for n, e in entries.items() if n.startswith(root)}

    def names(self) -> Iterator[str]:
        return (name for name in self._entries if not name.startswith("__MACOSX/"))

    def _find(self, name: str) -> bytes | None:
        target = name
        for _ in range(_MAX_LINKS):
            entry = self._entries.get(unicodedata.normalize("NFC", target))
            if entry is None:
                return None
            content = self._unpack(name, entry)
            if not stat.S_ISLNK(entry.external_attr >> 16):
                return content
            target = posixpath.join(posixpath.dirname(target), content.decode(errors="replace"))
            target = self._inside(target, f"{name}, through a link,")
        raise ModelError(f"{self.title(name)} is a loop of links")

    def _unpack(self, name: str, entry: zipfile.ZipInfo) -> bytes:
        if entry.flag_bits & _IS_ENCRYPTED:
            raise ModelError(f"{self.path} has a password; unpack it first")
        if entry.file_size > MAX_BYTES:
            raise ModelError(f"{self.title(name)} is over the limit of {MAX_BYTES} bytes")
        with self._archive() as archive:
            return archive.read(entry)

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except NotImplementedError as error:
            raise ModelError(f"{self.path}: {error}; unpack it first") from None
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError):
            raise ModelError(f"{self.path} is a zip archive, cut short or damaged") from None


def _name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _NAME_IS_UTF8:
        with suppress(UnicodeError):  # macOS and Info-ZIP write UTF-8 without saying so.
            name = name.encode("cp437").decode()
    return unicodedata.normalize("NFC", posixpath.normpath(name.replace("\\", "/")))
