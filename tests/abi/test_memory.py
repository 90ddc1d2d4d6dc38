"""Rules for memory from descriptors, and for memory that the device lays out."""

import mmap

import numpy as np
import pytest

from nnapi_shim.client import (
    Compilation,
    Execution,
    Memory,
    Model,
    NnapiError,
    OperationCode,
    Region,
    ResultCode,
)
from tests.support.models import adder, floats, ints

X = np.float32([1, 2])


def holding(array):
    memory = Memory.shared(array.nbytes)
    memory.buffer[:] = array.tobytes()
    return memory


def contents(memory, count=2):
    host = Memory.shared(4 * count)
    memory.copy_to(host)
    return np.frombuffer(host.buffer, np.float32).tolist()


def add(compilation, x, y, total):
    execution = Execution(compilation)
    execution.set_input(0, x)
    execution.set_input(1, y)
    execution.set_output(0, total)
    execution.compute()


def refused(code):
    return pytest.raises(NnapiError, match=f"returned {code}: .")


@pytest.fixture
def compilation():
    return Compilation(adder())


def test_regions_of_one_file_serve_as_inputs_and_output(compilation, tmp_path):
    path = tmp_path / "tensors"
    path.write_bytes(bytes(mmap.PAGESIZE) + np.float32([1, 2, 3, 4, 0, 0]).tobytes())
    with path.open("r+b") as file:
        memory = Memory.from_fd(file.fileno(), 24, mmap.PAGESIZE, writable=True)
    add(compilation, *(Region(memory, offset, 8) for offset in (0, 8, 16)))
    assert np.frombuffer(path.read_bytes()[-8:], np.float32).tolist() == [4, 6]


def test_read_only_memory_is_never_written(compilation, tmp_path):
    path = tmp_path / "tensor"
    path.write_bytes(X.tobytes())
    with path.open("rb") as file:
        memory = Memory.from_fd(file.fileno(), 8)
        with pytest.raises(NnapiError):
            Memory.from_fd(file.fileno(), 8, writable=True)
    with pytest.raises(NnapiError):
        add(compilation, X, X, memory)
    with pytest.raises(NnapiError):
        holding(2 * X).copy_to(memory)
    assert contents(memory) == [1, 2]


def test_a_copy_needs_equal_sizes(compilation):
    device = Memory.for_roles(inputs=[(compilation, 0)])
    for destination in (Memory.shared(8), device):
        with refused("BAD_DATA"):
            Memory.shared(12).copy_to(destination)


def test_device_memory_carries_one_result_into_the_next_execution(compilation):
    state = Memory.for_roles(inputs=[(compilation, 0)], outputs=[(compilation, 0)])
    add(compilation, X, X, state)
    total = np.zeros(2, np.float32)
    add(compilation, state, X, total)
    assert (contents(state), total.tolist()) == ([2, 4], [3, 6])


def test_device_memory_cannot_be_read_before_it_is_written(compilation):
    memory = Memory.for_roles(inputs=[(compilation, 0)])
    with refused("BAD_DATA"):
        contents(memory)
    with refused("OP_FAILED"):
        add(compilation, memory, X, X.copy())


def test_a_failed_write_makes_device_memory_unreadable(compilation):
    memory = Memory.for_roles(inputs=[(compilation, 0)])
    holding(X).copy_to(memory)
    with refused("BAD_DATA"):
        Memory.shared(4).copy_to(memory)
    with refused("BAD_DATA"):
        contents(memory)


def test_device_memory_keeps_to_its_roles(compilation):
    memory = Memory.for_roles(inputs=[(compilation, 0)])
    execution = Execution(compilation)
    for misuse in (
        lambda: execution.set_input(1, memory),
        lambda: execution.set_output(0, memory),
        lambda: execution.set_input(0, Region(memory, 0, 8)),
        lambda: Execution(Compilation(compilation.model)).set_input(0, memory),
        lambda: Model().add_constant(Region(memory, 0, 8), floats(2)),
    ):
        with refused("BAD_DATA"):
            misuse()


def test_roles_must_agree(compilation):
    model = Model()
    x = model.add_operand(ints(2))
    model.finish([x], [model.add_operation(OperationCode.NEG, [x], x.type)])
    for other in (model, adder((3,)), adder((1, 2))):
        with refused("BAD_DATA"):
            Memory.for_roles(inputs=[(compilation, 0), (Compilation(other), 0)])


def test_a_description_needs_a_role(api):
    description = api.new("MemoryDesc", "MemoryDesc_create")
    api.refuses(ResultCode.BAD_DATA, "MemoryDesc_finish", description)


def test_a_description_supplies_the_sizes_that_the_model_leaves_open():
    compilation = Compilation(adder((0,)))
    total = Memory.for_roles(outputs=[(compilation, 0)], shape=(2,))
    add(compilation, X, X, total)
    assert contents(total) == [2, 4]
