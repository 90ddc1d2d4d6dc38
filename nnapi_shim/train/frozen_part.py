"""The frozen part of a model runs as it would in a Session, one call at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnapi_shim._frontend import Array, Frontend
from nnapi_shim.session.engine import Engine
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.tflite.library.options import Options
from nnapi_shim.tflite.library.target import Target, Variables
from nnapi_shim.train.network import Network, Parts


@dataclass(frozen=True)
class _OpenFile(ModelFile):
    frontend: Frontend | None = None

    def open(self, target: Target) -> Frontend:
        assert self.frontend is not None
        return self.frontend


class FrozenPart:
    """Any state, such as an LSTM's, begins afresh in each call."""

    def __init__(self, file: ModelFile, network: Network, parts: Parts, threads: int) -> None:
        inputs = network.subgraph.inputs
        self.is_empty = set(parts.features) <= set(inputs)
        if self.is_empty:
            self._positions = list(map(inputs.index, parts.features))
            return
        self._signature = network.expose(parts.frozen, parts.features)
        opened = _OpenFile(file.name, file.content, file.format, frontend=network)
        self._engine = Engine(opened, Target(Options(num_threads=threads), Variables()))

    def features(self, inputs: Sequence[Array]) -> list[Array]:
        """Both have the calls along their first axis."""
        if self.is_empty:
            return [inputs[position] for position in self._positions]
        count = len(inputs[0])
        stacks: list[Array] = []
        for call in range(count):
            self._engine.reset()
            results = self._engine.run(self._signature, [x[call, ...] for x in inputs], {})
            del results[len(self._signature.outputs) :]  # The new state follows them.
            stacks = stacks or [np.empty((count, *y.shape), y.dtype) for y in results]
            for stack, result in zip(stacks, results, strict=True):
                stack[call] = result
        return stacks
