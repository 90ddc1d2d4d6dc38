"""The library in C programs that know nothing of Python."""

import os
import site
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from tests.support.hosts import EXAMPLE, EXAMPLE_OUTPUT, build, build_host, output_of, run


def test_the_example_runs_with_an_empty_environment(tmp_path):
    assert output_of(build(EXAMPLE, tmp_path)) == EXAMPLE_OUTPUT


def test_the_example_ignores_variables_meant_for_another_python(tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit(3)")
    foreign = {"PYTHONHOME": "/nowhere", "PYTHONPATH": str(tmp_path), "PYTHONVERBOSE": "1"}
    assert output_of(build(EXAMPLE, tmp_path), **foreign) == EXAMPLE_OUTPUT


def test_four_threads_start_at_once_and_share_a_compilation(tmp_path):
    assert output_of(build_host("threads", tmp_path), NNAPI_SHIM_THREADS="3") == 4 * EXAMPLE_OUTPUT


def test_children_forked_while_a_thread_compiles_can_run(tmp_path):
    result = run(build_host("fork", tmp_path), NNAPI_SHIM_THREADS="3")
    assert (result.returncode, result.stdout) == (0, 20 * EXAMPLE_OUTPUT)
    assert result.stderr == (
        "nnapi-shim: ANeuralNetworksEvent_wait: "
        "the execution was started before this process was forked\n"
    )


@pytest.mark.parametrize("environment", [{}, {"LC_ALL": "C.UTF-8", "OMP_NUM_THREADS": "4"}])
def test_the_host_is_left_as_it_was(tmp_path, environment):
    assert output_of(build_host("undisturbed", tmp_path), **environment) == EXAMPLE_OUTPUT


def test_a_plugin_that_uses_the_library_is_opened_privately_and_closed(tmp_path):
    host = build_host("unloading", tmp_path, "-Wl,--as-needed")
    plugin = build_host("plugin", tmp_path, "-shared", "-fPIC")
    assert output_of(host, plugin, NNAPI_SHIM_THREADS="2") == 3 * EXAMPLE_OUTPUT


def test_the_host_exits_while_other_threads_start_compile_and_compute(tmp_path):
    host = build_host("early_exit", tmp_path)
    for milliseconds in (1, 30, 100, 200, 1000):
        result = run(host, str(milliseconds), NNAPI_SHIM_THREADS="2")
        assert (result.returncode, result.stdout, result.stderr) == (7, "", "")


def test_a_warm_run_needs_neither_python_nor_memory(tmp_path):
    assert output_of(build_host("warm", tmp_path)) == "0 allocations, 10 10\n"


def test_nothing_grows_over_many_lives_of_every_object(tmp_path):
    before, after = np.loadtxt(output_of(build_host("cycles", tmp_path)).splitlines())
    python_blocks, heap_bytes, descriptors, mappings = after - before
    # Less than the smallest possible leak in each of the 200 cycles.
    assert python_blocks < 200
    assert heap_bytes < 200 * 32
    assert descriptors == 0
    assert mappings < 10


def test_plans_outlive_a_hosts_own_python_and_other_calls_are_refused(tmp_path):
    folder, version = sysconfig.get_config_vars("LIBDIR", "LDVERSION")
    libpython = Path(folder, f"libpython{version}.so.1.0")
    packages = os.pathsep.join([str(Path(np.__file__).parents[1]), *site.getsitepackages()])
    host = build_host("own_python", tmp_path)
    result = run(host, libpython, PYTHONHOME=sys.base_prefix, PYTHONPATH=packages)
    refusal = "nnapi-shim: ANeuralNetworksModel_create: the host's Python has shut down\n"
    assert (result.returncode, result.stderr) == (0, 2 * refusal)
