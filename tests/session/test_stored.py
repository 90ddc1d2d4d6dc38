"""A Session that starts from its compiled file."""

import numpy as np
import pytest

from nnapi_shim import Session
from nnapi_shim.session.formats import ModelFile
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support import llm
from tests.support.caching import overwrite
from tests.support.packages import elementwise

PAIRS = {name: name for name in ("kv_cache_k_0", "kv_cache_v_0")}


def forbid_reading(monkeypatch):
    monkeypatch.setattr(ModelFile, "open", lambda *_: pytest.fail("the model was read"))


def test_a_warm_start_reads_no_node_of_any_signature(tmp_path, monkeypatch):
    def converse():
        session = Session(llm.language_model(layers=1), cache_dir=tmp_path, pairs=PAIRS)
        session.run({"tokens": [range(llm.PREFILL)], "input_pos": range(llm.PREFILL)})
        steps = [{"tokens": [[n]], "input_pos": [n]} for n in range(llm.PREFILL, llm.PREFILL + 3)]
        logits = [session.run(step, "decode")["logits"].tolist() for step in steps]
        with pytest.raises(ValueError, match=r"GATHER \(node \d\).* out of range"):
            session.run({"tokens": [[llm.VOCABULARY]], "input_pos": [0]}, "decode")
        return session.signatures, logits

    cold = converse()
    forbid_reading(monkeypatch)
    assert converse() == cold


def test_a_stored_plan_serves_its_range_and_other_sizes_are_built(tmp_path, monkeypatch):
    graph = GraphWriter()
    x = graph.input(TensorSpec((1, 2), signature=(-1, 2)))
    content = write_model(graph.returning(graph.add("NEG", [x], TensorSpec((1, 2)))))

    def check(*counts):
        session = Session(content, cache_dir=tmp_path)
        for count in counts:
            x = np.arange(2 * count, dtype=np.float32).reshape(count, 2)
            np.testing.assert_array_equal(*session.run(x).values(), -x)

    check(5)
    check(5, 20, 6)
    forbid_reading(monkeypatch)
    check(5, 8, 20, 17)


def test_a_change_to_any_byte_is_a_miss(tmp_path):
    for last in (1, 2):
        graph, table = GraphWriter(), np.zeros(1 << 14, np.float32)
        table[-2] = last
        place = graph.input(TensorSpec((1,), "int32"))
        found = graph.add("GATHER", [constant(table), place], TensorSpec((1,)))
        for _ in range(2):
            session = Session(write_model(graph.returning(found)), cache_dir=tmp_path)
            assert [*session.run([[table.size - 2]]).values()] == [last]


@pytest.mark.parametrize("filler", [b"", b"\x7f"], ids=["cut", "overwritten"])
@pytest.mark.parametrize("is_paired", [False, True])
def test_a_mapped_file_may_change_between_runs(tmp_path, filler, is_paired):
    graph, ones = GraphWriter(), constant(np.ones((1024, 1024), np.float32))
    x, count = graph.input(TensorSpec((1, 1024))), graph.input(TensorSpec((1,)))
    y = graph.add("FULLY_CONNECTED", [x, ones, None], TensorSpec((1, 1024)))
    total = graph.add("ADD", [count, constant(np.float32([1]))], TensorSpec((1,)))
    content = write_model(graph.returning(y, total))
    [signature] = Session(content, cache_dir=tmp_path).signatures.values()
    pairs = {signature.inputs[1].name: signature.outputs[1].name} if is_paired else {}
    session = Session(content, cache_dir=tmp_path, pairs=pairs)
    [file] = tmp_path.iterdir()
    for step in range(6):
        if step == 4:
            overwrite(file, filler * file.stat().st_size)
        outputs = session.run([np.ones((1, 1024)), [0]][: 2 - is_paired])
        assert (outputs[signature.outputs[0].name] == 1024).all()
    assert [each.item() for each in session.state().values()] == [6] * is_paired


def test_a_damaged_file_is_a_miss(tmp_path):
    content, x = elementwise(("MUL", 2)), np.float32([[1, 2, 3, 4]])
    Session(content, cache_dir=tmp_path)
    [path] = tmp_path.iterdir()
    whole = path.read_bytes()
    for place in range(0, len(whole), len(whole) // 16):
        path.unlink()
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        np.testing.assert_array_equal(*Session(content, cache_dir=tmp_path).run(x).values(), 2 * x)
