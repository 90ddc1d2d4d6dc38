"""The arguments and options that several subcommands take."""

import re
from pathlib import Path
from typing import Annotated

import typer

from nnapi_shim.cli._console import InputError

MAX_THREADS = 256
MODEL_HELP = "A .tflite, circle or ONNX file, or an nnpackage as a folder or a zip."
TFLITE_HELP = "A .tflite file, or an nnpackage of those."

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
SignatureOption = Annotated[
    str | None,
    typer.Option(
        "--signature", metavar="NAME", help="Which to run. By default, the first subgraph."
    ),
]
DeviceOption = Annotated[
    str | None, typer.Option("--device", metavar="NAME", help="One that `devices` lists.")
]
LibraryOption = Annotated[
    Path | None, typer.Option("--library", metavar="PATH", help="Another NNAPI library than ours.")
]
ThreadsOption = Annotated[
    int | None,
    typer.Option("--threads", metavar="N", min=1, max=MAX_THREADS, help="Threads on the CPU."),
]
DelegateOptions = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="KEY=VALUE", help="For the delegate; may be repeated."),
]
InputOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--input", "-i", metavar="FILE...", help=".npy, .npz, HDF5 or pictures. By default, random."
    ),
]
ScaleOption = Annotated[
    str | None,
    typer.Option("--scale", metavar="LOW..HIGH", help="What a picture's pixels span, or imagenet."),
]
SeedOption = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="Of random inputs.")]
IntegersOption = Annotated[
    list[str] | None,
    typer.Option(
        "--integers",
        metavar="[NAME=]LOW..HIGH",
        help="The range of random integer inputs, or of one; may be repeated.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, not text.")]


def parse_integers(
    words: list[str] | None, files: list[Path] | None = None
) -> dict[str, tuple[int, int]]:
    """By an input's name, which is "" for the range of all others."""
    if words and files:
        raise InputError("--integers is for random inputs, so it cannot go with --input")
    spans = {}
    for word in words or ():
        found = re.fullmatch(r"(?:(.+)=)?(-?\d{1,19})\.{2,}(-?\d{1,19})", word)
        if not found or int(found[2]) > int(found[3]):
            raise InputError(f"--integers: {word!r} is not LOW..HIGH, as in 0..999")
        spans[found[1] or ""] = int(found[2]), int(found[3])
    return spans
