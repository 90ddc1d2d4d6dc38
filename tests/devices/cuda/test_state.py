"""A Session's state on the GPU."""

import gc
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nnapi_shim import Session
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.session.inspection import InspectedSession
from nnapi_shim.toolkit.profiling import profile_units
from nnapi_shim.toolkit.runners.hostless import SessionRunner
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support import cuda, llm

SIZE = (1 << 20) + 4  # Too large for a launch to move, so the emulator would count it on the bus.


class InspectedWithPairs(InspectedSession):
    __init__ = Session.__init__


def counters(kind=Session, **options):
    """`add` adds 1 to the count at a place, and `read` only returns that count."""
    graphs = [GraphWriter(), GraphWriter()]
    for graph in graphs:
        counts = graph.input(TensorSpec((SIZE,), key="counts"))
        place = graph.input(TensorSpec((1,), "int32", key="place"))
        graph.outputs.append(old := graph.add("GATHER", [counts, place], TensorSpec((1,), key="n")))
        if graph is graphs[0]:
            new = graph.add("ADD", [old, constant([1.0])], TensorSpec((1,)))
            spec = TensorSpec((SIZE,), key="counts")
            graph.outputs.append(graph.add("DYNAMIC_UPDATE_SLICE", [counts, new, place], spec))
    content = write_model(*graphs, signatures={"add": 0, "read": 1})
    return kind(content, device="shim-cuda", pairs={"counts": "counts"}, **options)


def count(session, signature="add", place=7, **given):
    return session.run({"place": [place], **given}, signature)["n"].item()


@cuda.in_own_process
def test_state_crosses_the_bus_only_when_it_is_read_or_given(emulated):
    session = counters()
    assert count(session, "read") == 0
    before = emulated and emulated.bytes_over_the_bus
    assert [count(session, each) for each in ("add", "add", "read", "add")] == [0, 1, 2, 2]
    session.reset()
    assert [count(session), count(session)] == [0, 1]
    assert before == (emulated and emulated.bytes_over_the_bus)

    saved = session.state()
    assert saved["counts"][7] == saved["counts"].sum() == 2
    assert [count(session), count(session, **saved), count(session)] == [2, 2, 3]
    with pytest.raises(ValueError, match="out of range"):
        count(session, place=-1)
    assert count(session) == 4
    del session
    gc.collect()
    assert not emulated or emulated.memory_used == 0


@pytest.mark.slow
@cuda.in_own_process
def test_threads_a_profile_and_a_fork_lose_no_update(_):
    session = counters(InspectedWithPairs)
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(count, [session] * 6)) == list(range(6))
    seen, units = [], SessionRunner(session, None).units()
    profile_units(lambda: seen.append(count(session)), units, threads=1, seconds=0, left=0)
    assert seen == [6, 7, 8, 9]
    if (child := os.fork()) == 0:
        try:
            for call in (session.state, lambda: count(session)):
                with pytest.raises(ValueError, match="forked"):
                    call()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert count(session) == 10


@pytest.mark.slow
@cuda.in_own_process
def test_a_warm_start_reads_no_node(_):
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            session = counters(cache_dir=folder)
            assert [count(session, each) for each in ("add", "add", "read")] == [0, 1, 2]
            ModelFile.open = None


@pytest.mark.slow
@cuda.in_own_process
def test_signatures_share_a_cache(_):
    pairs = {name: name for name in ("kv_cache_k_0", "kv_cache_v_0")}
    content, results = llm.language_model(layers=1), []
    for device in ("shim-cuda", "shim-cpu"):
        session, prompt = Session(content, device=device, pairs=pairs), np.arange(llm.PREFILL)
        session.run({"tokens": prompt[None], "input_pos": prompt})
        steps = ({"tokens": [[n]], "input_pos": [n]} for n in range(llm.PREFILL, llm.PREFILL + 3))
        logits = [session.run(step, "decode")["logits"] for step in steps]
        results.append([*logits, *session.state().values()])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.slow
@cuda.in_own_process
def test_state_follows_signatures_from_the_gpu_to_the_cpu_and_back(_):
    """Only the CPU suppresses boxes."""
    doubling, picking = graphs = GraphWriter(), GraphWriter()
    for graph in graphs:
        graph.input(TensorSpec((2,), key="scores"))
        graph.outputs.append(graph.add("ADD", graph.inputs * 2, TensorSpec((2,), key="scores")))
    boxes, limits = constant([[0, 0, 1, 1.0]] * 2), map(constant, (1, 0.5, 0.0))
    results = [TensorSpec((1,), "int32", key="best"), TensorSpec((), "int32")]
    best, _ = picking.add("NON_MAX_SUPPRESSION_V4", [boxes, *picking.inputs, *limits], results)
    picking.outputs.append(best)
    content = write_model(doubling, picking, signatures={"double": 0, "pick": 1})
    session = Session(content, device="shim-cuda", pairs={"scores": "scores"})
    session.run([[1, 2]])
    for _ in range(2):
        session.run([])
        assert session.run([], "pick")["best"].tolist() == [1]
    assert session.state()["scores"].tolist() == [32, 64]
