import json

import numpy as np
import pytest

from nnapi_shim.toolkit.data.metadata import stated_scaling
from nnapi_shim.train import SGD, Trainer
from nnapi_shim.train.data import load
from tests.support import classifiers
from tests.support.training import blobs, mlp

X, Y = blobs(23)


def interrupt_at(where):
    def on_progress(stage, done, total):
        if (stage, done) == where:
            raise KeyboardInterrupt

    return on_progress


@pytest.mark.parametrize(
    ("content", "x", "options"),
    [
        (mlp(), X, {"optimizer": SGD(momentum=0.9)}),
        (
            classifiers.classifier("int8", softmax=True),
            (64 * classifiers.examples(23)).astype(np.int8),
            {"classes": ["a", "b", "c"]},
        ),
    ],
    ids=["everything", "a quantised classifier"],
)
def test_an_interrupted_fit_resumes_exactly(content, x, options, tmp_path):
    settings = {"epochs": 4, "batch_size": 8, "validation_split": 0.2, "seed": 7}
    whole, broken, resumed = (Trainer(content, **options) for _ in range(3))
    whole.fit(x, Y, **settings)
    settings |= {"checkpoint": tmp_path / "state", "resume": True}
    with pytest.raises(KeyboardInterrupt):
        broken.fit(x, Y, on_progress=interrupt_at(("epoch 3 of 4", 8)), **settings)
    assert resumed.fit(x, Y, **settings) == whole.history[2:]
    assert (resumed.history, resumed.to_bytes()) == (whole.history, whole.to_bytes())
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_a_rate_that_was_changed_is_kept_unless_another_is_asked_for(tmp_path):
    first, same, other = (Trainer(mlp(), optimizer=SGD(rate)) for rate in (0.1, 0.1, 0.3))
    first.learning_rate /= 2
    first.save_checkpoint(tmp_path / "state")
    for each in (same, other):
        each.load_checkpoint(tmp_path / "state")
    assert (same.learning_rate, other.learning_rate) == (0.05, 0.3)


def test_the_scale_of_the_pixels_is_kept(tmp_path):
    np.savez(path := tmp_path / "data.npz", x=np.uint8(abs(X) * 20), y=Y)
    first, second = Trainer(mlp()), Trainer(mlp())
    same, other = (load(path, None, first.inputs, b"", scale) for scale in ("0..1", "-1..1"))
    first.fit(same, epochs=1, checkpoint=tmp_path / "state")
    second.load_checkpoint(tmp_path / "state")
    assert stated_scaling(second.to_bytes(), 0, 0)[:2] == ((0,), (255,))
    with pytest.raises(ValueError, match="pixels of another scale"):
        second.fit(other, checkpoint=tmp_path / "state", resume=True)


def test_integer_weights_are_not_rounded_without_examples(tmp_path):
    first, second = (Trainer(classifiers.classifier("dynamic range")) for _ in "ab")
    first.fit(x := classifiers.examples(23), Y % 2, epochs=1, checkpoint=tmp_path / "state")
    second.load_checkpoint(tmp_path / "state")
    with pytest.raises(ValueError, match="quantising needs examples"):
        second.to_bytes()
    second.evaluate(x, Y % 2)
    assert second.to_bytes() == first.to_bytes()


@pytest.fixture
def saved(tmp_path):
    trainer = Trainer(mlp())
    trainer.step(X, Y)
    trainer.save_checkpoint(path := tmp_path / "state.npz")
    return path


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (mlp(None), {}, "another model"),
        (mlp(), {"trainable": 2}, "other weights"),
        (mlp(), {"classes": 3}, "other weights"),
        (mlp(), {"optimizer": SGD()}, "another optimiser"),
    ],
    ids=range(4),
)
def test_it_is_tied_to_what_made_it(saved, content, options, message):
    with pytest.raises(ValueError, match=message):
        Trainer(content, **options).load_checkpoint(saved)


def test_a_damaged_one_changes_nothing(saved):
    whole, trainer = saved.read_bytes(), Trainer(mlp())
    arrays = dict(np.load(saved))
    place = whole.index(arrays["state_9"].tobytes())
    for damaged in (b"", mlp(), whole[:-30], whole[:place] + b"1234" + whole[place + 4 :]):
        saved.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            trainer.load_checkpoint(saved)
    np.savez(saved, **arrays | {"state_9": np.array([None])})  # That takes a pickle.
    with pytest.raises(ValueError, match="damaged"):
        trainer.load_checkpoint(saved)
    assert trainer.to_bytes() == Trainer(mlp()).to_bytes()


def test_a_later_version_is_refused(saved):
    header = json.loads(np.load(saved)["header"].tobytes()) | {"version": 2}
    np.savez(saved, header=np.frombuffer(json.dumps(header).encode(), np.uint8))
    with pytest.raises(ValueError, match="a later release"):
        Trainer(mlp()).load_checkpoint(saved)


def test_resuming_keeps_the_held_out_examples_apart(tmp_path):
    settings = {"checkpoint": tmp_path / "state", "resume": True, "validation_split": 0.2}
    Trainer(mlp()).fit(X, Y, epochs=1, **settings)
    with pytest.raises(ValueError, match="the same data, seed and validation split"):
        Trainer(mlp()).fit(X, Y, epochs=2, seed=1, **settings)


def test_fit_replaces_no_other_file(tmp_path):
    np.savez(path := tmp_path / "data.npz", x=X)
    for content in (path.read_bytes(), b"notes"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is no checkpoint"):
            Trainer(mlp()).fit(X, Y, checkpoint=path)
        assert path.read_bytes() == content


def test_it_never_replaces_the_model(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(mlp())
    with pytest.raises(ValueError, match="is the model"):
        Trainer(path).fit(X, Y, checkpoint=path)
    assert path.read_bytes() == mlp()
