"""Options that take several values in a row, which Click leaves to its users."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from nnapi_shim.session.formats import HEAD_BYTES, format_of


def greedy(names: Sequence[str], is_value: Callable[[str], bool]) -> type[TyperCommand]:
    """A command that reads `OPTION A B` as `OPTION A OPTION B`, if B can be a value."""

    class Command(TyperCommand):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            words: list[str] = []
            for word in args:
                before, last = ["", "", *words][-2:]
                name, equals, _ = last.partition("=")
                follows_value = before in names or (equals and name in names)
                words += [names[0], word] if follows_value and is_value(word) else [word]
            return super().parse_args(ctx, words)

    return Command


def is_input_file(word: str) -> bool:
    is_named_as_model = word.lower().endswith((".tflite", ".circle", ".onnx", ".zip", ".nnpkg"))
    return not (word.startswith("-") or is_named_as_model or _is_model_or_folder(Path(word)))


def _is_model_or_folder(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():  # A pipe can be read only once.
            with path.open("rb") as file:
                return format_of(file.read(HEAD_BYTES)) is not None
        return path.is_dir()
    return False
