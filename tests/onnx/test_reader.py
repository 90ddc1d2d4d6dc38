"""What is wrong with a file is said in one line that names it."""

import numpy as np
import onnx
import pytest

from nnapi_shim import Session
from tests.support.onnx_models import normal, parse

HEAD = "g (float[2, 3] x) => (float[] y)"
FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]>'


def refusal(path, content=None):
    path.write_bytes(path.read_bytes() if content is None else content)
    with pytest.raises(ValueError, match=path.name) as caught:
        Session(path).run([normal(2, 3)])
    assert "\n" not in str(caught.value)
    assert "internal" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("{ a = Det(x) b = Unique(a) y = local.Own(b) }", "not supported: Det, Unique, local.Own"),
        ("{ y = Relu<leak=1>(x) }", "Relu with leak"),
        ("{ a = Add(x, y) y = Neg(a) }", "is part of a cycle"),
        ("{ y = Add(x, lost) }", "nothing defines the tensor 'lost'"),
        ("{ y = Neg(x) y = Abs(x) }", "'y' is defined twice"),
        ("{ y = Softmax<axis=2>(x) }", "node 0 (Softmax): a tensor of rank 2 has no axis 2"),
        ("{ i = Constant<value_int=3>() y = Gather<axis=1>(x, i) }", "out of range"),
        ("{ y = Transpose<perm=[0, 0]>(x) }", "each axis once"),
        ("{ y = Add(x) }", "node 0 (Add)"),
        ("{ y = Cast<to=99>(x) }", "no element type 99"),
        ("{ y = Cast<to=7>(x) }", "'y' is int64, not float32"),
        ("{ s = Constant<value_ints=[99999, 9999999]>() y = ConstantOfShape(s) }", "the limit"),
        (f"{{ y = local.f(x) }} {FUNCTION} f (a) => (b) {{ b = local.f(a) }}", "f calls itself"),
    ],
)
def test_a_faulty_graph(tmp_path, rest, cause):
    assert cause in refusal(tmp_path / "m.onnx", parse(f"{HEAD} {rest}").SerializeToString())


@pytest.mark.parametrize(
    ("nodes", "form"),
    [
        ("y = LRN<size=2>(x)", "LRN with size=2"),
        ('y = LRN<size="3">(x)', "LRN with size='3'"),
        ("z, y = MaxPool<kernel_shape=[2]>(x)", "MaxPool with outputs=2"),
        ("y = BatchNormalization<training_mode=1>(x, x, x, x, x)", "with training_mode=1"),
        ('y = GridSample<mode="cubic">(x, x)', "GridSample with mode='cubic'"),
        ('y = ScatterND<reduction="mul">(x, x, x)', "ScatterND with reduction='mul'"),
        ('y = RNN<activations=["Elu"]>(x, x, x)', "RNN with activations=['Elu']"),
        ('y = Einsum<equation="bii->bi">(x)', "Einsum with equation='bii->bi'"),
    ],
)
def test_a_refused_form_shows_on_opening_though_the_sizes_are_open(nodes, form):
    model = parse(f"g (float[n, 3, 3] x) => (float[] y) {{ {nodes} }}")
    with pytest.raises(ValueError, match="needs what is not supported") as caught:
        Session(model.SerializeToString())
    assert form in str(caught.value)


def test_a_refused_form_that_a_function_is_given(tmp_path):
    function = f"{FUNCTION} f <n> (a) => (b) {{ b = LRN<size: int = @n>(a) }}"
    model = parse(f"{HEAD} {{ y = local.f<n=2>(x) }} {function}")
    assert "LRN with size=2" in refusal(tmp_path / "m.onnx", model.SerializeToString())


@pytest.mark.parametrize(("part", "field"), [("node", "op_type"), ("function", "name")])
def test_a_missing_name(tmp_path, part, field):
    model = parse(f"{HEAD} {{ y = local.f(x) }} {FUNCTION} f (a) => (b) {{ b = Neg(a) }}")
    function = model.functions[0]
    (function if part == "function" else function.node[0]).ClearField(field)
    assert "without a name" in refusal(tmp_path / "m.onnx", model.SerializeToString())


@pytest.mark.parametrize(("node", "opset"), [("Resize(x, x)", 10), ("Add(x, x)", 6)])
def test_an_older_meaning_is_refused(tmp_path, node, opset):
    content = parse(f"{HEAD} {{ y = {node} }}", opset).SerializeToString()
    assert f"of opset {opset}" in refusal(tmp_path / "m.onnx", content)


def test_functions_that_double_at_each_level_are_refused_at_once(tmp_path):
    call = "{} f{} (a) => (b) {{ t = local.f{n}(a) b = local.f{n}(t) }}"
    functions = " ".join(call.format(FUNCTION, level, n=level + 1) for level in range(40))
    text = f"{HEAD} {{ y = local.f0(x) }} {functions} {FUNCTION} f40 (a) => (b) {{ b = Neg(a) }}"
    assert "over 1000000 nodes" in refusal(tmp_path / "m.onnx", parse(text).SerializeToString())


@pytest.fixture
def model():
    return parse(f"{HEAD} {{ y = MatMul(x, w) }}", w=normal(3, 400))


def test_a_cut_file(tmp_path, model):
    assert "cut short" in refusal(tmp_path / "m.onnx", model.SerializeToString()[:-900])


@pytest.mark.parametrize("size", [401, -1, 2**40])
def test_a_tensor_whose_data_does_not_fill_it(tmp_path, model, size):
    model.graph.initializer[0].dims[1] = size
    assert "tensor 'w'" in refusal(tmp_path / "m.onnx", model.SerializeToString())


@pytest.fixture
def saved(tmp_path, model):
    (tmp_path / "folder").mkdir()
    onnx.save(model, tmp_path / "folder/m.onnx", save_as_external_data=True, location="w.data")
    return tmp_path / "folder/m.onnx"


def test_external_data(saved):
    x = normal(2, 3)
    np.testing.assert_allclose(Session(saved).run([x])["y"], x @ normal(3, 400), atol=1e-5)
    with pytest.raises(ValueError, match="a path is needed"):
        Session(saved.read_bytes())


@pytest.mark.parametrize("change", ["parent", "absolute", "link", "offset", "length"])
def test_external_data_must_lie_within_the_folder_and_its_file(saved, change):
    outside = saved.parents[1] / "w.data"
    outside.write_bytes(saved.with_name("w.data").read_bytes())
    saved.with_name("link").symlink_to(outside)
    locations = {"parent": "../w.data", "absolute": str(outside), "link": "link"}
    key, value = ("location", locations[change]) if change in locations else (change, str(2**40))
    model = onnx.load(saved, load_external_data=False)
    next(e for e in model.graph.initializer[0].external_data if e.key == key).value = value
    assert "tensor 'w' cannot be read" in refusal(saved, model.SerializeToString())


def test_links_are_followed_into_the_models_own_store_alone(saved, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for name in ("m.onnx", "w.data"):
        blob = saved.with_name(name).rename(saved.with_name(name.encode().hex()))
        (snapshot / name).symlink_to(f"../folder/{blob.name}")
    x = normal(2, 3)
    y = Session(snapshot / "m.onnx").run([x])["y"]
    np.testing.assert_allclose(y, x @ normal(3, 400), atol=1e-5)

    (snapshot / "w.data").unlink()
    (snapshot / "w.data").symlink_to(blob.rename(tmp_path / "elsewhere"))
    assert "tensor 'w' cannot be read" in refusal(snapshot / "m.onnx")
