"""`nnapi-shim devices`: what can run a model here, and why the rest cannot."""

from typing import TYPE_CHECKING, Any

from rich.table import Table

from nnapi_shim._enums import FeatureLevelCode, Isa
from nnapi_shim._printable import printable
from nnapi_shim.cli._console import print_json, print_line, print_unwrapped
from nnapi_shim.cli._options import JsonOption, LibraryOption
from nnapi_shim.cli._settings import refusing_options, usable_threads

if TYPE_CHECKING:
    from nnapi_shim.client import Device
    from nnapi_shim.tflite.library.target import Target

_LEVELS = {code.value: code.name.removeprefix("LEVEL_") for code in FeatureLevelCode}


def devices(library: LibraryOption = None, as_json: JsonOption = False) -> None:
    """List the devices that can run a model here, and say why any of ours is absent."""
    from nnapi_shim.tflite.library.options import Options
    from nnapi_shim.tflite.library.target import Target, Variables

    with refusing_options({"nnapi_library": "--library"}):
        target = Target(Options(nnapi_library=str(library or "")), Variables())
    rows = [_row(device, target.is_ours) for device in target.library.devices]
    absent = _absent(target)
    if as_json:
        head = {"library": str(target.library.path), "feature_level": target.library.feature_level}
        print_json({**head, "devices": rows, "absent": absent})
        return
    table = Table(
        "Name", "Type", "Feature level", "ISA", "Threads", "Version", box=None, pad_edge=False
    )
    for row in rows:
        cells = row | {"feature_level": _LEVELS.get(row["feature_level"], row["feature_level"])}
        table.add_row(*(printable(str(cell or "")) for cell in cells.values()))
    if rows:
        print_unwrapped(table)
    else:
        print_line(f"{target.library.path} names no devices, which came with feature level 3.")
    for entry in absent:
        print_line(entry["reason"])


def _row(device: "Device", is_ours: bool) -> dict[str, Any]:
    from nnapi_shim import _native
    from nnapi_shim.tflite.library.devices import CPU

    has_kernels = is_ours and device.name == CPU
    return {
        "name": device.name,
        "type": device.type.name.lower(),
        "feature_level": device.feature_level,
        "isa": Isa(_native.setting_isa()).name.lower() if has_kernels else None,
        "threads": usable_threads() if has_kernels else None,
        "version": device.version,
    }


def _absent(target: "Target") -> list[dict[str, str]]:
    from nnapi_shim.tflite.library.devices import GPU
    from nnapi_shim.tflite.model.refusals import Declined

    try:
        target.check_listed(GPU)
    except Declined as reason:
        return [{"name": GPU, "reason": str(reason)}]
    return []
