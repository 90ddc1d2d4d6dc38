import numpy as np
import pytest

from tests.support.llm import language_model, save_tokenizer

pytest.importorskip("tokenizers")

from benchmarks import divergence


def test_the_divergence_is_from_the_truth():
    truth, other = np.log([[0.5, 0.5]]), np.log([[0.25, 0.75]])
    assert divergence.divergences(truth, other) == pytest.approx([np.log(4 / 3) / 2])


@pytest.mark.parametrize(("limit", "status"), [(1.15, 0), (0.9, 1)])
def test_a_model_is_held_to_the_distance_of_stock(limit, status, tmp_path, capsys, monkeypatch):
    """A model of another depth stands for a quantised one: both sides find it equally far."""
    files = [tmp_path / name for name in ("tokenizer.json", "text", "float.tflite", "far.tflite")]
    save_tokenizer(files[0])
    files[1].write_text(" ".join(f"w{number}" for number in range(40)))
    for path, layers in zip(files[2:], (2, 1), strict=True):
        path.write_bytes(language_model(layers))
    monkeypatch.setattr(divergence, "MAX_RATIO", limit)
    assert divergence.main([*map(str, files), "--prompt", "10", "--tokens", "20"]) == status
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "`float` generates 23 of stock's 23 tokens."
    assert lines[-1].split(" | ")[::2] == ["| `far`", "1.00"]
