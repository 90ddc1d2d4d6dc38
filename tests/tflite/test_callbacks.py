"""The delegate as a shared library in somebody else's process."""

import gc
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnapi_shim
from nnapi_shim.tflite import callbacks
from nnapi_shim.tflite.model.codes import BUILTIN_NAMES
from nnapi_shim.toolkit import samples
from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support.hosts import BLAS_SETTINGS
from tests.support.tflite import HOSTS, GraphWriter, keep_on_host, tensor

X = np.linspace(-1, 1, 240, dtype=np.float32).reshape(1, 3, 80)


@pytest.fixture(scope="module")
def lstm():
    return samples.lstm(steps=3, units=8)


def test_it_exports_only_the_entry_points():
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", nnapi_shim.delegate_path()]
    symbols = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert symbols == ["tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate"]


def test_builtin_names_are_the_schemas():
    assert all(getattr(schema.BuiltinOperator, name) == n for n, name in BUILTIN_NAMES.items())


@pytest.mark.parametrize("host", HOSTS)
def test_invoke_enters_no_python(host, lstm):
    interpreter, [report] = open_delegated(lstm, host=HOSTS[host])
    assert not report.declined
    interpreter.set_tensor(0, X)
    files = []
    sys.setprofile(lambda frame, event, _: files.append(frame.f_code.co_filename))
    try:
        interpreter.invoke()
    finally:
        sys.setprofile(None)
    package = str(nnapi_shim.include_dir().parent)
    assert files
    assert not [file for file in files if file.startswith(package)]


@pytest.mark.parametrize("host", HOSTS)
def test_one_delegate_serves_many_interpreters_and_threads(host, lstm):
    delegate = nnapi_shim.load_delegate()

    def answer(_):
        interpreter = HOSTS[host].Interpreter(model_content=lstm, experimental_delegates=[delegate])
        interpreter.allocate_tensors()
        assert interpreter._get_ops_details()[3]["op_name"] == "DELEGATE"
        return [run(interpreter, [X])[0] for _ in range(20)][-1].tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(answer, range(8)))) == 1


@pytest.mark.parametrize("host", HOSTS)
def test_everything_is_released_with_the_interpreter(host, lstm):
    gc.collect()
    before = set(callbacks._held)
    interpreter, _ = open_delegated(lstm, host=HOSTS[host])
    assert len(callbacks._held - before) == 3  # The delegate, its partition and its program.
    del interpreter
    assert callbacks._held <= before


def test_an_interrupt_while_compiling_reaches_the_user(monkeypatch, request, lstm):
    def interrupted(*_):
        raise KeyboardInterrupt

    inherited = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # A background job has none.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    monkeypatch.setattr(callbacks, "Claim", interrupted)
    with pytest.raises(KeyboardInterrupt):
        open_delegated(lstm)


def test_a_fault_of_ours_leaves_the_whole_model_to_the_host(monkeypatch, lstm, capfd):
    monkeypatch.setattr(callbacks, "Claim", lambda *_: 1 / 0)
    interpreter, reports = open_delegated(lstm)
    assert not reports
    assert run(interpreter, [X])[0].shape == (1, 3, 32)
    assert "ZeroDivisionError" in capfd.readouterr().err


SCRIPT = """
import sys
from {host}.interpreter import Interpreter, OpResolverType, load_delegate
interpreter = Interpreter(
    sys.argv[2],
    experimental_delegates=[load_delegate(sys.argv[1])],
    experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
)
interpreter.allocate_tensors()
interpreter.invoke()
print(*(name for name in sys.modules if name.endswith(("rich", "typer", "schema_py_generated"))))
"""


@pytest.mark.parametrize(("host", "log"), list(zip(HOSTS, ["info", ""], strict=False)))
def test_a_fresh_process_says_only_what_it_is_asked_to(host, log, tmp_path):
    graph = GraphWriter()
    x = graph.add("TANH", [graph.input(tensor([2] * 5))], TensorSpec((2,) * 5))
    model = tmp_path / "model.tflite"
    model.write_bytes(write_model(graph.returning(keep_on_host(graph, x, TensorSpec(x.shape)))))
    link = tmp_path / "libdelegate.so"
    link.symlink_to(nnapi_shim.delegate_path())

    script = SCRIPT.format(host=HOSTS[host].__package__)
    done = subprocess.run(
        [sys.executable, "-c", script, link, model],
        env=os.environ | {"NNAPI_SHIM_LOG": log},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split() == []
    report = [
        "nnapi-shim: 1 of 2 nodes delegated",
        "nnapi-shim:   partition 0: 1 node on shim-cpu",
        "nnapi-shim:   node 1 (ADD) stays with the host: it has a fused TANH, which most of the "
        "host's kernels ignore",
    ]
    assert done.stderr.splitlines() == (report if log else [])


C_HOST = """
#include <dlfcn.h>
#include <stdio.h>
static void report(const char* text) { puts(text); }
int main(int count, char** arguments) {
  void* library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
  void* (*create)(char**, char**, size_t, void (*)(const char*)) =
      dlsym(library, "tflite_plugin_create_delegate");
  void (*destroy)(void*) = dlsym(library, "tflite_plugin_destroy_delegate");
  void* good = create(NULL, NULL, 0, NULL);
  void* bad = create(arguments + 2, arguments + 3, 1, report);
  destroy(good);
  destroy(bad);
  return count != 4 || good == NULL || bad != NULL || dlclose(library);
}
"""


def test_a_host_without_python_can_create_it(tmp_path):
    program = tmp_path / "host"
    subprocess.run(["cc", "-xc", "-", "-o", program, "-ldl"], input=C_HOST, text=True, check=True)
    command = [program, nnapi_shim.delegate_path(), "allow_fp16", "perhaps"]
    done = subprocess.run(command, env=BLAS_SETTINGS, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("option allow_fp16 is 'perhaps'")
