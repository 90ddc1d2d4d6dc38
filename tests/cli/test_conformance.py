import lzma
from functools import partial

import pytest

import nnapi_shim
from tests.support.case_files import unary_spec, write_sample, write_spec
from tests.support.commands import assert_refused, run_command


@pytest.fixture
def command(capfd):
    return partial(run_command, capfd, "conformance")


def test_a_clean_run_prints_a_table_and_nothing_on_stderr(command, tmp_path):
    write_sample(tmp_path)
    status, out, err = command("--cases", tmp_path, "--jobs", 1, "--device", "nnapi-reference")
    assert (status, err) == (0, "")
    *table, summary = out.splitlines()
    assert [row.split() for row in table] == [
        ["Operation", "Passed", "Failed", "Unsupported"],
        ["FLOOR", "2", "-", "-"],
        ["NEG", "1", "-", "-"],
    ]
    assert summary.startswith("3 passed, 0 failed, 0 unsupported in ")


def test_a_failure_gives_status_1_and_a_line_with_the_name_as_written(command, tmp_path):
    spec = unary_spec(("[red]:smile:", "FLOOR", [1.5], [2]), ("other", "NEG", [1], [1]))
    path = write_spec(tmp_path / "wrong.json.xz", spec)
    options = ["--filter", "floor", "--mode", "async", "--mode", "burst", "--jobs", 1]
    status, out, _ = command("--cases", path, *options)
    assert status == 1
    assert "FAILED [red]:smile: (burst): output 0 (output): 1 of 1 elements are wrong" in out
    assert "0 passed, 2 failed" in out


@pytest.mark.parametrize(
    "option",
    [
        ("--library", "/no/such/library.so"),
        ("--library", __file__),
        ("--device", "npu"),
        ("--mode", "quick"),
        ("--filter", "nothing"),
        ("--jobs=0",),
        ("--cases", "/no/such/folder"),
        ("--junit", "/no/such/folder/junit.xml"),
        ("--html", "/"),
        ("--colour",),
    ],
)
def test_a_wrong_option_gets_one_line_and_status_2(command, tmp_path, option):
    assert_refused(
        command("--cases", write_sample(tmp_path), *option), option[-1].removesuffix("=0")
    )


def test_a_library_that_is_cut_short_is_named(command, tmp_path):
    path = tmp_path / "libneuralnetworks.so"
    path.write_bytes(nnapi_shim.library_path().read_bytes()[:8192])
    assert_refused(command("--library", path), path)


def test_a_folder_without_cases_is_named(command, tmp_path):
    assert_refused(command("--cases", tmp_path), tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-20],
        lambda data: lzma.decompress(data),
        lambda data: lzma.compress(b"[]"),
        *[
            lambda data, edit=edit: lzma.compress(lzma.decompress(data).replace(*edit))
            for edit in [
                (b'"format": 1', b'"format": 99'),
                (b'"blobs"', b'"other"'),
                (b'"data": 0', b'"data": 99'),
                (b'"inputs": [0]', b'"inputs": [7]'),
                (b'"dims": [2]', b'"dims": [5]'),
                (b'"dims": [2]', b'"dims": ["two"]'),
                (b'"code": 3', b'"code": 77'),
                (b'"operands": [', b'"operands": [1, '),
            ]
        ],
    ],
)
def test_a_damaged_file_is_named(command, tmp_path, damage):
    path = write_sample(tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    assert_refused(command("--cases", tmp_path), path)
