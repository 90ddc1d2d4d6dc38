"""The callbacks of delegate/bridge.h, which the plugin's C half calls."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Any

from nnapi_shim._compiling import compiling
from nnapi_shim._enums import LogLevel
from nnapi_shim._ffi import ffi
from nnapi_shim._interruptions import pass_on_interruption
from nnapi_shim._native import keep_interruption
from nnapi_shim._record import NamedTuple
from nnapi_shim.client import NnapiError
from nnapi_shim.tflite import report
from nnapi_shim.tflite.library.devices import CPU, REFERENCE, Choice
from nnapi_shim.tflite.library.options import OptionError, parse_options
from nnapi_shim.tflite.library.private import refusals_muted
from nnapi_shim.tflite.library.target import Target, Variables, own_target
from nnapi_shim.tflite.mapping.reasons import NodesDeclined, explain
from nnapi_shim.tflite.model.graph import Shape, Subgraph, Tensor
from nnapi_shim.tflite.model.refusals import Declined
from nnapi_shim.tflite.plugin import host
from nnapi_shim.tflite.plugin.claim import Claim
from nnapi_shim.tflite.plugin.host_checks import check_shapes
from nnapi_shim.tflite.plugin.partition import Partition, Setup
from nnapi_shim.tflite.plugin.program import make_program, may_be_sizes
from nnapi_shim.tflite.plugin.replay import is_lasting, read_notes, write_notes
from nnapi_shim.tflite.plugin.variables import stored_tensors

_WRAPPERS = ("litert.interpreter", "tflite_runtime.interpreter", "lite.python.interpreter")
_XNNPACK = "TfLiteXNNPackDelegate"


class Plugin:
    """One delegate, which may serve many interpreters on many threads."""

    def __init__(self, target: Target, files: Mapping[str, bytes], services: Any) -> None:
        self._target = target
        self.host_is_python = any(name.endswith(_WRAPPERS) for name in list(sys.modules))
        self._services = ffi.new("delegate_services*", services[0])
        self._offered: dict[Any, Claim] = {}  # By context, while its nodes are replaced.
        self._warnings: set[str] = set()
        self._schedules = None
        if target.schedule_paths:
            from nnapi_shim.tflite.plugin.schedules import Schedules  # Its imports are slow.

            self._schedules = Schedules(target, files)

    def claim(self, context: Any, identity: Any, delegate: Any) -> None:
        try:
            subgraph = host.read_subgraph(context, identity)
            setup = self._setup(context, subgraph)
            claim = Claim(subgraph, setup, partial(self._services.variable_exists, context))
            # Kernels and later subgraphs will ask who calls them.
            if claim.partitions and (index := subgraph.index) is not None:
                subgraph.model.absorbed[index] = claim.absorbed
        except OptionError:
            raise
        except Exception as error:
            pass_on_interruption(error)
            self.log(LogLevel.ERROR, f"a subgraph stays with the host: {explain(error)}")
            return
        plain, _kept = _c_claim(claim, self._report(claim))
        is_mismatched = self._schedules is not None and setup.choices is None
        if is_lasting(claim) and not is_mismatched:
            self._services.remember(plain)
        if claim.partitions or claim.dormant:
            self._replace(context, claim, plain, delegate)

    def adopt(self, context: Any, nodes: tuple[int, ...]) -> "Kernel":
        claim = self._offered[context]
        offer = Offer(self, claim.subgraph, claim.partitions or claim.dormant)
        return offer.adopt(context, nodes)

    def recall(self, context: Any, identity: Any, notes: str) -> "Offer":
        subgraph = host.read_snapshot(context, identity)
        return Offer(self, subgraph, read_notes(notes, subgraph, self._setup(context, subgraph)))

    def log(self, level: LogLevel, line: str) -> None:
        self._services.log(level, line.encode(errors="replace"))

    def _warn_once(self, line: str) -> None:
        if line not in self._warnings:
            self._warnings.add(line)
            self.log(LogLevel.ERROR, line)

    def _replace(self, context: Any, claim: Claim, plain: Any, delegate: Any) -> None:
        self._offered[context] = claim
        try:
            if self._services.replace(context, plain, delegate):
                raise RuntimeError("the host would not hand over the nodes")
        finally:
            del self._offered[context]

    def _setup(self, context: Any, subgraph: host.HostSubgraph) -> Setup:
        options = self._target.options
        counts = (options.num_threads, context.recommended_num_threads)
        threads = next((count for count in counts if count > 0), None)
        relaxed = options.allow_fp16 or context.allow_fp32_relax_to_fp16
        choices = self._choices(subgraph)
        return Setup(
            self._target,
            threads,
            relaxed,
            len(subgraph.nodes),
            choices,
            self._is_scheduled,
            stored_tensors(subgraph),
        )

    def _is_scheduled(self, subgraph: Subgraph) -> bool:
        return self._schedules is not None and self._schedules.has_choices(subgraph)

    def _choices(self, subgraph: Subgraph) -> Mapping[int, Choice] | None:
        if self._schedules is None:
            return None
        choices = self._schedules.choices_for(subgraph)
        if choices is None:
            self._warn_once(f"{self._schedules.mismatch}, so this one runs unscheduled")
        return choices

    def _report(self, claim: Claim) -> list[str]:
        """Returns the lines that describe the claim, if they are logged."""
        if claim.subgraph.excess:
            self.log(LogLevel.ERROR, f"a subgraph stays with the host: {claim.subgraph.excess}")
        if _XNNPACK in claim.subgraph.delegates:
            self._warn_once(
                "XNNPACK was applied first, as experimental_default_delegate_latest_features has "
                "it, so this delegate gets only the nodes that XNNPACK left"
            )
        for cause in dict.fromkeys(claim.gpu_failures):
            self.log(LogLevel.ERROR, f"the GPU has failed, so {CPU} runs its nodes: {cause}")
        if watcher := report.watcher.get():
            watcher(claim)
        is_logged = self._services.log_level() >= LogLevel.INFO
        lines = list(report.describe(claim).lines()) if is_logged else []
        for line in lines:
            self.log(LogLevel.INFO, line)
        return lines


def _c_claim(claim: Claim, lines: list[str]) -> tuple[Any, object]:
    """The delegate_claim, and what it points to."""
    nodes = host.node_array(claim.taken if claim.partitions or claim.dormant else ())
    texts = (text.encode(errors="replace") for text in (write_notes(claim), "\n".join(lines)))
    parts = [nodes, *(ffi.new("char[]", part) for part in (*texts, claim.variables))]
    return ffi.new("delegate_claim*", (*parts, len(claim.variables))), parts


class Offer(NamedTuple):
    """The partitions of a subgraph, which the host asks for one by one."""

    plugin: Plugin
    subgraph: host.HostSubgraph
    partitions: Sequence[Partition]

    def adopt(self, context: Any, nodes: tuple[int, ...]) -> "Kernel":
        for partition in self.partitions:
            if {node.index for node in partition.nodes} == set(nodes):
                return Kernel(self.plugin, self.subgraph, partition, context)
        raise RuntimeError("the host has partitioned its graph otherwise than it said it would")


class _CanWaitError(Exception):
    """A partition cannot take its inputs' shapes, but may well never be run with them."""


class Kernel:
    """A partition in the host's hands."""

    def __init__(
        self, plugin: Plugin, subgraph: host.HostSubgraph, partition: Partition, context: Any
    ) -> None:
        self._plugin = plugin
        self._partition = partition
        self._passed_on = subgraph.read_outside(partition.nodes, partition.outputs)
        self._first_shapes = self._shapes(context)
        self._model, self._subgraph_index = subgraph.model, subgraph.index

    def specialize(self, context: Any, is_early: bool) -> Any:
        if is_early and not self._is_ready:
            raise _CanWaitError("the host has yet to prepare it")
        try:
            partition = self._resized(self._shapes(context))
            prepared = host.prepared_values(context, partition.inputs)
            program = make_program(partition, prepared, self._passed_on)
        except (Declined, NnapiError) as error:
            # The host prepares a branch or a loop body even for shapes that its condition keeps
            # out. An old host does not tell which subgraphs those are.
            if self._subgraph_index is None or self._model.is_conditional(self._subgraph_index):
                raise _CanWaitError(_describe(error)) from None
            raise
        program.host_is_python = self._plugin.host_is_python
        program.owner = _hand_over((program, partition.compilation))
        return program

    @property
    def _is_ready(self) -> bool:
        """Whether it is compiled for the file's shapes, and no prepared input could tell more."""
        partition = self._partition
        takes_sizes = any(map(may_be_sizes, partition.inputs)) and any(
            map(may_be_sizes, self._passed_on)
        )
        return partition.is_compiled_for(self._first_shapes) and not takes_sizes

    def _resized(self, shapes: dict[Tensor, Shape]) -> Partition:
        partition, is_built = self._partition, False
        try:
            partition.resize(shapes)
            check_shapes(partition)  # First, as the C half takes any shapes that have a plan.
            is_built = True
            partition.compile()
        except (Declined, NnapiError) as error:
            if shapes == self._first_shapes and any(tensor.open_axes for tensor in shapes):
                raise _CanWaitError(f"the inputs have yet to be resized: {error}") from None
            is_last_resort = partition.setup.target.runs_everything and not partition.may_use_gpu
            if is_last_resort and not (is_built and shapes == self._first_shapes):
                raise
            # The nodes cannot go back to the host now, and the model must not break.
            setup = replace(partition.setup, target=own_target(), choices={})
            if is_last_resort:  # A signature's first plan, which has waited for its use.
                setup = replace(setup, target=own_target(REFERENCE), choices=None)
            partition = Partition(partition.nodes, partition.outputs, setup)
            check_shapes(partition)
            partition.compile()
            device = setup.target.device_name or "the CPU"
            self._plugin.log(LogLevel.ERROR, f"these shapes run on {device} instead: {error}")
        return partition

    def _shapes(self, context: Any) -> dict[Tensor, Shape]:
        return {tensor: host.current_shape(context, tensor) for tensor in self._partition.inputs}


_held: set[Any] = set()  # The handles that C has, which keep their objects alive.


def _hand_over(value: object) -> Any:
    handle = ffi.new_handle(value)
    _held.add(handle)
    return handle


def _text(pointer: Any) -> str:
    return os.fsdecode(ffi.string(pointer))


def _create(request: Any, services: Any, can_replay: Any) -> Any:
    texts = {_text(request.keys[i]): _text(request.values[i]) for i in range(request.count)}
    variables = Variables.read(request.cache_folder, request.device, request.schedule)
    if "cache_dir" in texts:
        texts["cache_dir"] = variables.cache_dir
    files, file = {}, request.schedules
    while file:
        files[_text(file.path)], file = ffi.buffer(file.contents, file.size)[:], file.next
    target = Target(parse_options(texts), variables)
    can_replay[0] = target.can_replay
    return _hand_over(Plugin(target, files, services))


def _claim(plugin: Any, context: Any, identity: Any, delegate: Any) -> bool:
    ffi.from_handle(plugin).claim(context, identity, delegate)
    return True


def _recall(plugin: Any, context: Any, identity: Any, notes: Any) -> Any:
    return _hand_over(ffi.from_handle(plugin).recall(context, identity, ffi.string(notes).decode()))


def _adopt(claimant: Any, context: Any, nodes: Any) -> Any:
    return _hand_over(ffi.from_handle(claimant).adopt(context, host.items(nodes)))


def _specialize(kernel: Any, context: Any, is_early: bool) -> Any:
    return ffi.from_handle(kernel).specialize(context, is_early)


def _describe(error: Exception) -> str:
    is_worded = isinstance(error, OptionError | NodesDeclined | _CanWaitError)
    return str(error) if is_worded else explain(error)


def _guarded(function: Callable[..., Any], failed: object) -> Callable[..., Any]:
    """Takes a delegate_failure as a last argument, and puts any exception of ours there."""

    def callback(*arguments: Any) -> Any:
        failure = arguments[-1]
        try:
            with refusals_muted():
                return compiling(function, *arguments[:-1])
        except Exception as error:
            pass_on_interruption(error)
            failure.can_wait = isinstance(error, _CanWaitError)
            text = _describe(error)
        # Hosts decode the text strictly, so no character may be cut in two.
        cut = text.encode(errors="replace")[: len(failure.text) - 1]
        failure.text = cut.decode(errors="ignore").encode()
        return failed

    return callback


def _pass_on(_type: object, error: BaseException, trace: TracebackType | None) -> None:
    keep_interruption(error.with_traceback(trace))


_FUNCTIONS = {
    "create": _guarded(_create, ffi.NULL),
    "claim": _guarded(_claim, False),
    "recall": _guarded(_recall, ffi.NULL),
    "adopt": _guarded(_adopt, ffi.NULL),
    "specialize": _guarded(_specialize, ffi.NULL),
    "release": _held.discard,
}
# An interrupted claim succeeds, with no node taken, so that no error of the host's comes first.
_CALLBACKS = {
    name: ffi.callback(field.type, _FUNCTIONS[name], name == "claim" or None, _pass_on)
    for name, field in ffi.typeof("delegate_callbacks").fields
}


def install(address: int) -> None:
    ffi.cast("delegate_callbacks*", address)[0] = _CALLBACKS
