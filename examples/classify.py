"""Names what is in a photo, with an image classifier such as MobileNet and the delegate."""

import argparse
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageOps

import nnapi_shim


def read_labels(path, classes):
    """Some ImageNet models have a class for the background first, and some do not."""
    labels = path.read_text("utf-8-sig").rstrip().splitlines()
    if len(labels) == classes + 1 and labels[0] == "background":
        return labels[1:]
    if len(labels) != classes:
        raise ValueError(f"{path} has {len(labels)} labels, for a model of {classes} classes")
    return labels


class Classifier:
    """For a model that takes one RGB image, as float32 from -1 to 1 or as 8-bit pixels."""

    def __init__(self, model, labels, threads):
        self.interpreter = Interpreter(
            str(model), num_threads=threads, experimental_delegates=[nnapi_shim.load_delegate()]
        )
        self.interpreter.allocate_tensors()
        [self.input] = self.interpreter.get_input_details()
        [self.output] = self.interpreter.get_output_details()
        self.labels = read_labels(labels, classes=self.output["shape"].prod())

    def best(self, photo, count):
        """The likeliest labels, with their scores."""
        self.interpreter.set_tensor(self.input["index"], self.read(photo))
        self.interpreter.invoke()
        scores = self.interpreter.get_tensor(self.output["index"]).ravel().astype(np.float32)
        scale, zero_point = self.output["quantization"]
        if scale:
            scores = (scores - zero_point) * scale
        return [(self.labels[i], scores[i]) for i in np.argsort(-scores)[:count]]

    def read(self, photo):
        _, height, width, _ = self.input["shape"]
        with Image.open(photo) as image:
            upright = ImageOps.exif_transpose(image).convert("RGB")
        pixels = np.asarray(ImageOps.fit(upright, (width, height)), np.float32)[np.newaxis]
        dtype = self.input["dtype"]
        if dtype == np.float32:
            return pixels / 127.5 - 1
        return (pixels + np.iinfo(dtype).min).astype(dtype)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("labels", type=Path, help="a line for each class")
    parser.add_argument("photo", type=Path)
    arguments = parser.parse_args()

    classifier = Classifier(arguments.model, arguments.labels, threads=2)
    for label, score in classifier.best(arguments.photo, 3):
        print(f"{label}: {score:.3f}")


if __name__ == "__main__":
    main()
