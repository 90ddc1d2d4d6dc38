import json
from functools import partial

import pytest

from tests.support.commands import run_command


@pytest.fixture
def command(capsys):
    return partial(run_command, capsys)


@pytest.fixture
def report(command):
    """The JSON of a command, which must end with `status`."""

    def run(*words, status=0):
        ending, out, err = command(*words, "--json")
        assert (ending, err) == (status, "")
        document = json.loads(out, parse_constant=pytest.fail)
        assert document["version"] == 1
        return document

    return run


@pytest.fixture
def save(tmp_path):
    """Writes a file in a folder whose name has a space and an accent."""

    def write(name, content):
        path = tmp_path / "mes modèles" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    return write
