"""A circle or ONNX file, or a package with one, which a Session runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nnapi_shim._frontend import Array, Shape, Signature
from nnapi_shim.session.bundle import Bundle
from nnapi_shim.session.engine import Engine
from nnapi_shim.session.inspection import InspectedSession
from nnapi_shim.session.session import session_target
from nnapi_shim.tflite.library.devices import GPU, REFERENCE
from nnapi_shim.tflite.library.target import own_target
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.plugin.description import Description, describe_plan
from nnapi_shim.tflite.report import NodeReport, SubgraphReport
from nnapi_shim.toolkit.accuracy import Oracle, RoundingOracle
from nnapi_shim.toolkit.data.ends import End
from nnapi_shim.toolkit.dithering import dither, nudge, with_nudged_constants
from nnapi_shim.toolkit.first_run import open_onnx_runtime
from nnapi_shim.toolkit.interpreters import Kernels
from nnapi_shim.toolkit.profiling import SourceNode, Unit
from nnapi_shim.toolkit.random_inputs import RandomInputs, Spans
from nnapi_shim.toolkit.runners.base import Rival, Runner, Source, Starts
from nnapi_shim.toolkit.surveys import Survey, survey

# Those of the delegate's options that a Session has, by its names for them.
_KEYWORDS = {"accelerator_name": "device", "nnapi_library": "library", "cache_dir": "cache_dir"}


class SessionRunner(Runner):
    def __init__(self, session: InspectedSession, signature: str | None) -> None:
        self._session, self._signature = session, signature
        self._outputs: dict[str, Array] = {}

    def bind(self, inputs: Sequence[Array]) -> Callable[[], object]:
        def invoke() -> None:
            self._outputs = self._session.run(inputs, self._signature)

        return invoke

    def results(self) -> list[Array]:
        return list(self._outputs.values())

    def reports(self) -> list[SubgraphReport]:
        return list(map(_report, self._session.engines))

    def units(self) -> list[Unit]:
        used = [engine.latest.compiled for engine in self._session.engines if engine.latest]
        return [
            Unit(number, each.compilation, [SourceNode(*node) for node in each.ports.nodes])
            for number, each in enumerate(used)
        ]

    def descriptions(self) -> list[tuple[Signature, Description]]:
        """Of each model whose last run had one plan."""
        return [
            (
                next(s for s in engine.signatures if s.name == engine.latest.compiled.signature),
                found,
            )
            for engine in self._session.engines
            if engine.latest and (found := _describe(engine))
        ]


@dataclass(frozen=True, kw_only=True)
class SessionSource(Source):
    is_delegated = False

    found: Bundle
    listing: InspectedSession  # It has compiled nothing.
    surveyed: Survey
    given_shapes: Sequence[Shape] | None = None

    @classmethod
    def of(cls, found: Bundle) -> "SessionSource":
        listing = InspectedSession(found, own_target())
        names, first = tuple(listing.signatures), found.models[0]
        return cls(
            name=found.name,
            files=found.files,
            signatures=names if len(names) > 1 else (),
            signature=names[0] if len(names) > 1 else None,
            described=first.content if first.format != "onnx" and not found.is_wired else b"",
            found=found,
            listing=listing,
            surveyed=survey(found),
        )

    def running(self, key: str | None) -> "SessionSource":
        if key is None:
            return self
        replace(self, signatures=(*self.listing.signatures,))._check_signature(key)
        if self.listing.is_default(key):
            return replace(self, signature=key)
        surveyed = self.surveyed._replace(bounds={})
        return replace(self, signature=key, surveyed=surveyed, described=b"")

    def inputs(self) -> list[End]:
        return list(map(End.of_info, self.listing.inputs(self.signature)))

    def outputs(self) -> list[End]:
        return list(map(End.of_info, self.listing.outputs(self.signature)))

    def shapes(self) -> list[Shape]:
        return list(self.given_shapes or (tuple(map(abs, end.sizes)) for end in self.inputs()))

    def with_shapes(self, shapes: Sequence[Shape]) -> "SessionSource":
        return replace(self, given_shapes=shapes)

    def random_inputs(self, spans: Spans) -> RandomInputs:
        ends, shapes = self.inputs(), self.shapes()
        bounds = map(self.surveyed.bounds_of, range(len(ends)))
        return RandomInputs(list(zip(ends, shapes, bounds, strict=True)), spans)

    def start(self, threads: int, options: Mapping[str, Any], rest: Kernels) -> SessionRunner:
        return self._runner(threads=threads, **_keywords(options))

    def oracle(self, has_goldens: bool) -> Oracle:
        run = self._on_reference().run
        if not (self.surveyed.is_quantized or self.surveyed.has_halves):
            return Oracle(REFERENCE, run, self.outputs())
        return RoundingOracle(
            REFERENCE, run, self.outputs(), self.surveyed.is_quantized, self._dithered()
        )

    def _dithered(self) -> Callable[[Sequence[Array]], list[Array]]:
        """Tokens and settings cannot be dithered, so then the model's floats are nudged."""
        if all(len(x.sizes) > 1 and (x.scale or x.dtype.kind == "f") for x in self.inputs()):
            peer, rng = self._on_reference(), np.random.default_rng(0)
            return lambda inputs: peer.run([dither(x, rng) for x in inputs])
        models = list(map(with_nudged_constants, self.found.models))
        peer = replace(self, found=replace(self.found, models=models))._on_reference()
        return lambda inputs: peer.run(list(map(nudge, inputs)))

    def own_answer(self, inputs: Sequence[Array]) -> tuple[str, list[Array]]:
        return REFERENCE, self._on_reference().run(inputs)

    def rival(self, threads: int, inputs: Sequence[Array]) -> Rival | None:
        """None unless it is an ONNX file that ONNX Runtime is there to run, and does."""
        if self.files or self.found.models[0].format != "onnx":
            return None
        feed = {end.name: value for end, value in zip(self.inputs(), inputs, strict=True)}
        try:
            version, session = open_onnx_runtime(self.name, threads)
            session.run(None, feed)
        except Exception:  # Its errors have no base of their own.
            return None
        return Rival(f"ONNX Runtime {version}", partial(session.run, None, feed))

    def starts(self, folder: Path, inputs: Sequence[Array], options: Mapping[str, Any]) -> Starts:
        np.savez(file := folder / "inputs.npz", *inputs)
        chosen = {"signature": self.signature, **_keywords(options)}
        settings = (f"{key}={value}" for key, value in chosen.items() if value is not None)
        given = self.name, f"inputs={file}"
        return Starts(("session", *given, *settings), ("onnxruntime", *given))

    def _on_reference(self) -> SessionRunner:
        return self._runner(device=REFERENCE)

    def _runner(self, **keywords: Any) -> SessionRunner:
        session = InspectedSession(self.found, session_target(**keywords))
        for engine in session.engines:
            engine.prepare()
        return SessionRunner(session, self.signature)


def _keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    for key in options.keys() - _KEYWORDS.keys():
        raise ValueError(f"option {key} is the delegate's, and a Session runs this model")
    return {_KEYWORDS[key]: value for key, value in options.items()}


def _describe(engine: Engine) -> Description | None:
    if engine.latest is None or not engine.target.is_ours:
        return None
    compiled, shapes = engine.latest.compiled, engine.latest.program.input_shapes
    nodes = {each: Node(*each, [], []) for each in compiled.ports.nodes}

    def nodes_of(operations: Iterable[int]) -> tuple[Node, ...]:
        origins = compiled.ports.nodes
        return tuple({nodes[origins[n]]: None for n in operations if n < len(origins)})

    return describe_plan(compiled.compilation, [shape or (1,) for shape in shapes], nodes_of)


def _report(engine: Engine) -> SubgraphReport:
    """NNAPI does not tell where a node runs. Our library picks the first device that can."""
    if engine.latest is None:
        return SubgraphReport(())
    target, compiled = engine.target, engine.latest.compiled
    nodes, model = compiled.ports.nodes, compiled.compilation.model
    devices: dict[tuple[int, str], str | None] = dict.fromkeys(nodes)
    for device in reversed(target.devices or target.library.devices):
        if device.name != GPU:
            supported = zip(nodes, model.supported_operations([device]), strict=False)
            devices |= dict.fromkeys(
                devices.keys() - {n for n, can in supported if not can}, device.name
            )
    if target.device_name == GPU and (described := _describe(engine)):
        devices |= {(node.index, node.name): name for node, name in described.devices.items()}
    return SubgraphReport(tuple(NodeReport(*node, 0, name) for node, name in devices.items()))
