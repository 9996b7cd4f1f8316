import base64
import csv
import io
import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from study_tools import write_fake_results

SPECIAL_CHARACTER_NAMES = ["<b>x</b>", "=A1", "a|b_c *d* _e_", "$\\foo$ & 5%"]


@pytest.fixture
def report(mlinc):
    """Run `report` on three data sets, on which `good` scores 0.1, 0.2 and 0.3 more than `poor`."""
    fold_values = {}
    for rate in (0.5, 0.9):
        for index, name in enumerate("xyz"):
            fold_values[name, "poor", rate] = [0.2, 0.4]
            fold_values[name, "good", rate] = [0.3 + index / 10, 0.5 + index / 10]
    write_fake_results("results", fold_values)
    return lambda *arguments, **options: mlinc("report", *arguments, **options)


@pytest.fixture
def report_special_names(mlinc):
    write_fake_results(
        "odd",
        {
            (name, method_name, rate): [0.1, 0.2]
            for name in SPECIAL_CHARACTER_NAMES
            for method_name in SPECIAL_CHARACTER_NAMES
            for rate in (0, 0.5)
        },
    )
    return lambda *arguments: mlinc("report", "odd", "--metric", "overall", *arguments).stdout


class PageParser(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = set()
        self.texts = set()
        self.links = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.add(text)


def test_text_report_shows_means_and_tests(report):
    lines = report().stdout.splitlines()
    assert "50%\tz\t0.600 ± 0.141\t0.300 ± 0.141" in lines
    # Three differences of one sign: p = 2/8, and Holm doubles it for the two rates.
    assert "90%\tgood\t0.500\t0.100\t+0.200\t0.2500\t0.5000\tpoor" in lines


def test_csv_has_timings_only_on_request(report):
    rows = list(csv.DictReader(io.StringIO(report("--format", "csv").stdout)))
    assert len(rows) == 12 and "seconds" not in rows[0]
    assert (rows[0]["set"], rows[0]["method"], rows[0]["overall"], rows[0]["overall_sd"]) == (
        "x",
        "good",
        "0.4",
        "0.141421",
    )
    report("-o", "timed.csv", "--timings")
    assert Path("timed.csv").read_text().splitlines()[1].endswith(",1.5")


def test_csv_of_tests(report):
    lines = report("--format", "csv", "--against", "poor", "--pair-by", "folds", "--set", "x").stdout.splitlines()
    assert lines[1:3] == [
        "cells,overall,0.5,good,0.4,0.141421,poor,0.1,2,0.5,1",
        "cells,overall,0.5,poor,0.3,0.141421,,,,,",
    ]


def test_permutation_test_pairs_by_set(mlinc, report):
    actual = json.loads(
        mlinc(*["permutation-test", "--results", "results", "--remove-rate", "0.9", "good", "poor", "--json"]).stdout
    )
    assert (actual["p_value"], actual["pairs"], actual["difference"]) == (0.25, 3, pytest.approx(0.2))


def test_tables_escape_names(report_special_names):
    assert "'=A1" in {row[0] for row in csv.reader(io.StringIO(report_special_names("--format", "csv")))}
    rendered = PageParser(MarkdownIt().enable("table").render(report_special_names("--format", "markdown")))
    assert (
        set(SPECIAL_CHARACTER_NAMES) <= rendered.texts and "table" in rendered.tags and not {"b", "em"} & rendered.tags
    )
    latex = report_special_names("--format", "latex")
    assert r"\$\textbackslash{}foo\$ \& 5\%" in latex and r"\textless{}b\textgreater{}x" in latex


def test_html_is_self_contained_and_escapes_names(report_special_names):
    pytest.importorskip("matplotlib")
    page = PageParser(report_special_names("--format", "html"))
    assert set(SPECIAL_CHARACTER_NAMES) <= page.texts and not {"b", "script", "link"} & page.tags
    (image,) = [link for link in page.links if not link.startswith("#")]
    drawing = ElementTree.fromstring(base64.b64decode(image.removeprefix("data:image/svg+xml;base64,")))
    assert {*SPECIAL_CHARACTER_NAMES, "training labels missing (%)"} <= set(drawing.itertext())


@pytest.mark.parametrize(("name", "signature"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")])
def test_images_are_reproducible(report, name, signature):
    pytest.importorskip("matplotlib")
    for directory in ("one", "two"):
        Path(directory).mkdir()
        report("-o", f"{directory}/{name}", "--no-tests")
    assert Path("one", name).read_bytes() == Path("two", name).read_bytes()
    assert Path("one", name).read_bytes().startswith(signature)


def test_a_protocol_without_rates_is_plotted_too(mlinc):
    pytest.importorskip("matplotlib")
    write_fake_results("results", {("x", name, None): [0.1, 0.2] for name in "ab"}, protocol="late-ignored")
    assert {"a:ignored", "b:ignored"} <= set(
        ElementTree.fromstring(mlinc("report", "--format", "svg").stdout).itertext()
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("absent", 1, "absent is not a results directory"),
        ("--against best", 2, "choose from 'good', 'poor'"),
        ("--metric f2", 2, "there is no 'f2'"),
        ("--metric f2 --format csv", 2, "there is no 'f2'"),
        ("--set w", 2, "choose from 'x'"),
        ("-o report.docx", 2, "give --format"),
        ("-o absent/report.md", 1, "cannot write"),
    ],
)
def test_report_rejects_invalid_options(report, arguments, status, message):
    assert message in report(*arguments.split(), status=status).stderr
