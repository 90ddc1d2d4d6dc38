"""A package of several models, which may differ in format, run one after another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nnapi_shim._frontend import Array, Signature, TensorInfo, distinct_names
from nnapi_shim.session.cells import Cell
from nnapi_shim.session.engine import Engine
from nnapi_shim.session.nnpackage.manifest import Port
from nnapi_shim.session.nnpackage.wiring import Circuit
from nnapi_shim.session.sources import Source


class Chain:
    """Serves as an Engine does. Each model runs its first signature."""

    def __init__(self, source: Source, engines: Sequence[Engine]) -> None:
        assert source.manifest is not None
        self._engines = engines
        with source.blaming_manifest():
            self._circuit = circuit = Circuit(source.manifest, [e.signatures[0] for e in engines])
        self.signatures = [Signature("main", _named(circuit.inputs), _named(circuit.outputs))]
        self.pairs: Mapping[str, str] = {}

    def run(
        self, signature: Signature, inputs: Sequence[Array | Cell], kept: Mapping[int, Cell]
    ) -> list[Array]:
        circuit = self._circuit
        given = dict(zip(circuit.wiring.inputs, inputs, strict=True))
        results: dict[Port | None, Array] = {}
        for number in circuit.order:
            engine = self._engines[number]
            ports = [Port(number, i) for i in range(len(engine.signatures[0].inputs))]
            values = [given[p] if p in given else results[circuit.feeds[p]] for p in ports]
            outputs = engine.run(engine.signatures[0], values, {})
            results |= {Port(number, i): output for i, output in enumerate(outputs)}
        outputs = [results[port] for port in circuit.wiring.outputs]
        for position, cell in kept.items():
            cell.write(outputs[position].copy())  # The wiring may return it too.
        return outputs


def _named(ends: Sequence[TensorInfo]) -> tuple[TensorInfo, ...]:
    names = distinct_names(end.name for end in ends)
    return tuple(replace(end, name=name) for end, name in zip(ends, names, strict=True))
