from dataclasses import fields

from nnapi_shim.tflite.library.options import Options
from tools.generate_builtins_doc import PAGE, page


def test_the_page_of_builtins_is_current():
    is_current = PAGE.read_text("utf-8") == page()
    assert is_current, "run tools/generate_builtins_doc.py"


def test_every_option_of_the_delegate_is_documented():
    manual = PAGE.with_name("delegate.md").read_text("utf-8")
    assert not [option.name for option in fields(Options) if f"`{option.name}`" not in manual]
