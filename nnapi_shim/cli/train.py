"""`nnapi-shim train`: fine-tunes a model on the user's examples, and writes it back."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nnapi_shim.cli._options import JsonOption, ScaleOption, SignatureOption, ThreadsOption

_DATA, _WHAT, _HOW = "Data", "What is trained", "How it is trained"


def _option(panel: str, metavar: str | None, help: str, min: int | None = None) -> object:
    return typer.Option(metavar=metavar, help=help, min=min, rich_help_panel=panel)


def train(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A .tflite or circle file.")],
    data: Annotated[
        Path, _option(_DATA, "PATH", "A subfolder of pictures for each class, .npz, .npy or HDF5.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The trained model.")
    ],
    targets: Annotated[Path | None, _option(_DATA, "FILE", "If --data holds only inputs.")] = None,
    validation_split: Annotated[
        float | None, _option(_DATA, "PART", "Held out. By default 0.1, from 50 examples on.")
    ] = None,
    scale: ScaleOption = None,
    classes: Annotated[
        int | None, _option(_WHAT, "N", "Replace the classifier, for so many classes.", min=1)
    ] = None,
    labels: Annotated[
        Path | None, _option(_WHAT, "FILE", "Replace it for these classes, one to a line.")
    ] = None,
    keep_classifier: Annotated[
        bool,
        typer.Option(
            "--keep-classifier", help="Even if the data name classes.", rich_help_panel=_WHAT
        ),
    ] = False,
    trainable: Annotated[
        list[str] | None,
        _option(_WHAT, "all|N|NAME", "All ops, the last N, or named weights; may be repeated."),
    ] = None,
    signature: SignatureOption = None,
    head: Annotated[
        str | None, _option(_WHAT, "NAME", "The output that has targets. By default, the first.")
    ] = None,
    epochs: Annotated[int | None, _option(_HOW, "N", "In all, if resumed.", min=1)] = None,
    batch_size: Annotated[int | None, _option(_HOW, "N", "By default, 32.", min=1)] = None,
    optimizer: Annotated[
        Literal["adam", "sgd"] | None, _option(_HOW, None, "By default, adam.")
    ] = None,
    learning_rate: Annotated[
        float | None, _option(_HOW, "RATE", "By default, one that suits what is trained.")
    ] = None,
    momentum: Annotated[float | None, _option(_HOW, "M", "Of sgd.")] = None,
    weight_decay: Annotated[float, _option(_HOW, "D", "As in AdamW, or in PyTorch's SGD.")] = 0,
    loss: Annotated[
        str | None, _option(_HOW, "NAME", "mse, cross_entropy or binary_cross_entropy.")
    ] = None,
    reduction: Annotated[
        Literal["mean", "sum"] | None, _option(_HOW, None, "Over a batch. By default, mean.")
    ] = None,
    shuffle: Annotated[bool, _option(_HOW, None, "The examples, in each epoch.")] = True,
    seed: Annotated[int, _option(_HOW, "N", "Of the shuffling and the split.", min=0)] = 0,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default beside the output, until that is written."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the curves: .png, .svg or .pdf.")
    ] = None,
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fine-tune a model on your pictures or arrays, and write it back in its own format.

    With a folder and no other option, it trains a new classifier for the subfolders' classes.
    """
    arguments = dict(locals())

    from nnapi_shim.cli._training import Request, run_training

    run_training(Request(**arguments))
