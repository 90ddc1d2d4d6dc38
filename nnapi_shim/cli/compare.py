"""`nnapi-shim compare`: are the delegate's answers right, and if not, where do they go wrong?"""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column, Table
from rich.text import Text

from nnapi_shim._printable import printable
from nnapi_shim.cli._console import (
    InputError,
    Status,
    counted,
    out,
    print_json,
    print_line,
    print_row,
    print_unwrapped,
    progress,
)
from nnapi_shim.cli._models import Delegation, blaming, open_model
from nnapi_shim.cli._options import (
    DelegateOptions,
    DeviceOption,
    InputOption,
    JsonOption,
    LibraryOption,
    ModelArgument,
    ScaleOption,
    SeedOption,
    ThreadsOption,
)
from nnapi_shim.cli._settings import Settings, settle
from nnapi_shim.cli.golden import EXPECTED_FILE, INPUT_FILE

if TYPE_CHECKING:
    from nnapi_shim.cli._feeds import Feeds
    from nnapi_shim.tflite.graph import Array
    from nnapi_shim.toolkit.accuracy import Baseline, Runs, Verdict
    from nnapi_shim.toolkit.sources import Source

_GOLDENS = "metadata/tc"
_MANY_RUNS, _FEW_RUNS = 32, 4
_LARGE_MODEL = 1_000_000  # Elements in all its tensors. The reference kernels are slow beyond it.

_EMPTY = "For these inputs every output is empty, so there was nothing to compare."
_STALE = (
    "They differ, but the delegate agrees with TFLite's own kernels on these inputs. "
    "The golden files may be another model's."
)
_SCHEDULED = "They differ, but only with the schedule."
_FEW = f"The rule is meant for {_MANY_RUNS} runs; over fewer, one rounding can break it."


def compare(
    model: ModelArgument,
    inputs: InputOption = None,
    runs: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=10_000,
            help=f"Random inputs. By default {_MANY_RUNS}, or {_FEW_RUNS} for a large model.",
        ),
    ] = None,
    scale: ScaleOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = None,
    library: LibraryOption = None,
    threads: ThreadsOption = None,
    option: DelegateOptions = None,
    as_json: JsonOption = False,
) -> Status:
    """Check the answers against TFLite's reference kernels, or a package's golden files."""
    from nnapi_shim.cli._feeds import random_feeds, read_feeds
    from nnapi_shim.toolkit.accuracy import Baseline, worst
    from nnapi_shim.toolkit.interpreters import open_delegated

    if inputs and runs:
        raise InputError("--runs counts random inputs, so it cannot go with --input")
    source = open_model(model)
    settings = settle(device, library, threads, option).for_package(source)
    goldens = None if inputs or runs else _goldens(source)
    if goldens:
        feeds, expected = goldens
    elif inputs:
        feeds = read_feeds(source, inputs, scale)
    else:
        feeds = random_feeds(source, seed, runs or _default_runs(source))

    def attempt(feeds: "Feeds") -> "tuple[Delegation, Baseline, Runs]":
        interpreter, reports = open_delegated(feeds.content, settings.threads, **settings.options)
        baseline = Baseline(feeds.content, feeds.values, progress)
        return Delegation.of(reports), baseline, baseline.answers(interpreter)

    with blaming(model):
        delegation, baseline, actual = attempt(feeds)
        quick = feeds, baseline
        is_hasty = not (goldens or inputs or runs) and len(feeds.runs) < _MANY_RUNS
        if is_hasty and not worst(baseline.verdicts(actual)).holds:
            # A few runs may miss the rare roundings in which TFLite's own kernels differ as much.
            feeds = random_feeds(source, seed, _MANY_RUNS)
            delegation, baseline, actual = attempt(feeds)
        verdicts = baseline.verdicts(actual, golden=[expected] if goldens else None)
        agrees = all(verdict.holds for verdict in verdicts)
        first, conclusion = None, _EMPTY if baseline.is_empty else "They agree."
        if not agrees and worst(baseline.verdicts(actual)).holds:
            conclusion = _STALE
        elif not agrees:
            first = _first_difference(source, *quick, settings)
            conclusion = _SCHEDULED if first is None else _located(first)
            conclusion += f" {_FEW}" if len(feeds.runs) < _MANY_RUNS else ""

    against = "golden files" if goldens else f"{baseline.kernels.name.lower()} kernels"
    if as_json:
        print_json(
            {
                "model": source.name,
                "threads": settings.threads,
                **asdict(delegation),
                "against": against,
                "runs": len(feeds.runs),
                "inputs": [fed.as_json() for fed in feeds.distinct],
                "agrees": agrees,
                "verdicts": [asdict(verdict) | {"holds": verdict.holds} for verdict in verdicts],
                "first_difference": first,
                "conclusion": conclusion,
            }
        )
    else:
        print_line(source.name, "bold")
        feeds.print()
        print_row("delegated", str(delegation))
        owner = "the package's" if goldens else "TFLite's"
        print_row("against", f"{owner} {against}, over {counted(len(feeds.runs), 'run')}")
        _print_verdicts(verdicts)
        print_line(conclusion)
    return Status.SUCCESS if agrees else Status.MISMATCH


def _default_runs(source: "Source") -> int:
    from nnapi_shim.toolkit.interpreters import fill_open_sizes, open_unprepared

    with blaming(source.name):
        content, is_open = fill_open_sizes(source.content, 2)
        details = open_unprepared(content).get_tensor_details()
    elements = sum(detail["shape"].prod(dtype=float) for detail in details)
    return _FEW_RUNS if is_open or elements > _LARGE_MODEL else _MANY_RUNS


def _goldens(source: "Source") -> "tuple[Feeds, list[Array]] | None":
    from nnapi_shim.cli._feeds import FeedReader
    from nnapi_shim.toolkit.data.arrays import in_order, read_arrays
    from nnapi_shim.toolkit.data.ends import End
    from nnapi_shim.toolkit.interpreters import open_unprepared

    if source.files is None:
        return None
    names = [f"{_GOLDENS}/{name}" for name in (INPUT_FILE, EXPECTED_FILE)]
    given, wanted = map(source.files.find, names)
    if given is None and wanted is None:
        return None
    if given is None or wanted is None:
        present, absent = reversed(names) if given is None else names
        raise InputError(f"{source.name} has {present}, but no {absent}")
    reader = FeedReader(source)
    reader.read(source.files.title(names[0]), given)
    feeds = reader.finish(is_one_run=True)
    with blaming(source.files.title(names[1])):
        ends = list(map(End.of, open_unprepared(source.content).get_output_details()))
        values = in_order(read_arrays(wanted)) or []
        if len(values) != len(ends):
            raise ValueError(f"/value must hold the model's {counted(len(ends), 'output')}, from 0")
        for end, value in zip(ends, values, strict=True):
            if not end.is_stored_as(value.dtype):
                raise ValueError(f"it holds {value.dtype.name} for the output {end}")
    return feeds, [value.astype(end.dtype) for end, value in zip(ends, values, strict=True)]


def _first_difference(
    source: "Source", feeds: "Feeds", baseline: "Baseline", settings: Settings
) -> dict[str, Any] | None:
    """A schedule fits only the whole model, so the search goes without. None if all then agrees."""
    from nnapi_shim.toolkit.accuracy import worst
    from nnapi_shim.toolkit.bisection import first_difference
    from nnapi_shim.toolkit.interpreters import open_delegated

    options: dict[str, Any] = settings.options | {"schedule": ""}
    interpreter, reports = open_delegated(feeds.content, settings.threads, **options)
    if (verdict := worst(baseline.judge(interpreter))).holds:
        return None
    found = first_difference(
        feeds.content,
        feeds.values,
        verdict,
        lambda content: open_delegated(content, settings.threads, **options)[0],
        partial(progress, label="Looking for the first node that differs"),
    )
    node = next(node for node in reports[0].nodes if node.index == found.node)
    part, index = source.locate(found.node)
    place = {"model": part, "index": index, "op": node.op, "device": node.device}
    return place | asdict(found.verdict)


def _located(first: dict[str, Any]) -> str:
    node = "node {index} ({op})".format(**first)
    within = f" of {first['model']}" if first["model"] else ""
    place = f" on {first['device']}" if first["device"] else ""
    figures = "{output} has {measure} {distance:.3g}, over its limit of {limit:.3g}".format(**first)
    return f"They differ, first at {node}{within}{place}: {figures}."


def _print_verdicts(verdicts: "Sequence[Verdict]") -> None:
    figures = (Column(name, justify="right") for name in ("Distance", "Limit"))
    table = Table("Output", "Measure", *figures, "", box=None, pad_edge=False)
    for verdict in verdicts:
        table.add_row(
            printable(verdict.output),
            verdict.measure,
            f"{verdict.distance:.3g}",
            f"{verdict.limit:.3g}",
            Text("ok", "green") if verdict.holds else Text("DIFFERS", "bold red"),
        )
    out.print()
    print_unwrapped(table)
    out.print()
