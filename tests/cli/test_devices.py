from nnapi_shim import _native
from nnapi_shim._enums import FeatureLevelCode, Isa
from tests.support.commands import assert_refused
from tests.support.drivers import NAME, build_driver
from tests.support.packages import elementwise


def test_our_devices(command, report):
    listed = {device["name"]: device for device in report("devices")["devices"]}
    cpu, isa = listed["shim-cpu"], Isa(_native.setting_isa()).name.lower()
    assert (cpu["type"], cpu["feature_level"], cpu["isa"]) == ("cpu", FeatureLevelCode.LEVEL_8, isa)
    assert listed["nnapi-reference"]["isa"] is None
    assert command("devices")[1].splitlines()[1].split()[:4] == ["shim-cpu", "cpu", "8", isa]


def test_an_absent_gpu_is_refused_for_the_reason_that_devices_gives(command, report, save):
    document = report("devices")
    assert [d["name"] for d in document["devices"] + document["absent"]].count("shim-cuda") == 1
    for entry in document["absent"]:
        model = save("m.tflite", elementwise("ABS"))
        assert_refused(command("run", model, "--device", entry["name"]), entry["reason"])


def test_another_librarys_devices(command, report, tmp_path):
    document = report("devices", "--library", build_driver(tmp_path))
    assert ([device["name"] for device in document["devices"]], document["absent"]) == ([NAME], [])
    assert_refused(command("devices", "--library", __file__), __file__)
