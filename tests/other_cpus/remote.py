"""A pytest plugin that runs kernels and plans on another CPU, while Python stays on this one.

Python is ten times slower under an emulator, and most of a kernel test is Python. So only the
calls into C travel, to server.c. A number is 64 bits, and bytes follow their size, or -1 if absent.
"""

import functools
import shlex
import struct
import subprocess
from typing import NamedTuple

from nnapi_shim import _native
from nnapi_shim._enums import Isa

LIST, CALL, RUN = range(3)


class Server:
    def __init__(self, command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, *numbers):
        self.process.stdin.write(struct.pack(f"{len(numbers)}q", *numbers))

    def send_buffers(self, buffers):
        self.send(len(buffers))
        for buffer in buffers:
            data = b"" if buffer is None else memoryview(buffer).tobytes()
            self.send(-1 if buffer is None else len(data))
            self.process.stdin.write(data)

    def numbers(self, count):
        self.process.stdin.flush()
        data = self.process.stdout.read(8 * count)
        assert data, f"the other CPU's process ended with status {self.process.wait()}"
        return struct.unpack(f"{count}q", data)

    def bytes(self):
        return self.process.stdout.read(max(*self.numbers(1), 0))

    def update(self, buffers):
        for buffer in buffers:
            data = self.bytes()
            if data and data != memoryview(buffer).tobytes():
                memoryview(buffer).cast("B")[:] = data


class Kernel(NamedTuple):
    server: Server
    name: str
    number: int
    isa: int
    params_size: int
    tile_rows: int
    tile_channels: int

    def __call__(self, params, args, bounds, _threads=1):
        self.server.send(CALL, self.number, *bounds)
        self.server.send_buffers([params, *args])
        cause = self.server.bytes()
        self.server.update([params, *args])
        if cause:
            raise _native.KernelError(cause.decode())


class Plan(NamedTuple):
    server: Server
    image: bytes
    constants: list
    is_retained = False  # No compilation of the host's library holds it.
    is_spoilt = False  # Nor does it read a compiled file.

    def run(self, _workspaces, inputs, outputs, _deadline_ns, loop_timeout_ns):
        self.server.send(RUN, loop_timeout_ns, len(inputs))
        self.server.send_buffers([self.image, *self.constants])
        self.server.send_buffers([*inputs, *outputs])
        where, cause = self.server.bytes(), self.server.bytes()
        self.server.update([*inputs, *outputs])
        if cause:
            raise _native.KernelError(f"{where.decode()}: {cause.decode()}")


def pytest_addoption(parser):
    parser.addoption("--server", required=True, help="the command that starts server.c")
    parser.addoption("--best-isa", required=True, help="what the library must find on that CPU")


def pytest_configure(config):
    server = Server(shlex.split(config.getoption("server")))
    server.send(LIST)
    kernels = [
        Kernel(server, name.decode(), *server.numbers(5)) for name in iter(server.bytes, b"")
    ]
    isas = {kernel.isa for kernel in kernels}
    assert Isa(max(isas)).name.lower() == config.getoption("best_isa")

    @functools.cache
    def find_kernel(name, isa):
        return max((k for k in kernels if k.name == name and k.isa <= isa), key=lambda k: k.isa)

    _native.all_kernels = lambda: kernels
    _native.find_kernel = find_kernel
    _native.detect_isa = lambda limit: max(isa for isa in isas if isa <= limit)
    _native.setting_isa = lambda: max(isas)
    _native.Plan = functools.partial(Plan, server)
