import io
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from rich.console import Console

from nnapi_shim.conformance.cases import read_cases
from nnapi_shim.conformance.modes import Trial
from nnapi_shim.conformance.report import Run, html_page, junit_xml, print_run
from nnapi_shim.conformance.rule import Rule
from nnapi_shim.conformance.runner import Outcome, Verdict
from nnapi_shim.conformance.workers import Result
from tests.support.case_files import unary_spec, write_spec

ODD = '<script>&"[b]é\x1b[2J\ud800'
SHOWN = '<script>&"[b]é\\x1b[2J\\ud800'


@pytest.fixture
def run(tmp_path):
    spec = unary_spec(("good", "FLOOR", [1], [1]), ("new", "NEG", [1], [1]))
    good, new = read_cases(write_spec(tmp_path / "cases.json.xz", spec))
    odd = replace(good, name=ODD)
    results = [
        Result(Trial(good, "sync"), Outcome(Verdict.PASSED)),
        Result(Trial(odd, "burst"), Outcome(Verdict.FAILED, f"wrong {ODD}")),
        Result(Trial(new, "sync"), Outcome(Verdict.UNSUPPORTED, "too new")),
        Result(Trial(Rule("null", "Model_create", print), "validation"), Outcome(Verdict.PASSED)),
    ]
    return Run(f"lib{ODD}.so", ["nnapi-shim", "conformance"], results, 1.5)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html.encode().decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_junit_counts_each_verdict_and_keeps_text_as_text(run):
    root = ElementTree.fromstring(junit_xml(run).encode())
    assert [root.get(key) for key in ("tests", "failures")] == ["4", "1"]
    assert [suite.get("skipped") for suite in root] == ["0", "0", "1"]
    assert [suite.get("name") for suite in root] == ["FLOOR", "Model_create", "NEG"]
    [case] = root.findall(".//failure/..")
    assert (case.get("name"), case[0].get("message")) == (f"{SHOWN} (burst)", f"wrong {SHOWN}")
    assert case[0].text.endswith("--mode burst")
    assert root.find(".//skipped").get("message") == "too new"


def test_junit_keeps_to_the_schema_of_jenkins(run):
    totals = {"name", "tests", "failures", "errors"}
    schema = {  # From junit-10.xsd: required attributes, optional attributes, children.
        "testsuites": (set(), {*totals, "time"}, {"testsuite"}),
        "testsuite": (totals, {"skipped", "time"}, {"testcase"}),
        "testcase": ({"name"}, {"classname", "time"}, {"failure", "skipped"}),
        "failure": (set(), {"message", "type"}, set()),
        "skipped": (set(), {"message", "type"}, set()),
    }
    root = ElementTree.fromstring(junit_xml(run).encode())
    assert {element.tag for element in root.iter()} == set(schema)
    for element in root.iter():
        required, optional, children = schema[element.tag]
        assert required <= set(element.attrib) <= required | optional, element.tag
        assert {child.tag for child in element} <= children
        assert re.fullmatch(r"\d+(\.\d{1,3})?", element.get("time", "0"))


def test_the_page_has_a_matrix_whose_links_lead_to_the_details(run):
    page = Page(html_page(run))
    texts = "|".join(page.texts)
    assert "Operation|float32|rules|FLOOR|1 / 2|Model_create|1|NEG|0 / 1|FLOOR: float32" in texts
    links = [attributes["href"] for _, attributes in page.tags if "href" in attributes]
    assert links[:2] == ["#FLOOR-float32", "#NEG-float32"]
    assert set(links) == {
        f"#{attributes['id']}" for _, attributes in page.tags if "id" in attributes
    }


def test_the_page_keeps_text_as_text_and_needs_no_other_file(run):
    html = html_page(run)
    assert f"wrong {SHOWN}" in Page(html).texts
    assert not re.search(r"<script|<link|src=|url\(", html)


def test_the_terminal_gets_no_control_characters(run):
    console = Console(file=io.StringIO())
    print_run(run, console)
    assert f"FAILED {SHOWN} (burst): wrong {SHOWN}\n" in console.file.getvalue()
