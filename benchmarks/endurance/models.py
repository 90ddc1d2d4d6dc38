"""One small network, through the C API and as a .tflite file. A seed changes its weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnapi_shim.client import FuseCode, Model, OperandCode, OperandType, OperationCode, PaddingCode
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model

Floats = NDArray[np.float32]


class Network(NamedTuple):
    """(image, indices) -> the chosen rows of two convolutions and a residual."""

    height: int
    width: int
    channels: int
    seed: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, self.height, self.width, self.channels)

    def inputs(self, seed: int = 0) -> tuple[Floats, NDArray[np.int32]]:
        image = np.random.default_rng(seed).standard_normal(self.shape, np.float32)
        return image, np.arange(self.height, dtype=np.int32)

    def model(self) -> Model:
        model = Model()
        image = OperandType(OperandCode.TENSOR_FLOAT32, self.shape)
        y = x = model.add_operand(image)
        indices = model.add_operand(OperandType(OperandCode.TENSOR_INT32, (self.height,)))
        for weights, bias in self._layers():
            settings = [PaddingCode.SAME, 1, 1, FuseCode.RELU]
            y = model.add_operation(OperationCode.CONV_2D, [y, weights, bias, *settings], image)
        y = model.add_operation(OperationCode.ADD, [x, y, FuseCode.NONE], image)
        y = model.add_operation(OperationCode.GATHER, [y, 1, indices], image)
        model.finish([x, indices], [y])
        return model

    def file(self) -> bytes:
        graph = GraphWriter()
        y = x = graph.input(TensorSpec(self.shape))
        indices = graph.input(TensorSpec((self.height,), "int32"))
        settings = {"stride_w": 1, "stride_h": 1, "fused_activation_function": "RELU"}
        for layer in self._layers():
            y = graph.add("CONV_2D", [y, *map(constant, layer)], TensorSpec(self.shape), **settings)
        y = graph.add("ADD", [x, y], TensorSpec(self.shape))
        y = graph.add("GATHER", [y, indices], TensorSpec(self.shape), axis=1)
        return write_model(graph.returning(y))

    def _layers(self) -> list[tuple[Floats, Floats]]:
        draw, n = np.random.default_rng(self.seed).standard_normal, self.channels
        return [(draw((n, k, k, n), np.float32), draw(n, np.float32)) for k in (3, 1)]
