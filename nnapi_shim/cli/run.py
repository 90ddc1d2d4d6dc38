"""`nnapi-shim run`: one inference, on the user's inputs."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnapi_shim.cli._console import InputError, print_json, print_row
from nnapi_shim.cli._files import check_writable, write_files
from nnapi_shim.cli._models import (
    Delegation,
    blaming,
    identity,
    open_model,
    print_heading,
)
from nnapi_shim.cli._options import (
    DelegateOptions,
    DeviceOption,
    InputOption,
    IntegersOption,
    JsonOption,
    LibraryOption,
    ModelArgument,
    ScaleOption,
    SeedOption,
    SignatureOption,
    ThreadsOption,
    parse_integers,
)
from nnapi_shim.cli._settings import settle

if TYPE_CHECKING:
    from nnapi_shim.tflite.model.graph import Array
    from nnapi_shim.toolkit.data.ends import End
    from nnapi_shim.toolkit.data.labels import Class
    from nnapi_shim.toolkit.data.metadata import PackedLabels

_MAX_VALUES_SHOWN = 10


def run(
    model: ModelArgument,
    inputs: InputOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Save the outputs: .npy, .npz or .h5."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The classes' names, one to a line.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many classes to show.")] = 5,
    scale: ScaleOption = None,
    seed: SeedOption = 0,
    integers: IntegersOption = None,
    signature: SignatureOption = None,
    device: DeviceOption = None,
    library: LibraryOption = None,
    threads: ThreadsOption = None,
    option: DelegateOptions = None,
    as_json: JsonOption = False,
) -> None:
    """Run a model once, on your arrays or pictures, and show or save its outputs."""
    from nnapi_shim.cli._feeds import single_feed
    from nnapi_shim.toolkit.data.arrays import WRITERS
    from nnapi_shim.toolkit.data.metadata import packed_labels
    from nnapi_shim.toolkit.interpreters import Kernels

    source = open_model(model, signature)
    settings = settle(device, library, threads, option).for_package(source)
    check_writable(output, [model, *(inputs or ())])
    if output is not None and output.suffix.lower() not in WRITERS:
        raise InputError(f"cannot write {output}: its name must end in {', '.join(WRITERS)}")
    feeds = single_feed(source, inputs, scale, seed, parse_integers(integers, inputs))
    with blaming(model):
        runner = feeds.source.start(settings.threads, settings.options, Kernels.DEFAULT)
        invoke = runner.bind(feeds.values[0])
        start = time.perf_counter()
        invoke()
        seconds = time.perf_counter() - start
        ends, values, detectors = source.outputs(), runner.results(), source.detectors()
        delegation = Delegation.of(runner.reports())
    reals = [end.real(value) for end, value in zip(ends, values, strict=True)]
    packed = packed_labels(source.described, source.moved) if inputs else ()
    classes = _classes(detectors, reals, labels, packed, top)

    if output is not None:
        if output.suffix.lower() == ".npy" and len(values) != 1:
            raise InputError(f"cannot write {output}: {len(values)} outputs need .npz or .h5")
        with blaming(output):
            write_files({output: WRITERS[output.suffix.lower()]([e.name for e in ends], values)})
    outputs = list(map(_summary, ends, reals))
    if as_json:
        print_json(
            {
                **identity(source),
                "threads": settings.threads,
                **asdict(delegation),
                "seconds": seconds,
                "inputs": [fed.as_json() for fed in feeds.runs[0]],
                "outputs": outputs,
                "classes": list(map(asdict, classes)),
            }
        )
        return
    print_heading(source)
    feeds.print()
    print_row("delegated", str(delegation))
    print_row("first run", f"{seconds * 1e3:,.2f} ms")
    for summary in outputs:
        print_row("output", _line(summary))
    if output is not None:
        print_row("saved", str(output))
    for number, found in enumerate(classes):
        print_row("" if number else "classes", f"{found.score:.3f}  {found.label} ({found.index})")


def _classes(
    detectors: list[list[int]],
    outputs: "Sequence[Array]",
    file: Path | None,
    packed: "Iterable[PackedLabels]",
    count: int,
) -> "list[Class]":
    """By the user's labels, or else by the first of the model's that fit their output."""
    from nnapi_shim.toolkit.data import labels

    detector = next(iter(detectors), [])
    parts = [outputs[position] for position in detector]
    if file is not None:
        with blaming(file):
            if not detector:
                return labels.top_classes(outputs, file.read_bytes(), count)
            # The detector does not count the background among its classes.
            names = labels.without_background(labels.read_labels(file.read_bytes()))
            return labels.top_detections(parts, names, count)
    for position, name_values, content in packed:
        with suppress(ValueError, IndexError, TypeError):
            if position in detector:
                return labels.top_detections(parts, labels.read_labels(content), count)
            value = outputs[position]
            if name_values:
                return labels.top_values(value, labels.read_labels(content), count)
            # The metadata do not say which axis it is.
            views = [value.swapaxes(axis, -1) for axis in reversed(range(value.ndim))]
            return labels.top_classes(views, content, count, is_packed=True)
    return []


def _summary(end: "End", real: "Array") -> dict[str, Any]:
    """The figures are of real values: a quantised output's are dequantised."""
    import numpy as np

    summary = {"name": end.name, "dtype": end.dtype.name, "shape": list(real.shape)}
    if real.dtype.kind in "biuf" and real.size:
        with np.errstate(all="ignore"):
            mean = real.mean(dtype=np.float64).item()
        summary |= {"min": real.min().item(), "max": real.max().item(), "mean": mean}
        if real.size <= _MAX_VALUES_SHOWN:
            summary["values"] = real.ravel().tolist()
    return summary


def _line(summary: dict[str, Any]) -> str:
    def shown(value: float) -> str:
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    head = "{name}  {dtype} {shape}".format(**summary)
    if "values" in summary:
        return f"{head}  {' '.join(map(shown, summary['values']))}"
    if "mean" in summary:
        low, high, mean = (shown(summary[key]) for key in ("min", "max", "mean"))
        return f"{head}  from {low} to {high}, mean {mean}"
    return head
