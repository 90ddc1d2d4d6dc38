"""The command as a process of its own, which a model can crash."""

import os
import signal
import subprocess
import sys

from tests.support.commands import assert_refused
from tests.support.libraries import wrapped_library
from tests.support.packages import elementwise


def command(*words, stdout=subprocess.PIPE):
    program = [sys.executable, "-c", "from nnapi_shim.cli import main; main()"]
    ended = subprocess.run([*program, *words], stdout=stdout, stderr=subprocess.PIPE, text=True)
    return ended.returncode, ended.stdout, ended.stderr


def test_a_crash_is_one_line_that_names_the_model(save, tmp_path):
    model = save("m.tflite", elementwise("ABS"))
    library = wrapped_library(tmp_path, Compilation_finish="abort();")
    assert_refused(command("run", model, "--library", library), model)


def test_a_reader_that_leaves_early_is_no_mismatch(save):
    reader, writer = os.pipe()
    os.close(reader)
    status, _, err = command("compare", save("m.tflite", elementwise("ABS")), stdout=writer)
    os.close(writer)
    assert (status, err) == (128 + signal.SIGPIPE, "")


def test_tflite_does_not_announce_xnnpack(save):
    status, out, err = command("compare", save("m.tflite", elementwise("ABS")))
    assert (status, "They agree." in out, err) == (0, True, "")
