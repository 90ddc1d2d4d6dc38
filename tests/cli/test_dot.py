"""`inspect --dot`, as Graphviz itself reads it."""

import json
import shutil
import subprocess

import pytest

from nnapi_shim.toolkit.writer import TensorSpec, constant, write_model
from tests.support.packages import elementwise, renamed
from tests.support.tflite import GraphWriter, keep_on_host

pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


@pytest.fixture
def drawn(command, save, tmp_path):
    """For each cluster's title: its boxes' colours by their first lines, and its edges."""

    def draw(content, *words):
        file = tmp_path / "graph.dot"
        assert command("inspect", save("m.tflite", content), "--dot", file, *words)[0] == 0
        laid_out = subprocess.run(["dot", "-Tjson", file], capture_output=True, check=True)
        assert not laid_out.stderr
        graph = json.loads(laid_out.stdout)
        items = {item["_gvid"]: item for item in graph["objects"]}
        texts = {
            n: next(op["text"] for op in i["_ldraw_"] if "text" in op) for n, i in items.items()
        }
        return {
            texts[number]: (
                {texts[n]: items[n]["fillcolor"] for n in item["nodes"]},
                {
                    (texts[e["tail"]], texts[e["head"]])
                    for e in graph["edges"]
                    if e["tail"] in item["nodes"]
                },
            )
            for number, item in items.items()
            if "nodes" in item
        }

    return draw


def test_each_stage_is_whole_and_coloured_by_device(drawn):
    graph = GraphWriter()
    x = graph.add("MUL", [graph.input(TensorSpec((4,))), constant(3.0)], TensorSpec((4,)))
    x = keep_on_host(graph, graph.add("RELU", [x], TensorSpec((4,))), TensorSpec((4,)))
    clusters = drawn(write_model(graph.returning(x)))
    legend, _ = clusters["Runs on"]
    colours, edges = clusters["In the file"]
    assert (colours["0 MUL"], colours["2 ADD"]) == (legend["shim-cpu"], legend["TFLite"])
    assert legend["shim-cpu"] != legend["TFLite"]
    assert {("tensor0", "0 MUL"), ("0 MUL", "1 RELU"), ("1 RELU", "2 ADD")} < edges
    assert {("Binary", "Clip"), ("Clip", "2 ADD")} < clusters["Before the passes"][1]
    colours, edges = clusters["After the passes"]
    assert {("tensor0", "Binary"), ("Binary", "2 ADD")} < edges
    assert (colours["Binary"], "Clip" in colours) == (legend["shim-cpu"], False)


def test_a_device_without_passes_has_one_stage(drawn):
    clusters = drawn(elementwise("ABS"), "--device", "nnapi-reference")
    assert [*clusters] == ["Runs on", "In the file"]
    assert [*clusters["Runs on"][0]] == ["nnapi-reference"]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ('"]; a -> b; //\\', None),
        ("<b>é</b> &lt; {x|y} \\N\\l", None),
        ("\x1b[2J\n\uffff", r"\x1b[2J\n\uffff"),
        ("x" * 20_000, f"{'x' * 24}...{'x' * 24}"),
    ],
    ids=["quotes", "markup", "controls", "long"],
)
def test_a_tensors_name_stays_text(drawn, name, shown):
    colours, _ = drawn(renamed(elementwise("ABS"), name, "y"))["In the file"]
    assert {*colours} == {shown or name, "0 ABS", "y"}
