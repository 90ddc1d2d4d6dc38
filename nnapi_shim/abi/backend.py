"""The calls of csrc/bridge/backend_table.h. An argument typed Any is a C pointer."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nnapi_shim import _native, compiler, runtime
from nnapi_shim._enums import Copying, LogLevel
from nnapi_shim._ffi import ffi
from nnapi_shim.abi import oem
from nnapi_shim.abi.conversion import (
    c_port,
    c_shape,
    describe_operand,
    given_operand,
    read_input,
    shaped_input,
)
from nnapi_shim.abi.device_list import DeviceList
from nnapi_shim.abi.model import Model, ModelBuilder
from nnapi_shim.devices import Device
from nnapi_shim.graph import UNKNOWN, ModelError, Shape, Tensor
from nnapi_shim.graph.limits import MAX_OPERANDS


class Backend:
    def __init__(self, table: Any) -> None:
        self._table = table
        self._devices = DeviceList()
        # By handle.
        self._builders: dict[Any, ModelBuilder] = {}
        self._models: dict[Any, Model] = {}
        self._compilations: dict[Any, tuple[runtime.Compilation, tuple[Tensor, ...]]] = {}

    def list_devices(self, infos: Any, count: Any) -> None:
        count[0] = self._devices.describe(infos)

    def find_device(self, name: Any) -> None:
        self._devices.named(_text(name))

    def forget(self, handle: Any) -> None:
        for objects in (self._builders, self._models, self._compilations):
            objects.pop(handle, None)

    # Building models

    def create_model(self, model: Any) -> None:
        self._builders[model] = ModelBuilder()

    def add_operand(self, model: Any, type: Any) -> None:
        self._builders[model].add_operand(type)

    def set_value(self, model: Any, index: int, data: Any, size: int, copying: int) -> None:
        if data == ffi.NULL:
            self._builders[model].omit(index)
        else:
            self._builders[model].set_value(index, data, size, Copying(copying))

    def set_subgraph(self, model: Any, index: int, value: Any) -> None:
        self._builders[model].set_subgraph(index, self._models[value])

    def set_channel_scales(
        self, model: Any, index: int, axis: int, count: int, scales: Any
    ) -> None:
        self._builders[model].set_channel_scales(index, axis, count, scales)

    def set_extension_data(self, model: Any, index: int, data: Any, size: int) -> None:
        self._builders[model].describe(index, ffi.buffer(data, size))

    def add_operation(
        self,
        model: Any,
        code: int,
        input_count: int,
        inputs: Any,
        output_count: int,
        outputs: Any,
        source_node: int,
    ) -> None:
        lists = _indices(inputs, input_count), _indices(outputs, output_count)
        self._builders[model].add_operation(code, *lists, None if source_node < 0 else source_node)

    def is_standard(
        self,
        model: Any,
        code: int,
        input_count: int,
        inputs: Any,
        output_count: int,
        outputs: Any,
        answer: Any,
    ) -> None:
        lists = _indices(inputs, input_count), _indices(outputs, output_count)
        answer[0] = self._builders[model].is_standard(code, *lists)

    def identify(
        self, model: Any, input_count: int, inputs: Any, output_count: int, outputs: Any
    ) -> None:
        lists = _indices(inputs, input_count), _indices(outputs, output_count)
        self._builders[model].identify(*lists)

    def relax(self, model: Any, allow: bool) -> None:
        self._builders[model].relaxed = allow

    def finish_model(self, model: Any, ports: Any) -> None:
        finished = self._models[model] = self._builders.pop(model).finish()
        for position, tensor in enumerate(finished.graph.inputs + finished.graph.outputs):
            ports[position] = c_port(tensor.type)

    # Questions about models

    def supported_operations(self, model: Any, device_bits: int, supported: Any) -> None:
        finished = self._models[model]
        devices = self._devices.chosen(device_bits)
        reasons = compiler.supported(finished.graph, devices, finished.relaxed)
        reason_of = dict[object, str | None](zip(finished.graph.nodes, reasons, strict=True))
        refused = []
        for index, node in enumerate(finished.operations):
            reason = reason_of.get(node, oem.refusal(node))
            supported[index] = reason is None
            refused += [reason] if reason else []
        if refused:
            self._table.explain(refused[0].encode())
        for reason in refused:
            _native.log(LogLevel.INFO, reason)

    def infer_shapes(
        self, model: Any, input_count: int, inputs: Any, wanted_count: int, wanted: Any
    ) -> None:
        subject = self._builders.get(model) or self._models[model]
        operands, (inference, nodes) = subject.operands, subject.left_to_infer()
        for given in inputs[0:input_count] if input_count else ():
            tensor = operands[given.operand]
            inference.known[tensor] = given_operand(tensor, given)
        for node in nodes:
            if fault := inference.visit(node):
                raise fault
        for asked in wanted[0:wanted_count] if wanted_count else ():
            tensor = operands[asked.operand]
            describe_operand(inference.known.get(tensor, tensor), asked)

    # Compiling and computing

    def compile(self, compilation: Any, model: Any, options: Any, is_key_input: Any) -> None:
        finished = self._models[model]
        finished.check_runnable()
        devices, placement = self._placed(options)
        compiled = runtime.Compilation(
            finished.graph,
            devices,
            compiler.Options(
                options.threads,
                finished.relaxed,
                _cache_entry(options),
                may_fall_back=not options.devices,
                placement=placement,
                flushes_denormals=finished.relaxed or options.flushes_denormals,
                usual_shapes=_usual_shapes(options, len(finished.graph.inputs)),
            ),
        )
        self._compilations[compilation] = compiled, finished.graph.inputs
        for index in compiled.key_inputs:
            is_key_input[index] = True

    def _placed(self, options: Any) -> tuple[list[Device], compiler.Placement]:
        if options.placement != ffi.NULL:
            from nnapi_shim.abi.placement import read_placement  # Importing json takes time.

            first, placement = read_placement(ffi.string(options.placement))
            return self._devices.led_by(first, options.devices), placement
        if options.default_device != ffi.NULL:
            return self._devices.led_by(_text(options.default_device), 0), compiler.Placement()
        return self._devices.chosen(options.devices), compiler.Placement()

    def describe(self, compilation: Any, inputs: Any, receive: Any) -> None:
        import json

        compiled, declared = self._compilations[compilation]
        tensors = [shaped_input(tensor, inputs[i]) for i, tensor in enumerate(declared)]
        receive(json.dumps(compiled.describe(tensors)).encode())

    def plan(self, compilation: Any, inputs: Any, native_plan: Any, outputs: Any) -> None:
        compiled, declared = self._compilations[compilation]
        tensors = [
            read_input(tensor, inputs[i], with_value=i in compiled.key_inputs)
            for i, tensor in enumerate(declared)
        ]
        if (plan := compiled.shared_plan_for(tensors)) is not None:
            for index, type in enumerate(plan.output_types):
                outputs[index] = c_shape(type.shape)
            self._table.retain_plan(ffi.cast("void*", plan.native.address), native_plan)

    def run(
        self, compilation: Any, inputs: Any, deadline_ns: int, loop_timeout_ns: int, execution: Any
    ) -> int:
        compiled, declared = self._compilations[compilation]
        tensors = [read_input(t, inputs[i], with_value=True) for i, t in enumerate(declared)]
        computed = compiled.run(tensors, runtime.Limits(deadline_ns, loop_timeout_ns))
        # Copies, since a result may be a view of an input that an earlier output overwrites.
        for index, result in enumerate([np.array(array, order="C") for array in computed]):
            shape = ffi.new("shim_shape*", c_shape(result.shape))
            if code := self._table.deliver_output(execution, index, shape, ffi.from_buffer(result)):
                return int(code)
        return 0


def _indices(pointer: Any, count: int) -> tuple[int, ...]:
    if count > MAX_OPERANDS:
        raise ModelError(f"a list of {count} operands is over the limit of {MAX_OPERANDS}")
    return tuple(ffi.unpack(pointer, count))


def _text(pointer: Any) -> str:
    return str(ffi.string(pointer), errors="replace")


def _usual_shapes(options: Any, count: int) -> tuple[Shape, ...]:
    shapes = () if options.usual_shapes == ffi.NULL else options.usual_shapes[0:count]
    return tuple(tuple(n or UNKNOWN for n in shape.sizes[0 : shape.rank]) for shape in shapes)


def _cache_entry(options: Any) -> compiler.CacheEntry | None:
    if options.cache_folder == ffi.NULL:
        return None
    folder = Path(os.fsdecode(ffi.string(options.cache_folder)))
    with suppress(OSError):  # The working directory may be gone.
        folder = folder.absolute()
    return compiler.CacheEntry(folder, bytes(options.cache_token))
