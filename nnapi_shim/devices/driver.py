"""The devices of vendors' drivers, reached as any client would: through their C API."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field, replace
from weakref import WeakKeyDictionary

import numpy as np

from nnapi_shim import _native, client
from nnapi_shim._enums import FeatureLevelCode, LogLevel, ResultCode
from nnapi_shim._ffi import ffi
from nnapi_shim._printable import printable
from nnapi_shim.client._levels import first_level
from nnapi_shim.devices.base import REFERENCE, Device, DriverError, ModelDevice, Program
from nnapi_shim.graph import Array, Graph, Node, Tensor, TensorType
from nnapi_shim.ops import Operator
from nnapi_shim.ops.schema.operand_types import code_of, is_scalar

_MAX_DEVICES = ffi.integer_const("SHIM_MAX_DEVICES")
# A longer name or version is cut. This leaves room for the number that makes a name unique.
_TEXT_BYTES = ffi.integer_const("SHIM_DEVICE_TEXT_BYTES") - 4
# These blame the request and not the driver, so Android does not fall back.
_FINAL_CODES = (ResultCode.BAD_DATA, ResultCode.UNEXPECTED_NULL)
# NNAPI wants an input even of a model that reads only constants.
_UNUSED = Tensor.of(np.zeros(1, np.float32))


class DriverDevice(ModelDevice, kw_only=True):
    handle: client.Device
    _answers: WeakKeyDictionary[Node[Operator], dict[bool, str | None]] = field(
        default_factory=WeakKeyDictionary, compare=False, repr=False
    )

    def declines(self, node: Node[Operator]) -> str | None:
        answers = self._answers.setdefault(node, {})  # Shared with the device's relaxed copy.
        if self.relaxed not in answers:
            answers[self.relaxed] = self._why_inexpressible(node) or self._ask(node)
        return answers[self.relaxed]

    def prepare(self, graph: Graph[Operator]) -> Program:
        with self._reporting("compile", graph):
            compilation = client.Compilation(self._model(graph), [self.handle])

        def run(inputs: Sequence[Array | None]) -> list[Array]:
            with self._reporting("run", graph):
                return compilation.run(*(inputs or [_UNUSED.value]))

        return run

    def _why_inexpressible(self, node: Node[Operator]) -> str | None:
        """Why NNAPI cannot express the node at this device's feature level, or None."""
        operands = node.inputs + node.outputs
        levels = [first_level(node.op.code), *(first_level(code_of(tensor)) for tensor in operands)]
        if node.op.extended or None in levels:
            return "it needs an extension"
        for tensor in operands:
            dims = tensor.type.dims
            if dims is not None and not is_scalar(tensor.type) and (not dims or 0 in dims):
                return f"{tensor.name} is empty or has rank 0"
        if not all(tensor.type.has_shape for tensor in node.outputs):
            levels.append(FeatureLevelCode.LEVEL_3)
        needed = max(filter(None, levels))
        return f"it needs feature {needed.name}" if needed > self.feature_level else None

    def _ask(self, node: Node[Operator]) -> str | None:
        """Asks about the node alone, so that the answer holds wherever the graph is cut."""
        try:
            model = self._model(Graph((node,), node.variable_inputs, node.outputs))
            (supported,) = model.supported_operations([self.handle])
        except (client.NnapiError, NotImplementedError) as error:
            return str(error)
        return None if supported else "its driver declines it"

    def _model(self, graph: Graph[Operator]) -> client.Model:
        model = client.Model(self.handle.library)
        operands = {t: model.add_operand(_operand_type(t.type)) for t in graph.inputs or [_UNUSED]}
        inputs = list(operands.values())
        for node in graph.nodes:
            for tensor in node.inputs:
                if tensor not in operands:
                    operands[tensor] = model.add_constant(tensor.value, _operand_type(tensor.type))
            results = model.add_operation(
                node.op.code,
                [operands[tensor] for tensor in node.inputs],
                [_operand_type(tensor.type) for tensor in node.outputs],
            )
            operands.update(zip(node.outputs, results, strict=True))
        model.finish(inputs, [operands[tensor] for tensor in graph.outputs], relaxed=self.relaxed)
        return model

    @contextmanager
    def _reporting(self, verb: str, graph: Graph[Operator]) -> Iterator[None]:
        try:
            yield
        # A ValueError is a reported shape that does not fit the result.
        except (client.NnapiError, NotImplementedError, ValueError) as error:
            code = error.code if isinstance(error, client.NnapiError) else ResultCode.OP_FAILED
            span = " to ".join(dict.fromkeys(str(graph.nodes[end].origin) for end in (0, -1)))
            raise DriverError(
                f"{self.name} failed to {verb} {span}: {error}",
                code if isinstance(code, ResultCode) else ResultCode.OP_FAILED,
                is_final=verb == "compile" and code in _FINAL_CODES,
            ) from error


def _operand_type(type: TensorType) -> client.OperandType:
    sizes = tuple(max(size, 0) for size in type.dims or ())
    plain = client.OperandType(code_of(type), sizes, type.scale, type.zero_point)
    if type.per_axis is None:
        return plain
    scales = tuple(type.per_axis.scales.tolist())
    return replace(plain, channel_scales=scales, channel_axis=type.per_axis.axis)


def load(paths: Sequence[str], own: Sequence[Device]) -> list[Device]:
    """These drivers' devices, named apart from our own. A bad driver is logged and left out."""
    devices: list[Device] = []
    libraries = set()
    for path in paths:
        try:
            library = client.Library(path)
            if library.path in libraries:
                raise OSError("it is listed twice")
            libraries.add(library.path)
            offered = _devices_of(library)
            if len(own) + len(devices) + len(offered) > _MAX_DEVICES:
                raise OSError(f"its devices would pass the limit of {_MAX_DEVICES}")
        except (OSError, RuntimeError, ValueError, client.NnapiError) as error:
            line = f"NNAPI_SHIM_DRIVERS: ignoring {path}: {error}"
            _native.log(LogLevel.ERROR, printable(line))
            continue
        for device in offered:
            taken = {other.name for other in (*own, *devices)}
            names = (device.name, *(f"{device.name}-{n}" for n in range(2, _MAX_DEVICES + 1)))
            devices.append(replace(device, name=next(n for n in names if n not in taken)))
    return devices


def _devices_of(library: client.Library) -> list[DriverDevice]:
    if library._is_a_build_of_ours:
        raise OSError("it is nnapi-shim's own library, or links to it")
    # Android's runtime lists its CPU fallback, which would take every operation from shim-cpu.
    handles = [handle for handle in library.devices if handle.name != REFERENCE.name]
    if not handles:
        raise OSError("it has no devices of its own")
    return [
        DriverDevice(
            name=_cut(handle.name),
            type=handle.type,
            version=_cut(handle.version),
            feature_level=min(handle.feature_level, REFERENCE.feature_level),  # The runtime's.
            handle=handle,
        )
        for handle in handles
    ]


def _cut(text: str) -> str:
    return text.encode()[:_TEXT_BYTES].decode(errors="ignore")
