from tools.generate_operations_doc import PAGE, page


def test_the_page_is_current_and_has_every_operation():
    text = page()
    assert text.count("\n## ") == 106
    is_current = PAGE.read_text("utf-8") == text
    assert is_current, "run tools/generate_operations_doc.py"
