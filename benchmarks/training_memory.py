"""Shows that training's memory stays flat over ten times the data.

python -m benchmarks.training_memory [--examples 1500]

Each run has a process of its own, and reads its examples from files. A new classifier keeps the
frozen part's results, which are 128 bytes for each example here.
"""

import argparse
import multiprocessing
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from nnapi_shim.train import Trainer

SHAPE, CLASSES, WIDTH = (32, 32, 3), 4, 32
TRAINED = {"Everything": {}, "A new classifier": {"classes": CLASSES}}


def small_cnn() -> bytes:
    graph, rng = GraphWriter(), np.random.default_rng(0)

    def layer(name: str, x: TensorSpec, shape: tuple[int, ...], **options: Any) -> TensorSpec:
        weights = [constant(rng.normal(0, 0.1, size), "float32") for size in (shape, shape[0])]
        return graph.add(name, [x, *weights], TensorSpec((1, shape[0])), **options)

    window = {"stride_h": 2, "stride_w": 2, "fused_activation_function": "relu"}
    x = layer("CONV_2D", graph.input(TensorSpec((1, *SHAPE))), (WIDTH, 3, 3, 3), **window)
    x = graph.add("MEAN", [x, constant([1, 2])], TensorSpec((1, WIDTH)))
    return write_model(graph.returning(layer("FULLY_CONNECTED", x, (CLASSES, WIDTH))))


def write_data(folder: Path, count: int) -> dict[str, Path]:
    pictures = np.random.default_rng(0).integers(256, size=(count, *SHAPE), dtype=np.uint8)
    labels = np.arange(count) % CLASSES
    for number, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        (folder / f"pictures/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / f"pictures/{label}/{number}.bmp")
    np.savez(folder / "arrays.npz", x=pictures / np.float32(255), y=labels)
    return {"Pictures": folder / "pictures", ".npz": folder / "arrays.npz"}


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def growth(data: Path, options: dict[str, Any]) -> float:
    before = peak_megabytes()
    trainer = Trainer(small_cnn(), **options)
    trainer.fit(data, epochs=1, validation_split=0.1)
    trainer.to_bytes()
    return peak_megabytes() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=1500)
    counts = [parser.parse_args().examples * times for times in (1, 10)]
    print(f"| Trained | Data | Peak growth for {counts[0]} examples, MB | For {counts[1]} |")
    print("| --- | --- | --- | --- |")
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        sets = [write_data(Path(folder, str(count)), count) for count in counts]
        for trained, options in TRAINED.items():
            for kind in sets[0]:
                few, many = (pool.apply(growth, (each[kind], options)) for each in sets)
                print(f"| {trained} | {kind} | {few:.1f} | {many:.1f} |", flush=True)


if __name__ == "__main__":
    main()
