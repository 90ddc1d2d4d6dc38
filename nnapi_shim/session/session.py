"""The Session: names and arrays on the outside, positions and cells on the inside."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nnapi_shim._frontend import Array, Signature, TensorInfo
from nnapi_shim._native import ForkDelay
from nnapi_shim.session.bundle import Bundle, open_bundle
from nnapi_shim.session.cells import Cell
from nnapi_shim.session.chain import Chain
from nnapi_shim.session.engine import Engine
from nnapi_shim.tflite.library.devices import GPU
from nnapi_shim.tflite.library.options import OptionError, Options
from nnapi_shim.tflite.library.private import start_gpu
from nnapi_shim.tflite.library.target import Target, present_variables

_Path = str | os.PathLike[str]
_Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | Array


class Session:
    """A .tflite, circle or ONNX model, given as a file or as bytes, or an nnpackage.

    `pairs` maps inputs to the outputs that are their next values, such as a KV cache. Those stay in
    the session. Whatever is wrong with a model, an option or an input raises ValueError.
    """

    def __init__(
        self,
        model: _Path | bytes | bytearray | memoryview,
        *,
        device: str | None = None,
        threads: int | None = None,
        library: _Path | None = None,
        cache_dir: _Path | None = None,
        pairs: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(model, str | os.PathLike | bytes):
            model = bytes(memoryview(model))  # A buffer is copied, since it may change.
        with ForkDelay():
            bundle = open_bundle(model if isinstance(model, bytes) else Path(model))
            target = session_target(device, threads, library, cache_dir)
            self._open(bundle, target, pairs or {}, recalls=True)
            for engine in self._engines:
                engine.prepare()

    def _open(
        self, bundle: Bundle, target: Target, pairs: Mapping[str, str], *, recalls: bool
    ) -> None:
        self._engines = engines = [Engine(file, target, recalls=recalls) for file in bundle.models]
        self._runner = Chain(bundle, engines) if bundle.is_wired else engines[0]
        self.signatures: dict[str, Signature] = {s.name: s for s in self._runner.signatures}

        pairs = {**self._runner.pairs, **pairs}
        self._cells = _paired_cells(pairs, self._runner.signatures)
        self._calls: dict[str | None, _Call] = {
            name: _Call(signature, pairs, self._cells)
            for name, signature in self.signatures.items()
        }
        self._calls[None] = next(iter(self._calls.values()))

    def run(self, inputs: _Inputs, signature: str | None = None) -> dict[str, Array]:
        """Takes the inputs in order or by name, and returns new arrays by name, in order.

        A paired input may be left out, and its output is not returned.
        """
        if isinstance(signature, dict):
            raise ValueError("run takes the inputs first, and no names of outputs")
        if (call := self._calls.get(signature)) is None:
            names = ", ".join(self.signatures)
            raise ValueError(f"there is no signature {signature!r}; the signatures are {names}")
        arguments = call.arguments(inputs)
        if not self._cells:
            results = self._runner.run(call.signature, arguments, call.kept)
        else:
            results = self._run_paired(call, arguments)
        return {name: results[position] for name, position in call.returned}

    def _run_paired(self, call: "_Call", arguments: Sequence[Array | Cell]) -> list[Array]:
        with self._engines[0].lock:
            for position, name in call.open_pairs:
                if isinstance(value := arguments[position], Cell) and not value.has_value:
                    raise ValueError(f"input {name!r} has open sizes, so give its first value")
            repetition = call.repetition(arguments)
            results = self._runner.run(call.signature, arguments, call.kept, repetition)
            for position, cell in call.only_read:
                if isinstance(given := arguments[position], np.ndarray):
                    cell.write(given.copy())
            return results

    def state(self) -> dict[str, Array]:
        """Copies of the paired inputs' present values. Giving them to `run` restores them."""
        with self._engines[0].lock:
            return {name: cell.read() for name, cell in self._cells.items() if cell.has_value}

    def reset(self) -> None:
        """Gives variables, recurrent state and paired inputs their first values again."""
        with self._engines[0].lock:
            for engine in self._engines:
                engine.reset()
            for cell in self._cells.values():
                cell.reset()


class _Call:
    """A signature, and the cells of its paired inputs and outputs."""

    def __init__(
        self, signature: Signature, pairs: Mapping[str, str], cells: Mapping[str, Cell]
    ) -> None:
        self.signature = signature
        self._inputs = {info.name: info for info in signature.inputs}
        self._defaults: dict[str, Any] = {name: cells.get(name) for name in self._inputs}
        self._unpaired = [name for name in self._inputs if name not in cells]
        self._given = [place for place, name in enumerate(self._inputs) if name not in cells]
        written = {output: cells[name] for name, output in pairs.items()}
        outputs = [(info.name, position) for position, info in enumerate(signature.outputs)]
        self.kept = {position: written[name] for name, position in outputs if name in written}
        paired = [(place, cells[name]) for place, name in enumerate(self._inputs) if name in cells]
        self.only_read = [(place, cell) for place, cell in paired if cell not in self.kept.values()]
        self.open_pairs = [(i, signature.inputs[i].name) for i, c in paired if not c.has_value]
        self.returned = [(name, position) for name, position in outputs if name not in written]

    def repetition(self, arguments: Sequence[Any]) -> object:
        """The same for runs that differ only in their values. None if a paired input is given."""
        if list(map(type, arguments)).count(Cell) + len(self._unpaired) < len(arguments):
            return None
        return self, [arguments[position].shape for position in self._given]

    def arguments(self, inputs: _Inputs) -> list[Array | Cell]:
        infos = self._inputs
        if hasattr(inputs, "__array__"):  # Or a tensor's rows would be taken for the inputs.
            inputs = [inputs]
        if isinstance(inputs, list) or not isinstance(inputs, Mapping):
            if len(inputs) == len(infos):
                return list(map(as_input, inputs, self.signature.inputs))
            if len(inputs) != len(self._unpaired):
                names = ", ".join(self._unpaired) or "none"
                raise ValueError(f"{len(inputs)} inputs are given for {names}")
            inputs = dict(zip(self._unpaired, inputs, strict=True))
        values = self._defaults.copy()
        for name, value in inputs.items():
            if name not in infos:
                raise ValueError(f"there is no input {name!r}; they are {', '.join(infos)}")
            values[name] = as_input(value, infos[name])
        for name in self._unpaired:
            if name not in inputs:
                raise ValueError(f"input {name!r} is not given")
        return list(values.values())


def as_input(value: Any, info: TensorInfo) -> Array:
    """Floats may round, and integers must fit."""
    array = np.asarray(value, order="C")
    if array.dtype != info.dtype:
        if array.dtype.kind not in "biuf":
            raise ValueError(f"input {info.name!r} takes {info.dtype}, not {array.dtype}")
        if info.scales and array.dtype.kind == "f" and array.size:
            raise ValueError(f"input {info.name!r} takes its stored {info.dtype}, not floats")
        with np.errstate(all="ignore"):
            given, array = array, array.astype(info.dtype)
        if info.dtype.kind not in "fc" and not np.array_equal(array, given):
            raise ValueError(
                f"these {given.dtype} values do not fit {info.name!r}, of {info.dtype}"
            )
    if info.shape is not None and array.ndim != len(info.shape):
        raise ValueError(f"input {info.name!r} has the shape {info.shape}, not {array.shape}")
    return array


def _paired_cells(pairs: Mapping[str, str], signatures: Sequence[Signature]) -> dict[str, Cell]:
    """Signatures share the cell of a name, so all of its tensors must have one type."""
    cells = {}
    if len(set(pairs.values())) < len(pairs):
        raise ValueError("pairs: an output is paired with several inputs")
    for name, output in pairs.items():
        inputs = [info for each in signatures for info in each.inputs if info.name == name]
        outputs = [info for each in signatures for info in each.outputs if info.name == output]
        if not inputs or not outputs:
            missing = f"output {output!r}" if inputs else f"input {name!r}"
            raise ValueError(f"pairs: there is no {missing}")
        if len({(t.dtype, t.scales, t.zero_points) for t in inputs + outputs}) > 1:
            raise ValueError(f"pairs: input {name!r} and output {output!r} differ in type")
        cells[name] = Cell.of_zeros(inputs[0])
    return cells


def check_threads(threads: int | None) -> None:
    if threads is not None and not 0 < threads <= 1024:
        raise ValueError(f"threads must be from 1 to 1024, not {threads}")


def session_target(
    device: str | None = None,
    threads: int | None = None,
    library: _Path | None = None,
    cache_dir: _Path | None = None,
) -> Target:
    check_threads(threads)
    options = Options(
        accelerator_name=device or "",
        num_threads=threads or 0,
        nnapi_library=os.fspath(library or ""),
        cache_dir=None if cache_dir is None else os.fspath(cache_dir),
        model_token="session",  # Each compilation makes its own.
        schedule="",
    )
    if not library and (device or present_variables().device) == GPU:
        start_gpu()
    try:
        return Target(options)
    except OptionError as error:
        cause = str(error).replace("option accelerator_name", "device")
        raise ValueError(cause.replace("option nnapi_library", "library")) from None
