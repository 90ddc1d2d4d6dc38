"""Claims and programs that C repeats, from the compiled file or from another interpreter."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.compiled_model import CompiledModel

import nnapi_shim
from nnapi_shim.toolkit import samples
from nnapi_shim.toolkit.editing import pack
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from nnapi_shim.toolkit.writer import TensorSpec
from tests.support import subgraphs
from tests.support.caching import open_cached, overwrite, python_calls, stored_bytes
from tests.support.llm import language_model
from tests.support.tflite import (
    COMPOSITE,
    HOSTS,
    GraphWriter,
    at_any_speed,
    constant,
    draw,
    keep_on_host,
    litert,
    one_op,
    tensor,
    weights,
    write_model,
)

WIDTH = 128


def rows(width=WIDTH):
    return tensor((1, width), signature=(-1, width))


def two_partitions(matrix=None):
    graph = GraphWriter([rows()])
    matrix = matrix or weights((WIDTH, WIDTH))
    x = graph.add("FULLY_CONNECTED", [*graph.inputs, matrix, None], rows())
    y = graph.add("FULLY_CONNECTED", [keep_on_host(graph, x, rows()), matrix, None], rows())
    return write_model(graph.returning(y), signatures={"main": 0})


def answer(interpreter, batch=-1):
    rng, details = np.random.default_rng(0), interpreter.get_input_details()
    shapes = [(batch, *each["shape"][1:]) if batch >= 0 else each["shape"] for each in details]
    feed = [draw(rng, s, each["dtype"], 0, 3) for s, each in zip(shapes, details, strict=True)]
    return [(y.shape, y.tobytes()) for y in run(interpreter, feed)]


def fresh_answer(content, batch=-1, **arguments):
    return answer(open_delegated(content, cache_dir="", **arguments)[0], batch)


def delegated_count(interpreter):
    return sum(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())


def tanh_loop():
    def turn(graph, x):
        return graph.add("TANH", [keep_on_host(graph, x, subgraphs.row())], subgraphs.row())

    return write_model(*subgraphs.counted_loop(3, turn))


@pytest.mark.parametrize(
    ("host", "make"),
    [
        *((host, make) for host in HOSTS for make in (two_partitions, tanh_loop)),
        ("litert", lambda: samples.lstm(steps=3, units=8)),
    ],
)
@at_any_speed()
def test_a_warm_start_needs_no_python(tmp_path, host, make):
    content = make()
    cold = open_cached(content, tmp_path, HOSTS[host])
    expected, size = answer(cold), stored_bytes(tmp_path)
    with python_calls() as calls:
        warm = open_cached(content, tmp_path, HOSTS[host])
        assert answer(warm) == expected
    assert (calls, stored_bytes(tmp_path)) == (set(), size)
    assert delegated_count(warm) == delegated_count(cold)


@pytest.mark.parametrize("host", HOSTS)
def test_a_shape_that_the_file_lacks_is_added_without_its_weights(tmp_path, host):
    content = two_partitions()
    answer(open_cached(content, tmp_path, HOSTS[host]))
    expected = {batch: fresh_answer(content, batch) for batch in (50, 0, 7)}
    for needed in ({"__init__", "specialize"}, set()):
        with python_calls() as calls:
            interpreter = open_cached(content, tmp_path, HOSTS[host])
            assert {batch: answer(interpreter, batch) for batch in expected} == expected
        assert calls == needed
    assert stored_bytes(tmp_path) < 2 * len(content)


def test_a_stored_plan_serves_the_other_sizes_within_its_bounds(tmp_path):
    content = two_partitions()
    answer(open_cached(content, tmp_path), 50)
    with python_calls() as calls:
        found = answer(open_cached(content, tmp_path), 51)
    assert (calls, found) == (set(), fresh_answer(content, 51))


def test_a_signature_is_stored_before_it_is_used(tmp_path):
    content = language_model(layers=1)
    open_cached(content, tmp_path)

    def logits(interpreter):
        runner = interpreter.get_signature_runner("decode")
        feed = {k: np.zeros(d["shape"], d["dtype"]) for k, d in runner.get_input_details().items()}
        return {name: y.tobytes() for name, y in runner(**feed).items()}

    expected = logits(open_delegated(content, cache_dir="")[0])
    with python_calls() as calls:
        assert logits(open_cached(content, tmp_path)) == expected
    assert not calls


def test_python_finds_the_body_of_a_composite_after_a_warm_claim(tmp_path):
    body = subgraphs.function([rows(), rows()], lambda g, a, b: [g.add("SUB", [b, a], rows())])
    main = GraphWriter([rows(), rows()])
    options = {
        "name": "test.sub",
        "decomposition_subgraph_index": 1,
        "composite_attributes": [0, 0, 1],
    }
    y = main.add(COMPOSITE, main.inputs, rows(), **options)
    for order in (1, -1):
        body.inputs = body.inputs[::order]
        content = write_model(main.returning(y), body)
        open_cached(content, tmp_path)
        with python_calls() as calls:
            found = answer(open_cached(content, tmp_path), 300)
        assert calls == {"__init__", "specialize"}
        assert found == answer(open_plain(content, Kernels.REFERENCE), 300)


def test_placeholder_sizes_that_cannot_run_need_no_python_until_they_are_run(tmp_path):
    image, deep = (tensor((1, 1, 1, n), signature=(1, -1, -1, n)) for n in (1, 4))
    content = write_model(one_op("SPACE_TO_DEPTH", [image], deep, block_size=2))
    open_cached(content, tmp_path)
    with python_calls() as calls:
        interpreter = open_cached(content, tmp_path)
    assert not calls
    with pytest.raises(RuntimeError, match="yet to be resized"):
        interpreter.invoke()
    assert run(interpreter, [np.ones((1, 2, 2, 1), np.float32)])[0].tolist() == [[[[1] * 4]]]


def test_a_compiled_model_starts_warm(tmp_path):
    content, results = two_partitions(), []
    for _ in range(2):
        with python_calls() as calls:
            environment = nnapi_shim.litert_environment(cache_dir=tmp_path)
            model = CompiledModel.from_buffer(content, environment=environment)
            [x], [y] = model.create_input_buffers(0), model.create_output_buffers(0)
            x.write(np.ones(WIDTH, np.float32))
            model.run_by_index(0, [x], [y])
        results.append((bool(calls), y.read(WIDTH, np.float32).tobytes()))
    expected = run(open_cached(content, ""), [np.ones((1, WIDTH), np.float32)])[0].tobytes()
    assert results == [(True, expected), (False, expected)]


def quantized_add(scale=0.5, zero_point=0, activation="NONE", addend=1):
    x = tensor([4], "int8", scale=scale, zero_point=zero_point)
    y = constant([addend, -20, 3, 4], "int8", scale=0.5)
    total = TensorSpec((4,), "int8", scale=0.25)
    return write_model(one_op("ADD", [x, y], total, fused_activation_function=activation))


def squeeze(axes):
    return write_model(one_op("SQUEEZE", [tensor((1, 2, 1))], TensorSpec(), squeeze_dims=axes))


def wired(op, order):
    graph = GraphWriter([tensor([3]), tensor([3])])
    return write_model(graph.returning(graph.add(op, graph.inputs[::order], TensorSpec((3,)))))


@pytest.mark.parametrize("in_memory", [False, True])
def test_models_that_differ_in_anything_get_their_own_answers(tmp_path, in_memory):
    changes = [{}, {"scale": 2.0}, {"zero_point": 9}, {"activation": "RELU"}, {"addend": 2}]
    contents = [quantized_add(**change) for change in changes]
    contents += [squeeze([0]), squeeze([2]), wired("SUB", 1), wired("SUB", -1), wired("MUL", 1)]
    interpreters = [open_cached(each, "" if in_memory else tmp_path) for each in contents]
    assert all(map(delegated_count, interpreters))
    found = list(map(answer, interpreters))
    assert found == [answer(open_plain(each, Kernels.REFERENCE)) for each in contents]
    assert len(set(map(repr, found))) == len(contents)


def forked(*outputs):
    """The host's node may run between our two, or after them."""
    graph = GraphWriter([rows()])
    negated = graph.add("NEG", graph.inputs, rows())
    results = (
        negated,
        keep_on_host(graph, *graph.inputs, rows()),
        graph.add("ABS", [negated], rows()),
    )
    return write_model(graph.returning(*(results[i] for i in outputs)))


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("in_memory", [False, True])
def test_a_model_with_one_more_output_gets_it(tmp_path, host, in_memory):
    contents = [forked(1, 2), forked(0, 1, 2)]
    interpreters = [open_cached(c, "" if in_memory else tmp_path, HOSTS[host]) for c in contents]
    assert all(map(delegated_count, interpreters))
    assert list(map(answer, interpreters)) == [fresh_answer(each) for each in contents]


@pytest.mark.parametrize("option", ["preserve_all_tensors", "disable_delegate_clustering"])
def test_an_interpreter_that_partitions_otherwise_has_claims_of_its_own(tmp_path, option):
    content, seen = forked(1, 2), []
    builtin = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    for is_set in (False, True, False, True):
        with python_calls() as calls:
            interpreter = litert.Interpreter(
                model_content=content,
                experimental_op_resolver_type=builtin,
                experimental_delegates=[nnapi_shim.load_delegate(cache_dir=tmp_path)],
                **{f"experimental_{option}": is_set},
            )
            interpreter.allocate_tensors()
        seen.append((delegated_count(interpreter), bool(calls)))
        assert answer(interpreter) == fresh_answer(content)
    assert seen == [(1, True), (2, True), (1, False), (2, False)]


def test_a_subgraph_that_the_host_skipped_before_is_claimed(tmp_path):
    """The host offers none whose name says that it is for validation."""
    graphs, signatures = map(subgraphs.unary, ("NEG", "ABS")), {"first": 0, "second": 1}
    model = schema.ModelT.InitFromPackedBuf(write_model(*graphs, signatures=signatures))
    ones, reached = np.ones(subgraphs.ROW, np.float32), []
    for name in ("VALIDATION:second", "second"):
        model.subgraphs[1].name = name
        answer(open_cached(pack(model), tmp_path))
        with python_calls() as calls:
            runner = open_cached(pack(model), tmp_path).get_signature_runner("second")
            assert (runner(input0=-ones)["output0"] == ones).all()
        reached.append("claim" in calls)
    assert reached == [False, True]


def test_other_options_and_settings_miss_but_share_the_weights(tmp_path, monkeypatch):
    content = two_partitions()
    open_cached(content, tmp_path)

    def misses(**arguments):
        with python_calls() as calls:
            open_cached(content, tmp_path, **arguments)
        return "claim" in calls

    assert not misses(model_token="any")
    assert misses(threads=2) and misses(max_number_delegated_partitions=1)
    monkeypatch.setenv("NNAPI_SHIM_LENIENT", "1")
    assert misses() and not misses()
    assert stored_bytes(tmp_path) < 1.5 * len(content)
    with pytest.raises(ValueError, match="allow_fp16"):
        misses(allow_fp16="perhaps")


def test_a_constant_that_the_user_overwrites_does_not_reach_the_file(tmp_path):
    content = two_partitions()
    open_cached(content, tmp_path)
    changed = open_cached(bytes(bytearray(content)), tmp_path)
    [index] = (t["index"] for t in changed.get_tensor_details() if t["shape"].prod() > WIDTH)
    changed.set_tensor(index, np.zeros((WIDTH, WIDTH), np.float32))
    answer(changed, 9)
    assert answer(open_cached(content, tmp_path), 9) == fresh_answer(content, 9)


def look_up():
    inputs = [weights((4096, 16)), tensor([3], "int32")]
    return write_model(one_op("GATHER", inputs, TensorSpec((3, 16))))


def test_a_table_stays_in_the_model(tmp_path):
    expected = answer(open_cached(look_up(), tmp_path))
    with python_calls() as calls:
        assert answer(open_cached(look_up(), tmp_path)) == expected
    assert not calls and stored_bytes(tmp_path) < len(look_up()) / 20


@pytest.mark.parametrize("make", [two_partitions, look_up])
def test_a_second_interpreter_reuses_the_first_and_outlives_it(make):
    content = make()
    first = open_cached(content, "")
    expected = answer(first)
    with python_calls() as calls:
        second = open_cached(make(), "")
    assert calls == {"__init__"}
    del first, content

    assert answer(second) == expected
    assert answer(second, 5) == fresh_answer(make(), 5)
    del second
    gc.collect()
    with python_calls() as calls:
        open_cached(make(), "")
    assert "claim" in calls


def test_racing_writers_store_the_weights_once(tmp_path):
    content = two_partitions()
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: repr(answer(open_cached(content, tmp_path))), range(4))
        assert set(answers) == {repr(fresh_answer(content))}
    assert stored_bytes(tmp_path) < 1.5 * len(content)


def test_the_variable_names_the_folder_unless_the_option_does(tmp_path, monkeypatch):
    monkeypatch.setenv("NNAPI_SHIM_CACHE_DIR", str(tmp_path / "new"))
    open_cached(two_partitions(), "")
    assert not (tmp_path / "new").exists()
    open_cached(two_partitions(), None)
    assert stored_bytes(tmp_path / "new") > WIDTH * WIDTH * 4


def test_a_relative_folder_stays_where_it_was_named(tmp_path, monkeypatch):
    content = two_partitions()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    for batch in (5, 50):  # The second delegate is warm, and starts Python only for the resize.
        monkeypatch.chdir(tmp_path)
        delegate = nnapi_shim.load_delegate(cache_dir="cache")
        environment = nnapi_shim.litert_environment(cache_dir="cache")
        monkeypatch.chdir(elsewhere)
        answer(litert.Interpreter(model_content=content, experimental_delegates=[delegate]), batch)
        CompiledModel.from_buffer(content, environment=environment)
    assert not list(elsewhere.iterdir())
    assert stored_bytes(tmp_path / "cache") > WIDTH * WIDTH * 4


def test_a_variable_that_is_set_after_a_warm_start_does_not_reach_it(tmp_path, monkeypatch):
    content = two_partitions()
    expected = answer(open_cached(content, ""), 5)
    open_cached(content, tmp_path)
    warm = open_cached(content, tmp_path)
    monkeypatch.setenv("NNAPI_SHIM_SCHEDULE", str(tmp_path / "absent.json"))
    assert answer(warm, 5) == expected


@pytest.mark.parametrize("width", [WIDTH, 1024], ids=["copied", "mapped"])
@pytest.mark.parametrize("change", ["cut", "overwritten", "extended"])
def test_a_file_may_change_between_runs(tmp_path, width, change):
    operands = [rows(width), weights((width, width)), None]
    content = write_model(one_op("FULLY_CONNECTED", operands, rows(width)))
    expected = answer(open_cached(content, tmp_path))
    warm = open_cached(content, tmp_path)
    file = max(tmp_path.iterdir(), key=lambda each: each.stat().st_size)
    if change == "extended":
        answer(open_cached(content, tmp_path), 7)
    else:
        overwrite(file, b"" if change == "cut" else b"\x7f" * file.stat().st_size)
    with python_calls() as calls:
        assert answer(warm) == expected
    assert bool(calls) == (width > WIDTH and change != "extended")
    assert answer(warm, 9) == fresh_answer(content, 9)


def test_the_log_has_the_same_report(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("NNAPI_SHIM_LOG", "info")
    logs = []
    for _ in range(2):
        open_cached(two_partitions(), tmp_path)
        logs.append(capfd.readouterr().err)
    assert "2 of 3 nodes delegated" in logs[0]
    assert logs[1] == "nnapi-shim: this model was compiled before\n" + logs[0]
