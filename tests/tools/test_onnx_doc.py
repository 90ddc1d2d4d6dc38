from tools.generate_onnx_doc import PAGE, page


def test_the_list_of_operators_is_current():
    is_current = PAGE.read_text("utf-8") == page()
    assert is_current, "run tools/generate_onnx_doc.py"
