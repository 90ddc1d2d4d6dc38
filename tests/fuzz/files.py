"""Damaged cache entries, schedules, case files, manifests, and models that no host checks."""

import json
import lzma
import math
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
from ai_edge_litert import interpreter as litert

import nnapi_shim
from nnapi_shim._frontend import ModelError
from nnapi_shim.client import Compilation, Library
from nnapi_shim.conformance.builder import ModelBuilder
from nnapi_shim.conformance.cases import SUFFIX, CaseFileError, read_cases, write_cases
from nnapi_shim.conformance.judge import TrialError, judge
from nnapi_shim.conformance.modes import MODES, trials
from nnapi_shim.conformance.runner import Verdict, run_trial
from nnapi_shim.session.nnpackage.manifest import MANIFEST
from nnapi_shim.tflite.library.devices import CPU, Choice
from nnapi_shim.tflite.plugin.schedule_file import Place, format_schedule
from nnapi_shim.tflite.report import watch_claims
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from nnapi_shim.toolkit.sources import open_for_delegate
from nnapi_shim.toolkit.writer import write_model
from tests.fuzz.damage import damage_bytes, damage_json, damage_number
from tests.fuzz.models import seeds
from tests.fuzz.operations import draw_case, pick
from tests.support.caching import overwrite
from tests.support.memory import capped
from tests.support.tflite import GraphWriter, assert_close, raising_faults, result, tensor, weights

_IMAGE = (1, 8, 8, 8)
_PACKAGE = {
    "models": ["a.tflite", "b.tflite"],
    "model-types": ["tflite", "tflite"],
    "pkg-inputs": ["0:0:0"],
    "pkg-outputs": ["1:0:0", "0:0:0"],
    "model-connect": [{"from": "0:0:0", "to": ["1:0:0"]}],
}


def _cache(rng, folder):
    """Damage costs a recompile, and never an error."""
    case = draw_case(rng)
    model = ModelBuilder(Library(), case).build()
    inputs = [operand.array if operand.data else None for operand in case.inputs]
    for _ in range(4):
        outputs = Compilation(model, cache=(folder, bytes(32))).run(*inputs)
        if fault := judge(case, outputs):
            raise TrialError(f"{case.name}: {fault}")
        for entry in sorted(folder.iterdir()):
            overwrite(entry, damage_bytes(rng, entry.read_bytes()))
    return True


def _case_file(rng, folder):
    """A file that is read may hold a wrong case, which fails; but it must get a verdict."""
    path = folder / f"damaged{SUFFIX}"
    write_cases(path, [draw_case(rng)])
    stored = path.read_bytes()
    edited = lzma.compress(damage_json(rng, lzma.decompress(stored)), preset=0)
    path.write_bytes(damage_bytes(rng, stored) if rng.random() < 0.1 else edited)
    try:
        cases = read_cases(path)
    except CaseFileError:
        return False
    for case in cases:  # What the reports show of it.
        f"{case.name} {case.subject.name} {case.subject_type.name}".encode()
    suited = trials(cases, [name for name, mode in MODES.items() if mode.threads == 1])
    outcomes = [run_trial(pick(rng, suited), Library())] if suited else []
    for outcome in outcomes:
        if "internal error" in outcome.reason:
            raise TrialError(outcome.reason)
    return any(outcome.verdict is Verdict.PASSED for outcome in outcomes)


@cache
def _network():
    graph, window = GraphWriter(), {"padding": "SAME", "stride_w": 1, "stride_h": 1}
    x = graph.input(tensor(_IMAGE))
    for name, shape in (("CONV_2D", (8, 3, 3, 8)), ("DEPTHWISE_CONV_2D", (1, 3, 3, 8))):
        x = graph.add(name, [x, weights(shape), weights((8,))], result(), **window)
        x.shape = _IMAGE
    return write_model(graph.returning(x))


@cache
def _good_schedule():
    digests = []
    with watch_claims(lambda claim: digests.append(claim.subgraph.digest)):
        litert.Interpreter(
            model_content=_network(), experimental_delegates=[nnapi_shim.load_delegate()]
        )
    algorithms = {"convolution": "winograd", "threads": "1"}
    choices = {index: Choice(CPU, algorithms) for index in range(2)}
    names = {Place(digests[0], index): "CONV_2D" for index in choices}
    return format_schedule({digests[0]: choices}, names, {})


@raising_faults()
def _check_delegated(rng, content, **options):
    plain = open_plain(content, Kernels.REFERENCE)
    feed = [rng.random(detail["shape"], np.float32) for detail in plain.get_input_details()]
    interpreter, reports = open_delegated(content, **options)
    assert not [node for report in reports for node in report.declined]
    for actual, expected in zip(run(interpreter, feed), run(plain, feed), strict=True):
        assert_close(actual, expected, tolerance=1e-4)
    return True


def _schedule(rng, folder):
    path = folder / "schedule.json"
    path.write_bytes(damage_json(rng, _good_schedule()))
    try:
        return _check_delegated(rng, _network(), schedule=path)
    except (RuntimeError, ValueError) as error:
        if str(path) not in str(error):
            raise
        return False


def _package(rng, folder):
    manifest, is_zipped = json.dumps(_PACKAGE).encode(), rng.random() < 0.3
    files = dict.fromkeys(_PACKAGE["models"], _network())
    files[MANIFEST] = manifest if is_zipped else damage_json(rng, manifest)
    path = folder / "package"
    if is_zipped:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        path.write_bytes(damage_bytes(rng, path.read_bytes()))
    else:
        (path / MANIFEST).parent.mkdir(parents=True)
        for name, content in files.items():
            (path / name).write_bytes(content)
    try:
        source = open_for_delegate(path)
    except ModelError:
        return False
    return _check_delegated(rng, source.content)


def _model(rng, folder):
    """A damaged model may still be a model. If not, one line names it."""
    content = pick(rng, seeds())
    for _ in range(pick(rng, (1, 1, 2, 5))):
        content = (damage_bytes if rng.random() < 0.2 else damage_number)(rng, content or b"0")
    (path := folder / "model").write_bytes(content)
    try:
        session = nnapi_shim.Session(path, threads=1)
        for signature in list(session.signatures.values()) * 2:
            shapes = [[2 if n is None else n for n in x.shape or ()] for x in signature.inputs]
            if all(math.prod(max(size, 1) for size in shape) < 1 << 16 for shape in shapes):
                inputs = [
                    np.ones(s, x.dtype) for s, x in zip(shapes, signature.inputs, strict=True)
                ]
                session.run(inputs, signature.name)
    except ModelError as error:
        message = str(error)
        if not message.startswith(str(path)) or "\n" in message or "internal error" in message:
            raise
        return False
    return True


@capped()
def run_case(rng):
    with tempfile.TemporaryDirectory() as folder:
        kinds = _cache, _case_file, _case_file, _schedule, _package, *[_model] * 3
        return pick(rng, kinds)(rng, Path(folder))
