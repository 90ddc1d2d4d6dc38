"""A package of several models, which may differ in format, run one after another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nnapi_shim._frontend import Array, Signature, TensorInfo, distinct_names
from nnapi_shim.session.bundle import Bundle
from nnapi_shim.session.cells import Cell
from nnapi_shim.session.engine import Engine
from nnapi_shim.session.nnpackage.manifest import Port
from nnapi_shim.session.nnpackage.wiring import Circuit


class Chain:
    """Serves as an Engine does. Each model runs its first signature."""

    def __init__(self, bundle: Bundle, engines: Sequence[Engine]) -> None:
        assert bundle.manifest is not None
        self._engines = engines
        with bundle.blaming_manifest():
            self._circuit = circuit = Circuit(bundle.manifest, [e.signatures[0] for e in engines])
        inputs = _named(circuit.inputs)
        # What an operator overwrites is paired here too, so its new value is one more output.
        self._outputs = list(circuit.wiring.outputs)
        caches: list[TensorInfo] = []
        for (number, position), info in zip(circuit.wiring.inputs, inputs, strict=True):
            signature = engines[number].signatures[0]
            if output := engines[number].pairs.get(signature.inputs[position].name):
                names = [each.name for each in signature.outputs]
                self._outputs.append(Port(number, names.index(output)))
                caches.append(info)
        outputs = _named([*circuit.outputs, *caches])
        self.signatures = [Signature("main", inputs, outputs)]
        added = zip(caches, outputs[len(circuit.outputs) :], strict=True)
        self.pairs: Mapping[str, str] = {cache.name: output.name for cache, output in added}

    def run(
        self,
        signature: Signature,
        inputs: Sequence[Array | Cell],
        kept: Mapping[int, Cell],
        repetition: object = None,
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
        outputs = [results[port] for port in self._outputs]
        for position, cell in kept.items():
            is_shared = self._outputs.count(self._outputs[position]) > 1
            cell.write(outputs[position].copy() if is_shared else outputs[position])
        return outputs


def _named(ends: Sequence[TensorInfo]) -> tuple[TensorInfo, ...]:
    names = distinct_names(end.name for end in ends)
    return tuple(replace(end, name=name) for end, name in zip(ends, names, strict=True))
