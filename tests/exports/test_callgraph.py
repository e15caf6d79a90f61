"""The call graph: dot as Graphviz reads it, svg in Chromium, and pdf as Poppler and qpdf read it."""

import itertools
import subprocess
from xml.etree import ElementTree

import pytest

from .scenes import SHOWN_NAMES
from .tools import output_of


def read_svg(text):
    """Each node's lines of text by its title, and each edge's title, label and line."""
    groups = ElementTree.fromstring(text).findall(".//{*}g")
    figures = {
        kind: [
            (group.findtext("{*}title"), group.findall(".//{*}text"), group.find(".//{*}path"))
            for group in groups
            if group.get("class") == kind
        ]
        for kind in ["node", "edge"]
    }
    return {title: texts for title, texts, _ in figures["node"]}, figures["edge"]


def drawn_by_graphviz(path):
    """Each node's lines of text by its name, and each edge's label and line by its ends."""
    nodes, edges = read_svg(output_of("dot", "-Tsvg", path))
    ends = {
        tuple(nodes[end][0].text for end in title.split("->")): (label.text.strip(), line)
        for title, (label,), line in edges
    }
    return {texts[0].text: texts for texts in nodes.values()}, ends


def drawn_by_us(path):
    nodes, edges = read_svg(path.read_text())
    ends = {tuple(title.rpartition(": ")[0].split(" → ")): (label.text, line) for title, (label,), line in edges}
    return {texts[0].text: texts for texts in nodes.values()}, ends


@pytest.fixture(params=["dot", "svg"])
def drawn(request, exported):
    return lambda scene: {"dot": drawn_by_graphviz, "svg": drawn_by_us}[request.param](exported(scene, request.param))


def test_nodes_are_sized_by_self_time_and_edges_by_weight(drawn):
    nodes, edges = drawn("mixed")
    assert nodes["python main.py"][1].text == "2.00 s of CPU time in 1,960 samples"
    assert [text.text for text in nodes["even"][2:]] == ["self 400 ms (20.0%)", "total 700 ms (35.0%)"]
    sizes = [float(nodes[name][0].get("font-size")) for name in ["main", "odd", "solve", "even", "step"]]
    assert sizes == sorted(set(sizes))

    calls = [edges[ends] for ends in [("odd", "norm"), ("odd", "even"), ("even", "odd"), ("main", "solve")]]
    assert [label for label, _ in calls] == ["200 ms", "400 ms", "700 ms", "900 ms"]
    widths = [float(line.get("stroke-width")) for _, line in calls]
    assert widths == sorted(set(widths))


def test_a_pruned_graph_stays_connected(drawn):
    nodes, edges = drawn("wide")
    assert 40 < len(nodes) <= 61
    reached = {"python main.py"}
    for _ in nodes:
        reached |= {callee for caller, callee in edges if caller in reached}
    assert reached == set(nodes)
    label, line = edges["main", "shared"]
    assert (label, "stroke-dasharray" in line.attrib) == ("1.00 s", True)


def test_a_function_that_the_compiler_split_does_not_call_itself(drawn):
    _, edges = drawn("split")
    assert {callee for caller, callee in edges if caller == callee} == {"walk"}


def test_a_large_graph_fits_the_window_and_has_a_key(exported, page):
    page.goto(exported("wide", "svg").as_uri())
    assert max(page.locator(".node").evaluate_all("all => all.map(it => it.getBoundingClientRect().right)")) <= 1400
    assert page.locator(".key text").all_text_contents()[1:] == ["Python"]


def test_names_stay_text(drawn):
    nodes, _ = drawn("hostile")
    assert set(SHOWN_NAMES) < set(nodes)


@pytest.mark.parametrize("scene", ["mixed", "wide", "hostile"])
def test_text_fits_its_box_and_no_boxes_or_labels_overlap(exported, page, scene):
    page.goto(exported(scene, "svg").as_uri())
    measure = """selector => [...document.querySelectorAll(selector)].map(it => it.getBoundingClientRect().toJSON())"""
    assert page.evaluate(measure, ".node") == page.evaluate(measure, ".node path")
    for a, b in itertools.combinations(page.evaluate(measure, ".node, .edge text"), 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]


def test_pdf_is_valid_and_has_the_text(exported):
    output_of("qpdf", "--check", exported("hostile", "pdf"))
    assert set(SHOWN_NAMES) < set(output_of("pdftotext", exported("hostile", "pdf"), "-").splitlines())
    lines = output_of("pdftotext", exported("mixed", "pdf"), "-").splitlines()
    assert {"2.00 s of CPU time in 1,960 samples", "step", "self 600 ms (30.0%)"} < set(lines)


@pytest.mark.parametrize("format", ["svg", "pdf"])
def test_pictures_need_no_other_program(binary, recording, exported, format):
    alone = subprocess.check_output([binary, "export", recording("mixed"), "--format", format], env={"PATH": "/none"})
    assert alone == exported("mixed", format).read_bytes()
