"""How well and how quickly `nnapi-shim train` makes classifiers of digits with its defaults.

python -m benchmarks.transfer digits.npz MODEL... [--threads N] [--in-order] [--blocks]

The file has scikit-learn's digits, as `x` and `y`. 500 become a folder of pictures. Stock LiteRT
then runs each trained model on 300 others. The time is that of the whole command.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from nnapi_shim.toolkit.data.ends import End
from nnapi_shim.toolkit.data.metadata import stated_scaling
from nnapi_shim.toolkit.data.photos import read_photo
from nnapi_shim.toolkit.interpreters import Kernels, open_plain, run

PARTS = {"train": slice(500), "test": slice(500, 800)}
MAX_LEVEL, BLOCK = 16, 28


def write_pictures(
    digits: Path, folder: Path, in_order: bool = False, blocks: bool = False
) -> None:
    """In `train` and `test`, a subfolder for each digit."""
    with np.load(digits) as arrays:
        x, y = arrays["x"], arrays["y"]
    order = np.arange(len(x)) if in_order else np.random.RandomState(0).permutation(len(x))
    for name, part in PARTS.items():
        for index in order[part]:
            (place := folder / name / str(y[index])).mkdir(parents=True, exist_ok=True)
            pixels = np.rint(x[index] / MAX_LEVEL * 255).astype(np.uint8)
            pixels = pixels.repeat(BLOCK, 0).repeat(BLOCK, 1) if blocks else pixels
            Image.fromarray(pixels).save(place / f"{index}.png")


def litert_accuracy(model: Path, folder: Path) -> float:
    interpreter = open_plain(content := model.read_bytes(), Kernels.DEFAULT)
    end, scaling = End.of(interpreter.get_input_details()[0]), stated_scaling(content, 0, 0)

    def is_right(picture: Path) -> bool:
        scores = run(interpreter, [read_photo(picture.read_bytes(), end, scaling)[0]])[0]
        return bool(scores.argmax() == int(picture.parent.name))

    return float(np.mean([is_right(picture) for picture in folder.glob("*/*.png")]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("digits", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--in-order", action="store_true", help="the first 500 and the next 300")
    parser.add_argument("--blocks", action="store_true", help="enlarge by nearest neighbour")
    arguments = parser.parse_args()
    print("| Model | Right in LiteRT | Seconds | CPU seconds |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        write_pictures(arguments.digits, folder := Path(name), arguments.in_order, arguments.blocks)
        for model in arguments.models:
            command = [sys.executable, "-c", "from nnapi_shim.cli import main; main()", "train"]
            command += [model, "--data", folder / "train", "-o", folder / model.name]
            start, cpu_start = time.perf_counter(), _children_seconds()
            subprocess.run(
                [*command, "--threads", arguments.threads], check=True, stdout=subprocess.PIPE
            )
            seconds, cpu = time.perf_counter() - start, _children_seconds() - cpu_start
            accuracy = litert_accuracy(folder / model.name, folder / "test")
            print(f"| {model.stem} | {accuracy:.1%} | {seconds:.1f} | {cpu:.1f} |", flush=True)


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()
