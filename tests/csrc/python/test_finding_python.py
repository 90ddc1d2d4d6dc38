"""How the library finds its interpreter in each kind of installation, and what it says if not."""

import os
import shutil
import sys
import venv
from pathlib import Path

import pytest

import nnapi_shim
from tests.support.hosts import EXAMPLE, EXAMPLE_OUTPUT, build, output_of, run
from tests.support.installations import PYTHON, SITE, install, install_dependencies

BASE_PYTHON = Path(sys.base_prefix, "bin", PYTHON)


def write_command(prefix, text):
    (prefix / "bin").mkdir(exist_ok=True)
    (prefix / "bin" / "nnapi-shim").write_text(f"{text}\nfrom nnapi_shim.cli import main\n")


def refusal(program, **environment):
    result = run(program, **environment)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("nnapi-shim: ANeuralNetworksModel_create: ")
    return line


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return build(EXAMPLE, tmp_path_factory.mktemp("example"))


@pytest.mark.parametrize("symlinks", [True, False])
def test_a_virtual_environment_through_a_link_to_the_library(tmp_path, symlinks):
    prefix = tmp_path / "entorno pequeño"
    venv.create(prefix, symlinks=symlinks)
    (tmp_path / "libneuralnetworks.so").symlink_to(install(prefix / SITE) / "libneuralnetworks.so")
    assert output_of(build(EXAMPLE, tmp_path, tmp_path)) == EXAMPLE_OUTPUT


def test_a_user_installation_follows_its_command(tmp_path):
    library = install(tmp_path / SITE)
    write_command(tmp_path, f"#!{BASE_PYTHON}")
    (tmp_path / "bin" / PYTHON).symlink_to("/bin/sh")
    assert output_of(build(EXAMPLE, tmp_path, library)) == EXAMPLE_OUTPUT


def test_a_command_whose_interpreter_has_a_space_in_its_path(tmp_path):
    interpreter = tmp_path / "my python"
    interpreter.symlink_to(BASE_PYTHON)
    library = install(tmp_path / SITE)
    write_command(tmp_path, f"#!/bin/sh\n'''exec' \"{interpreter}\" \"$0\" \"$@\"\n' '''")
    assert output_of(build(EXAMPLE, tmp_path, library)) == EXAMPLE_OUTPUT


def test_a_command_that_another_version_of_python_installed_last(tmp_path):
    system, user = tmp_path / "system", tmp_path / "user"
    system.mkdir()
    (system / "python3.6").touch(0o755)
    library = install(user / SITE)
    write_command(user, f"#!{system}/python3.6")
    program = build(EXAMPLE, tmp_path, library)
    assert "set NNAPI_SHIM_PYTHON" in refusal(program)
    (system / PYTHON).symlink_to(BASE_PYTHON)
    assert output_of(program) == EXAMPLE_OUTPUT


@pytest.mark.parametrize(
    ("site", "prefix"),
    [
        (f"local/lib/{PYTHON}/dist-packages", "local"),  # pip on Debian
        ("lib/python3/dist-packages", "."),  # A package of Debian's
        ("app/site-packages", "app/site-packages"),  # pip --target
    ],
)
def test_other_layouts_follow_their_command(tmp_path, site, prefix):
    library = install(tmp_path / site)
    write_command(tmp_path / prefix, f"#!{BASE_PYTHON}")
    assert output_of(build(EXAMPLE, tmp_path, library)) == EXAMPLE_OUTPUT


def test_a_conda_prefix_whose_command_goes_through_env(tmp_path):
    library = install(tmp_path / SITE)
    write_command(tmp_path, f"#!/usr/bin/env {PYTHON}")
    (tmp_path / "bin" / PYTHON).touch(0o755)
    assert f"{tmp_path}/bin/{PYTHON} comes without" in refusal(build(EXAMPLE, tmp_path, library))


def test_the_users_own_packages_count_as_they_do_in_python(tmp_path):
    prefix, home = tmp_path / "prefix", tmp_path / "home"
    venv.create(prefix, symlinks=True, system_site_packages=True)
    program = build(EXAMPLE, tmp_path, install(prefix / SITE, dependencies=False))
    install_dependencies(home / ".local" / SITE)
    (home / ".local" / SITE / "usercustomize.py").write_text("print('seen')")
    assert output_of(program, HOME=home) == f"seen\n{EXAMPLE_OUTPUT}"
    assert "seen" not in run(program, HOME=home, PYTHONNOUSERSITE="1").stdout


def test_the_variable_names_an_interpreter_that_cannot_be_found(tmp_path):
    program = build(EXAMPLE, tmp_path, install(tmp_path / SITE))
    assert "set NNAPI_SHIM_PYTHON" in refusal(program)
    assert output_of(program, NNAPI_SHIM_PYTHON=sys.executable) == EXAMPLE_OUTPUT


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ("/no/such/python", "not the path of a program"),
        ("python3", "not the path of a program"),
        ("/bin/sh", f"is not {PYTHON}"),
    ],
)
def test_the_variable_names_no_interpreter(example, named, cause):
    assert cause in refusal(example, NNAPI_SHIM_PYTHON=named)


@pytest.mark.parametrize(
    ("name", "cause"), [("python3.6", f"is not {PYTHON}"), (PYTHON, f"without lib{PYTHON}.so")]
)
def test_an_interpreter_of_another_version_or_without_its_library(example, tmp_path, name, cause):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / name).touch(0o755)
    assert cause in refusal(example, NNAPI_SHIM_PYTHON=os.fspath(tmp_path / "bin" / name))


def test_an_environment_without_the_dependencies(tmp_path):
    venv.create(tmp_path, symlinks=True)
    program = build(EXAMPLE, tmp_path, install(tmp_path / SITE, dependencies=False))
    assert "No module named 'numpy'" in refusal(program)


def test_a_library_copied_out_of_its_package(tmp_path):
    shutil.copy(nnapi_shim.library_path(), tmp_path)
    program = build(EXAMPLE, tmp_path, tmp_path)
    assert "link to it instead" in refusal(program, NNAPI_SHIM_PYTHON=sys.executable)


def test_a_host_with_another_version_of_python(tmp_path):
    source = tmp_path / "old_python.c"
    source.write_text('const char* Py_GetVersion(void) { return "3.6.15 (default)"; }')
    program = build(EXAMPLE, tmp_path, flags=[source, "-rdynamic"])
    assert "this process has Python 3.6.15" in refusal(program)
