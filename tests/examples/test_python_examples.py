import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import ExifTags, Image

from nnapi_shim.toolkit import samples
from tests.support import llm
from tests.support.shared import ROOT, shared


def launch(name, *arguments, **environment):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    result = subprocess.run(command, env=os.environ | environment, text=True, capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr
    lines = [line.strip() for line in result.stdout.splitlines()]
    return dict(line.split(": ", 1) for line in lines if ": " in line), result.stderr


def run_example(name):
    lines, log = launch(name)
    assert "nnapi-shim:" not in log
    return lines


def run_delegated(name, *arguments):
    lines, log = launch(name, *arguments, NNAPI_SHIM_LOG="info")
    assert "nodes delegated" in log and "stays with the host" not in log
    return lines


def classifier(precision):
    return shared(f"models/mobilenet_v2_224_{precision}.tflite"), shared(
        "models/imagenet_labels.txt"
    )


def test_the_client_example_gives_the_same_classes_both_ways():
    lines = run_example("client.py")
    assert lines["as a batch"] == lines["one by one"]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_pytorch_matches_eager_mode():
    lines = run_example("pytorch_nnapi.py")
    assert list(lines) == ["float32 NCHW", "float32 NHWC", "uint8 NCHW", "uint8 NHWC"]


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_parrot_is_a_macaw(precision):
    scores = run_delegated("classify.py", *classifier(precision), shared("models/parrot.jpg"))
    assert next(iter(scores)) == "macaw"
    assert 0.8 < float(scores["macaw"]) <= 1


def test_a_model_without_a_background_class_gets_the_right_label():
    files = ("resnet18_224_int8.tflite", "imagenet_labels.txt", "parrot.jpg")
    scores = run_delegated("classify.py", *(shared(f"models/{name}") for name in files))
    assert next(iter(scores)) == "macaw"


def test_a_pool_labels_each_photo_in_order(tmp_path):
    parrot, portrait = shared("models/parrot.jpg"), shared("models/grace_hopper.bmp")
    turned = tmp_path / "on its side.png"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with Image.open(portrait) as image:
        image.convert("RGBA").transpose(Image.Transpose.ROTATE_90).save(turned, exif=exif)

    photos = [portrait, parrot, turned]
    labels = run_delegated("classify_many.py", *classifier("int8"), *photos, "--processes=2")
    assert list(labels) == list(map(str, photos))
    assert labels[str(portrait)] == labels[str(turned)] != labels[str(parrot)] == "macaw"


def test_an_lstm_carries_its_state_along_a_stream(tmp_path):
    (tmp_path / "lstm.tflite").write_bytes(samples.lstm(steps=1, units=32))
    differences = run_delegated("stream_lstm.py", tmp_path / "lstm.tflite")
    assert float(differences["after a reset"]) == 0
    assert float(differences["without the delegate"]) < 1e-5
    assert float(differences["with a reset before each frame"]) > 1e-2


def greedy_tokens(content, prompt, length):
    """One token at a time in stock LiteRT, until the cache is full."""
    decode = Interpreter(model_content=content).get_signature_runner("decode")
    details = decode.get_input_details()
    state = {name: np.zeros(d["shape"], "f") for name, d in details.items() if "cache" in name}
    tokens = list(prompt)
    for position in range(length):
        if mask := details.get("mask"):
            seen = np.reshape(np.arange(length) <= position, mask["shape"])
            state["mask"] = (
                seen if mask["dtype"] is np.bool_ else np.float32(np.where(seen, 0, -1e9))
            )
        state = decode(
            tokens=np.int32([[tokens[position]]]), input_pos=np.int32([position]), **state
        )
        logits = state.pop("logits")
        tokens += [int(logits.argmax())] * (position >= len(prompt) - 1)
    return tokens[len(prompt) :]


@pytest.mark.parametrize(
    ("count", "layout"),
    [(28, "default"), (1, "transposed"), (12, "export_hf"), (9, "export_hf_composites")],
)
def test_chat_generates_what_litert_would(count, layout, tmp_path):
    files = tmp_path / "llm.tflite", tmp_path / "tokenizer.json"
    files[0].write_bytes(content := llm.language_model(length=30, layout=layout))
    llm.save_tokenizer(files[1])

    prompt = range(5, 5 + count)
    command = sys.executable, ROOT / "examples/chat.py", *files, " ".join(f"w{n}" for n in prompt)
    environment = os.environ | {"NNAPI_SHIM_LOG": "info"}
    result = subprocess.run(command, env=environment, text=True, capture_output=True)
    assert "nodes delegated" in result.stderr and "stays with the host" not in result.stderr
    expected = greedy_tokens(content, prompt, 30)
    assert result.stdout.split() == [f"w{n}" for n in expected], result.stderr
