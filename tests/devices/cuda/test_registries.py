"""What the families of `devices/cuda` declare."""

import sys

from tests.support.hosts import output_of


def test_a_family_whose_import_is_repeated_declares_its_handlers_once():
    script = """if True:
        import importlib
        from nnapi_shim.devices.cuda import emitter, reduction

        before = len(emitter._RULES)
        importlib.reload(reduction)
        print(before > 0, len(emitter._RULES) - before)
    """
    assert output_of(sys.executable, "-c", script) == "True 0\n"


def test_no_two_families_declare_the_same_thing():
    script = """if True:
        from nnapi_shim._families import Registry, import_all

        declared, declare = [], Registry.declare
        Registry.declare = lambda *call: (declared.append(call[0]), declare(*call))
        import_all("nnapi_shim.devices.cuda")

        tables = {id(t): t for t in declared if t._package.endswith("cuda")}
        size = sum(map(len, tables.values()))
        print(len(tables), size - sum(id(table) in tables for table in declared))
    """
    assert output_of(sys.executable, "-c", script) == "3 0\n"
