"""CPU quotas, read from a made-up cgroup file system."""

import ctypes
import subprocess

import pytest

from tests.support.shared import ROOT

UNLIMITED = 256


@pytest.fixture(scope="module")
def quota_cores(tmp_path_factory):
    library = tmp_path_factory.mktemp("cores") / "cores.so"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-I", ROOT]
    subprocess.run(["cc", *flags, ROOT / "kernels_c" / "cores.c", "-o", library], check=True)
    return ctypes.CDLL(library).nk_quota_cores


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "max 100000"}, UNLIMITED),
        ("0::/\n", {"cpu.max": "150000 100000"}, 2),
        ("0::/\n", {"cpu.max": "1000 100000"}, 1),
        ("0::/a.slice/b:c\n", {"a.slice/b:c/cpu.max": "300000 100000"}, 3),
        ("0::/a/b\n", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "800000 100000"}, 2),
        ("0::/a\n", {"b/cpu.max": "100000 100000"}, UNLIMITED),
        (
            "3:cpuset:/a\n2:cpu,cpuacct:/b\n",
            version_1("cpu/a", "1") | version_1("cpu/b", "400000"),
            4,
        ),
        ("2:cpu,cpuacct:/docker/hidden\n", version_1("cpu", "200000"), 2),
        ("2:cpu:/\n", version_1("cpu", "-1"), UNLIMITED),
        ("nonsense\n0::/" + "x" * 9000, {}, UNLIMITED),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_least_quota_of_a_group_and_its_ancestors(
    quota_cores, tmp_path, membership, files, cores
):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert quota_cores(bytes(tmp_path / "membership"), bytes(tmp_path)) == cores
