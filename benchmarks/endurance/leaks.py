"""Builds, compiles, runs and frees models over and over, and shows what the process holds.

python -m benchmarks.endurance.leaks [--cycles 10000] [WAY...]
"""

import argparse
import ctypes
import gc
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import nnapi_shim
from benchmarks.endurance.models import Network
from nnapi_shim.client import Compilation, Execution, Memory, Model, NnapiError, OperationCode
from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.train import Trainer

REPORTS = 5


class Holdings(NamedTuple):
    resident_kb: int
    heap_bytes: int
    python_blocks: int
    descriptors: int
    mappings: int
    threads: int


class _Mallinfo(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),  # Large blocks, which `in_use` leaves out.
        ("between", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


_mallinfo = ctypes.CFUNCTYPE(_Mallinfo)(("mallinfo2", ctypes.CDLL(None)))


def _empty_bounded_caches() -> None:
    """The compiler's would grow for thousands of cycles before they were full."""
    kind = type(lru_cache(len))
    for each in gc.get_objects():
        is_ours = type(each) is kind and getattr(each, "__module__", "").startswith("nnapi_shim.")
        if is_ours and each.cache_info().maxsize is not None:
            each.cache_clear()


def holdings() -> Holdings:
    _empty_bounded_caches()
    while gc.collect():  # Freeing one cycle can leave another, such as a ctypes library's class.
        pass
    # Python keeps the last few thousand names that were looked up. 3.13 renamed the function.
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    process, heap = Path("/proc/self"), _mallinfo()
    return Holdings(
        resident_kb=int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        >> 10,
        heap_bytes=heap.in_use + heap.mapped,
        python_blocks=sys.getallocatedblocks(),
        descriptors=len(list((process / "fd").iterdir())),
        mappings=len((process / "maps").read_text().splitlines()),
        threads=len(list((process / "task").iterdir())),
    )


@contextmanager
def _failing(error: type[Exception]) -> Iterator[None]:
    try:
        yield
    except error:
        return
    raise AssertionError(f"no {error.__name__} was raised")


def _network(cycle: int) -> Network:
    """Weights never repeat and shapes seldom do, so a cache that has no bound shows."""
    return Network(8 + cycle % 23, 8 + cycle % 29, 4 + cycle % 13, seed=cycle)


def through_c_api(cycle: int) -> None:
    network = _network(cycle)
    image, indices = network.inputs()
    compilation = Compilation(network.model(), threads=2)
    [expected] = compilation.run(image, indices)

    memory, execution = Memory.shared(expected.nbytes), Execution(compilation)
    execution.set_input(0, image)
    execution.set_input(1, indices)
    execution.set_output(0, memory)
    execution.start().wait()
    assert bytes(memory.buffer) == expected.tobytes()

    with _failing(NnapiError):
        compilation.run(image, indices + 1)
    with _failing(NnapiError):
        Model().add_operation(OperationCode.ADD, [image, indices, 0], [])
    with _failing(NnapiError):
        Compilation(network.model(), ["shim-cpu"], timeout=1e-9)


def through_delegate(cycle: int) -> None:
    network = _network(cycle)
    image, indices = network.inputs()
    interpreter, [report] = open_delegated(network.file(), threads=2)
    assert not report.declined
    assert np.isfinite(run(interpreter, [image, indices])).all()

    with _failing(RuntimeError):
        run(interpreter, [image, indices + 1])
    with _failing(RuntimeError):
        interpreter.resize_tensor_input(0, (1, 8, 8, network.channels + 1))
        interpreter.allocate_tensors()
    with _failing(ValueError):
        nnapi_shim.load_delegate(accelerator_name="absent")


def through_session(cycle: int) -> None:
    network = _network(cycle)
    image, indices = network.inputs()
    session = nnapi_shim.Session(content := network.file(), threads=2)
    assert np.isfinite(*session.run([image, indices]).values()).all()

    with _failing(ValueError):
        session.run([image, indices + 1])
    with _failing(ValueError):
        session.run([image[..., 1:], indices])
    with _failing(ValueError):
        nnapi_shim.Session(content[:200])


def through_compiled_model(cycle: int) -> None:
    network = _network(cycle)
    image, indices = network.inputs()
    run_model = network.compiled_model(threads=2)
    assert np.isfinite(run_model((image, indices))).all()

    with _failing(RuntimeError):
        run_model((image, indices + 1))
    with _failing(ValueError):
        nnapi_shim.litert_environment(accelerator_name="absent")


def through_trainer(cycle: int) -> None:
    """Its shapes repeat, or NumPy's cache of small arrays would fill for thousands of cycles."""
    network = Network(9, 10, 5, seed=cycle)
    image, indices = network.inputs()
    x, y = [image.repeat(2, 0), np.stack([indices] * 2)], image.repeat(2, 0)
    x[0] = x[0][:, np.newaxis]  # The indices have no batch axis, so an example is a whole input.
    trainer = Trainer(network.file(), trainable=3, threads=2)
    with tempfile.TemporaryDirectory() as folder:
        trainer.fit(x, y, epochs=2, checkpoint=(checkpoint := Path(folder, "checkpoint")))
        trainer.load_checkpoint(checkpoint)
        trainer.save(saved := Path(folder, "model"))
        with _failing(ValueError):
            trainer.load_checkpoint(saved)
    with _failing(ValueError):
        trainer.step([x[0], x[1] + 1], y)
    with _failing(ValueError):
        trainer.step(x, y * np.inf)


WAYS = {
    way.__name__.removeprefix("through_"): way
    for way in (
        *(through_c_api, through_delegate, through_session),
        *(through_compiled_model, through_trainer),
    )
}


def repeat(cycle: Callable[[int], None], count: int) -> Iterator[tuple[int, Holdings]]:
    for done in range(1, count + 1):
        cycle(done)
        if done % (count // REPORTS) == 0:
            yield done, holdings()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cycles", type=int, default=10_000)
    parser.add_argument("ways", nargs="*", choices=[*WAYS, []], help="by default, all")
    arguments = parser.parse_args()
    os.environ["NNAPI_SHIM_LOG"] = "off"
    for way in arguments.ways or WAYS:
        print(f"{way:<16}", *(f"{name:>13}" for name in Holdings._fields))
        for done, held in repeat(WAYS[way], arguments.cycles):
            print(f"{done:>16}", *(f"{figure:>13}" for figure in held), flush=True)


if __name__ == "__main__":
    main()
