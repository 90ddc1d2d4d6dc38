"""A tiny classifier in each form that converters store weights in."""

import io
import zipfile

import numpy as np
from PIL import Image

from nnapi_shim.toolkit.interpreters import Kernels, open_plain, run
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model

FORMS = ("float", "float16", "weight-only", "dynamic range", "int8", "uint8", "int16")
DEPTH, HIDDEN, CLASSES = 3, 8, 5
_STEP = 1 / 64  # Of the input.


def weights(seed, classes=CLASSES, size=1.0):
    rng = np.random.default_rng(seed)
    shapes = [(HIDDEN, 1, 1, DEPTH), (HIDDEN,), (classes, 1, 1, HIDDEN), (classes,)]
    return [(size * rng.uniform(-1, 1, shape)).astype(np.float32) for shape in shapes]


def layers(x, w0, b0, w1, b1):
    """The hidden values and the logits, for [N, H, W, DEPTH]."""
    hidden = np.maximum(x @ w0[:, 0, 0].T + b0, 0)
    return hidden, hidden.mean((1, 2)) @ w1[:, 0, 0].T + b1


def classifier(form, softmax=False):
    """Convolution, pool, convolution and reshape, on 2 x 2 pixels."""
    graph = GraphWriter()

    def activation(shape, scale):
        if form not in ("int8", "uint8", "int16"):
            return TensorSpec(shape)
        return TensorSpec(
            shape, form, scale / (256 if form == "int16" else 1), 128 * (form == "uint8")
        )

    def convolution(x, w, b, result, **options):
        scales = np.abs(w).max((1, 2, 3)) / 127
        if form == "uint8":
            scales = scales.max(keepdims=True)
            stored = constant(np.rint(w / scales) + 128, form, scale=scales, zero_point=128)
        elif form in ("float", "float16"):
            stored = constant(w, "float16" if form == "float16" else None)
        else:
            stored = constant(np.rint(w / scales.reshape(-1, 1, 1, 1)), "int8", scale=scales)
        if form in ("float16", "weight-only"):
            stored = graph.add("DEQUANTIZE", [stored], TensorSpec(w.shape))
        bias = constant(b)
        if x.scale:
            kind, scales = "int64" if form == "int16" else "int32", scales * np.float32(x.scale)
            bias = constant(np.rint(b / scales), kind, scale=scales)
        return graph.add("CONV_2D", [x, stored, bias], result, stride_h=1, stride_w=1, **options)

    w0, b0, w1, b1 = weights(0)
    x = graph.input(activation((1, 2, 2, DEPTH), _STEP))
    x = convolution(
        x, w0, b0, activation((1, 2, 2, HIDDEN), 0.04), fused_activation_function="relu"
    )
    pool = {"filter_height": 2, "filter_width": 2, "stride_h": 1, "stride_w": 1, "padding": "valid"}
    x = graph.add("AVERAGE_POOL_2D", [x], activation((1, 1, 1, HIDDEN), 0.04), **pool)
    x = convolution(x, w1, b1, activation((1, 1, 1, CLASSES), 0.1))
    x = graph.add("RESHAPE", [x, constant([1, CLASSES])], activation((1, CLASSES), 0.1))
    if softmax:
        y = activation((1, CLASSES), 1 / 256)
        y.zero_point = {"int8": -128}.get(form, 0)
        y.scale = 1 / 32768 if form == "int16" else y.scale
        x = graph.add("SOFTMAX", [x], y, beta=1.0)
    return write_model(graph.returning(x), signatures={"classify": 0})


def examples(count, seed=0):
    """Real values that every form's input holds exactly."""
    steps = np.random.default_rng(seed).integers(-64, 64, (count, 2, 2, DEPTH))
    return (steps * _STEP).astype(np.float32)


def real_outputs(content, inputs, kernels=Kernels.DEFAULT):
    """Stock LiteRT's first output for each real input."""
    interpreter = open_plain(content, kernels)
    source, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    scale, zero = source["quantization"]
    stored = (np.rint(inputs / scale) + zero if scale else inputs).astype(source["dtype"])
    outputs = np.concatenate([run(interpreter, [x[None]])[0] for x in stored]).astype(float)
    scale, zero = result["quantization"]
    return (outputs - zero) * scale if scale else outputs


def packed_files(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def colour_folder(root, colours, count=12):
    """Noisy pictures of one colour for each class, by its name."""
    rng = np.random.default_rng(0)
    for name, colour in colours.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            pixels = np.clip(rng.normal(colour, 12, (2, 2, 3)), 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(root / name / f"{number}.png")
    return root
