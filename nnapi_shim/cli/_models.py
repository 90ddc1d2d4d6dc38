"""Opening the user's model, and saying what became of it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nnapi_shim._frontend import ModelError
from nnapi_shim.cli import _crashes
from nnapi_shim.cli._console import InputError, counted, print_line, print_row

if TYPE_CHECKING:
    from nnapi_shim.tflite.report import SubgraphReport
    from nnapi_shim.toolkit.runners.base import Source
    from nnapi_shim.toolkit.runners.delegated import DelegatedSource

OPEN_SIZE = 256  # Of random inputs, where the file leaves a size open.

# What surrounds the delegate's own words in a host's exception.
_WRAPPING = re.compile(
    "^(Failed to load delegate from .*|nnapi-shim: |Restored original execution plan.*)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Delegation:
    """How much of a model the delegate runs."""

    nodes: int
    nodes_left: int
    devices: list[str]

    @staticmethod
    def of(reports: "Sequence[SubgraphReport]") -> "Delegation":
        nodes = [node for report in reports for node in report.nodes]
        devices = dict.fromkeys(node.device for node in nodes if node.device)
        return Delegation(len(nodes), sum(node.partition is None for node in nodes), [*devices])

    def __str__(self) -> str:
        place = f" on {' and '.join(self.devices)}" if self.devices else ""
        hint = "; `nnapi-shim inspect` says why not all" if self.nodes_left else ""
        return f"{self.nodes - self.nodes_left} of {counted(self.nodes, 'node')}{place}{hint}"


def open_model(path: Path, signature: str | None = None) -> "Source":
    from nnapi_shim.toolkit.sources import open_any

    with blaming(path):
        return open_any(path).running(signature)


def open_tflite(path: Path, signature: str | None = None) -> "DelegatedSource":
    from nnapi_shim.toolkit.sources import open_for_delegate

    with blaming(path):
        return open_for_delegate(path).running(signature)


def for_timing(source: "Source") -> "Source":
    """A .tflite file is timed at the sizes that it gives. The others give none for an open axis."""
    return source if source.is_delegated else source.filled(OPEN_SIZE)


def identity(source: "Source") -> dict[str, str | None]:
    """What every JSON report says of the model that ran."""
    return {"model": source.name, "signature": source.signature}


def signature_text(source: "Source") -> str:
    """Empty for a model that has none."""
    others = [key for key in source.signatures if key != source.signature]
    if not others:
        return source.signature or ""
    ran = source.signature or "none, but the first subgraph"
    return f"{ran}; --signature picks {', '.join(others)}"


def print_heading(source: "Source") -> None:
    print_line(source.name, "bold")
    if source.signatures:
        print_row("signature", signature_text(source))


@contextmanager
def blaming(file: object) -> Iterator[None]:
    """Names the file in what the hosts and the readers raise, in a crash, or if memory ends."""
    _crashes.suspect(str(file))
    try:
        yield
    except ModelError:  # It has the name already.
        raise
    except (RuntimeError, ValueError) as error:
        cause = " ".join(_WRAPPING.sub("", str(error)).split())
        # LiteRT gives no words when it cannot allocate its tensors.
        raise InputError(
            f"{file}: {cause or 'TFLite failed, probably for want of memory'}"
        ) from None
