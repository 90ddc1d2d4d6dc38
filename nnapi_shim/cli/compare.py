"""`nnapi-shim compare`: are our answers right, and if not, where do they go wrong?"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from rich.table import Column, Table
from rich.text import Text

from nnapi_shim._printable import printable
from nnapi_shim.cli._console import (
    InputError,
    ShowProgress,
    Status,
    counted,
    out,
    print_json,
    print_line,
    print_row,
    print_unwrapped,
    progress,
    progress_bar,
)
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
from nnapi_shim.cli._settings import Settings, settle
from nnapi_shim.cli.golden import EXPECTED_FILE, INPUT_FILE

if TYPE_CHECKING:
    from nnapi_shim.cli._feeds import Fed, Feeds
    from nnapi_shim.tflite.model.graph import Array
    from nnapi_shim.toolkit.accuracy import Oracle, Runs, Verdict
    from nnapi_shim.toolkit.runners.base import Source

_GOLDENS = "metadata/tc"
_MANY_RUNS, _FEW_RUNS = 32, 4
# By default, no run is begun that would pass these. The time is this thread's, whatever the load.
_MAX_SECONDS = 15
_MAX_BYTES = 1 << 29  # Of the inputs and our outputs, which are all kept.
# More runs tighten a dynamic-range model's limits, so a quick one gets up to these.
_EXTRA_RUNS, _EXTRA_SECONDS = 512, 2
_SEARCH_SECONDS = 1  # For the runs at one step of the bisection, unless it takes more to fail.

_EMPTY = "For these inputs every output is empty, so there was nothing to compare."
_STALE = (
    "They differ, but the delegate agrees with TFLite's own kernels on these inputs. "
    "The golden files may be another model's."
)
_STALE_BY_REFERENCE = "They differ, but so does nnapi-reference. Are the files another model's?"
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
            help=f"Random inputs. By default {_MANY_RUNS}, or what fits in {_MAX_SECONDS} s.",
        ),
    ] = None,
    scale: ScaleOption = None,
    seed: SeedOption = 0,
    integers: IntegersOption = None,
    signature: SignatureOption = None,
    device: DeviceOption = None,
    library: LibraryOption = None,
    threads: ThreadsOption = None,
    option: DelegateOptions = None,
    as_json: JsonOption = False,
) -> Status:
    """Check the answers against reference kernels, or a package's golden files."""
    from nnapi_shim.cli._feeds import random_runs, read_feeds
    from nnapi_shim.toolkit.accuracy import worst

    if inputs and runs:
        raise InputError("--runs counts random inputs, so it cannot go with --input")
    spans, start = parse_integers(integers, inputs), time.thread_time()
    source = open_model(model, signature)
    settings = settle(device, library, threads, option).for_package(source)
    goldens = None if inputs or runs or spans else _goldens(source)
    given = goldens[0] if goldens else read_feeds(source, inputs, scale) if inputs else None
    sized, offered = (given.source, given.runs) if given else random_runs(source, seed, spans)
    count = len(given.runs) if given else runs or _MANY_RUNS
    deadline = None if given or runs else start + _MAX_SECONDS

    with blaming(model), progress_bar(may_log=not as_json) as show:
        trial = _try(sized, offered, count, deadline, settings, show, has_goldens=bool(goldens))
        feeds, baseline = trial.feeds, trial.baseline
        verdicts = baseline.verdicts(trial.actual, golden=[goldens[1]] if goldens else None)
    agrees = all(verdict.holds for verdict in verdicts)
    against = "golden files" if goldens else baseline.name
    if not as_json:  # The search for a node may be long, so the verdict goes first.
        print_heading(source)
        feeds.print()
        print_row("delegated", str(trial.delegation))
        owner = "the package's" if goldens else baseline.owner
        print_row("against", f"{owner} {against}, over {counted(len(feeds.runs), 'run')}")
        _print_verdicts(verdicts)

    first, conclusion = None, _EMPTY if baseline.is_empty else "They agree."
    if not agrees and goldens and worst(baseline.verdicts(trial.actual)).holds:
        conclusion = _STALE if source.is_delegated else _STALE_BY_REFERENCE
    elif not (agrees or source.is_delegated):
        conclusion = "They differ."
    elif not agrees:
        with blaming(model):
            first = _first_difference(source, trial, settings)
        conclusion = _SCHEDULED if first is None else _located(first)
        if len(feeds.runs) < _MANY_RUNS and not baseline.is_by_float_model:
            conclusion += f" {_FEW}"
    if as_json:
        print_json(
            {
                **identity(source),
                "threads": settings.threads,
                **asdict(trial.delegation),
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
        print_line(conclusion)
    return Status.SUCCESS if agrees else Status.MISMATCH


class _Trial(NamedTuple):
    feeds: "Feeds"
    delegation: Delegation
    baseline: "Oracle"
    actual: "Runs"
    seconds: float  # Of one run on all sides.


def _try(
    source: "Source",
    offered: "Iterable[list[Fed]]",
    count: int,
    deadline: float | None,
    settings: Settings,
    show: ShowProgress,
    has_goldens: bool,
) -> _Trial:
    """Runs the oracle and us in turns, `count` times or until the deadline."""
    from nnapi_shim.cli._feeds import Feeds

    feeds, actual, kept_bytes = Feeds(source, []), [], 0
    show(f"Opening the model {'in TFLite' if source.is_delegated else 'on the reference'}", 0)
    baseline = source.oracle(has_goldens)
    show("Compiling", 0)
    ours = source.start(settings.threads, settings.options, baseline.rest)
    show("Comparing", 0)
    start = time.thread_time()
    for done, fed in enumerate(offered, 1):
        values = [each.value for each in fed]
        baseline.add(values)
        actual.append(ours.run(values))
        feeds.runs.append(fed)
        kept_bytes += sum(value.nbytes for value in (*values, *actual[-1]))
        seconds = (time.thread_time() - start) / done
        if deadline is not None:
            wanted = _MANY_RUNS
            if baseline.is_by_float_model:
                wanted = max(wanted, min(_EXTRA_RUNS, int(_EXTRA_SECONDS / seconds)))
            in_time = (deadline - start) / seconds
            count = int(min(wanted, in_time, done * _MAX_BYTES / max(kept_bytes, 1)))
        if done >= count:
            break
        show("Comparing", done / count)
    return _Trial(feeds, Delegation.of(ours.reports()), baseline, actual, seconds)


def _goldens(source: "Source") -> "tuple[Feeds, list[Array]] | None":
    from nnapi_shim.cli._feeds import FeedReader
    from nnapi_shim.toolkit.data.arrays import in_order, read_arrays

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
        ends = source.outputs()
        values = in_order(read_arrays(wanted)) or []
        if len(values) != len(ends):
            raise ValueError(f"/value must hold the model's {counted(len(ends), 'output')}, from 0")
        for end, value in zip(ends, values, strict=True):
            if not end.is_stored_as(value.dtype):
                raise ValueError(f"it holds {value.dtype.name} for the output {end}")
    return feeds, [value.astype(end.dtype) for end, value in zip(ends, values, strict=True)]


def _first_difference(source: "Source", trial: _Trial, settings: Settings) -> dict[str, Any] | None:
    """A schedule fits only the whole model, so the search goes without. None if all then agrees."""
    from nnapi_shim.toolkit.accuracy import Baseline, worst
    from nnapi_shim.toolkit.bisection import first_difference
    from nnapi_shim.toolkit.interpreters import open_delegated, run
    from nnapi_shim.toolkit.runners.delegated import DelegatedSource

    assert isinstance(trial.feeds.source, DelegatedSource)
    baseline, content, values = trial.baseline, trial.feeds.source.content, trial.feeds.values
    options: dict[str, Any] = settings.options | {"schedule": "", "rest": baseline.rest}
    interpreter, reports = open_delegated(content, settings.threads, **options)
    # Every step repeats the runs, so it takes as few as show the difference.
    actual: list[list[Array]] = []
    count = max(_FEW_RUNS, int(_SEARCH_SECONDS / trial.seconds))
    while True:
        actual += [run(interpreter, inputs) for inputs in values[len(actual) : count]]
        if not (verdict := worst(baseline.verdicts(actual))).holds:
            break
        if count >= len(values):
            return None
        count *= 2

    def judge(head: bytes) -> "list[Verdict]":
        ours, _ = open_delegated(head, settings.threads, **options)
        return Baseline(head, values[:count], not baseline.is_by_float_model).judge(ours)

    track = partial(progress, label="Looking for the first node that differs")
    found = first_difference(content, verdict, judge, track)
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
