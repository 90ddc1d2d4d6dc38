"""Reads SHIM_ATTRIBUTE_PLACEMENT, which csrc/api/extension.h describes."""

import json

from nnapi_shim.compiler import Placement
from nnapi_shim.graph import ModelError


def read_placement(text: bytes) -> tuple[str, Placement]:
    """The name of the device to put first, and the rest."""
    try:
        given = json.loads(text)
        choices = dict(enumerate(given["operations"]))
        devices = {number: str(device) for number, (device, _) in choices.items()}
        algorithms = {number: dict(wanted) for number, (_, wanted) in choices.items()}
        return str(given["device"]), Placement(devices, algorithms, bool(given["is_whole"]))
    except (LookupError, RecursionError, TypeError, ValueError):
        raise ModelError("the placement attribute is malformed") from None
