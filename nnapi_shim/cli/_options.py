"""The arguments and options that several subcommands take."""

from pathlib import Path
from typing import Annotated

import typer

MOST_THREADS = 256
MODEL_HELP = "A .tflite file, or an nnpackage as a folder or a zip."

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
DeviceOption = Annotated[
    str | None, typer.Option("--device", metavar="NAME", help="One that `devices` lists.")
]
LibraryOption = Annotated[
    Path | None, typer.Option("--library", metavar="PATH", help="Another NNAPI library than ours.")
]
ThreadsOption = Annotated[
    int | None,
    typer.Option("--threads", metavar="N", min=1, max=MOST_THREADS, help="Threads on the CPU."),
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
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, not text.")]
