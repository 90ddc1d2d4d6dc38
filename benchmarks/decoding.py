"""Races one token of an LLM under CompiledModel, with its cache half full and updated in place.

python -m benchmarks.decoding MODEL... --threads 1 2

A token must read each weight, and the filled part of the cache, once. The last column is the share
of this machine's measured bandwidth at which each side does that. With --session, our side is
nnapi_shim.Session instead.
"""

import argparse
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, Options

import nnapi_shim
from nnapi_shim._enums import Resource
from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.tflite.report import collect_reports
from nnapi_shim.toolkit.editing import op_name, unpack
from nnapi_shim.toolkit.profiling import peak_rate
from nnapi_shim.toolkit.random_inputs import RandomInputs
from nnapi_shim.toolkit.sources import open_for_delegate
from nnapi_shim.toolkit.timing import cpu_name, race

DECODE, CACHE = "decode", "kv_cache"
LOOK_UPS = ("EMBEDDING_LOOKUP", "GATHER", "GATHER_ND")
BEYOND_CACHES = 1 << 29  # Bytes.


def bandwidth(threads: int) -> float:
    """Bytes a second that so many threads read from memory together, at best."""
    parts = np.array_split(np.ones(BEYOND_CACHES // 4, np.float32), threads)
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(8):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            times.append(time.perf_counter() - start)
    return max(BEYOND_CACHES / min(times), peak_rate(Resource.BYTES, BEYOND_CACHES))


def weight_bytes(content: bytes) -> int:
    """Of the first subgraph, with the scales of blocks. A look-up reads little of its table."""
    model = unpack(content)
    graph = model.subgraphs[0]
    ops = [op for op in graph.operators if op_name(model, op) not in LOOK_UPS]
    tensors = [graph.tensors[index] for op in ops for index in op.inputs if index >= 0]
    blocks = [t.quantization.details for t in tensors if t.quantization]
    tensors += [graph.tensors[each.scales] for each in blocks if hasattr(each, "scales")]
    data = [model.buffers[number].data for number in {tensor.buffer for tensor in tensors}]
    return sum(len(each) for each in data if each is not None)


def decoder(
    path: Path, inputs: Mapping[str, Array], threads: int, environment: Any = None
) -> Callable[[], None]:
    options = Options(cpu_options=CpuOptions(num_threads=threads))
    model = CompiledModel.from_file(str(path), environment=environment, options=options)
    number = model.get_signature_index(DECODE)
    ends = model.get_signature_by_index(number)
    buffers = {name: model.create_input_buffer_by_name(DECODE, name) for name in ends["inputs"]}
    for name, buffer in buffers.items():
        buffer.write(inputs[name])
    outputs = [
        buffers.get(name) or model.create_output_buffer_by_name(DECODE, name)
        for name in ends["outputs"]
    ]
    return partial(model.run_by_index, number, list(buffers.values()), outputs)


def session_decoder(path: Path, inputs: Mapping[str, Array], threads: int) -> Callable[[], object]:
    pairs = {name: name for name in inputs if name.startswith(CACHE)}
    session = nnapi_shim.Session(path, threads=threads, pairs=pairs)
    session.run(inputs, DECODE)  # The caches keep these values.
    return partial(session.run, {name: inputs[name] for name in inputs.keys() - pairs}, DECODE)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--threads", nargs="+", type=int, default=[1])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=0.3, help="the length of a block")
    parser.add_argument("--session", action="store_true", help="run our side with no host")
    arguments = parser.parse_args(words)

    limits = {threads: bandwidth(threads) for threads in arguments.threads}
    print(f"{cpu_name()}. Each pair is ours / that of LiteRT with XNNPACK.\n")
    header = "Model | Position | Threads | Nodes left | A token, ms | Speed-up | Quartiles"
    print(f"| {header} | MB read | GB/s | Of bandwidth |\n| --- |{' ---: |' * 9}")
    for path in arguments.models:
        content = open_for_delegate(path).running(DECODE).content
        made_up = RandomInputs(content)
        names = [end.name for end in made_up.ends]
        inputs = dict(zip(names, made_up.draw(np.random.default_rng(0)), strict=True))
        caches = sum(value.nbytes for name, value in inputs.items() if name.startswith(CACHE))
        # Other inputs, such as the keys of cross-attention, are read whole.
        size = weight_bytes(content) + sum(each.nbytes for each in inputs.values()) - caches // 2
        for threads, limit in limits.items():
            with collect_reports() as reports:
                if arguments.session:
                    ours = session_decoder(path, inputs, threads)
                else:
                    ours = decoder(path, inputs, threads, nnapi_shim.litert_environment())
            timed = race(ours, decoder(path, inputs, threads), arguments.rounds, arguments.seconds)
            sides = timed.our_seconds, timed.their_seconds
            cells = [
                f"`{path.stem}`",
                inputs["input_pos"].item(),
                threads,
                sum(len(report.declined) for report in reports),
                " / ".join(f"{seconds * 1e3:.3g}" for seconds in sides),
                f"{timed.speedup:.2f}x",
                "{:.2f} to {:.2f}".format(*timed.spread),
                f"{size / 1e6:.4g}",
                f"{limit / 1e9:.1f}",
                " / ".join(f"{size / seconds / limit:.0%}" for seconds in sides),
            ]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
