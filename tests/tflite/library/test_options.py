"""Each option has its effect, and a bad one an error that names it."""

import numpy as np
import pytest

import nnapi_shim
from nnapi_shim.client import PreferenceCode, PriorityCode
from nnapi_shim.tflite.library.options import parse_options
from nnapi_shim.tflite.mapping import translation
from nnapi_shim.tflite.plugin import partition
from nnapi_shim.toolkit import samples
from nnapi_shim.toolkit.interpreters import open_delegated, run
from tests.support.libraries import wrapped_library
from tests.support.tflite import HOSTS, check_declined, check_model, one_op, result, tensor, weights


def dense():
    return one_op("FULLY_CONNECTED", [tensor((2, 8)), weights((40, 8)), None], result())


@pytest.fixture
def compilations(monkeypatch):
    """The keyword arguments of each compilation made."""
    made, real = [], partition.Compilation
    monkeypatch.setattr(partition, "Compilation", lambda *a, **k: made.append(k) or real(*a, **k))
    return made


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 2}, "unknown option 'threads'; the options are .*num_threads"),
        ({"num_threads": "many"}, "num_threads is 'many'; it must be a whole number"),
        ({"num_threads": -2}, "from -1 to"),
        ({"max_execution_cache_size": "²"}, "a whole number"),
        ({"allow_fp16": "maybe"}, "allow_fp16 is 'maybe'; it must be one of true, "),
        ({"execution_preference": "fast"}, "low_power, fast_single_answer, sustained_speed"),
        ({"accelerator_name": "npu"}, "no device named 'npu'; it has: shim-cpu, .*nnapi-reference"),
        ({"nnapi_library": "/no/such/libnnapi.so"}, "nnapi_library: .*/no/such/libnnapi.so"),
        ({"nnapi_library": nnapi_shim.delegate_path()}, "is not an NNAPI library"),
        ({"é" * 2000: 1}, "unknown option 'ééé"),
    ],
)
def test_a_bad_option_is_named(host, options, message):
    with pytest.raises(ValueError, match=message):
        HOSTS[host].load_delegate(str(nnapi_shim.delegate_path()), options)


@pytest.mark.parametrize(
    ("spellings", "value"), [("True true 1 yes ON", True), ("False false 0 No off", False)]
)
def test_booleans_read_as_python_or_a_shell_spells_them(spellings, value):
    assert all(parse_options({"allow_fp16": s}).allow_fp16 is value for s in spellings.split())


def test_options_reach_the_compilation(compilations):
    options = {"execution_preference": "SUSTAINED_SPEED", "execution_priority": 110}
    check_model(dense(), max_compilation_timeout_duration_ns=30 * 10**9, **options)
    assert compilations[0]["preference"] == PreferenceCode.SUSTAINED_SPEED
    assert compilations[0]["priority"] == PriorityCode.HIGH
    assert compilations[0]["timeout"] == 30


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(("option", "threads"), [(None, 3), (-1, 3), (2, 2)])
def test_threads_are_the_interpreters_unless_given(compilations, host, option, threads):
    open_delegated(samples.lstm(2, 4), 3, HOSTS[host], num_threads=option)
    assert [made["threads"] for made in compilations] == [threads]


@pytest.mark.parametrize("allowed", [False, True])
def test_allow_fp16_relaxes_the_model(monkeypatch, allowed):
    seen, real = [], translation.Translation
    monkeypatch.setattr(partition, "Translation", lambda *a, **k: seen.append(k) or real(*a, **k))
    check_model(dense(), allow_fp16=allowed, tolerance=1e-2 if allowed else 1e-5)
    assert seen[0]["relaxed"] is allowed


def test_a_named_device_is_used():
    [report] = check_model(dense(), accelerator_name="nnapi-reference", on_reference=True)
    assert report.nodes[0].device == "nnapi-reference"


def test_disallow_nnapi_cpu_leaves_what_only_the_reference_runs():
    inputs = [weights((3, 2)), tensor((4, 2), "int32")]
    graph = one_op("LSH_PROJECTION", inputs, result("int32"), type="SPARSE")
    check_declined(graph, "not supported by shim-cpu", disallow_nnapi_cpu=True)


def test_bursts_and_loop_timeouts():
    options = {"use_burst_computation": True, "max_execution_loop_timeout_duration_ns": 10**9}
    check_model(dense(), shapes=[[(5, 8)]], **options)


def test_a_missed_deadline_is_an_error_that_leaves_the_state_alone():
    interpreter, _ = open_delegated(samples.lstm(4, 8), max_execution_timeout_duration_ns=1)
    with pytest.raises(RuntimeError, match=r"Execution_compute returned 1[01]"):
        run(interpreter, [np.ones((1, 4, 80), np.float32)])
    states = [d["index"] for d in interpreter.get_tensor_details() if tuple(d["shape"]) == (1, 8)]
    assert not any(interpreter.get_tensor(index).any() for index in states)


def test_a_cache_is_filled_and_then_read(tmp_path):
    folder = tmp_path / "not yet" / "créé"
    check_model(dense(), cache_dir=folder, model_token="dense")
    entries = {path: path.stat().st_size for path in folder.iterdir()}
    assert entries
    check_model(dense(), cache_dir=folder, model_token="dense")
    assert {path: path.stat().st_size for path in folder.iterdir()} == entries


def test_another_model_under_the_same_token_gets_its_own_answers(tmp_path):
    for seed in range(2):
        inputs = [tensor((2, 8)), weights((40, 8), seed=seed), None]
        check_model(
            one_op("FULLY_CONNECTED", inputs, result()), cache_dir=tmp_path, model_token="a"
        )


def test_a_library_that_cannot_list_its_devices_is_a_bad_option(tmp_path):
    library = wrapped_library(tmp_path, _getDeviceCount="return 5;")
    with pytest.raises(ValueError, match=r"option nnapi_library: .*getDeviceCount"):
        nnapi_shim.load_delegate(nnapi_library=library)
