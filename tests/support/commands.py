"""Runs `nnapi-shim` in this process."""

import pytest

from nnapi_shim.cli import main


def run_command(capture, *arguments):
    """The exit status, stdout and stderr. `capture` is pytest's capfd or capsys."""
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, arguments)))
    return ending.value.code, *capture.readouterr()


def assert_refused(result, named):
    status, out, err = result
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert str(named) in err
