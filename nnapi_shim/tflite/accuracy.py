"""The rule by which a whole model's answers are judged.

An output may be twice as far from TFLite's reference kernels as the further of TFLite's own fast
paths is, plus a floor. Distances are pooled over all runs, which follow each other without a reset.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nnapi_shim.tflite.graph import Array
from nnapi_shim.tflite.interpreters import Interpreter, Kernels, open_plain, run

Runs = Sequence[Sequence[Array]]  # For each run, its inputs or its outputs.

_FLOAT_FLOOR = 1e-4  # Of the output's own RMS or largest magnitude.
_RMS_STEPS, _LARGEST_STEPS = 1, 3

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


class _Rule(NamedTuple):
    output: str
    measure: str
    distance: Callable[[Runs], float]
    floor: float


class Baseline:
    """What TFLite's own kernels make of these inputs. Raises if they cannot run the model."""

    def __init__(self, content: bytes, feeds: Runs) -> None:
        self.feeds = feeds
        results: dict[Kernels, Runs] = {}
        for kernels in Kernels:
            # Some ops have no reference kernel, and a few have none but XNNPACK's.
            try:
                interpreter = open_plain(content, kernels)
                results[kernels] = self._outputs(interpreter)
            except (RuntimeError, ValueError) as error:
                refusal = error
            else:
                working = interpreter
        if not results:
            raise refusal
        self._peers = list(results.values())
        self.expected = self._peers[0]
        self._rules = list(_rules(working, self.expected))

    def judge(self, interpreter: Interpreter) -> list[Verdict]:
        """Runs an interpreter of the same model, which must not have run before."""
        actual = self._outputs(interpreter)
        return [
            Verdict(output, measure, distance(actual), 2 * max(map(distance, self._peers)) + floor)
            for output, measure, distance, floor in self._rules
        ]

    def _outputs(self, interpreter: Interpreter) -> Runs:
        return [run(interpreter, inputs) for inputs in self.feeds]


def random_inputs(interpreter: Interpreter, rng: np.random.Generator) -> list[Array]:
    """Floats span -1 to 1, quantised values their type, and wider integers (indices) 0 to 1."""
    inputs: list[Array] = []
    for detail in interpreter.get_input_details():
        shape, dtype = tuple(detail["shape"]), np.dtype(detail["dtype"])
        if dtype.kind in "fc":
            inputs.append(np.asarray(rng.uniform(-1, 1, shape), dtype))
        elif dtype.kind in "iub":
            is_full = dtype.kind != "b" and dtype.itemsize <= 2
            low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_full else (0, 1)
            inputs.append(np.asarray(rng.integers(low, high, shape, endpoint=True), dtype))
        else:
            raise ValueError(f"input {detail['name']} holds text, which cannot be made up")
    return inputs


def _rules(interpreter: Interpreter, expected: Runs) -> Iterator[_Rule]:
    details = interpreter.get_output_details()
    positions = {detail["index"]: position for position, detail in enumerate(details)}
    judged = set()
    for op in interpreter._get_ops_details():
        if op["op_name"] == _DETECTOR and all(index in positions for index in op["outputs"]):
            parts = [positions[index] for index in op["outputs"]]
            judged.update(parts)
            unmatched = partial(_unmatched_share, expected, parts)
            yield _Rule("detections", "unmatched share", unmatched, _UNMATCHED_FLOOR)

    for position, detail in enumerate(details):
        if position in judged:
            continue
        values = np.concatenate([outputs[position].ravel() for outputs in expected])
        for measure, norm, steps in (
            ("RMS", _rms, _RMS_STEPS),
            ("largest", _largest, _LARGEST_STEPS),
        ):
            if values.dtype.kind in "fc":
                floor = _FLOAT_FLOOR * norm(np.abs(values[np.isfinite(values)]).astype(np.float64))
            else:
                floor = steps if detail["quantization"][0] else 0
            distance = partial(_distance, expected, position, norm)
            yield _Rule(detail["name"], f"{measure} error", distance, floor)


def _rms(magnitudes: Array) -> float:
    return float(np.sqrt(np.square(magnitudes).sum() / max(magnitudes.size, 1)))


def _largest(magnitudes: Array) -> float:
    return float(magnitudes.max(initial=0))


def _distance(expected: Runs, position: int, norm: Callable[[Array], float], actual: Runs) -> float:
    pairs = zip(expected, actual, strict=True)
    return norm(np.concatenate([_errors(wanted[position], got[position]) for wanted, got in pairs]))


def _errors(wanted: Array, got: Array) -> Array:
    """Infinite for a wrong shape, and where only one side is not a number."""
    if wanted.shape != got.shape:
        return np.array([np.inf])
    wanted, got = wanted.ravel(), got.ravel()
    if wanted.dtype.kind not in "iufc":
        return np.asarray(wanted != got, np.float64)
    exact = np.result_type(wanted, np.float64)
    with np.errstate(invalid="ignore"):
        errors = np.abs(wanted.astype(exact) - got.astype(exact))
    same = (wanted == got) | (np.isnan(wanted) & np.isnan(got))
    return np.where(same, 0, np.where(np.isnan(errors), np.inf, errors))


def _unmatched_share(expected: Runs, parts: list[int], actual: Runs) -> float:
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
