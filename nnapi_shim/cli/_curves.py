"""Losses and accuracies by epoch: as a table that grows, and as a plot."""

import io
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from nnapi_shim.cli._console import InputError, print_line

if TYPE_CHECKING:
    from nnapi_shim.train import Epoch

_COLUMNS = {  # By the fields of an epoch: a heading and a format.
    "number": ("Epoch", "d"),
    "loss": ("      Loss", "#.4g"),
    "accuracy": ("Accuracy", ".1%"),
    "validation_loss": ("Validation loss", "#.4g"),
    "validation_accuracy": ("Validation accuracy", ".1%"),
}
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def print_epoch(epoch: "Epoch", is_first: bool) -> None:
    cells = [(*_COLUMNS[k], value) for k, value in epoch._asdict().items() if value is not None]
    if is_first:
        print_line("".join(f"  {heading}" for heading, _, _ in cells), "bold")
    print_line("".join(f"  {format(v, spec):>{len(heading)}}" for heading, spec, v in cells))


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise InputError(f"cannot write {path}: its name must end in {', '.join(_PLOT_SUFFIXES)}")
    if find_spec("matplotlib") is None:
        raise InputError("--plot needs `pip install matplotlib`")


def plot(history: "Sequence[Epoch]", path: Path) -> bytes:
    from matplotlib.figure import Figure

    measures = ["loss"] if history[-1].accuracy is None else ["loss", "accuracy"]
    figure = Figure(figsize=(5 * len(measures), 3.5), layout="constrained")
    for place, measure in enumerate(measures, 1):
        axes = figure.add_subplot(1, len(measures), place, xlabel="epoch", ylabel=measure)
        for label, field in (("training", measure), ("validation", f"validation_{measure}")):
            known = [epoch for epoch in history if getattr(epoch, field) is not None]
            if known:
                values = [getattr(epoch, field) for epoch in known]
                axes.plot([epoch.number for epoch in known], values, ".-", label=label)
        axes.locator_params("x", integer=True)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(stream := io.BytesIO(), format=path.suffix[1:].lower())
    return stream.getvalue()
