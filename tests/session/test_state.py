"""What lasts from run to run: paired inputs, recurrent state and variables."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nnapi_shim import Session
from nnapi_shim.toolkit import samples
from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support import cuda
from tests.support.libraries import wrapped_library
from tests.support.packages import chain_files, write_folder

PAIRS = {"cache": "cache"}


def writer(rows, width):
    """Puts so many rows into a cache of 4, and gives that negated too."""
    graph = GraphWriter()
    cache = graph.input(TensorSpec((4, width), key="cache"))
    entry = graph.input(TensorSpec((rows, width), key="entry"))
    start = graph.input(TensorSpec((2,), "int32", key="start"))
    updated = TensorSpec((4, width), key="cache")
    graph.add("DYNAMIC_UPDATE_SLICE", [cache, entry, start], updated)
    return graph.returning(graph.add("NEG", [updated], TensorSpec((4, width), key="seen")), updated)


def two_writers(width=1):
    return write_model(writer(2, width), writer(1, width), signatures={"two": 0, "one": 1})


def check_shared_cache(session, width):
    def write(values, row, **others):
        inputs = {"entry": np.outer(values, np.ones(width)), "start": [row, 0], **others}
        outputs = session.run(inputs, "one" if len(values) == 1 else "two")
        assert list(outputs) == ["seen"]
        return (-outputs["seen"][:, -1]).tolist()

    assert write([1, 2], 0) == [1, 2, 0, 0]
    saved, storage = session.state(), session._cells["cache"].storage
    assert write([5, 6], 1) == [1, 5, 6, 0]
    is_in_place = session._cells["cache"].storage is storage
    assert write([3], 3) == [1, 5, 6, 3]
    assert write([4], 2, **saved) == [1, 2, 4, 0]
    assert write([7], 3) == [1, 2, 4, 7]
    assert saved["cache"][:, 0].tolist() == [1, 2, 0, 0]
    session.reset()
    assert write([8], 1) == [0, 8, 0, 0]
    return is_in_place


@pytest.mark.parametrize("width", [1, 1 << 16])
def test_signatures_share_a_cache_that_stays_in_place(width):
    assert check_shared_cache(Session(two_writers(width), pairs=PAIRS), width)


def test_a_cache_on_the_reference_device():
    check_shared_cache(Session(two_writers(), pairs=PAIRS, device="nnapi-reference"), 1)


@pytest.mark.slow
@pytest.mark.parametrize("first_level", [False, True])
def test_a_cache_in_another_library(tmp_path, first_level):
    """DYNAMIC_UPDATE_SLICE is ours alone, so this adds."""
    graph = GraphWriter()
    parts = [graph.input(TensorSpec((1, 2), key=key)) for key in ("sum", "x")]
    total = graph.add("ADD", parts, TensorSpec((1, 2), key="sum"))
    content = write_model(graph.returning(total), signatures={"main": 0})
    library = wrapped_library(tmp_path, first_level=first_level)
    session = Session(content, library=library, pairs={"sum": "sum"}, cache_dir=tmp_path)
    for x in ([[1, 2]], [[3, 4]], [[1, 1], [2, 2]]):
        session.run([x])
    assert session.state()["sum"].tolist() == [[5, 7], [6, 8]]
    with pytest.raises(ValueError, match=r"DYNAMIC_UPDATE_SLICE .* needs this package's"):
        Session(two_writers(), library=library)


@pytest.mark.slow
@cuda.in_own_process
def test_a_cache_stays_on_the_gpu(emulated):
    graph = GraphWriter()
    parts = [graph.input(TensorSpec(s, key=k)) for s, k in (((1 << 16,), "sum"), ((1,), "x"))]
    total = graph.add("ADD", parts, TensorSpec((1 << 16,), key="sum"))
    content = write_model(graph.returning(total), signatures={"main": 0})
    session = Session(content, device="shim-cuda", pairs={"sum": "sum"})
    session.run([[1]])
    before = emulated and emulated.bytes_over_the_bus
    session.run([[2]])
    assert not emulated or emulated.bytes_over_the_bus - before < 1 << 12
    assert set(session.state()["sum"].tolist()) == {3}
    assert not emulated or emulated.bytes_over_the_bus - before >= 4 << 16


def test_a_paired_input_may_grow():
    graph = GraphWriter()
    parts = [graph.input(TensorSpec((1,), signature=(-1,), key=key)) for key in ("past", "new")]
    present = graph.add("CONCATENATION", parts, TensorSpec((2,), key="present"))
    content = write_model(graph.returning(present), signatures={"main": 0})
    session = Session(content, pairs={"past": "present"})
    with pytest.raises(ValueError, match="give its first value"):
        session.run([[1]])
    assert session.state() == {}
    assert [session.run(inputs) for inputs in ([[], [1]], [[2, 3]], [[4]])] == [{}] * 3
    assert session.state()["past"].tolist() == [1, 2, 3, 4]


def test_threads_take_turns_at_the_pairs_of_a_package(tmp_path):
    session = Session(write_folder(tmp_path, chain_files()), pairs={"tensor0": "tensor2"})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(session.run, [[]] * 20))
    assert session.state()["tensor0"].tolist() == [[2**20 - 1] * 4]


def test_a_signature_that_only_reads_a_pair_may_be_given_its_value():
    reader = GraphWriter()
    reader.returning(
        reader.add("NEG", [reader.input(TensorSpec((4, 1), key="cache"))], TensorSpec(()))
    )
    content = write_model(writer(1, 1), reader, signatures={"write": 0, "read": 1})
    session, given = Session(content, pairs=PAIRS), np.ones((4, 1), np.float32)
    session.run([given], "read")
    assert session.run([[[5]], [0, 0]])["seen"].ravel().tolist() == [-5, -1, -1, -1]
    assert given.tolist() == [[1]] * 4


def test_paired_types_must_agree():
    with pytest.raises(ValueError, match="differ in type"):
        Session(two_writers(), pairs={"start": "seen"})


def test_recurrent_state_carries_over_until_a_reset():
    content = samples.lstm(2, 4)
    session, (interpreter, _) = Session(content), open_delegated(content)
    x = np.ones(session.signatures["main"].inputs[0].shape, np.float32)
    expected = [run(interpreter, [x])[0].tolist() for _ in range(3)]
    assert expected[0] != expected[1]
    for _ in range(2):
        assert [next(iter(session.run(x).values())).tolist() for _ in range(3)] == expected
        session.reset()


def with_variable(update):
    """`step` joins its input to a variable that starts as [1, 2], and `peek` only reads that."""

    def handle(graph):
        return graph.add("VAR_HANDLE", [], TensorSpec((), "resource"), shared_name="v")

    def read(graph):
        graph.add("CALL_ONCE", [], [], init_subgraph_index=2)
        return graph.add("READ_VARIABLE", [handle(graph)], TensorSpec((2,)))

    step, peek, setup = GraphWriter(), GraphWriter(), GraphWriter()
    setup.add("ASSIGN_VARIABLE", [handle(setup), constant([1.0, 2.0])], [])
    before = read(step)
    after = step.add(update, [before, step.input(TensorSpec((2,)))], TensorSpec((2,)))
    step.add("ASSIGN_VARIABLE", [handle(step), after], [])
    graphs = step.returning(before), peek.returning(read(peek)), setup
    return write_model(*graphs, signatures={"step": 0, "peek": 1})


@pytest.mark.parametrize(
    ("update", "values"),
    [
        ("ADD", [[1, 2], [4, 6], [7, 10]]),
        ("CONCATENATION", [[1, 2], [1, 2, 3, 4], [1, 2, 3, 4, 3, 4]]),
    ],
)
def test_signatures_share_a_variable(update, values):
    session = Session(with_variable(update))
    for _ in range(2):
        seen = [session.run([[3, 4]]), session.run([[3, 4]]), session.run([], "peek")]
        assert [outputs["output0"].tolist() for outputs in seen] == values
        session.reset()


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
@pytest.mark.parametrize("size", [2, 1 << 17])
def test_pairs_that_trade_places_read_the_old_values(device, size):
    graph = GraphWriter()
    a, b = (graph.input(TensorSpec((size,), key=key)) for key in "ab")
    moves = zip((b, a, a), ("a", "b", "old"), strict=True)
    outputs = [
        graph.add("RESHAPE", [x, constant([-1])], TensorSpec((size,), key=k)) for x, k in moves
    ]
    content = write_model(graph.returning(*outputs), signatures={"main": 0})
    session = Session(content, device=device, pairs={"a": "a", "b": "b"})
    first = [np.full(size, 1), np.full(size, 2)]
    assert [session.run(inputs)["old"].mean() for inputs in (first, [], [], [])] == [1, 2, 1, 2]
