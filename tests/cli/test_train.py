import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks import transfer
from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from nnapi_shim.train import SGD, Trainer
from nnapi_shim.train.export import Settings, trained
from nnapi_shim.train.export.settings import read_settings
from tests.support import model_files
from tests.support.classifiers import (
    classifier,
    colour_folder,
    examples,
    layers,
    real_outputs,
    weights,
)
from tests.support.commands import assert_refused
from tests.support.shared import shared

COLOURS = {"1 [red]": (230, 20, 20), "10 verts": (20, 230, 20), "2 青": (20, 20, 230)}
X = examples(60)
LOGITS = layers(X, *weights(1))[1]
Y = LOGITS.argmax(1)


def as_circle(content):
    return pack(unpack(content), b"CIR0")


@pytest.fixture
def folder(tmp_path):
    return colour_folder(tmp_path / "photos", COLOURS, count=17)


@pytest.fixture
def arrays(tmp_path):
    np.savez(path := tmp_path / "data.npz", x=X, y=Y)
    return path


@pytest.fixture
def model(save):
    return save("m.tflite", classifier("float", softmax=True))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("form", ["circle", "uint8"])
def test_a_folder_becomes_a_classifier_that_run_understands(report, save, folder, out, form):
    content = as_circle(classifier("float")) if form == "circle" else classifier(form, softmax=True)
    source = save("m", content)
    found = report("train", source, "--data", folder, "-o", out, "--scale=-1..0.5", "--epochs", 15)
    assert found["written"] == {"accuracy": 1, "examples": 5, "held_out": True}
    assert (found["classes"], source.read_bytes()) == ([*COLOURS], content)
    assert (out.read_bytes()[4:8], [*out.parent.glob("out?*")]) == (content[4:8], [])
    for name in COLOURS:
        ran = report("run", out, "-i", folder / name / "0.png")
        assert ran["classes"][0]["label"] == name
        assert "(pixel - 170) / 170" in ran["inputs"][0]["changes"][-1]


def test_a_second_signature_gets_its_own_labels(report, save, folder, out):
    graph = GraphWriter()
    x = graph.input(TensorSpec((1, 2, 2, 3)))
    graph.returning(graph.add("MEAN", [x, constant([1, 2])], TensorSpec((1, 3))))
    source = save("m", write_model(graph, graph, signatures={"colour": 0, "name": 1}))
    report("train", source, "--data", folder, "-o", out, "--signature", "name", "--epochs", 5)
    words = ["run", out, "-i", folder / "10 verts/0.png"]
    assert report(*words, "--signature", "name")["classes"][0]["label"] == "10 verts"
    assert report(*words)["classes"] == []


@pytest.mark.slow
def test_the_table_and_the_plot(command, model, folder, out):
    pytest.importorskip("matplotlib")
    words = ["--data", folder, "-o", out, "--epochs", 2, "--plot", plot := out.with_suffix(".SVG")]
    status, text, err = command("train", model, *words)
    assert (status, err, ", ".join(COLOURS) in text) == (0, "", True)
    assert [line.split()[0] for line in text.splitlines()[5:]] == [
        "Epoch",
        "1",
        "2",
        "loss",
        "saved",
        "accuracy",
    ]
    assert all(
        f"<!-- {word} -->" in plot.read_text() for word in ("loss", "accuracy", "validation")
    )


def test_the_accuracy_is_that_of_the_file(report, save, out, tmp_path):
    """One example stretches the range of the logits until those of the others tie."""
    graph, w = GraphWriter(), constant([[100, -1], [100, 1]], "int8", scale=1.0)
    operands = [graph.input(TensorSpec((1, 2), "int8", 1.0)), w, None]
    logits = graph.add("FULLY_CONNECTED", operands, TensorSpec((1, 2), "int8", 1.0))
    x, y = np.int8([[127, -1], [0, -1], [0, 1], [0, 1]]), np.array([0, 0, 1, 1])
    np.save(tmp_path / "x.npy", x), np.save(tmp_path / "y.npy", y)
    words = ["--data", tmp_path / "x.npy", "--targets", tmp_path / "y.npy", "-o", out]
    found = report("train", save("m", write_model(graph.returning(logits))), *words)
    assert (real_outputs(out.read_bytes(), x).argmax(1) == y).mean() == 0.5
    assert found["written"] == {"accuracy": 0.5, "examples": 4, "held_out": False}
    assert found["epochs"][-1]["accuracy"] == 1


def test_the_options_are_the_trainers(report, model, out, tmp_path):
    np.savez(data := tmp_path / "data.npz", x=X, y=LOGITS)
    words = """--momentum 0.5 --learning-rate 0.02 --weight-decay 0.1 --loss mse --reduction sum
        --trainable 3 --epochs 2 --batch-size 7 --seed 3 --validation-split 0.2
        --signature classify"""
    trainer = Trainer(
        model, trainable=3, loss="mse", reduction="sum", optimizer=SGD(0.02, 0.5, 0.1)
    )
    trainer.fit(X, LOGITS, epochs=2, batch_size=7, seed=3, validation_split=0.2)
    found = report("train", model, "--data", data, "-o", model, *words.split())
    assert (found["written"], model.read_bytes()) == (None, trainer.to_bytes())


def test_circles_settings_are_the_defaults(report, save, arrays, out):
    stored = Settings("sgd", "cross_entropy", "sum", 0.02, 0, 0, 0, True, 2, 9, (2,))
    source = save("m.circle", trained(as_circle(classifier("float")), 0, {}, {}, training=stored))
    found = report("train", source, "--data", arrays, "-o", out, "--batch-size", 4)
    assert [*found["trained"].values()] == [[5, 1, 1, 8], [5]]
    assert read_settings(out.read_bytes()) == stored._replace(batch_size=4, trainable_ops=(2, 3))


def test_ctrl_c_keeps_a_checkpoint_that_resumes_exactly(command, model, arrays, out, monkeypatch):
    def interrupting(trainer, path, save=Trainer.save_checkpoint):
        save(trainer, path)
        if len(trainer.history) == 2:
            raise KeyboardInterrupt

    words = ["train", model, "--data", arrays, "-o", out, "--epochs", 3]
    assert command(*words)[0] == 0
    whole = out.read_bytes()
    out.unlink()
    monkeypatch.setattr(Trainer, "save_checkpoint", interrupting)
    status, _, err = command(*words)
    assert (status, "--resume" in err, out.exists()) == (130, True, False)
    assert_refused(command(*words), "out.checkpoint; add --resume")
    assert (command(*words, "--resume")[0], out.read_bytes()) == (0, whole)


def test_a_loss_that_is_not_finite_leaves_nothing(command, model, arrays, out):
    words = ["--optimizer", "sgd", "--learning-rate", 1e30, "--batch-size", 60, "--json"]
    assert_refused(command("train", model, "--data", arrays, "-o", out, *words), "not finite")
    assert not [*out.parent.glob("out*")]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("-o absent/m.tflite", "there is no folder absent"),
        ("-o m.circle", "is a .tflite file"),
        ("-o data.npz", "this command reads it"),
        ("--checkpoint m.tflite", "this command reads it"),
        ("--checkpoint out", "named for two files"),
        ("--plot curves.txt", "must end in .png"),
        ("--resume", "there is no out.checkpoint"),
        ("--data absent", "absent: No such file"),
        ("--scale 0..1", "a scale is for pictures"),
        ("--data photos --scale red", "--scale: 'red'"),
        ("--data photos --classes 4", "names its own 3 classes"),
        ("--classes 4 --keep-classifier", "cannot go with"),
        ("--signature other", "the signatures are classify"),
        ("--trainable nothing*", "no weights named"),
        ("--optimizer adam --momentum 0.9", "--momentum is for"),
        ("--learning-rate -1", "learning rate"),
    ],
)
def test_refusals_come_before_training(command, folder, arrays, monkeypatch, words, named):
    monkeypatch.chdir(folder.parent)
    monkeypatch.delattr(Trainer, "fit")
    Path("m.tflite").write_bytes(classifier("float"))
    words = f"train m.tflite --data data.npz -o out {words}".split()
    assert_refused(command(*words), named)


def test_onnx_is_not_trained(command, save, arrays, out):
    source = save("m.onnx", model_files.onnx_model())
    assert_refused(command("train", source, "--data", arrays, "-o", out), "is ONNX")


def test_the_report_has_all_that_the_released_one_had(report, model, arrays, out, save):
    def kinds(value):
        if isinstance(value, dict):
            return {(key, *inner) for key, each in value.items() for inner in kinds(each)}
        return kinds(value[0]) if isinstance(value, list) else {(type(value),)}

    released = json.loads((Path(__file__).parents[1] / "released/train-1.json").read_text())
    labels = save("names.txt", b"a\nb\nc\nd\ne\n")
    found = report("train", model, "--data", arrays, "-o", out, "--labels", labels, "--epochs", 1)
    assert found["classes"] == [*"abcde"]
    assert kinds(released) <= kinds(found)


@pytest.mark.slow
@pytest.mark.parametrize(
    "form", ["uint8", *(pytest.param(f, marks=pytest.mark.longest) for f in ("int8", "float32"))]
)
def test_mobilenet_learns_digits(report, tmp_path, out, form):
    """Those that test it are by other writers."""
    transfer.write_pictures(shared("training/digits.npz"), tmp_path, in_order=True)
    model = shared(f"models/mobilenet_v2_224_{form}.tflite")
    report("train", model, "--data", tmp_path / "train", "-o", out, "--threads", 1)
    assert transfer.litert_accuracy(out, tmp_path / "test") >= 0.9
