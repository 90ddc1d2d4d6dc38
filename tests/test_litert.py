"""CompiledModel under `litert_environment`."""

import ctypes
import gc
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, Options

import nnapi_shim
from nnapi_shim import _litert
from nnapi_shim._ffi import ffi
from nnapi_shim.tflite import callbacks
from nnapi_shim.tflite.report import collect_reports, watch_claims
from nnapi_shim.toolkit.writer import TensorSpec, constant
from tests.support import hosts
from tests.support.llm import VOCABULARY, WIDTH, language_model
from tests.support.shared import ROOT
from tests.support.tflite import COMPOSITE, GraphWriter, write_model


def negation():
    graph = GraphWriter()
    x = graph.input(TensorSpec((1, 3), signature=(-1, 3)))
    y = graph.add("NEG", [x], TensorSpec((1, 3), signature=(-1, 3)))
    return write_model(graph.returning(y), signatures={"main": 0})


def compile_whole(content, environment):
    with collect_reports() as reports:
        model = CompiledModel.from_buffer(content, environment=environment)
    assert reports and all(len(r.partitions) == 1 and not r.declined for r in reports)
    return model, {node.device for report in reports for node in report.nodes}


def negated(model, values):
    [x], [y] = model.create_input_buffers(0), model.create_output_buffers(0)
    x.write(np.float32(values))
    model.run_by_index(0, [x], [y])
    return y.read(len(values), np.float32).tolist()


def test_a_model_runs_on_us_and_can_be_resized():
    content = negation()
    model, devices = compile_whole(content, nnapi_shim.litert_environment())
    assert devices == {"shim-cpu"}
    assert negated(model, [1, 2, 3]) == [-1, -2, -3]
    model.resize_input_tensor(0, [2, 3])
    assert negated(model, [1, 2, 3, 4, 5, 6]) == [-1, -2, -3, -4, -5, -6]


def test_an_output_that_the_host_would_know_ahead_is_written():
    graph = GraphWriter()
    shape = graph.add("SHAPE", [graph.input(TensorSpec((2, 5)))], TensorSpec((2,), "int32"))
    content = write_model(graph.returning(shape), signatures={"main": 0})
    model, _ = compile_whole(content, nnapi_shim.litert_environment())
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    for _ in range(2):
        model.run_by_index(0, inputs, outputs)
        assert outputs[0].read(2, np.int32).tolist() == [2, 5]


def test_each_environment_keeps_its_options():
    names = ["nnapi-reference", "shim-cpu", None]
    environments = [nnapi_shim.litert_environment(accelerator_name=name) for name in names]
    devices = [compile_whole(negation(), each)[1] for each in environments]
    assert devices == [{"nnapi-reference"}, {"shim-cpu"}, {"shim-cpu"}]


@pytest.mark.parametrize(("ours", "hosts", "used"), [(None, 1, 1), (None, 3, 3), (2, 3, 2)])
def test_threads_are_the_hosts_unless_given(ours, hosts, used):
    claims, content = [], negation()
    environment = nnapi_shim.litert_environment(num_threads=ours)
    options = Options(cpu_options=CpuOptions(num_threads=hosts))
    with watch_claims(lambda claim: claims.append(claim.partitions[0].setup.threads)):
        CompiledModel.from_buffer(content, environment=environment, options=options)
    assert claims == [used]


def test_a_closed_model_leaves_nothing_behind():
    gc.collect()
    held, content = set(callbacks._held), negation()
    model, _ = compile_whole(content, nnapi_shim.litert_environment())
    assert callbacks._held - held
    model.close()
    assert not callbacks._held - held


@pytest.mark.parametrize("options", [{"colour": 1}, {"num_threads": "x"}, {"model_token": "a\nb"}])
def test_a_bad_option_is_refused_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        nnapi_shim.litert_environment(**options)


def test_a_plugin_that_the_host_does_not_load_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(_litert, "_PLUGIN", tmp_path / "another name.so")
    with pytest.raises(RuntimeError, match="cannot be loaded"):
        nnapi_shim.litert_environment()
    shutil.copy(
        nnapi_shim.library_path().parent / "litert/libLiteRtGpuAccelerator.so", _litert._PLUGIN
    )
    with pytest.raises(RuntimeError, match="did not load"):
        nnapi_shim.litert_environment()


@pytest.mark.parametrize("header", [(400, 1, 0), (424, 2, 3), (16, 1, 3)])
def test_an_unknown_interface_is_refused_by_its_version(header, capfd):
    plugin, pointer = ctypes.CDLL(str(_litert._PLUGIN)), ctypes.c_void_p
    table = (pointer * 6).in_dll(plugin, "LiteRtAcceleratorImpl")
    create = ctypes.CFUNCTYPE(ctypes.c_int, *[pointer] * 5)(table[5])
    arguments = (ctypes.c_uint16 * 4)(*header), None, None, None, (pointer * 1)()
    version = "has version {1}.{2}".format(*header)
    assert create(*arguments) != 0
    assert version in capfd.readouterr().err

    answer = ffi.new("delegate_failure*")
    plugin.nnapi_shim_probe(pointer(int(ffi.cast("uintptr_t", answer))))
    create(*arguments)
    plugin.nnapi_shim_probe(None)
    assert version in ffi.string(answer.text).decode()


def decode(model, in_place):
    """The logits of each of some tokens, and then the caches."""
    ends = model.get_signature_list()["decode"]
    inputs = {name: model.create_input_buffer_by_name("decode", name) for name in ends["inputs"]}
    outputs = {name: model.create_output_buffer_by_name("decode", name) for name in ends["outputs"]}
    caches, results = sorted(inputs.keys() & outputs.keys()), []
    for name in caches:
        inputs[name].write(np.zeros(32 * WIDTH, np.float32))
        outputs[name] = inputs[name] if in_place else outputs[name]
    for position, token in enumerate([3, 41, 7, 7, 20]):
        inputs["tokens"].write(np.int32([token]))
        inputs["input_pos"].write(np.int32([position]))
        model.run_by_name("decode", inputs, outputs)
        results.append(outputs["logits"].read(VOCABULARY, np.float32))
        for name in caches:
            inputs[name], outputs[name] = outputs[name], inputs[name]
    return np.concatenate(results + [inputs[name].read(32 * WIDTH, np.float32) for name in caches])


@pytest.mark.parametrize("in_place", [True, False])
def test_decoding_agrees_with_litert(in_place):
    content = language_model()
    model, _ = compile_whole(content, nnapi_shim.litert_environment())
    expected = decode(CompiledModel.from_buffer(content), in_place=False)
    np.testing.assert_allclose(decode(model, in_place), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kept", "left"), [(None, 0), ("reader", 4), ("before the reader", 4), ("before both", 1)]
)
def test_an_old_cache_is_read_before_it_is_updated_in_place(kept, left):
    graph = GraphWriter()
    cache, new = graph.input(TensorSpec((4,))), graph.input(TensorSpec((1,)))

    def add(a, b, name):
        """A fused TANH keeps it with the host."""
        activation = "TANH" if name == kept else "NONE"
        return graph.add("ADD", [a, b], TensorSpec(a.shape), fused_activation_function=activation)

    entry = add(new, new, "before both")
    seen = add(cache, add(entry, entry, "before the reader"), "reader")
    updated = graph.add("DYNAMIC_UPDATE_SLICE", [cache, entry, constant([1])], TensorSpec((4,)))
    content = write_model(graph.returning(seen, updated), signatures={"main": 0})
    environment = nnapi_shim.litert_environment()
    with collect_reports() as reports:
        model = CompiledModel.from_buffer(content, environment=environment)
    assert len(reports[0].declined) == left

    def answers(model):
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        inputs[0].write(np.zeros(4, np.float32))
        inputs[1].write(np.ones(1, np.float32))
        model.run_by_index(0, inputs, [outputs[0], inputs[0]])
        return np.array([each.read(4, np.float32) for each in (outputs[0], inputs[0])])

    seen, updated = answers(model)
    assert updated.tolist() == [0, 2, 0, 0]
    if kept == "before the reader":  # XNNPACK's own partitions put the update first.
        np.testing.assert_allclose(seen, answers(CompiledModel.from_buffer(content))[0], atol=1e-5)
    else:
        assert np.ptp(seen) == 0


@pytest.mark.parametrize("way", ["in a composite", "reshaped", "again"])
def test_an_old_cache_is_read_before_an_indirect_update(way):
    def update(graph, cache, entry):
        operands = [cache, entry, constant([1] * len(cache.shape))]
        return graph.add("DYNAMIC_UPDATE_SLICE", operands, TensorSpec(cache.shape))

    def reshape(x, *shape):
        return graph.add("RESHAPE", [x, constant(shape)], TensorSpec(shape))

    graph, body = (GraphWriter([TensorSpec((4,)), TensorSpec((1,))]) for _ in range(2))
    cache, entry = graph.inputs
    first = update(graph, cache, entry) if way == "again" else cache
    # A fused TANH keeps the reader with the host, which runs it after our partition.
    twice = graph.add("ADD", [entry, entry], TensorSpec((1,)))
    seen = graph.add("ADD", [cache, twice], TensorSpec((4,)), fused_activation_function="TANH")
    if way == "in a composite":
        options = {"name": "mine", "decomposition_subgraph_index": 1, "composite_attributes": []}
        updated = graph.add(COMPOSITE, graph.inputs, TensorSpec((4,)), **options)
    elif way == "reshaped":
        updated = reshape(update(graph, reshape(cache, 2, 2), reshape(entry, 1, 1)), 4)
    else:
        updated = update(graph, first, twice)
    graphs = graph.returning(seen, updated), body.returning(update(body, *body.inputs))
    content = write_model(*graphs, signatures={"main": 0})
    model = CompiledModel.from_buffer(content, environment=nnapi_shim.litert_environment())
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(np.zeros(4, np.float32))
    inputs[1].write(np.float32([0.25]))
    model.run_by_index(0, inputs, [outputs[0], inputs[0]])
    assert np.count_nonzero(inputs[0].read(4, np.float32)) == 1
    assert np.ptp(outputs[0].read(4, np.float32)) == 0


SIXTY_CACHES = """
import ctypes, sys
import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
import nnapi_shim
from nnapi_shim.tflite.report import collect_reports
from tests.support.llm import WIDTH, language_model

LENGTH = 4096
counters = [ctypes.c_long.in_dll(ctypes.CDLL(None), n) for n in ("allocations", "allocated_bytes")]
content = language_model(layers=30, length=LENGTH, has_mask_input=True)

def costs(environment):
    model = CompiledModel.from_buffer(content, environment=environment)
    inputs, outputs = model.create_input_buffers(1), model.create_output_buffers(1)
    ends = model.get_signature_by_index(1)
    named = dict(zip(ends["inputs"], inputs))
    outputs = [named.get(name, buffer) for name, buffer in zip(ends["outputs"], outputs)]
    for name, detail in model.get_input_tensor_details("decode").items():
        named[name].write(np.zeros(detail["shape"], detail["dtype"]))
    before = counters[1].value
    model.run_by_index(1, inputs, outputs)
    caches_allocated = (counters[1].value - before) // (4 * LENGTH * WIDTH)
    files, before = set(), counters[0].value
    for position in range(1, 9):
        named["input_pos"].write(np.int32([position]))
        model.run_by_index(1, inputs, outputs)
    allocations = counters[0].value - before
    sys.setprofile(lambda frame, *_: files.add(frame.f_globals["__name__"]))
    model.run_by_index(1, inputs, outputs)
    sys.setprofile(None)
    files.discard("nnapi_shim._litert_locks")  # The lock around the host's call.
    return caches_allocated, allocations, sum(name.startswith("nnapi_shim") for name in files)

with collect_reports() as reports:
    print(*costs(nnapi_shim.litert_environment()))
print(costs(None)[1], sum(len(report.declined) for report in reports), len(reports))
"""


def test_sixty_caches_in_place_cost_no_copy_no_allocation_and_no_python(tmp_path):
    source, counter = ROOT / "tests/tflite/counting_allocator.c", tmp_path / "counter.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", counter], check=True)
    code = f"import sys; sys.path.append({str(ROOT)!a})\n{SIXTY_CACHES}"
    result = hosts.run(sys.executable, "-c", code, LD_PRELOAD=str(counter))
    assert result.returncode == 0, result.stderr
    caches, allocations, modules, by_the_host, left, subgraphs = map(int, result.stdout.split())
    assert (left, subgraphs, modules) == (0, 2, 0)
    assert caches <= 3  # The workspace. A copy of each cache would need somewhere to go.
    assert allocations <= by_the_host


def test_threads_share_a_model_that_compiles_within_their_runs():
    content, calls = negation(), []
    stock = CompiledModel.from_buffer(content)
    for rows in (3, 9, 33, 129):
        stock.resize_input_tensor(0, [rows, 3])
        [x], [y] = stock.create_input_buffers(0), stock.create_output_buffers(0)
        x.write(np.full(rows * 3, rows, np.float32))
        calls.append((x, y, rows))
    model, _ = compile_whole(content, nnapi_shim.litert_environment())

    def is_right(x, y, rows):
        model.run_by_index(0, [x], [y])  # It resizes to fit.
        return (y.read(rows * 3, np.float32) == -rows).all()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(calls)) as pool:
            assert all(pool.map(is_right, *zip(*calls, strict=True)))
    finally:
        sys.setswitchinterval(interval)


def test_models_are_created_by_several_threads_and_forks_at_once(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(negation())
    script = """if True:
        import faulthandler, os, signal, sys
        from concurrent.futures import ThreadPoolExecutor
        from ai_edge_litert.compiled_model import CompiledModel
        import nnapi_shim

        faulthandler.dump_traceback_later(60, exit=True)
        sys.setswitchinterval(1e-5)

        def create(is_ours, count=8):
            for _ in range(count):
                environment = nnapi_shim.litert_environment() if is_ours else None
                CompiledModel.from_file(sys.argv[1], environment=environment).close()

        create(True, 1)
        with ThreadPoolExecutor(3) as pool:
            results = pool.map(create, [True, True, False])
            for _ in range(4):
                if (child := os.fork()) == 0:
                    signal.alarm(30)
                    create(True, 1)
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
            list(results)
    """
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


def test_a_run_keeps_the_gil_which_is_the_hosts_only_lock():
    graph, size = GraphWriter(), 1 << 20
    y = graph.add("NEG", [graph.input(TensorSpec((size,)))], TensorSpec((size,)))
    content = write_model(graph.returning(y), signatures={"main": 0})
    ours, _ = compile_whole(content, nnapi_shim.litert_environment())

    def lets_others_run(model):
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        model.run_by_index(0, inputs, outputs)
        go = threading.Event()
        other = threading.Thread(target=go.wait)
        other.start()
        go.set()
        for _ in range(100):
            model.run_by_index(0, inputs, outputs)
        return not other.is_alive()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        assert lets_others_run(ours) <= lets_others_run(CompiledModel.from_buffer(content))
    finally:
        sys.setswitchinterval(interval)
