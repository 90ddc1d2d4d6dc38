"""One small network, through the C API and as a .tflite file. A seed changes its weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from numpy.typing import NDArray

import nnapi_shim
from nnapi_shim.client import FuseCode, Model, OperandCode, OperandType, OperationCode, PaddingCode
from nnapi_shim.tflite.report import collect_reports
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model

Floats = NDArray[np.float32]
Inputs = tuple[Floats, NDArray[np.int32]]


class Network(NamedTuple):
    """(image, indices) -> the chosen rows of two convolutions and a residual."""

    height: int
    width: int
    channels: int
    seed: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, self.height, self.width, self.channels)

    def inputs(self, seed: int = 0) -> Inputs:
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
        return write_model(graph.returning(y), signatures={"main": 0})

    def compiled_model(self, threads: int) -> Callable[[Inputs], Floats]:
        """Runs it as LiteRT's CompiledModel, on us."""
        environment = nnapi_shim.litert_environment(num_threads=threads)
        with collect_reports() as reports:
            model = CompiledModel.from_buffer(self.file(), environment=environment)
        assert not any(report.declined for report in reports)
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)

        def run(values: Inputs) -> Floats:
            for buffer, value in zip(inputs, values, strict=True):
                buffer.write(value)
            model.run_by_index(0, inputs, outputs)
            result: Floats = outputs[0].read(values[0].size, np.float32)
            return result

        return run

    def _layers(self) -> list[tuple[Floats, Floats]]:
        draw, n = np.random.default_rng(self.seed).standard_normal, self.channels
        return [(draw((n, k, k, n), np.float32), draw(n, np.float32)) for k in (3, 1)]
