"""`nnapi-shim profile`: where the time goes, step by step."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column, Table

from nnapi_shim._enums import Resource
from nnapi_shim.cli._console import out, print_json, print_line, print_unwrapped
from nnapi_shim.cli._files import check_writable, write_files
from nnapi_shim.cli._models import (
    Delegation,
    blaming,
    for_timing,
    identity,
    open_model,
    signature_text,
)
from nnapi_shim.cli._options import (
    DelegateOptions,
    DeviceOption,
    IntegersOption,
    JsonOption,
    LibraryOption,
    ModelArgument,
    SignatureOption,
    ThreadsOption,
    parse_integers,
)
from nnapi_shim.cli._settings import settle

if TYPE_CHECKING:
    from nnapi_shim.toolkit.profiling import Profile, Span, Step

_SECONDS = 1.0
_TRACED_RUNS = 10
_NODES_NAMED = 4


def profile(
    model: ModelArgument,
    integers: IntegersOption = None,
    signature: SignatureOption = None,
    device: DeviceOption = None,
    library: LibraryOption = None,
    threads: ThreadsOption = None,
    option: DelegateOptions = None,
    as_json: JsonOption = False,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a trace that Perfetto opens.")
    ] = None,
) -> None:
    """Time each step of a model, and compare it with this core's measured limits."""
    import numpy as np

    from nnapi_shim.toolkit.interpreters import Kernels
    from nnapi_shim.toolkit.profiling import profile_units
    from nnapi_shim.toolkit.signatures import traded

    source = open_model(model, signature)
    settings = settle(device, library, threads, option, default_threads=1).for_package(source)
    check_writable(trace, [model])
    with blaming(model):
        runner = source.start(settings.threads, settings.options, Kernels.BUILTIN)
        inputs = for_timing(source).random_inputs(parse_integers(integers))
        invoke = runner.bind(inputs.draw(np.random.default_rng(0)))
        invoke()
        left = Delegation.of(runner.reports()).nodes_left
        measured = profile_units(invoke, runner.units(), settings.threads, _SECONDS, left)
    for key, step in measured.steps.items():
        measured.steps[key] = replace(step, subgraph=traded(step.subgraph, source.moved))
    if trace is not None:
        write_files({trace: json.dumps(_trace(model, measured, source.moved)).encode()})
    document = identity(source) | _document(measured)
    if as_json:
        print_json(document)
    else:
        _print_table(document, list(measured.steps.values()), source.moved)
        if source.signatures:
            print_line(f"Signature: {signature_text(source)}.")


def _document(measured: "Profile") -> dict[str, Any]:
    from nnapi_shim.toolkit.profiling import peak_rate
    from nnapi_shim.toolkit.timing import cpu_name

    times = map(asdict, measured.step_times())
    return {
        "cpu": cpu_name(),
        "threads": measured.threads,
        "peak_float_macs_per_second": peak_rate(Resource.FLOAT_MACS),
        "peak_integer_macs_per_second": peak_rate(Resource.INTEGER_MACS),
        "runs": len(measured.runs),
        "seconds": measured.seconds,
        "nodes_left": measured.nodes_left,
        "steps": [time.pop("step") | time for time in times],
    }


def _print_table(document: dict[str, Any], steps: "list[Step]", main: int) -> None:
    figures = (Column(name, justify="right") for name in ("µs", "Time", "MMAC", "KB", "Of limit"))
    table = Table(*figures, "", "Nodes", "Kernels", box=None, pad_edge=False)
    for step, row in zip(steps, document["steps"], strict=True):
        macs = step.float_macs + step.integer_macs
        table.add_row(
            f"{row['seconds'] * 1e6:.1f}",
            f"{row['seconds'] / document['seconds']:.1%}",
            f"{macs / 1e6:.2f}" if macs else "",
            f"{step.bytes / 1e3:.0f}" if step.bytes else "",
            f"{row['share_of_limit']:.0%}" if row["limit"] else "",
            row["limit"] or "",
            _title(step, main),
            " ".join(step.kernels) or "(steered by Python)",
        )
    print_unwrapped(table)
    inside = sum(row["seconds"] for row in document["steps"])
    lines = [
        f"{document['seconds'] * 1e3:.3f} ms a run, {inside * 1e3:.3f} ms of it in these steps. "
        f"Runs: {document['runs']}. Threads: {document['threads']}. "
        f"Nodes left with the host: {document['nodes_left']}.",
        f"One core of this {document['cpu']} peaks at "
        f"{document['peak_float_macs_per_second'] / 1e9:.1f} GMAC/s in float32 and "
        f"{document['peak_integer_macs_per_second'] / 1e9:.1f} in int8.",
    ]
    out.print("", *lines, sep="\n", soft_wrap=True)


def _title(step: "Step", main: int) -> str:
    names = [f"{node.index} {node.op}" for node in step.nodes]
    if len(names) > _NODES_NAMED:
        names[_NODES_NAMED - 2 : -1] = [f"{len(names) - _NODES_NAMED + 1} more"]
    subgraph = f"subgraph {step.subgraph}: " if step.subgraph != main else ""
    return subgraph + (", ".join(names) or ("copies" if step.is_on_gpu else "the outputs"))


def _trace(model: Path, measured: "Profile", main: int) -> dict[str, Any]:
    """The last runs, in Chrome's trace event format."""
    runs = measured.runs[-_TRACED_RUNS:]

    def event(name: str, span: "Span", details: object) -> dict[str, Any]:
        start = (span.start_ns - runs[0].span.start_ns) / 1e3
        times = {"ts": start, "dur": (span.end_ns - span.start_ns) / 1e3}
        return {"ph": "X", "pid": 1, "tid": 1, "name": name, **times, "args": details}

    events = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": model.name}}]
    for run in runs:
        events.append(event("invoke", run.span, {}))
        for key, span in run.steps:
            step = measured.steps[key]
            events.append(event(_title(step, main), span, asdict(step)))
    return {"traceEvents": events, "displayTimeUnit": "ns"}
