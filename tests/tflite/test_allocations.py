import subprocess
import sys
from pathlib import Path

from tests.support.hosts import output_of

HOST = """
import ctypes
from nnapi_shim.toolkit import samples
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, write_model

counter = ctypes.c_long.in_dll(ctypes.CDLL(None), "allocations")

def allocations(function):
    function()
    before = counter.value
    for _ in range(20):
        function()
    return counter.value - before

net = samples.Network()
one_op = write_model(net.graph.returning(net.dense(net.graph.input(TensorSpec((1, 4))), 4)))
nothing = GraphWriter([TensorSpec((1,))])
empty = open_plain(write_model(nothing.returning(*nothing.inputs)), Kernels.BUILTIN)
by_the_host = allocations(empty.invoke)  # Its Python binding makes a few.
for content in (one_op, samples.lstm(steps=3, units=16), samples.mobilenet_v2(size=32)):
    interpreter, [report] = open_delegated(content, threads=2)
    print(len(report.declined), allocations(interpreter.invoke) - by_the_host)
print(allocations(lambda: bytearray(1000)))
"""


def test_a_warm_invoke_allocates_nothing_even_with_state_or_threads(tmp_path):
    source, library = Path(__file__).with_name("counting_allocator.c"), tmp_path / "counter.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    *models, control = output_of(sys.executable, "-c", HOST, LD_PRELOAD=str(library)).splitlines()
    assert models == ["0 0"] * 3
    assert control == "20"
