"""Races the delegate against OpenVINO, held to float32, on the models that `race` would choose.

pip install --no-deps openvino   # Its one other dependency is telemetry.
python -m benchmarks.openvino --threads 1 2 [--generated | --modern FOLDER...] [--only PART...]
"""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from tempfile import NamedTemporaryFile

import numpy as np

from benchmarks.race import chosen_models, model_parser
from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, run
from nnapi_shim.toolkit.random_inputs import RandomInputs
from nnapi_shim.toolkit.timing import cpu_name, race


def peer(content: bytes, inputs: Sequence[Array], threads: int) -> Callable[[], object]:
    """Of the first subgraph. Raises RuntimeError for a model that OpenVINO cannot read."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It then uses a stub.
    core = import_module("openvino").Core()
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # It would pick bfloat16 where the CPU has it.
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it was given.
        "ENABLE_CPU_PINNING": False,
    }
    with NamedTemporaryFile(suffix=".tflite") as file:
        file.write(pack(unpack(content)))  # It cannot find weights that follow the flatbuffer.
        file.flush()
        request = core.compile_model(file.name, "CPU", settings).create_infer_request()
    request.infer(list(inputs))
    return lambda: request.infer(share_outputs=True)


def main(words: list[str] | None = None) -> None:
    parser = model_parser(__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=[1])
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of a block")
    arguments = parser.parse_args(words)
    if not find_spec("openvino"):
        parser.error("OpenVINO is not installed")
    print(f"{cpu_name()}. Each pair is ours / that of OpenVINO.\n")
    print(f"| Model | Threads | A run, ms | Speed-up | Quartiles |\n| --- |{' ---: |' * 4}")
    with chosen_models(parser, arguments) as paths:
        for path in paths:
            content = path.read_bytes()
            inputs = RandomInputs(content).draw(np.random.default_rng(0))
            for threads in arguments.threads:
                try:
                    theirs = peer(content, inputs, threads)
                except RuntimeError as error:
                    print(f"| `{path.stem}` | | OpenVINO cannot run it | | |", flush=True)
                    print(path.name, " ".join(str(error).split())[:400], file=sys.stderr)
                    break
                ours, _ = open_delegated(content, threads, rest=Kernels.DEFAULT)
                run(ours, inputs)
                timed = race(ours.invoke, theirs, arguments.rounds, arguments.seconds)
                times = f"{timed.our_seconds * 1e3:.3g} / {timed.their_seconds * 1e3:.3g}"
                ratios = "{:.2f}x | {:.2f} to {:.2f}".format(timed.speedup, *timed.spread)
                print(f"| `{path.stem}` | {threads} | {times} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
