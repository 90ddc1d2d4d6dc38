import os
import signal
import subprocess
import sys

import pytest

import nnapi_shim
from tests.support.commands import assert_refused, run_command
from tests.support.hosts import EXAMPLE, EXAMPLE_OUTPUT

EXEC = [sys.executable, "-c", "from nnapi_shim.cli import main; main()", "exec"]
LIBRARY_FOLDER = nnapi_shim.library_path().parent


def execute(*command, **environment):
    environment = {**os.environ, **environment}
    return subprocess.run(
        [*EXEC, *command], env=environment, input="typed", capture_output=True, text=True
    )


def test_a_program_finds_the_library_by_its_name(tmp_path):
    program = tmp_path / "my program"
    linking = ["-L", LIBRARY_FOLDER, "-lneuralnetworks"]
    subprocess.run(
        ["cc", "-I", nnapi_shim.include_dir(), EXAMPLE, "-o", program, *linking], check=True
    )
    assert execute("--", program).stdout == EXAMPLE_OUTPUT


@pytest.mark.parametrize(("before", "rest"), [("", ""), ("/a b:/c", ":/a b:/c")])
def test_the_program_has_its_arguments_streams_and_status(before, rest):
    script = 'printf "%s|" "$LD_LIBRARY_PATH" "$@"; cat >&2; exit 7'
    result = execute("sh", "-c", script, "sh", "--help", "a b", "--", "", LD_LIBRARY_PATH=before)
    assert result.stdout == f"{LIBRARY_FOLDER}{rest}|--help|a b|--||"
    assert (result.returncode, result.stderr) == (7, "typed")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPIPE])
def test_a_signal_reaches_the_program_and_is_reported_as_its_end(number):
    command = [*EXEC, "--", "sh", "-c", "echo started; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(number)
    assert process.returncode == -number


def test_what_cannot_be_run_is_refused(capfd, tmp_path):
    (tmp_path / "notes").touch()
    for program in ("no-such-program", tmp_path / "notes", tmp_path):
        assert_refused(run_command(capfd, "exec", "--", program), program)
    assert_refused(run_command(capfd, "exec", "--", ""), "empty")
    assert_refused(run_command(capfd, "exec", "--"), "PROGRAM")
    assert signal.getsignal(signal.SIGPIPE) == signal.SIG_IGN


def test_a_folder_that_the_search_path_cannot_hold_is_refused(capfd, monkeypatch, tmp_path):
    monkeypatch.setattr(nnapi_shim, "_PACKAGE", tmp_path / "a:b")
    assert_refused(run_command(capfd, "exec", "--", "no-such-program"), "a:b")
