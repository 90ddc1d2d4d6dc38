"""Each way to build a program that `config` names, on a package that has been moved."""

import json
import os
import shlex
import subprocess
import venv
from importlib.resources import files

import pytest

import nnapi_shim
from tests.support.commands import run_command
from tests.support.hosts import EXAMPLE, EXAMPLE_OUTPUT, build_with_cmake, output_of
from tests.support.installations import SITE, install


@pytest.fixture(scope="module")
def moved_package(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("config") / "mon café"
    venv.create(prefix, symlinks=True)
    return install(prefix / SITE).parent


@pytest.fixture
def config(capfd, monkeypatch):
    def ask(*options, package=None):
        if package is not None:
            monkeypatch.setattr(nnapi_shim, "_PACKAGE", package)
        status, out, err = run_command(capfd, "config", *options)
        assert (status, err) == (0, "")
        return out.removesuffix("\n")

    return ask


def output_when_built_with(flags, folder):
    subprocess.run(["cc", EXAMPLE, "-o", folder / "dense", *shlex.split(flags)], check=True)
    return output_of(folder / "dense")


def test_the_flags_build_the_example(config, moved_package, tmp_path):
    flags = config("--cflags", "--libs", package=moved_package)
    assert output_when_built_with(flags, tmp_path) == EXAMPLE_OUTPUT


def test_pkg_config_builds_the_example(config, moved_package, tmp_path):
    environment = {**os.environ, "PKG_CONFIG_PATH": config("--pkgconfigdir", package=moved_package)}
    command = ["pkg-config", "--cflags", "--libs", "nnapi-shim >= 0.1"]
    flags = subprocess.check_output(command, env=environment).decode("latin-1")
    words = [
        os.fsdecode(word.encode("latin-1")) for word in shlex.split(flags)
    ]  # Escaped bytewise.
    assert all(str(moved_package) in word for word in words[:-1])
    assert output_when_built_with(shlex.join(words), tmp_path) == EXAMPLE_OUTPUT


def test_cmake_builds_the_example(config, moved_package, tmp_path):
    folder = config("--cmakedir", package=moved_package)
    build_with_cmake(EXAMPLE.parent, tmp_path, nnapi_shim_DIR=folder)
    assert output_of(tmp_path / "dense") == EXAMPLE_OUTPUT
    assert (
        f"=> {moved_package}/lib/" in subprocess.check_output(["ldd", tmp_path / "dense"]).decode()
    )


def test_a_shell_reads_each_flag_as_one_word(config, tmp_path):
    package = tmp_path / 'it\'s $(a) `b` "c" \\ * ; & ,'
    script = f"printf '%s\\n' {config('--cflags', package=package)}"
    assert output_of("/bin/sh", "-c", script) == f"-I{package}/include\n"


def test_accents_need_no_eval(config, tmp_path):
    assert config("--cflags", package=tmp_path / "café") == f"-I{tmp_path}/café/include"


def test_paths_follow_the_flags_unescaped(config, moved_package):
    lines = config("--delegate", "--libdir", "--libs", package=moved_package).splitlines()
    assert lines[0].endswith(" -lneuralnetworks")
    assert lines[1:] == [f"{moved_package}/lib", str(nnapi_shim.delegate_path())]


def test_no_option_lists_what_each_option_prints(config):
    listed = dict(line.split(maxsplit=1) for line in config().splitlines())
    assert listed == {option: config(option) for option in listed}
    document = json.loads(config("--json"))
    assert list(document) == ["version", *(option.removeprefix("--") for option in listed)]
    assert document["libs"] == shlex.split(listed["--libs"])


def test_the_package_says_that_it_is_typed():
    assert files(nnapi_shim).joinpath("py.typed").is_file()
