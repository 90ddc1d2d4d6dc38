from xml.etree import ElementTree

from benchmarks.report import LOSS, WIN, publish


def document(**speedups):
    side = {"seconds": 0.002, "first_result_seconds": 0.25, "peak_bytes": 60_000_000}
    results = [
        {"model": f"/models/{name}.tflite", "threads": 1, "speedup": x, "quartiles": [x, x]}
        | {"ours": side, "theirs": side | {"seconds": 0.002 * x}}
        for name, x in speedups.items()
    ]
    return {"cpu": "<a> & b", "peer": "LiteRT 2", "results": results}


def test_only_the_named_part_of_the_page_is_replaced(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before.\n")
    publish("one", document(old=2), page)
    publish("two", document(other=2), page)
    publish("one", document(quick=4, slow=0.999), page, without=["ow"])
    lines = page.read_text().splitlines()
    assert lines[0] == "Before." and "`old`" not in page.read_text()
    assert "| `quick` | 2 / 8 | 4.00x |" in lines
    assert "| `slow` | 2 / 2 | **0.99x, slower** |" in lines
    assert "| Geometric mean |  | 2.00x |" in lines
    assert "| Of the 1 without ow |  | 4.00x |" in lines
    assert "| `other` | 0.25 / 0.25 | 60 / 60 |" in lines


def test_a_loss_has_as_long_a_bar_as_the_same_win(tmp_path):
    page = tmp_path / "page.md"
    publish("run", document(win=2, loss=0.5), page)
    _, win, loss = ElementTree.parse(tmp_path / "page" / "run.svg").findall("{*}rect")
    assert (win.get("fill"), loss.get("fill")) == (WIN, LOSS)
    assert win.get("width") == loss.get("width")
    assert float(loss.get("x")) + float(loss.get("width")) == float(win.get("x"))
