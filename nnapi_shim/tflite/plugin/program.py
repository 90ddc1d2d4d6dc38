"""A partition in the form that the C half runs: the delegate_program of delegate/bridge.h."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim.client import FeatureLevelCode, Operand
from nnapi_shim.tflite.library.private import c_shape, c_small_value, infer_outputs, planned_shapes
from nnapi_shim.tflite.library.target import Target
from nnapi_shim.tflite.mapping.translation import Translation
from nnapi_shim.tflite.model.codes import SIZE_QUERIES
from nnapi_shim.tflite.model.graph import Shape, Tensor
from nnapi_shim.tflite.model.refusals import Declined
from nnapi_shim.tflite.plugin.partition import Partition


def make_program(
    partition: Partition, prepared: Mapping[Tensor, bytes], passed_on: Collection[Tensor]
) -> Any:
    """The caller must keep the partition's compilation for it.

    `prepared` has the inputs whose values the host knows already. `passed_on` are the outputs that
    other nodes read.
    """
    translation, compilation = partition.translation, partition.compilation
    if translation is None or compilation is None:
        return ffi.new("delegate_program*")
    target, model = partition.setup.target, translation.model
    shapes = {tensor: partition.shape_of(tensor) for tensor in translation.outputs}
    values = _foresee(translation, shapes, prepared, passed_on) if target.is_ours else {}

    def binding(tensor: Tensor, operand: Operand, shape: Shape | None) -> dict[str, object]:
        value_bytes, value = c_small_value(values.get(tensor, b""))
        return {
            "tensor": -1 if tensor.variable else tensor.index,
            "variable": tensor.index if tensor.variable else -1,
            "shape": c_shape(shape),
            "element_size": tensor.dtype.itemsize,
            "code": operand.type.code,
            "scale": operand.type.scale,
            "zero_point": operand.type.zero_point,
            "value_bytes": value_bytes,
            "value": value,
        }

    results = [*translation.outputs, *translation.states]
    inputs = [binding(t, o, t.shape) for t, o in zip(translation.inputs, model.inputs, strict=True)]
    outputs = [
        binding(t, operand, shapes.get(t, t.shape))
        | {"is_state": t in translation.states and not t.variable}
        for t, operand in zip(results, model.outputs, strict=True)
    ]
    program = ffi.new("delegate_program*", {"bindings": inputs + outputs})
    program.input_count, program.output_count = len(inputs), len(outputs)
    program.compilation = ffi.cast("ANeuralNetworksCompilation*", compilation.address)
    if target.is_ours and target.leaves_sizes_open and not values:
        has_plan = planned_shapes(compilation, translation.input_shapes) is not None
        program.follows_sizes = has_plan and translation.serves_other_sizes
    _configure(program, target)
    return program


def may_be_sizes(tensor: Tensor) -> bool:
    return tensor.dtype in ("int32", "int64") and tensor.rank <= 1


def _foresee(
    translation: Translation,
    shapes: dict[Tensor, Shape | None],
    prepared: Mapping[Tensor, bytes],
    passed_on: Collection[Tensor],
) -> dict[Tensor, bytes]:
    """Does the arithmetic on sizes that the host's own kernels would do as they are prepared.

    Completes the outputs' `shapes`, and returns the values of inputs and outputs that took part.
    """
    sizes = list(filter(may_be_sizes, passed_on))
    has_source = prepared or any(node.name in SIZE_QUERIES for node in translation.nodes)
    if not ((sizes and has_source) or (prepared and None in shapes.values())):
        return {}
    values = dict(prepared)
    with suppress(Declined):  # Then the run fails, and says why.
        given = [prepared.get(tensor, b"") for tensor in translation.inputs]
        found = infer_outputs(translation.model, translation.input_shapes, given)
        for tensor, (shape, value) in zip(translation.outputs, found, strict=False):
            shapes[tensor] = shape if shapes[tensor] is None else shapes[tensor]
            if value and tensor in sizes:
                values[tensor] = value
    return values


def _configure(program: Any, target: Target) -> None:
    options = target.options
    program.nnapi, program.ours = target.functions[0], target.library._private or ffi.NULL
    if target.has(FeatureLevelCode.LEVEL_3) and program.nnapi.Execution_burstCompute:
        program.use_burst = options.use_burst_computation
    if target.has(FeatureLevelCode.LEVEL_4):
        program.timeout_ns = options.max_execution_timeout_duration_ns
        program.loop_timeout_ns = options.max_execution_loop_timeout_duration_ns
    if target.has(FeatureLevelCode.LEVEL_5) and program.nnapi.Execution_setReusable:
        program.kept_executions = options.max_execution_cache_size
