import numpy as np
import pytest

from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.interpreters import Kernels
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from nnapi_shim.train import Trainer
from nnapi_shim.train.export import trained, with_classifier
from nnapi_shim.train.export.settings import read_settings
from tests.support.classifiers import real_outputs
from tests.support.training import Layers

HEIGHT, WIDTH, STEP = 12, 10, 1 / 64
OWN, EARLY = 2, 2 * 4 * 2


def halving(form, last="CONV_2D", batch=1, signature=None):
    """Of 2 channels. Each layer only picks pixels, and each stage has its own quantisation."""
    graph = GraphWriter()

    def activation(shape, scale=STEP, zero=0):
        if form == "float32":
            return TensorSpec((batch, *shape))
        zero = 0 if form == "int16" else zero + 128 * (form == "uint8")
        return TensorSpec((batch, *shape), form, scale / (256 if form == "int16" else 1), zero)

    def layer(name, x, result, **options):
        w = np.eye(2, dtype=np.float32).reshape((2, 1, 1, 2) if name == "CONV_2D" else (2, 2))
        operands = [x, constant(w), constant(np.zeros(2, np.float32))]
        if x.scale:
            kinds = ("int8", "int64") if form == "int16" else (form, "int32")
            operands[1] = constant(w * 64, kinds[0], scale=[1 / 64])
            operands[2] = constant([0, 0], kinds[1], scale=[x.scale / 64])
        return graph.add(name, operands, result, **options)

    x = activation((HEIGHT, WIDTH, 2))
    x.signature = signature
    x = graph.input(x)
    for stride, *grid in [(1, STEP, 9), (2, STEP / 2, -5), (2, STEP, 0), (1, STEP, 20)]:
        result = activation((-(-x.shape[1] // stride), -(-x.shape[2] // stride), 2), *grid)
        x = layer("CONV_2D", x, result, padding="valid", stride_h=stride, stride_w=stride)
    shape, options = (
        ((1, 1, 2), {"stride_h": 1, "stride_w": 1}) if last == "CONV_2D" else ((2,), {})
    )
    x = graph.add(
        "MEAN", [x, constant([1, 2])], activation(shape, STEP, 3), keep_dims=bool(options)
    )
    return write_model(graph.returning(layer(last, x, activation(shape), **options)))


@pytest.mark.parametrize("kernels", [Kernels.DEFAULT, Kernels.REFERENCE])
@pytest.mark.parametrize("last", ["CONV_2D", "FULLY_CONNECTED"])
@pytest.mark.parametrize("form", ["float32", "int8", "uint8", "int16"])
def test_the_layer_reads_the_means_of_two_stages_cells(form, last, kernels):
    content, head = with_classifier(halving(form, last), 0, OWN + EARLY, looks_back=True)
    assert head.early_features == EARLY
    ranges = dict.fromkeys(range(40), (-2, 2))
    content = trained(content, 0, {head.weights: np.eye(OWN + EARLY, dtype=np.float32)}, ranges)
    x = np.random.RandomState(0).randint(-16, 16, (3, HEIGHT // 2, WIDTH // 2, 2)) * 3 * STEP
    full, half = x.repeat(2, 1).repeat(2, 2), x

    def cells(y, rows, columns, scale, zero):
        means = np.concatenate([y[:, r, c].mean((1, 2)) for r in rows for c in columns], 1)
        shift = 0 if form == "int16" else (zero - 3) * STEP
        return means if form == "float32" else means * STEP / scale + shift

    expected = [
        half[:, ::2, ::2].mean((1, 2)),
        cells(half, np.s_[:3, 3:], np.s_[:3, 2:], STEP / 2, -5),  # An odd size's cells overlap.
        cells(full, np.s_[:6, 6:], np.s_[:5, 5:], STEP, 9),
    ]
    found = real_outputs(content, full, kernels).reshape(3, -1)
    tolerance = {"float32": 1e-6, "int16": STEP / 64}.get(form, 1.5 * STEP)
    np.testing.assert_allclose(found, np.concatenate(expected, 1), atol=tolerance)


def test_stages_with_padding_and_a_shortcut_that_comes_last():
    m = Layers()

    def conv(x, size, depth, stride=1):
        y = m.conv("CONV_2D", x, (depth, 1, 1, x.shape[-1]), depth, "RELU", stride)
        y.shape = (1, size, size, depth)
        return y

    x = conv(conv(m.input(1, 12, 12, 1), 12, 2), 6, 3, stride=2)
    padded = m.op("PAD", x, [[0, 0], [0, 1], [0, 1], [0, 0]], shape=(1, 7, 7, 3))
    main = conv(conv(padded, 4, 7, stride=2), 2, 7, stride=2)
    x = m.op("ADD", main, conv(x, 2, 7, stride=3), shape=main.shape)
    content = m.content(m.dense(m.op("MEAN", x, [1, 2], shape=(1, 7)), 7, 2))
    assert with_classifier(content, 0, 3, looks_back=True)[1].early_features == 4 * (3 + 2)


def test_a_second_classifier_reads_the_same():
    once, first = with_classifier(halving("int8"), 0, 3, looks_back=True)
    twice, second = with_classifier(once, 0, 4, looks_back=True)
    assert second == first
    assert [*unpack(twice).subgraphs[0].tensors[second.weights].shape] == [4, 1, 1, OWN + EARLY]


@pytest.mark.parametrize("last", ["CONV_2D", "FULLY_CONNECTED"])
@pytest.mark.parametrize("form", ["float32", "int8", "uint8"])
def test_those_with_weights_of_zero_leave_no_trace(form, last):
    w, ranges = np.float32([[1, -2], [0.5, 3], [0, 1]]), dict.fromkeys(range(40), (-2, 2))

    def saved(looks_back):
        content, head = with_classifier(halving(form, last), 0, 3, looks_back=looks_back)
        wide = np.pad(w, [(0, 0), (0, head.early_features)])
        model = unpack(content := trained(content, 0, {head.weights: wide}, ranges))
        (graph,), x = model.subgraphs, corners(4, 0)[0]
        sizes = len(model.operatorCodes), len(graph.operators), [[*t.shape] for t in graph.tensors]
        return sizes, real_outputs(content, x).tolist()

    assert saved(looks_back=True) == saved(looks_back=False)


@pytest.mark.parametrize("identifier", [b"TFL3", b"CIR0"])
def test_a_file_that_had_them_loses_them_to_classes_that_need_none(identifier):
    plain = unpack(halving("float32"))
    content = with_classifier(pack(plain, identifier), 0, 4, looks_back=True)[0]
    y = np.arange(48) % 2
    x = np.random.RandomState(0).normal(0, 0.1, (48, HEIGHT, WIDTH, 2))
    x[:, ::4, ::4, 0] = y[:, None, None]  # The pixels that reach the last stage.
    x[:, 2::4, 2::4] *= 100
    trainer = Trainer(content, classes=2)
    trainer.fit(x, y, epochs=5)
    count = len(plain.subgraphs[0].operators)
    assert len(unpack(saved := trainer.to_bytes()).subgraphs[0].operators) == count
    assert trainer.accuracy_of(saved, x, y) == 1
    if identifier == b"CIR0":
        assert read_settings(saved).trainable_ops == (count - 1,)


@pytest.mark.parametrize(
    ("signature", "options", "depth"),
    [
        ((-1, HEIGHT, WIDTH, 2), {}, OWN + EARLY),
        ((1, -1, -1, 2), {}, OWN),
        (None, {"trainable": "all"}, OWN),
    ],
)
def test_only_for_a_classifier_alone_and_pictures_of_one_size(signature, options, depth):
    trainer = Trainer(halving("float32", signature=signature), classes=3, **options)
    assert next(iter(trainer.weights.values())).shape == (3, 1, 1, depth)


def corners(count, seed):
    """The class is the bright corner, of which a mean over all pixels says nothing."""
    x = np.random.RandomState(seed).uniform(-0.25, 0.25, (count, HEIGHT, WIDTH, 2))
    for picture, label in zip(x, labels := np.arange(count) % 4, strict=True):
        picture[label // 2 * 8 :, label % 2 * 8 :][:4, :2] += 0.7
    return x.astype(np.float32), labels


@pytest.mark.parametrize(("form", "batch"), [("float32", 3), ("int8", 1)])
def test_classes_that_the_last_features_miss(form, batch, tmp_path):
    content, (x, y), (others, labels) = halving(form, batch=batch), corners(48, 0), corners(48, 1)
    x, others = (
        each if form == "float32" else np.rint(each / STEP).astype(form) for each in (x, others)
    )
    trainer, resumed = (Trainer(content, classes=4, threads=threads) for threads in (1, 2))
    trainer.fit(x, y, epochs=20)
    assert trainer.accuracy_of(trainer.to_bytes(), others, labels) > 0.95

    resumed.fit(x, y, epochs=1, checkpoint=tmp_path / "checkpoint")
    resumed = Trainer(content, classes=4, threads=2)
    resumed.fit(x, y, epochs=20, checkpoint=tmp_path / "checkpoint", resume=True)
    assert resumed.to_bytes() == trainer.to_bytes()
