"""Races a Session against ONNX Runtime, and says how far apart their answers are.

pip install huggingface_hub onnxruntime onnxscript torch
python -m benchmarks.onnx_race --threads 1 2 [--only PART...] [--folder KEEPS_THE_MODELS]
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.onnx_networks import MINILM, NAMES, image, model_path
from nnapi_shim import Session
from nnapi_shim.toolkit.timing import cpu_name, race

SENTENCES = (9, 17, 30, 52, 77, 128)  # Their tokens. A run of MiniLM takes each in turn.


def feeds(name: str) -> list[dict[str, np.ndarray]]:
    if name not in MINILM:
        return [{"image": image(0)}]
    rng = np.random.default_rng(0)
    return [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        for ids in (rng.integers(1000, 20000, (1, count)) for count in SENTENCES)
    ]


def runners(path: Path, inputs: list[dict[str, np.ndarray]], threads: int):
    """Ours and theirs. Each gives the first output for every feed."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    theirs = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    ours = Session(path, threads=threads)
    return (
        lambda: [next(iter(ours.run(feed).values())) for feed in inputs],
        lambda: [theirs.run(None, feed)[0] for feed in inputs],
    )


def distance(found: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The norm of the difference, as a share of the expected norm."""
    pairs = zip(found, expected, strict=True)
    return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in pairs)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1])
    parser.add_argument("--only", nargs="+", default=[""], metavar="PART", help="of names")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "onnx-race"))
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of a block")
    arguments = parser.parse_args(words)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print(f"{cpu_name()}. Each pair is ours / that of ONNX Runtime.\n")
    print("| Model | Threads | A run, ms | Speed-up | Apart | From the float model |")
    print(f"| --- |{' ---: |' * 5}")
    speedups = []
    for name in (name for name in NAMES if any(part in name for part in arguments.only)):
        inputs, path = feeds(name), model_path(name, arguments.folder)
        in_float = model_path(f"{name.rpartition('_')[0]}_float", arguments.folder)
        truth = runners(in_float, inputs, 1)[1]()
        for threads in arguments.threads:
            ours, theirs = runners(path, inputs, threads)
            answers = ours(), theirs()
            timed = race(ours, theirs, arguments.rounds, arguments.seconds)
            speedups.append(timed.speedup)
            cells = (
                f"{timed.our_seconds * 1e3:.3g} / {timed.their_seconds * 1e3:.3g}",
                f"{timed.speedup:.2f}x",
                f"{distance(*answers):.1e}",
                " / ".join(f"{distance(each, truth):.1e}" for each in answers),
            )
            print(f"| `{name}` | {threads} | {' | '.join(cells)} |", flush=True)
    print(f"\nThe geometric mean is {statistics.geometric_mean(speedups):.2f}x.")


if __name__ == "__main__":
    main()
