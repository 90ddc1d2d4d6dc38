"""Runs one case in one mode, in this process, the way CTS does."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum

import numpy as np

from nnapi_shim.client import (
    Burst,
    Compilation,
    Execution,
    FeatureLevelCode,
    Library,
    Model,
    NnapiError,
    ResultCode,
)
from nnapi_shim.conformance.buffers import BUFFERS, HostBuffers
from nnapi_shim.conformance.builder import ModelBuilder
from nnapi_shim.conformance.cases import Array, Case, Operand
from nnapi_shim.conformance.judge import TrialError, judge
from nnapi_shim.conformance.modes import MODES, Mode, Trial, signed_twin
from nnapi_shim.conformance.rule import Rule

_TOKEN = bytes(32)
_LOOP_TIMEOUT = 0.1  # Seconds, for the loops that never end.
_TIMED_OUT = {ResultCode.MISSED_DEADLINE_TRANSIENT, ResultCode.MISSED_DEADLINE_PERSISTENT}
# An invalid case may be refused by any call but these.
_MUST_SUCCEED = ("Model_finish", "Execution_setInput", "Execution_setOutput")


class Verdict(Enum):
    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: Verdict
    reason: str = ""


def run_trial(trial: Trial, library: Library, device: str | None = None) -> Outcome:
    """Without a device, the library chooses its own and must run everything of its level."""
    case, mode = trial.case, MODES[trial.mode]
    if mode.signed and isinstance(case, Case):
        case = signed_twin(case)
    needed = max(case.feature_level, mode.feature_level)
    if needed > library.feature_level:
        level = FeatureLevelCode(needed).name.removeprefix("LEVEL_")
        return Outcome(Verdict.UNSUPPORTED, f"it needs feature level {level}")
    try:
        if isinstance(case, Rule):
            case.check(library, device)
        else:
            _Run(case, mode, library, None if device is None else [device]).check()
    except NotImplementedError as error:
        return Outcome(Verdict.UNSUPPORTED, str(error))
    except (TrialError, NnapiError) as error:
        return Outcome(Verdict.FAILED, str(error))
    return Outcome(Verdict.PASSED)


@contextmanager
def _stage(description: str) -> Iterator[None]:
    try:
        yield
    except (TrialError, NnapiError) as error:
        raise TrialError(f"{description}: {error}") from error


@dataclass(frozen=True)
class _Run:
    case: Case
    mode: Mode
    library: Library
    devices: list[str] | None

    def check(self) -> None:
        if self.case.expect_failure:
            self._check_invalid()
        else:
            self._check_valid()

    def _check_valid(self) -> None:
        model = self._build()
        self._compile_and_run(lambda: Compilation(model, self.devices))
        if self.library.feature_level < FeatureLevelCode.LEVEL_3:
            return
        with tempfile.TemporaryDirectory() as folder, _stage("compiled from the cache"):

            def compile_cached() -> Compilation:
                Compilation(model, self.devices, cache=(folder, _TOKEN))
                return Compilation(model, self.devices, cache=(folder, _TOKEN))

            self._compile_and_run(compile_cached)

    def _check_invalid(self) -> None:
        loop_timeout = _LOOP_TIMEOUT if self.case.is_endless else None
        try:
            execution = Execution(
                Compilation(self._build(), self.devices), loop_timeout=loop_timeout
            )
            HostBuffers(execution, self.case)
            execution.compute()
        except NnapiError as error:
            if error.function.endswith(_MUST_SUCCEED):
                raise TrialError(f"refused by a call that must succeed: {error}") from error
            if self.case.is_endless and error.code not in _TIMED_OUT:
                raise TrialError(
                    f"the loop timeout did not stop an endless loop: {error}"
                ) from error
        else:
            raise TrialError("the model is invalid, but every call succeeded")

    def _build(self) -> Model:
        hide = self.mode.hide_output_shapes
        model = ModelBuilder(self.library, self.case, hide_output_shapes=hide).build()
        # A device may call an invalid operation unsupported, but must still refuse to run it.
        if self.devices and (self.case.is_endless or not self.case.expect_failure):
            supported = model.supported_operations(self.devices)
            if not all(supported):
                operation = self.case.main.operations[supported.index(False)]
                raise NotImplementedError(f"{self.devices[0]} declines {operation.code.name}")
        return model

    def _compile_and_run(self, compile: Callable[[], Compilation]) -> None:
        if self.mode.threads == 1:
            self._run(compile())
            return
        with _stage("with a compilation for each thread"):
            self._on_threads(lambda: self._run(compile()))
        with _stage("with one compilation for all threads"):
            shared = compile()
            self._on_threads(lambda: self._run(shared))

    def _on_threads(self, work: Callable[[], None]) -> None:
        with ThreadPoolExecutor(self.mode.threads) as pool:
            for future in [pool.submit(work) for _ in range(self.mode.threads)]:
                future.result()

    def _run(self, compilation: Compilation) -> None:
        self._execute(Execution(compilation), times=1)
        if self.library.feature_level >= FeatureLevelCode.LEVEL_5:
            self._check_layouts(compilation)
            with _stage("in a reusable execution"):
                self._execute(Execution(compilation, reusable=True), times=2)

    def _check_layouts(self, compilation: Compilation) -> None:
        for side, query, operands in (
            ("input", compilation.preferred_input_layout, self.case.inputs),
            ("output", compilation.preferred_output_layout, self.case.outputs),
        ):
            for index in range(len(operands)):
                layout = query(index)
                if any(size.bit_count() != 1 for size in layout):
                    raise TrialError(
                        f"the alignment and padding of {side} {index}, {layout}, "
                        "are not powers of two"
                    )

    def _execute(self, execution: Execution, times: int) -> None:
        buffers = BUFFERS[self.mode.memory](execution, self.case)
        for _ in range(times):
            buffers.reset()
            self._compute(execution)
            outputs = [
                self._output(execution, index, operand, buffers.read(index))
                for index, operand in enumerate(self.case.outputs)
            ]
            if fault := judge(self.case, outputs):
                raise TrialError(fault)

    def _compute(self, execution: Execution) -> None:
        match self.mode.call:
            case "compute":
                execution.compute()
            case "burst":
                execution.compute(Burst(execution.compilation))
            case "start":
                execution.start().wait()
            case "fenced":
                execution.start(after=[]).wait()

    def _output(
        self, execution: Execution, index: int, operand: Operand, data: memoryview
    ) -> Array:
        """The bytes of an output, in the shape that the library reports for them."""
        elements = np.frombuffer(data[: len(operand.data)], operand.type.dtype)
        if operand.ignored:
            return elements
        can_ask = self.library.feature_level >= FeatureLevelCode.LEVEL_3
        shape = execution.output_shape(index) if can_ask else operand.type.shape
        if math.prod(shape) != elements.size:
            raise TrialError(
                f"output {index} ({operand.name}): its shape is {list(shape)}, "
                f"expected {list(operand.type.shape)}"
            )
        return elements.reshape(shape)
