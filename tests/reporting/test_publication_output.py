"""LaTeX tables and figures as a paper needs them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from study_tools import write_fake_results

FOLD_VALUES = {"good": [0.5, 0.7], "poor": [0.2, 0.4]}


def write_results(dataset_count, rates=(0.5, 0.9), metric="overall", methods=FOLD_VALUES):
    write_fake_results(
        "results",
        {
            (f"set_{index}", name, rate): values
            for index in range(dataset_count)
            for name, values in methods.items()
            for rate in rates
        },
        metric,
    )


@pytest.mark.parametrize(("metric", "expected"), [("overall", "0.600"), ("log_loss", "0.300")])
@pytest.mark.parametrize("dataset_count", [1, 3])
def test_the_best_value_is_bold(mlinc, metric, expected, dataset_count):
    write_results(dataset_count, metric=metric)
    for output_format, pattern in {"latex": r"\\textbf\{(0\.\d+)", "markdown": r"\*\*(0\.\d+)"}.items():
        bold_values = re.findall(pattern, mlinc("report", "--format", output_format).stdout)
        assert bold_values == [expected] * (2 if dataset_count == 1 else 8)


def test_values_that_display_alike_are_both_bold(mlinc):
    write_results(3, [0.5], methods={"a": [0.6001] * 2, "b": [0.6002] * 2})
    assert r"set\_0 & \textbf{0.600 $\pm$ 0.000} & \textbf{0.600" in mlinc("report", "--format", "latex").stdout


def test_long_tables_are_split_between_rates_with_unique_labels(mlinc):
    write_results(10, [rate / 10 for rate in range(5)])
    latex = mlinc("report", "--format", "latex").stdout
    labels = re.findall(r"\\label\{tab:cells-overall-(.*)\}", latex)
    assert labels == ["sets", "sets-2", "means", "ranks"] and r"\hline" not in latex
    assert [latex.count(command) for command in (r"\caption", r"\toprule", r"\bottomrule")] == [4] * 3
    assert [part.count(r"set\_") for part in latex.split(r"\end{table}")[:2]] == [30, 20]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_within_the_page(mlinc):
    names = ["<b>x</b>", "[a]", "*a", "a|b_c ~^#{}", "$\\foo$ & 5%", "sklearn.linear_model:LogisticRegression"]
    write_results(8, [rate / 10 for rate in range(6)], methods=dict.fromkeys(names, (0.1, 0.2)))
    mlinc("report", "-o", "tables.tex", "--timings")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{tables}\end{document}"
    )
    log = subprocess.run(["pdflatex", "-halt-on-error", "paper"], input="", capture_output=True, text=True, check=True)
    assert not re.search("Overfull|too large|multiply", log.stdout)


@pytest.mark.parametrize(("dataset_count", "min_p_value"), [(3, "0.25"), (5, "0.0625"), (6, None)])
def test_too_few_pairs_are_reported_and_their_plot_is_omitted(mlinc, dataset_count, min_p_value):
    pytest.importorskip("matplotlib")
    write_results(dataset_count)
    image = mlinc("report", "--format", "svg")
    assert ("p-value, uncorrected" in image.stdout) == (min_p_value is None)
    assert "standard error" in image.stdout and "critical difference" in image.stdout
    outputs = [mlinc("report", "--format", name).stdout for name in ("text", "markdown", "latex", "html")]
    expected = f"every p is at least {min_p_value}" if min_p_value else "every Holm p is at least 0.0625"
    assert all(expected in text for text in [image.stderr, *outputs])


def test_pdf_has_no_type_3_font(mlinc):
    pytest.importorskip("matplotlib")
    write_results(6)
    mlinc("report", "-o", "figure.pdf")
    content = Path("figure.pdf").read_bytes()
    assert b"/Type3" not in content and b"/FontFile2" in content


def test_ranks_alone(mlinc):
    pytest.importorskip("matplotlib")
    write_results(8)
    lines = mlinc("report", "--ranks", "--format", "csv", "--remove-rate", 0.9).stdout.splitlines()
    assert lines[1].startswith("cells,overall,0.9,good,1,8,0.00467773,0.6929") and len(lines) == 3
    image = mlinc("report", "--ranks", "--format", "svg").stdout
    assert image.count("critical difference 0.69") == 2 and "training labels missing" not in image
    assert "needs two methods" in mlinc("report", "--ranks", "--method", "good", status=1).stderr
    assert "choose from '0.5', '0.9'" in mlinc("report", "--remove-rate", 0.7, status=2).stderr
