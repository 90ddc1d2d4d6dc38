"""Real models: wholly delegated in each host, and as accurate as TFLite's own fast paths."""

import json
from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageOps

from nnapi_shim.toolkit.accuracy import Baseline
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from tests.support.shared import TESTDATA, shared
from tests.support.tflite import HOSTS, can_load, draw

MANIFEST = TESTDATA / "models" / "manifest.json"
ENTRIES = json.loads(MANIFEST.read_text("utf-8")) if MANIFEST.exists() else []
MODELS = {entry["file"].removesuffix(".tflite"): entry for entry in ENTRIES}
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def is_heavy(name):
    """The reference kernels take a good part of a second for each run of these."""
    return MODELS[name]["bench"] and not name.startswith(("kws", "dtln", "vww"))


def content_of(name):
    return shared(f"models/{name}.tflite").read_bytes()


def photo(file, shape, rng=None):
    """From 0 to 1. With `rng`, a random crop."""
    image = Image.open(shared(f"models/{file}")).convert("RGB")
    if rng is not None:
        cuts = rng.uniform(0, 0.2, 4) * np.tile(image.size, 2)
        image = ImageOps.crop(image, tuple(cuts.astype(int).tolist()))
    return np.asarray(image.resize(shape[2:0:-1]), np.float32)[None] / 255


def as_input(name, pixels):
    [spec] = MODELS[name]["inputs"]
    low, high = spec["range"]
    if name.startswith("resnet18"):
        [detail] = open_plain(content_of(name), Kernels.BUILTIN).get_input_details()
        scale, zero_point = detail["quantization"]
        values = (pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION / scale + zero_point
    else:
        values = low + pixels * (high - low)
    values = values if spec["dtype"] == "float32" else values.round()
    return values.clip(low, high).astype(spec["dtype"])


def feeds_for(name, count):
    rng = np.random.default_rng(0)
    specs = MODELS[name]["inputs"]
    shape = tuple(specs[0]["shape"])
    if len(shape) == 4 and shape[3] == 3:  # Noise flattens an image model's outputs.
        files = ["parrot.jpg", "grace_hopper.bmp"] * (count // 2)
        return [[as_input(name, photo(file, shape, rng))] for file in files]
    return [[draw(rng, s["shape"], s["dtype"], *s["range"]) for s in specs] for _ in range(count)]


def each_model(names, is_slow=lambda _: False):
    cases = [pytest.param(name, marks=[pytest.mark.slow] * is_slow(name)) for name in names]
    skip = pytest.mark.skip("needs models/manifest.json from NNAPI_SHIM_TESTDATA")
    return pytest.mark.parametrize("name", cases or [pytest.param(None, marks=skip)])


@each_model(MODELS, is_heavy)
def test_model_is_wholly_delegated_and_accurate(name):
    content = content_of(name)
    # The few scores of a dynamic-range classifier need many runs to bring its limit down to 1.15.
    runs = 4 if is_heavy(name) else 512 if name == "kws_ds_cnn_dynamic" else 32
    baseline = Baseline(content, feeds_for(name, runs))
    for host in filter(lambda host: can_load(host, content), HOSTS.values()):
        interpreter, reports = open_delegated(content, 2, host, disallow_nnapi_cpu=True)
        assert not [n for r in reports for n in r.declined]
        assert not [verdict for verdict in baseline.judge(interpreter) if not verdict.holds]


@pytest.mark.parametrize("weights", ["int8", "int4_block32"])
def test_minilm_is_as_near_its_float_model_as_the_default_path(weights):
    content = shared(f"modern/minilm_l6_seq128_dynamic_{weights}.tflite").read_bytes()
    with np.load(shared("modern/minilm_l6_seq128.npz")) as samples:
        names = "input_ids", "attention_mask"
        feeds = [[samples[f"{n}/in/{name}"].astype("int32") for name in names] for n in range(12)]
    baseline = Baseline(content, feeds)
    interpreter, [report] = open_delegated(content, 2, rest=baseline.rest)
    assert baseline.is_by_float_model
    assert weights != "int8" or not report.declined
    assert not [verdict for verdict in baseline.judge(interpreter) if not verdict.holds]


@cache
def labels():
    return shared("models/imagenet_labels.txt").read_text("utf-8").splitlines()


@each_model([n for n in MODELS if n.startswith(("mobilenet", "resnet18"))])
def test_imagenet_model_sees_a_macaw(name):
    interpreter, [report] = open_delegated(content_of(name), 2)
    [[scores]] = run(interpreter, [as_input(name, photo("parrot.jpg", (1, 224, 224, 3)))])
    assert not report.declined
    assert labels()[-len(scores) :][scores.argmax()] == "macaw"
