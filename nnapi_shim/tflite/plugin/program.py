"""A partition in the form that the C half runs: the delegate_program of delegate/bridge.h."""

from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim.client import FeatureLevelCode, OperandType
from nnapi_shim.tflite.library.private import c_shape
from nnapi_shim.tflite.model.graph import Shape, Tensor
from nnapi_shim.tflite.plugin.partition import Partition


class Program:
    """Owns `struct` and all that it points to."""

    def __init__(self, partition: Partition) -> None:
        self.struct = program = ffi.new("delegate_program*")
        self._kept: list[object] = [partition.compilation]
        translation, compilation = partition.translation, partition.compilation
        if translation is None or compilation is None:
            return

        model = translation.model
        inputs = [
            self._binding(tensor, tensor.shape, self._c_type(operand.type, tensor.shape or (1,)))
            for tensor, operand in zip(translation.inputs, model.inputs, strict=True)
        ]
        results = [*translation.outputs, *translation.states]
        shapes = [
            *map(partition.shape_of, translation.outputs),
            *(state.shape for state in translation.states),
        ]
        outputs = [
            self._binding(tensor, shape, self._output_type(operand.type, shape))
            | {"is_state": tensor in translation.states}
            for tensor, shape, operand in zip(results, shapes, model.outputs, strict=True)
        ]
        program.compilation = ffi.cast("ANeuralNetworksCompilation*", compilation.address)
        program.input_count, program.output_count = len(inputs), len(outputs)
        program.bindings = self._new("delegate_binding[]", inputs + outputs)
        program.has_empty_input = any(0 in tensor.shape for tensor in translation.inputs)

        target = partition.setup.target
        options = target.options
        program.nnapi, program.ours = target.functions[0], target.library._private or ffi.NULL
        if target.has(FeatureLevelCode.LEVEL_3) and program.nnapi.Execution_burstCompute:
            program.use_burst = options.use_burst_computation
        if target.has(FeatureLevelCode.LEVEL_4):
            program.timeout_ns = options.max_execution_timeout_duration_ns
            program.loop_timeout_ns = options.max_execution_loop_timeout_duration_ns
        if target.has(FeatureLevelCode.LEVEL_5) and program.nnapi.Execution_setReusable:
            program.kept_executions = options.max_execution_cache_size

    def _new(self, ctype: str, contents: object) -> Any:
        self._kept.append(ffi.new(ctype, contents))
        return self._kept[-1]

    def _binding(self, tensor: Tensor, shape: Shape | None, c_type: Any) -> dict[str, object]:
        size = tensor.dtype.itemsize
        return {
            "tensor": tensor.index,
            "shape": c_shape(shape),
            "element_size": size,
            "type": c_type,
        }

    def _c_type(self, declared: OperandType, shape: Shape) -> Any:
        sizes = self._new("uint32_t[]", shape)
        fields = (declared.code, len(shape), sizes, declared.scale, declared.zero_point)
        return self._new("ANeuralNetworksOperandType*", fields)

    def _output_type(self, declared: OperandType, shape: Shape | None) -> Any:
        return self._c_type(declared, shape) if shape and 0 not in shape else ffi.NULL
