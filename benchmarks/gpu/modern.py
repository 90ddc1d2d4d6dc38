"""The modern set on the GPU: its accuracy, its transformers against PyTorch, and a first token."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import nnapi_shim
from benchmarks.gpu import first_token, racing
from benchmarks.gpu.racing import Settings, Table
from benchmarks.race import MODERN
from nnapi_shim.toolkit.accuracy import Baseline, worst
from nnapi_shim.toolkit.float_model import float_model
from nnapi_shim.toolkit.random_inputs import RandomInputs
from nnapi_shim.toolkit.runners.hostless import SessionRunner
from nnapi_shim.toolkit.sources import open_for_delegate
from nnapi_shim.toolkit.timing import time_alone

POSITION = 640  # Half of the cache.


def _files(pattern: str, settings: Settings) -> list[Path]:
    return [path for path in sorted(MODERN.glob(f"{pattern}.tflite")) if settings.wants(path.stem)]


def decoding(settings: Settings) -> Table:
    from benchmarks.gpu import transformers

    yield ["Model", "A token, ms", "Speed-up", "Our prompt of 128, ms"]
    token = {"tokens": np.array([[1]], np.int32), "input_pos": np.array([POSITION], np.int32)}
    positions = np.arange(first_token.PROMPT, dtype=np.int32)
    theirs = transformers.runner(transformers.SmolLm2, list(token.values()))
    for path in _files("smollm2*", settings):
        session = nnapi_shim.Session(
            path, device=racing.DEVICE, threads=settings.threads, pairs=first_token.PAIRS
        )
        for first in range(0, POSITION, len(positions)):
            prompt = {"tokens": first + positions[None], "input_pos": first + positions}
            (prefill := partial(session.run, prompt, f"prefill_{len(positions)}"))()
        (decode := partial(session.run, token, "decode"))()
        seconds = time_alone(prefill, racing.ROUNDS, racing.BLOCK_SECONDS)
        yield [
            f"`{path.stem}`",
            *racing.cells(racing.timed(decode, theirs)),
            f"{seconds * 1e3:.2f}",
        ]
        for invoke in (decode, prefill) if settings.profiles else ():
            invoke()
            print(invoke.args[1], file=sys.stderr)
            racing.print_profile(invoke, SessionRunner(session, None).units())


def encoders(settings: Settings) -> Table:
    from benchmarks.gpu import transformers

    transformers.torch.set_num_threads(settings.threads)
    yield ["Model", "float16, ms", "Speed-up"]
    networks = {
        "minilm_l6_seq128_float32": transformers.MiniLm,
        "minilm_l6_seq128_dynamic_int4_block32": transformers.MiniLm,
        "whisper_tiny_encoder_float32": transformers.WhisperTinyEncoder,
    }
    for name in filter(settings.wants, networks):
        content = _content(name)
        inputs = RandomInputs(content).draw(np.random.default_rng(0))
        ours = racing.delegated(content, True, settings.threads)
        (invoke := ours.bind(inputs))()
        tokens_first = sorted(inputs, key=np.max, reverse=True)
        theirs = transformers.runner(networks[name], tokens_first)
        yield [f"`{name}`", *racing.cells(racing.timed(invoke, theirs))]
        if settings.profiles:
            racing.print_profile(invoke, ours.units())


def _content(name: str) -> bytes:
    """A float model that the set lacks is made from its int8 form."""
    if (path := MODERN / f"{name}.tflite").exists():
        return path.read_bytes()
    content = float_model(_content(name.removesuffix("float32") + "dynamic_int8"))
    assert content is not None
    return content


def accuracy(settings: Settings) -> Table:
    yield ["Model", "Accuracy", "Share of the limit", "Not on the GPU"]
    sources = {path: open_for_delegate(path).running(None) for path in _files("*", settings)}
    jobs = [(path, key) for path, each in sources.items() for key in each.signatures or [None]]
    # Compiling holds the GIL, and CUDA does not survive a fork.
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("spawn")) as pool:
        yield from pool.map(_judge, *zip(*jobs, strict=True))


def _judge(path: Path, signature: str | None) -> list[str]:
    source = open_for_delegate(path).running(signature)
    inputs = RandomInputs(source.content).draw(np.random.default_rng(0))
    ours = racing.delegated(source.content, False, 1)
    verdict = worst(Baseline(source.content, [inputs]).verdicts([ours.run(inputs)]))
    name = f"`{path.stem}`" + (f", `{signature}`" if len(source.signatures) > 1 else "")
    share = f"{verdict.distance / (verdict.limit or 1):.2f}"
    return [name, "holds" if verdict.holds else "FAILS", share, racing.elsewhere(ours)]


def start(settings: Settings) -> Table:
    yield ["Model", "Cached", "First token, s", "Imports", "Opening", "Prompt", "Token"]
    for path in _files("smollm2*", settings):
        with tempfile.TemporaryDirectory() as folder:
            plans = f"{folder}/plans"
            for cached, cache_dir in (("Nothing", ""), ("Kernels", plans), ("Plans", plans)):
                times = [time.monotonic()]
                command = [sys.executable, first_token.__file__, path, cache_dir]
                environment = os.environ | {"XDG_CACHE_HOME": folder}
                times += map(float, subprocess.check_output(command, env=environment).split())
                parts = times[-1] - times[0], *np.diff(times)
                yield [f"`{path.stem}`", cached, *(f"{seconds:.2f}" for seconds in parts)]
