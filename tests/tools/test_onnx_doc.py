import pytest

from tools.generate_onnx_doc import PAGE, page


def test_the_list_of_operators_is_current():
    pytest.importorskip("onnx", "1.24")  # The page lists the operators that it knows.
    is_current = PAGE.read_text("utf-8") == page()
    assert is_current, "run tools/generate_onnx_doc.py"
