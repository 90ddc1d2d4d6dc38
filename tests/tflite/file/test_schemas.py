from ai_edge_litert import schema_py_generated as generated

from nnapi_shim.tflite.model.codes import BUILTIN_NAMES
from nnapi_shim.tflite.plugin.layouts import field_types
from nnapi_shim.toolkit import writer


def test_each_option_of_the_hosts_has_its_name_in_the_schema():
    """The reader would take any other for 0."""
    tables = {name.upper(): name for name in vars(generated)}
    for builtin in BUILTIN_NAMES.values():
        plain = builtin.replace("_", "")
        for field in field_types(builtin):
            table = writer._OPTIONS_TABLES.get(plain) or tables[f"{plain}OPTIONS"]
            assert hasattr(getattr(generated, table), field.title().replace("_", "")), builtin
