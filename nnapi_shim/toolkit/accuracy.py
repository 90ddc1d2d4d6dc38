"""The rule by which a whole model's answers are judged.

An output may be twice as far from TFLite's reference kernels as the further of TFLite's own fast
paths is, plus a floor. Those kernels round a dynamic-range model's activations coarsely, so such a
model is held to itself in float, and may be 1.15 times as far from that as LiteRT's default path.
Distances are pooled over all runs, which follow each other without a reset.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit.data.ends import End
from nnapi_shim.toolkit.float_model import float_model
from nnapi_shim.toolkit.interpreters import Interpreter, Kernels, open_plain, run

Runs = Sequence[Sequence[Array]]  # For each run, its inputs or its outputs.
_Run = Callable[[Sequence[Array]], list[Array]]
_Item = TypeVar("_Item")

_FACTOR = 2
_DYNAMIC_RANGE_FACTOR = 1.15  # For the RMS. The largest error is too noisy for it.
_STANDARD_ERRORS = 3
# One run's errors share their causes. Equally good roundings of one sentence in MiniLM differ by
# about 10% in RMS, as those of this many independent values would.
_MAX_SAMPLES_PER_RUN = 100
_FLOAT_FLOOR = 1e-4  # Of the output's own RMS or largest magnitude.
# Caps. Two right roundings of MiniLM differ by 0.05 of its output if quantised, 0.003 in float16.
_QUANTIZED_LIMIT, _FLOAT16_LIMIT = 0.1, 0.02
_RMS_STEPS, _LARGEST_STEPS = 1, 3

_GOLDEN_TOLERANCE = 1e-3  # What Samsung's ONE allows an element.

_DETECTOR = "TFLite_Detection_PostProcess"
_CONFIDENT_SCORE = 0.4
_MATCHING_OVERLAP = 0.5
_UNMATCHED_FLOOR = 0.05  # Of the confident detections.


@dataclass(frozen=True)
class Verdict:
    output: str
    measure: str
    distance: float
    limit: float

    @property
    def holds(self) -> bool:
        return self.distance <= self.limit


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda v: (not v.holds, v.distance / (v.limit or 1)))


@dataclass
class _Path:
    """A way to run the model that is not the one on trial."""

    run: _Run
    answers: list[Sequence[Array]] = field(default_factory=list)


class _HostPath(_Path):
    """One of TFLite's own."""

    def __init__(self, content: bytes, kernels: Kernels) -> None:
        self.kernels, self.interpreter = kernels, open_plain(content, kernels)
        super().__init__(partial(run, self.interpreter))


def own_answer(content: bytes, inputs: Sequence[Array]) -> tuple[Kernels, list[Array]]:
    """Of the first of TFLite's sets of kernels that can run the model. Raises if none can."""
    *others, last = Kernels
    for kernels in others:
        with suppress(RuntimeError, ValueError):
            return kernels, run(open_plain(content, kernels), inputs)
    return last, run(open_plain(content, last), inputs)


class Oracle:
    """The answers of one device, which with no peers to set limits get only the floors."""

    owner = "the device"
    rest = Kernels.BUILTIN  # What should run the nodes that the delegate leaves.
    is_by_float_model = False

    def __init__(self, name: str, answer: _Run, outputs: Sequence[End]) -> None:
        self.name = name
        self.feeds: list[Sequence[Array]] = []
        self._paths: Sequence[_Path] = [_Path(answer)]
        self._outputs = outputs
        self._detectors: Sequence[list[int]] = ()

    def add(self, inputs: Sequence[Array]) -> None:
        for path in self._paths:
            path.answers.append(path.run(inputs))
        self.feeds.append(inputs)

    @property
    def expected(self) -> Runs:
        return self._paths[0].answers

    @property
    def is_empty(self) -> bool:
        return not any(output.size for outputs in self.expected for output in outputs)

    def verdicts(self, actual: Runs, golden: Runs | None = None) -> list[Verdict]:
        """Of all runs, or the first few. Golden outputs are expected, but set no limits."""
        answers = [path.answers[: len(actual)] for path in self._paths]
        wanted, least = (golden, _GOLDEN_TOLERANCE) if golden else (answers[0], 0)
        found = _verdicts(self, answers, wanted, actual)
        return [replace(verdict, limit=max(verdict.limit, least)) for verdict in found]

    def _limit(self, by_peers: float | None, size: float | None, steps: float) -> float:
        """`size` is that of a float output. Any other has a floor of `steps`."""
        floor = steps if size is None else _FLOAT_FLOOR * size
        # Added, the floor would be a good part of the 15% that dynamic range is allowed.
        return max(by_peers or 0, floor) if self.is_by_float_model else (by_peers or 0) + floor


class RoundingOracle(Oracle):
    """For a model that is quantised or in float16, where one flipped rounding may be carried far.

    `dithered` shows how far: it is the same model, changed so that its roundings fall anew.
    """

    def __init__(
        self, name: str, answer: _Run, outputs: Sequence[End], is_quantized: bool, dithered: _Run
    ) -> None:
        super().__init__(name, answer, outputs)
        self._most = _QUANTIZED_LIMIT if is_quantized else _FLOAT16_LIMIT
        self._paths = [_Path(answer), _Path(dithered)]

    def _limit(self, by_peers: float | None, size: float | None, steps: float) -> float:
        if size is None:
            return steps
        return min(super()._limit(by_peers, size, steps), self._most * size)


class Baseline(Oracle):
    """What TFLite makes of these inputs, and of any added later. Raises if it cannot run them.

    With `by_kernels`, even a dynamic-range model is held to the reference kernels.
    """

    _paths: Sequence[_HostPath]

    def __init__(self, content: bytes, feeds: Runs = (), by_kernels: bool = False) -> None:
        floats = [] if by_kernels else _float_and_default(content)
        paths = floats or _those_that_work(Kernels, partial(_HostPath, content))
        outputs = list(map(End.of, paths[0].interpreter.get_output_details()))
        super().__init__("float model", paths[0].run, outputs)
        self._detectors = list(detector_outputs(paths[0].interpreter))
        if floats:  # The host's errors on the nodes that it keeps are then within the limits.
            self.is_by_float_model, self.owner, self.rest = True, "its", floats[-1].kernels
            self._paths = floats
        else:
            self._keep(paths)
        for inputs in feeds:
            self.add(inputs)

    def add(self, inputs: Sequence[Array]) -> None:
        def answer(path: _HostPath) -> _HostPath:
            path.answers.append(path.run(inputs))
            return path

        if self.is_by_float_model:
            super().add(inputs)
        else:
            self._keep(_those_that_work(self._paths, answer))
            self.feeds.append(inputs)

    def judge(self, interpreter: Interpreter) -> list[Verdict]:
        """Runs an interpreter of the same model, which must not have run before."""
        return self.verdicts([run(interpreter, inputs) for inputs in self.feeds])

    def _keep(self, paths: list[_HostPath]) -> None:
        self._paths, self.owner = paths, "TFLite's"
        self.name = f"{paths[0].kernels.name.lower()} kernels"


def _float_and_default(content: bytes) -> list[_HostPath]:
    """Nothing unless it is a dynamic-range model. Float kernels differ too little to matter."""
    if floats := float_model(content):
        for kernels in (Kernels.DEFAULT, Kernels.BUILTIN):
            with suppress(RuntimeError, ValueError):
                return [_HostPath(each, kernels) for each in (floats, content)]
    return []


def _those_that_work(
    items: Iterable[_Item], attempt: Callable[[_Item], _HostPath]
) -> list[_HostPath]:
    """Some ops have no reference kernel, and a few have none but XNNPACK's."""
    paths, refusals = [], []
    for item in items:
        try:
            paths.append(attempt(item))
        except (RuntimeError, ValueError) as error:
            refusals.append(error)
    if not paths:
        raise refusals[-1]
    return paths


def detector_outputs(interpreter: Interpreter) -> Iterator[list[int]]:
    """For each detector, where among the outputs its boxes, classes, scores and count are."""
    positions = {detail["index"]: i for i, detail in enumerate(interpreter.get_output_details())}
    for op in interpreter._get_ops_details():
        if op["op_name"] == _DETECTOR and all(index in positions for index in op["outputs"]):
            yield [positions[index] for index in op["outputs"]]


def _verdicts(
    oracle: Oracle, answers: Sequence[Runs], wanted: Runs, actual: Runs
) -> Iterator[Verdict]:
    """Limits come from `answers`, which are the oracle's own, the expected ones first."""
    expected, judged, is_by_float_model = answers[0], set(), oracle.is_by_float_model
    for parts in oracle._detectors:
        judged.update(parts)
        own = max(_unmatched_share(parts, expected, peer) for peer in answers)
        distance = _unmatched_share(parts, wanted, actual)
        yield Verdict("detections", "unmatched share", distance, _FACTOR * own + _UNMATCHED_FLOOR)

    for position, end in enumerate(oracle._outputs):
        if position in judged:
            continue
        values = np.concatenate([outputs[position].ravel() for outputs in expected])
        peers = [_pooled_errors(position, expected, peer) for peer in answers[1:]]
        # Where only some of TFLite's paths are finite. One such value would lift every limit.
        disputed = np.zeros(values.shape, bool)
        for errors in peers:
            if errors.shape == disputed.shape:
                disputed |= np.isinf(errors)
        peers = [_undisputed(errors, disputed) for errors in peers]
        ours = _undisputed(_pooled_errors(position, wanted, actual), disputed)
        magnitudes = None
        if values.dtype.kind in "fc":
            magnitudes = np.abs(values[np.isfinite(values) & ~disputed]).astype(np.float64)
        factors: Sequence[float] = _FACTOR, _FACTOR
        if is_by_float_model:
            chance = _chance_ratio(peers[0], len(expected))
            factors = max(_DYNAMIC_RANGE_FACTOR, chance), _FACTOR * chance
        for (measure, norm, steps), factor in zip(_MEASURES, factors, strict=True):
            by_peers = factor * max(map(norm, peers)) if peers else None
            size = None if magnitudes is None else norm(magnitudes)
            limit = oracle._limit(by_peers, size, steps if end.scale else 0.0)
            yield Verdict(end.name, f"{measure} error", norm(ours), limit)


def _chance_ratio(errors: Array, runs: int) -> float:
    """By how much the RMS of an equally good rounding may exceed that of TFLite's errors.

    The ratio's logarithm has a variance of about 1 / samples, and more for very few.
    """
    squares = np.square(errors)
    if not 0 < (total := squares.sum()) < math.inf:
        return 1
    # As many as there are errors if those are normal, and down to 3 if one outweighs the rest.
    samples = min(3 / np.square(squares / total).sum(), _MAX_SAMPLES_PER_RUN * runs)
    return math.exp(_STANDARD_ERRORS / math.sqrt(samples - 2))


def _rms(magnitudes: Array) -> float:
    return float(np.sqrt(np.square(magnitudes).sum() / max(magnitudes.size, 1)))


def _largest(magnitudes: Array) -> float:
    return float(magnitudes.max(initial=0))


_MEASURES = (("RMS", _rms, _RMS_STEPS), ("largest", _largest, _LARGEST_STEPS))


def _pooled_errors(position: int, expected: Runs, actual: Runs) -> Array:
    pairs = zip(expected, actual, strict=True)
    return np.concatenate([_errors(wanted[position], got[position]) for wanted, got in pairs])


def _undisputed(errors: Array, disputed: Array) -> Array:
    return errors[~disputed] if errors.shape == disputed.shape and disputed.any() else errors


def _errors(wanted: Array, got: Array) -> Array:
    """Infinite for a wrong shape, and where only one side is not a number."""
    if wanted.shape != got.shape:
        return np.array([np.inf])
    wanted, got = wanted.ravel(), got.ravel()
    if wanted.dtype.kind not in "iufc":
        return np.asarray(wanted != got, np.float64)
    with np.errstate(invalid="ignore"):
        errors: Array = np.abs(np.subtract(wanted, got, dtype=np.result_type(wanted, np.float64)))
    odd = np.flatnonzero(np.isnan(errors))
    same = (wanted[odd] == got[odd]) | (np.isnan(wanted[odd]) & np.isnan(got[odd]))
    errors[odd] = np.where(same, 0, np.inf)
    return errors


def _unmatched_share(parts: list[int], expected: Runs, actual: Runs) -> float:
    """Of either side's confident detections, the share that the other side has not found."""
    missed: list[bool] = []
    for runs in zip(expected, actual, strict=True):
        sides = [_detections(*(outputs[part] for part in parts)) for outputs in runs]
        for found, others in (sides, reversed(sides)):
            missed += [
                not any(c == label and _overlap(box, b) >= _MATCHING_OVERLAP for b, c, _ in others)
                for box, label, score in found
                if score >= _CONFIDENT_SCORE
            ]
    return sum(missed) / max(len(missed), 1)


def _detections(
    boxes: Array, classes: Array, scores: Array, count: Array
) -> list[tuple[Array, float, float]]:
    return list(zip(boxes[0], classes[0], scores[0], strict=True))[: int(count[0])]


def _overlap(a: Array, b: Array) -> float:
    """Intersection over union, of boxes given by two corners."""
    common = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    union = np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - common
    return float(common / union) if union > 0 else float(np.array_equal(a, b))
