"""The Trainer, as its user sees it."""

import numpy as np
import pytest

from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from nnapi_shim.train import SGD, Adam, Trainer, feeds
from nnapi_shim.train.data import Dataset
from tests.support import classifiers
from tests.support.training import Layers, blobs, cnn, mlp, predictions

X, Y = blobs(23)


def cross_entropy(probabilities, labels):
    return -np.log(probabilities[np.arange(len(labels)), labels]).mean()


def assert_same_weights(first, second, atol=0.0):
    for a, b in zip(first.weights.values(), second.weights.values(), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=atol)


class Counted(Dataset):
    """Notes the examples whose inputs, and those whose targets, are asked for."""

    def __init__(self, x, y):
        self.x, self.y, self.read, self.batches = x, y, [], []

    def __len__(self):
        return len(self.x)

    def inputs(self, indices):
        self.read += indices.tolist()
        return [self.x[indices]]

    def targets(self, indices):
        self.batches.append(indices.tolist())
        return self.y[indices]


def test_the_saved_file_is_what_was_evaluated(tmp_path):
    source = tmp_path / "model.tflite"
    source.write_bytes(mlp())
    trainer = Trainer(source, optimizer=Adam(0.05))
    history = trainer.fit(X, Y, batch_size=8)
    trainer.save(tmp_path / "trained.tflite")
    found = predictions((tmp_path / "trained.tflite").read_bytes(), X)
    expected = cross_entropy(found, Y), (found.argmax(1) == Y).mean()
    assert trainer.evaluate(X, Y, batch_size=7) == pytest.approx(expected, 1e-5)
    assert [epoch.number for epoch in history] == [1, 2, 3, 4, 5]
    assert history[-1].loss < history[0].loss / 3
    assert source.read_bytes() == mlp()


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_an_epoch_is_its_steps_with_a_short_last_one(reduction):
    fitted, stepped = (Trainer(mlp(), optimizer=SGD(0.1, 0.5), reduction=reduction) for _ in "ab")
    (epoch,) = fitted.fit(X, Y, epochs=1, batch_size=20, shuffle=False)
    losses = np.array([stepped.step(X[:20], Y[:20]), stepped.step(X[20:], Y[20:])])
    assert epoch.loss == pytest.approx(
        (losses * ([20, 3] if reduction == "mean" else 1)).sum() / 23
    )
    assert_same_weights(fitted, stepped, 1e-6)


def test_the_seed_decides_the_order_of_each_epoch():
    def orders(seed):
        Trainer(mlp()).fit(data := Counted(X, Y), epochs=2, seed=seed)
        return data.batches[-2:]

    first, second = orders(0)
    assert sorted(first) == sorted(second) == list(range(23))
    assert first != second
    assert orders(0) == [first, second] != orders(1)


def test_validation_takes_a_part_of_each_class_and_is_never_trained_on():
    x, y = blobs(30)
    x, y = x[np.argsort(y)], np.sort(y)
    trainer, other = Trainer(mlp()), Trainer(mlp())
    (epoch,) = trainer.fit(x, y, epochs=1, validation_split=0.2, shuffle=False)
    held = trainer.validation_indices
    assert y[held].tolist() == [0, 0, 1, 1, 2, 2]
    assert epoch[3:] == trainer.evaluate(x[held], y[held])
    other.step(np.delete(x, held, 0), np.delete(y, held))
    assert_same_weights(trainer, other)


def test_validation_never_takes_the_last_example_of_a_class():
    y = np.array([0] * 11 + [1] + [2] * 11)
    trainer = Trainer(mlp())
    trainer.fit(X, y, epochs=0, validation_split=0.13)
    assert y[trainer.validation_indices].tolist() == [0, 2]


def test_the_same_bytes_for_every_thread_count():
    m = Layers()
    x = m.conv("CONV_2D", m.input(1, 24, 24, 3), (32, 3, 3, 3), 32, "RELU")
    x = m.conv("DEPTHWISE_CONV_2D", x, (1, 3, 3, 32), 32, "RELU6")
    x = m.conv("CONV_2D", x, (48, 3, 3, 32), 48, "RELU", stride=2)
    content = m.content(m.dense(m.op("RESHAPE", x, [1, -1]), 12 * 12 * 48, 10))
    x = np.random.RandomState(0).normal(size=(20, 24, 24, 3))

    def run(threads):
        trainer = Trainer(content, threads=threads)
        return trainer.fit(x, np.arange(20) % 10, epochs=1, batch_size=16), trainer.to_bytes()

    assert run(1) == run(2) == run(5)


@pytest.mark.parametrize(
    ("trainable", "count"), [("all", 4), (2, 2), (3, 2), (99, 4), ([0], 2), (["tensor[15]"], 2)]
)
def test_only_the_chosen_weights_change(trainable, count):
    before = Trainer(mlp()).weights
    trainer = Trainer(mlp(), trainable=trainable)
    trainer.step(X, Y)
    after = Trainer(trainer.to_bytes()).weights
    changed = [name for name in before if (before[name] != after[name]).any()]
    assert (changed, len(changed)) == (list(trainer.weights), count)


def test_a_weight_that_a_frozen_op_shares_is_frozen():
    m = Layers()
    bias = m.weight(5)
    x = m.op("FULLY_CONNECTED", m.input(1, 5), m.weight(5, 5), bias)
    content = m.content(m.op("FULLY_CONNECTED", x, m.weight(5, 5), bias))
    assert [w.shape for w in Trainer(content, trainable=1).weights.values()] == [(5, 5)]


def test_a_bias_of_another_rank():
    m = Layers()
    content = m.content(m.op("FULLY_CONNECTED", m.input(1, 5), m.weight(3, 5), m.weight(1, 1, 3)))
    trainer = Trainer(content, optimizer=SGD(1.5))
    trainer.step(np.zeros((1, 5)), [[1, 2, 3]])
    np.testing.assert_allclose(predictions(trainer.to_bytes(), X[:1] * 0), [[1, 2, 3]], rtol=1e-6)


def test_the_frozen_part_runs_once_for_each_example():
    kept, stepped = (Trainer(mlp(), trainable=2) for _ in "ab")
    kept.fit(data := Counted(X, Y), epochs=3, shuffle=False)
    assert data.read == [0, *range(23)]  # The first shows the shapes.
    for _ in range(3):
        stepped.step(X, Y)
    assert_same_weights(kept, stepped)


@pytest.mark.parametrize("trainable", ["all", 2])
def test_a_file_with_a_batch_of_its_own(trainable):
    one, four = (Trainer(mlp(batch=n), trainable=trainable, optimizer=SGD(0.1)) for n in (1, 4))
    histories = [each.fit(X, Y, epochs=2, batch_size=10) for each in (one, four)]
    np.testing.assert_allclose(*([epoch[1:3] for epoch in each] for each in histories), rtol=1e-6)
    assert_same_weights(one, four, 1e-6)


def test_frozen_results_that_mix_the_rows_of_a_batch_are_not_kept():
    m = Layers()
    x = m.op("TRANSPOSE", m.op("TANH", m.input(5, 5)), [1, 0])
    x = m.op("BATCH_MATMUL", x, m.weight(5, 3), adj_x=True)
    trainer = Trainer(content := m.content(x), optimizer=SGD(0))
    assert trainer.fit(X, Y, epochs=1)[0].loss == pytest.approx(
        Trainer(content).evaluate(X, Y).loss
    )


def test_several_inputs_a_signature_and_an_output():
    m = Layers()
    words, numbers = m.input(1, 2, dtype="int32", key="words"), m.input(1, 5, key="numbers")
    embedded = m.op("RESHAPE", m.op("GATHER", m.weight(4, 3), words), [1, 6])
    joined = m.op("CONCATENATION", embedded, numbers, axis=1)
    graph = m.graph.returning(m.dense(joined, 11, 2), m.dense(joined, 11, 1))
    other = GraphWriter()
    other.returning(other.add("NEG", [other.input(TensorSpec((1,)))], TensorSpec((1,))))
    content = write_model(other, graph, signatures={"negate": 0, "rate": 1})

    trainer = Trainer(content, signature="rate", output="output1", optimizer=Adam(0.05))
    random = np.random.RandomState(0)
    x = {"numbers": random.normal(size=(23, 5)), "words": random.randint(4, size=(23, 2))}
    y = x["numbers"][:, 0] + x["words"][:, 0]
    trainer.fit(x, y, epochs=150)
    assert [w.shape for w in trainer.weights.values()] == [(4, 3), (1, 11), (1,)]
    reopened = Trainer(trainer.to_bytes(), signature="rate", output=1)
    assert reopened.evaluate([x["words"], x["numbers"]], y).loss < 1e-3

    before = trainer.to_bytes()
    with pytest.raises(ValueError, match=r"GATHER \(node 0\).*out of range"):
        trainer.step([x["words"] + 1, X], y)
    assert trainer.to_bytes() == before


def test_open_sizes_and_a_target_that_is_computed_from_a_frozen_shape():
    m = Layers()
    x = m.op("TANH", m.input(1, 1, 5, signature=(-1, -1, 5)))
    sizes = m.op("SHAPE", x, dtype="int32", out_type="int32")
    y = m.op("FULLY_CONNECTED", x, m.weight(5, 5), None)
    content = m.content(m.op("RESHAPE", y, sizes))
    trainer = Trainer(content, optimizer=SGD(0))
    for length in (2, 7):
        x = X[: 3 * length].reshape(3, length, 5)
        assert trainer.step(x, x) == pytest.approx(((predictions(content, x) - x) ** 2).mean())


def test_an_input_with_no_batch_axis_and_arrays_in_any_form():
    m = Layers()
    content = m.content(m.softmax(m.dense(m.input(5), 5, 3)))
    trainer = Trainer(content, optimizer=SGD(0))
    forms = X, X.tolist(), [X], np.asfortranarray(X), X.astype(">f8"), X[::-1].copy()[::-1]
    losses = {trainer.step(x, y) for x in forms for y in (Y, Y[:, None], Y.astype(float).tolist())}
    logits = X @ m.weights[0].T + m.weights[1]
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert list(losses) == [pytest.approx(cross_entropy(probabilities, Y))]


def test_named_classes_take_the_order_that_the_model_has(tmp_path):
    names = ["dog", "ant", "cat"]
    np.savez(path := tmp_path / "data.npz", x=X, y=np.array(names)[Y])
    numbered, named = (Trainer(mlp(), classes=names) for _ in "ab")
    assert named.fit(path, epochs=20) == numbered.fit(X, Y, epochs=20)
    reopened = Trainer(named.to_bytes())
    assert reopened.evaluate(path) == reopened.evaluate(X, Y)
    reopened.fit(path, epochs=1)
    assert (reopened.labels, reopened.history[0].accuracy) == (names, 1)


def test_frozen_results_that_go_to_a_file(monkeypatch):
    in_memory, on_disk = (Trainer(mlp(), trainable=2) for _ in "ab")
    in_memory.fit(X, Y, epochs=2, batch_size=4)
    monkeypatch.setattr(feeds, "_MAX_BYTES_IN_MEMORY", 100)
    on_disk.fit(X, Y, epochs=2, batch_size=4)
    assert_same_weights(in_memory, on_disk)


def test_a_frozen_resource_variable_begins_afresh_for_each_example():
    m = Layers()
    handle = m.op("VAR_HANDLE", dtype="resource", shared_name="total")
    total = m.op("ADD", m.op("READ_VARIABLE", handle, shape=(1, 5)), m.input(1, 5), shape=(1, 5))
    m.graph.add("ASSIGN_VARIABLE", [handle, total], [])
    content = m.content(m.softmax(m.dense(m.op("READ_VARIABLE", handle, shape=(1, 5)), 5, 3)))
    found = Trainer(content).evaluate(X, Y).loss
    assert found == pytest.approx(cross_entropy(predictions(content, X), Y))


def recurrent():
    m = Layers()
    x = m.op("RESHAPE", m.dense(m.input(1, 5), 5, 5), [1, 1, 5])
    operands = m.weight(4, 5), m.weight(4, 4), m.weight(4), TensorSpec((1, 4), is_variable=True)
    x = m.op("UNIDIRECTIONAL_SEQUENCE_RNN", x, *operands, fused_activation_function="TANH")
    return m.content(m.softmax(m.dense(x, 4, 3)))


def test_frozen_state_begins_afresh_for_each_example():
    found = Trainer(recurrent(), trainable=2).evaluate(X, Y).loss
    assert found == pytest.approx(cross_entropy(predictions(recurrent(), X), Y))


@pytest.mark.slow
@pytest.mark.parametrize("form", classifiers.FORMS)
def test_every_form_of_weights_trains_and_is_written_back(form):
    content, x = classifiers.classifier(form), classifiers.examples(40)
    y = classifiers.layers(x, *classifiers.weights(1))[1]
    trainer = Trainer(content, optimizer=Adam(0.05))
    (info,) = trainer.inputs
    stored = (x / info.scales[0] + info.zero_points[0]).astype(info.dtype) if info.scales else x
    before = ((classifiers.real_outputs(content, x) - y) ** 2).mean()
    assert trainer.evaluate(stored, y).loss == pytest.approx(before, rel=0.05)
    for _ in range(150):
        trainer.step(stored, y)
    assert ((classifiers.real_outputs(trainer.to_bytes(), x) - y) ** 2).mean() < before / 100


def test_a_relu6_that_only_the_quantisation_applies():
    graph = GraphWriter()
    x = graph.input(TensorSpec((1, 1), "uint8", 0.1, 100))
    w = constant([[129]], "uint8", scale=1.0, zero_point=128)
    y = graph.add("FULLY_CONNECTED", [x, w, None], TensorSpec((1, 1), "uint8", 6 / 255, 0))
    trainer = Trainer(write_model(graph.returning(y)))
    assert trainer.evaluate(np.array([[0], [130], [200]]), [0, 3, 6]).loss < 1e-10


def test_a_loss_that_is_not_finite_changes_nothing():
    trainer, other = (Trainer(mlp(None), loss="mse") for _ in "ab")
    trainer.step(X, Y)
    with pytest.raises(ValueError, match="the loss is not finite in step 2"):
        trainer.step(X, np.full((23, 3), 1e30))
    with pytest.raises(ValueError, match="holds a NaN"):
        trainer.step(np.where(X > 2, np.nan, X), Y)
    trainer.step(X, Y)
    other.fit(X, Y, epochs=2, shuffle=False)
    assert trainer.to_bytes() == other.to_bytes()


def test_a_validation_loss_that_is_not_finite_leaves_no_checkpoint(tmp_path):
    trainer = Trainer(mlp(None), loss="mse", optimizer=SGD(1e30))
    with pytest.raises(ValueError, match="validation loss is not finite in epoch 1"):
        trainer.fit(X, Y, validation_split=0.2, checkpoint=tmp_path / "state")
    assert not list(tmp_path.iterdir())


def test_weights_that_have_overflowed_are_not_written(tmp_path):
    trainer = Trainer(mlp(None), loss="mse", optimizer=SGD(1e38))
    trainer.step(X, np.full((23, 3), 1e3))
    for write in (trainer.save, trainer.save_checkpoint):
        with pytest.raises(ValueError, match="not finite"):
            write(tmp_path / "out")
    assert not list(tmp_path.iterdir())


def without_gradient():
    m = Layers()
    return m.content(m.op("FLOOR", m.dense(m.input(1, 5), 5, 3)))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda: b"\x08\x07\x12", {}, "is ONNX; only .tflite and circle"),
        (lambda: mlp()[:200], {}, "cut short or damaged"),
        (recurrent, {}, r"UNIDIRECTIONAL_SEQUENCE_RNN \(node 2\) has no gradient"),
        (recurrent, {"trainable": 3}, r"RNN \(node 2\) has no gradient"),
        (recurrent, {"trainable": [0]}, r"RNN \(node 2\) has no gradient"),
        (lambda: mlp(None, units=1), {"loss": "cross_entropy"}, "needs a binary cross-entropy"),
        (without_gradient, {}, "no gradient"),
        (mlp, {"trainable": 1}, "no weights to train in its last 1 ops"),
        (mlp, {"trainable": 0}, "1 or more, not 0"),
        (mlp, {"trainable": "kernel"}, "no weights named 'kernel'"),
        (mlp, {"signature": "x"}, "no signature 'x'; the signatures are main"),
        (mlp, {"output": 1}, "no output 1"),
        (mlp, {"loss": "hinge"}, "no loss 'hinge'"),
        (mlp, {"reduction": "max"}, "'mean' or 'sum'"),
        (mlp, {"optimizer": "adam"}, "an SGD or an Adam"),
        (mlp, {"classes": 0}, "1 or more"),
        (mlp, {"classes": 1}, "a softmax, which needs two or more classes"),
        (lambda: cnn()[0], {}, r"\(1, 8, 8, 3\), which examples of the shape \(5,\) do not fit"),
    ],
)
def test_a_bad_model_or_option(model, options, message, capfd):
    with pytest.raises(ValueError, match=message) as caught:
        Trainer(model(), **options).step(X, Y)
    assert ("\n" in str(caught.value), capfd.readouterr()) == (False, ("", ""))


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X, Y + 1, {}, "a label 3, but the classes are 0 to 2"),
        (X, Y - 1, {}, "a label -1"),
        (X, Y / 2, {}, "a label 0.5"),
        (X, Y.astype(str), {}, "must be numbers"),
        (X, Y[1:], {}, "differ in their numbers of examples"),
        (X, X, {}, r"its target cannot have the shape \(5,\)"),
        (X.astype(np.uint8), Y, {}, "uint8 values may be pixels that it expects scaled"),
        (X, None, {}, "no targets"),
        (X[:0], Y[:0], {}, "no examples"),
        ({"x": X}, Y, {}, "the inputs are tensor0, not x"),
        (X, Y, {"batch_size": 0}, "batch size"),
        (X, Y, {"validation_split": 1}, "validation split"),
        (X, Y, {"resume": True}, "no checkpoint"),
    ],
)
def test_bad_data_changes_nothing(x, y, options, message):
    trainer = Trainer(mlp())
    with pytest.raises(ValueError, match=message):
        trainer.fit(x, y, **{"batch_size": 1, "shuffle": False} | options)
    assert_same_weights(trainer, Trainer(mlp()))
