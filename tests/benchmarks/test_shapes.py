import pytest

from benchmarks import shapes


@pytest.mark.parametrize("name", ["audio", pytest.param("float32", marks=pytest.mark.slow)])
def test_a_model_is_raced_and_gives_the_answers_of_litert(name, capsys):
    shapes.main(["--calls", "3", "--only", name])
    _, row = capsys.readouterr().out.splitlines()
    assert name in row
    assert all(float(figure) > 0 for figure in row.split()[-4:])
