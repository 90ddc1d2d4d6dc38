import pytest

from benchmarks.workers import measure
from tests.support.installations import install
from tests.support.tflite import one_op, tensor, weights, write_model


@pytest.mark.slow
def test_workers_on_a_warm_cache_import_no_compiler_and_hold_the_weights_once(tmp_path):
    matrix, model = weights((1024, 1024)), tmp_path / "model.tflite"
    graph = one_op("FULLY_CONNECTED", [tensor((1, 1024)), matrix, None], tensor((1, 1024)))
    model.write_bytes(write_model(graph))
    assert measure(model, 1, str(tmp_path))["compiler"] == 1
    warm = measure(model, 3, str(tmp_path))
    assert warm["compiler"] == 0
    assert warm["cache"] == pytest.approx(matrix.value.nbytes, rel=0.05)


@pytest.mark.slow
def test_a_changed_installation_compiles_again(tmp_path, monkeypatch):
    (model := tmp_path / "model.tflite").write_bytes(
        write_model(one_op("ABS", [tensor([4])], tensor([4])))
    )
    package = install(tmp_path, dependencies=False).parent
    monkeypatch.chdir(tmp_path)  # Where the workers look first.
    assert [measure(model, 1, "cache")["compiler"] for _ in range(2)] == [1, 0]
    with (package / "compiler" / "options.py").open("a") as source:
        source.write("\n")
    assert measure(model, 1, "cache")["compiler"] == 1
