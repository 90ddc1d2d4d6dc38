"""The command as a process of its own, which a model can crash."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, write_model
from tests.support.commands import assert_refused
from tests.support.libraries import wrapped_library
from tests.support.packages import elementwise


def command(*words, stdout=subprocess.PIPE, **options):
    program = [sys.executable, "-c", "from nnapi_shim.cli import main; main()"]
    ended = subprocess.run(
        [*program, *words], stdout=stdout, stderr=subprocess.PIPE, text=True, **options
    )
    return ended.returncode, ended.stdout, ended.stderr


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 36, 1 << 36))


def test_a_crash_is_one_line_that_names_the_model(save, tmp_path):
    model = save("m.tflite", elementwise("ABS"))
    library = wrapped_library(tmp_path, Compilation_finish="abort();")
    assert_refused(command("run", model, "--library", library), model)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("inspect big", "big"),
        ("compare m.tflite --input=big", "big"),
        ("run m.tflite --labels big", "big"),
        ("conformance --cases big.json.xz", "big.json.xz"),
    ],
)
def test_a_file_too_large_for_memory(save, words, named):
    folder = save("m.tflite", content := elementwise("ABS")).parent
    for name in ("big", "big.json.xz"):
        os.truncate(save(name, content), 1 << 37)  # Sparse.
    result = command(*words.split(), cwd=folder, preexec_fn=limit_memory)
    assert_refused(result, f"{named} needs more memory")


def test_tensors_too_large_for_memory(save):
    graph = GraphWriter()
    graph.returning(*(graph.input(TensorSpec((1 << 30,))) for _ in range(20)))
    result = command("compare", save("m.tflite", write_model(graph)), preexec_fn=limit_memory)
    assert_refused(result, "memory")


def test_a_reader_that_leaves_early_is_no_mismatch(save):
    reader, writer = os.pipe()
    os.close(reader)
    status, _, err = command("compare", save("m.tflite", elementwise("ABS")), stdout=writer)
    os.close(writer)
    assert (status, err) == (128 + signal.SIGPIPE, "")


def test_tflite_does_not_announce_xnnpack(save):
    status, out, err = command("compare", save("m.tflite", elementwise("ABS")))
    assert (status, "They agree." in out, err) == (0, True, "")
