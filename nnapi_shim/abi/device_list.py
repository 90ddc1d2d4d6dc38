"""The devices of this process, found once."""

import threading
from typing import Any

from nnapi_shim import devices
from nnapi_shim._enums import ResultCode


class DeviceList:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._devices: tuple[devices.Device, ...] | None = None

    def all(self) -> tuple[devices.Device, ...]:
        with self._lock:
            if self._devices is None:
                # A listed driver may be a wrapper that asks us for our devices. It gets none.
                self._devices, found = (), None
                try:
                    found = devices.available()
                finally:
                    self._devices = found
            return self._devices

    def chosen(self, bits: int) -> list[devices.Device]:
        """Those with a bit set, or all for 0."""
        return [device for i, device in enumerate(self.all()) if not bits or bits >> i & 1]

    def named(self, name: str) -> devices.Device:
        """Raises DriverError, saying why there is none."""
        for device in self.all():
            if device.name == name:
                return device
        names = ", ".join(device.name for device in self.all())
        cause = f"the library has no device named {name!r}; it has: {names}"
        if reason := devices.why_absent(name):
            cause = f"{name} is not available: {reason}"
        raise devices.DriverError(cause, ResultCode.UNAVAILABLE_DEVICE, is_final=True)

    def led_by(self, name: str, bits: int) -> list[devices.Device]:
        """That device, then the CPU for what it leaves, then the reference if `bits` allow it."""
        first = self.named(name)
        if first == devices.REFERENCE:
            return [first]
        last = [devices.REFERENCE] if devices.REFERENCE in self.chosen(bits) else []
        return list(dict.fromkeys([first, self.named(devices.CpuDevice.name), *last]))

    def describe(self, infos: Any) -> int:
        """Fills an array of `shim_device_info`, and returns how many there are."""
        for index, device in enumerate(self.all()):
            infos[index] = {
                "name": device.name.encode(),
                "version": (device.version or "").encode(),
                "type": device.type,
                "feature_level": device.feature_level,
                "is_ours": device.version is None,
            }
        return len(self.all())
