"""Families of operations are imported when they are first needed."""

import importlib
import sys
import threading

import pytest

from tests.support.hosts import output_of


@pytest.fixture
def table(tmp_path, monkeypatch):
    package = tmp_path / "families"
    package.mkdir()
    (package / "__init__.py").write_text(
        "from nnapi_shim._families import Registry\nTABLE = Registry(__name__, 'common')\n"
    )
    for name in ("common", "rare"):
        source = f"from families import TABLE\nTABLE.declare({name!r}, {len(name)})\n"
        (package / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("families").TABLE
    for name in ("families", "families.common", "families.rare"):
        sys.modules.pop(name, None)


def test_a_rare_family_is_imported_only_when_something_is_missing(table):
    assert table["common"] == 6
    assert "families.rare" not in sys.modules
    assert table["rare"] == 4
    assert "absent" not in table


def test_nothing_is_used_of_a_module_that_another_thread_is_still_running(table, tmp_path):
    common = tmp_path / "families" / "common.py"
    slow = "import families, time\nfamilies.STARTED.set()\ntime.sleep(0.05)\nDONE = True\n"
    common.write_text(common.read_text() + slow)
    sys.modules["families"].STARTED = started = threading.Event()
    importer = threading.Thread(target=importlib.import_module, args=["families.common"])
    importer.start()
    started.wait()
    assert table["common"] == 6
    assert sys.modules["families.common"].DONE
    importer.join()


def test_listing_gives_every_family(table):
    assert dict(table) == {"common": 6, "rare": 4}


def test_an_interrupted_import_is_tried_again(table, tmp_path):
    rare = tmp_path / "families" / "rare.py"
    source = rare.read_text()
    rare.write_text(source + "raise KeyboardInterrupt\n")
    with pytest.raises(KeyboardInterrupt):
        table.get("rare")
    rare.write_text(source)
    assert table["rare"] == 4


def test_no_two_families_declare_the_same_thing():
    script = """if True:
        from nnapi_shim._families import Registry

        declared, declare = [], Registry.declare
        Registry.declare = lambda *call: (declared.append(call[:2]), declare(*call))
        import gc, nnapi_shim.abi, nnapi_shim.tflite.callbacks
        import nnapi_shim.devices.cpu.emit.program

        tables = [each for each in gc.get_objects() if type(each) is Registry]
        print(len(tables), sum(map(len, tables)) - len(declared))
    """
    assert output_of(sys.executable, "-c", script) == "5 0\n"


def test_a_region_may_be_the_first_thing_that_a_process_compiles():
    script = """if True:
        import numpy as np
        from nnapi_shim.client import Compilation, Model, OperandCode, OperandType, OperationCode

        model, floats = Model(), OperandType(OperandCode.TENSOR_FLOAT32, (2,))
        x = model.add_operand(floats)
        y = model.add_operation(OperationCode.ADD, [x, x, 0], floats)
        integers = OperandType(OperandCode.TENSOR_INT32, (2,))
        y = model.add_operation(OperationCode.CAST, [y], integers)
        model.finish([x], [y])
        print(*Compilation(model, ["shim-cpu"]).run(np.float32([1.5, 2])))
    """
    assert output_of(sys.executable, "-c", script) == "[3 4]\n"
