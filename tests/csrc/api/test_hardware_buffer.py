"""Hardware buffers, and the synchronising of dma-bufs."""

import errno
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from nnapi_shim._ffi import ffi
from nnapi_shim.client import Library, Memory
from nnapi_shim.conformance.hardware_buffer import HardwareBuffer
from tests.support import hosts
from tests.support.shared import ROOT

library = Library()
c = library._symbols
BLOB = {"width": 100, "height": 1, "layers": 1, "format": c.AHARDWAREBUFFER_FORMAT_BLOB}


def descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


def identity(handle):
    number = ffi.new("uint64_t*")
    assert c.AHardwareBuffer_getId(handle, number) == 0
    return number[0]


def test_frames_pass_through_a_ring_with_few_descriptors(tmp_path):
    program = hosts.build(ROOT / "examples/c/frames.c", tmp_path)
    # A sanitized copy needs its runtime, and has no Python of its own.
    settings = {name: os.environ.get(name, "") for name in ("LD_PRELOAD", "ASAN_OPTIONS")}
    settings["NNAPI_SHIM_PYTHON"] = sys.executable
    said = hosts.output_of("/bin/sh", "-c", 'ulimit -n 32; exec "$0"', program, **settings)
    assert said == "1000 of 1000 frames are right\n"


def test_a_memory_is_the_buffers_own_bytes_and_outlives_it():
    before = descriptors()
    buffer, plain = HardwareBuffer(library, b"old!"), Memory.shared(4)
    memory = buffer.memory
    memory._kept.clear()
    buffer.write(b"new!")
    del buffer
    memory.copy_to(plain)
    assert plain.buffer == b"new!"
    del plain
    assert descriptors() == before


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": c.AHARDWAREBUFFER_FORMAT_R8G8B8A8_UNORM}, "R8G8B8A8_UNORM"),
        ({"format": c.AHARDWAREBUFFER_FORMAT_Y8Cb8Cr8_420}, "Y8Cb8Cr8_420"),
        ({"format": 999}, "unknown (0x3e7)"),
        ({"width": 0}, "0 x 1 x 1"),
        ({"height": 2}, "100 x 2 x 1"),
        ({"usage": c.AHARDWAREBUFFER_USAGE_PROTECTED_CONTENT}, "PROTECTED_CONTENT"),
        ({"rfu1": 1}, "reserved"),
    ],
)
def test_anything_but_a_blob_is_refused_by_name(changes, cause, capfd):
    wanted, handle = ffi.new("AHardwareBuffer_Desc*", BLOB | changes), ffi.new("AHardwareBuffer**")
    assert not c.AHardwareBuffer_isSupported(wanted)
    assert c.AHardwareBuffer_allocate(wanted, handle) == -errno.EINVAL
    (line,) = capfd.readouterr().err.splitlines()
    assert "AHardwareBuffer_allocate" in line and cause in line and handle[0] == ffi.NULL


def test_the_locks_that_describe_give_one_row_of_bytes():
    buffer = HardwareBuffer(library, b"frame")
    common = buffer._handle, c.AHARDWAREBUFFER_USAGE_CPU_READ_OFTEN, -1, ffi.NULL
    address, sizes = ffi.new("void**"), ffi.new("int32_t[2]")
    assert c.AHardwareBuffer_lockAndGetInfo(*common, address, sizes, sizes + 1) == 0
    assert (ffi.buffer(address[0], 5), list(sizes)) == (b"frame", [1, 5])
    assert c.AHardwareBuffer_unlock(buffer._handle, ffi.NULL) == 0

    found = ffi.new("AHardwareBuffer_Planes*")
    assert c.AHardwareBuffer_lockPlanes(*common, found) == 0
    plane = found.planes[0]
    assert (found.planeCount, plane.data, plane.pixelStride, plane.rowStride) == (
        1,
        address[0],
        1,
        5,
    )


def test_a_buffer_crosses_a_socket():
    sent, received = HardwareBuffer(library, b"frame"), ffi.new("AHardwareBuffer**")
    left, right = socket.socketpair()
    with left, right:
        assert c.AHardwareBuffer_sendHandleToUnixSocket(sent._handle, left.fileno()) == 0
        assert c.AHardwareBuffer_recvHandleFromUnixSocket(right.fileno(), received) == 0
    described, address = ffi.new("AHardwareBuffer_Desc*"), ffi.new("void**")
    c.AHardwareBuffer_describe(received[0], described)
    assert (described.width, described.stride, described.format) == (5, 5, BLOB["format"])
    other = HardwareBuffer(library, b"other")
    assert identity(received[0]) == identity(sent._handle) != identity(other._handle)
    assert c.AHardwareBuffer_lock(received[0], 0x33, -1, ffi.NULL, address) == 0
    ffi.buffer(address[0], 5)[:1] = b"F"
    c.AHardwareBuffer_release(received[0])
    assert sent.read() == b"Frame"


@pytest.mark.parametrize(("length", "count"), [(40, 0), (7, 1), (40, 1), (40, 2)])
def test_a_message_that_is_no_buffer_leaves_no_descriptor(length, count, tmp_path):
    left, right = socket.socketpair()
    with left, right, (tmp_path / "shorter than the width").open("w+b") as file:
        before, description = descriptors(), ffi.buffer(ffi.new("AHardwareBuffer_Desc*", BLOB))
        socket.send_fds(left, [description[:length]], [file.fileno()] * count)
        code = c.AHardwareBuffer_recvHandleFromUnixSocket(
            right.fileno(), ffi.new("AHardwareBuffer**")
        )
        assert (code, descriptors()) == (-errno.EINVAL, before)


def test_locking_closes_its_fence_and_fails_with_it():
    buffer, address = HardwareBuffer(library, b"x"), ffi.new("void**")
    before = descriptors()
    fence, signal = os.pipe()
    os.close(signal)
    assert c.AHardwareBuffer_lock(buffer._handle, 0x3, fence, ffi.NULL, address) == -errno.EINVAL
    assert c.AHardwareBuffer_lock(buffer._handle, 0x100, -1, ffi.NULL, address) == -errno.EINVAL
    assert descriptors() == before


DMA_BUF_USER = """
import os
from nnapi_shim.client import *

def attempt(action):
    try:
        action()
    except NnapiError as error:
        print(error.code.name)
    print("-")

pair = OperandType(OperandCode.TENSOR_FLOAT32, (2,))
constant, source, target, twin = (Memory.shared(size) for size in (16, 32, 64, 64))
model = Model()
x, y = model.add_operand(pair), model.add_operand(pair)
operands = [x, model.add_constant(Region(constant, 0, 8), pair), model.add_constant(0)]
model.add_operation(OperationCode.ADD, operands, [y])
model.finish([x], [y])
execution = Execution(Compilation(model))
execution.set_input(0, Region(source, 0, 8))
execution.set_output(0, Region(target, 0, 8))
attempt(lambda: None)
attempt(execution.compute)
attempt(lambda: target.copy_to(twin))
"""


@pytest.fixture(scope="module")
def synchronized(tmp_path_factory):
    fake = tmp_path_factory.mktemp("dma") / "fake.so"
    source = Path(__file__).with_name("fake_dma_bufs.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", fake], check=True)

    def run(**settings):
        preload = f"{os.environ.get('LD_PRELOAD', '')} {fake}"
        environment = os.environ | settings | {"LD_PRELOAD": preload}
        said = subprocess.check_output([sys.executable, "-uc", DMA_BUF_USER], env=environment)
        return [part.splitlines() for part in said.decode().split("-\n")[:-1]]

    return run


def test_each_use_of_a_dma_buf_is_bracketed(synchronized):
    assert synchronized() == [
        ["start read 16", "end read 16"],
        ["start read 32", "start write 64", "end read 32", "end write 64"],
        ["start read 64", "start write 64", "end write 64", "end read 64"],
    ]


def test_a_failure_ends_what_was_begun(synchronized):
    _, executed, copied = synchronized(BROKEN_SIZE="64")
    assert (executed, copied) == (["start read 32", "end read 32", "OP_FAILED"], ["OP_FAILED"])
