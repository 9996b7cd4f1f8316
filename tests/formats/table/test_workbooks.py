"""Workbooks, checked with openpyxl and, if it is installed, LibreOffice."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from openpyxl import Workbook, load_workbook
from openpyxl.chart import BarChart, Reference
from openpyxl.formula.translate import Translator
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from mlincomplete.formats import limits
from mlincomplete.formats.excel.formulas import shift_references
from mlincomplete.formats.excel.styles import IMPUTED_COLOUR
from mlincomplete.formats.readers import DataSource, open_data, read_data
from mlincomplete.formats.table.files import open_table, write_table
from mlincomplete.formats.table.options import TableOptions
from mlincomplete.formats.writers import rewrite_data
from mlincomplete.support.errors import DataError

FORMULA_LIKE_TEXTS = ["=1+1", "+A1", "@SUM(1)", "-x", "1.10"]
SHARED_FORMULA = '<f t="shared" si="0"/>'
requires_libreoffice = pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_rows(rows, merged=()):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    for reference in merged:
        workbook.active.merge_cells(reference)
    workbook.save("in.xlsx")
    return DataSource("in.xlsx", labels=["a"])


def save_formatted_workbook():
    """The second sheet has a title, a table in B3:E7 with an empty row, and a chart."""
    workbook = Workbook()
    workbook.active.title = "Notes"
    workbook.active["A1"] = '=COUNTIF(Tickets!D4:D7,"yes")'
    sheet = workbook.create_sheet("Tickets")
    rows = [["Tickets 2024"], [], [None, "size", "double", "a", "b"], [None, 1, "=2*B4", "yes"], []]
    for row in [*rows, [None, 2, "=2*B6", None, "no"], [None, 3, "=2*B7", "no", "yes"]]:
        sheet.append(row)
    sheet["E3"].font = sheet["D6"].font = Font(bold=True)
    sheet.column_dimensions["B"].width = 33
    sheet.add_table(Table(displayName="tickets", ref="B3:E7"))
    chart = BarChart()
    chart.add_data(Reference(sheet, 2, 4, 2, 7))
    sheet.add_chart(chart, "K1")
    workbook.save("in.xlsx")


def write_labels(path, output, observed=None):
    """Impute every unknown cell as positive, or else write the `observed` labels."""
    with open_data(DataSource(path, labels=["a,b"]), replayable=True) as reader, rewrite_data(reader, output) as writer:
        labels = reader.read().labels
        if observed is None:
            writer.write_all_rows(labels, np.where(labels == -1, 1, -1), np.full(labels.shape, 0.75))
        else:
            writer.write_all_rows(np.array(observed, np.int8))


def list_shaded_cells(sheet):
    return [cell.coordinate for row in sheet.iter_rows() for cell in row if cell.fill.fgColor.rgb == IMPUTED_COLOUR]


def resave_in_libreoffice(*paths):
    profile = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "resaved", *paths]
    subprocess.run(command, check=True, capture_output=True, timeout=300)


def test_formatting_formulas_and_other_parts_survive():
    save_formatted_workbook()
    write_labels("in.xlsx", "out.xlsx")
    sheet = load_workbook("out.xlsx")["Tickets"]
    assert [cell.value for cell in sheet[3]][4:] == ["b", "score:a", "score:b", "mlinc_imputed"]
    assert [cell.value for cell in sheet[6]] == [None, 2, "=2*B6", "yes", "no", 0.75, 0.75, "a=1"]
    assert list_shaded_cells(sheet) == ["E4", "D6"]
    assert (sheet["D6"].font.b, sheet["H3"].font.b, sheet.column_dimensions["B"].width) == (True, True, 33)
    table = sheet.tables["tickets"]
    assert (table.ref, table.autoFilter.ref, table.column_names[-1]) == ("B3:H7", "B3:H7", "mlinc_imputed")
    with zipfile.ZipFile("in.xlsx") as before, zipfile.ZipFile("out.xlsx") as after:
        changed_parts = {name for name in before.namelist() if before.read(name) != after.read(name)}
    assert changed_parts == {"xl/worksheets/sheet2.xml", "xl/styles.xml", "xl/workbook.xml", "xl/tables/table1.xml"}


def test_answer_removes_the_shading():
    save_formatted_workbook()
    write_labels("in.xlsx", "out.xlsx")
    write_labels("out.xlsx", "out.xlsx", [[1, -1], [1, 0], [0, 1]])
    sheet = load_workbook("out.xlsx")["Tickets"]
    assert (list_shaded_cells(sheet), sheet["D6"].value, sheet["H6"].value) == (["E4"], "yes", None)


def test_namespace_prefix_and_implicit_references():
    save_rows([["x", "a", "b"], [1, 1, 0]])
    rows = [["x", "a", "b"], ["u", "yes"]]
    cell = '<m:c t="inlineStr"><m:is><m:t>{}</m:t></m:is></m:c>'
    content = "".join(f"<m:row>{''.join(map(cell.format, row))}</m:row>" for row in rows)
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    with zipfile.ZipFile("in.xlsx") as original, zipfile.ZipFile("prefixed.xlsx", "w") as archive:
        for name in original.namelist():
            sheet = f'<m:worksheet xmlns:m="{namespace}"><m:sheetData>{content}</m:sheetData></m:worksheet>'
            archive.writestr(name, sheet if name.endswith("sheet1.xml") else original.read(name))
    write_labels("prefixed.xlsx", "out.xlsx")
    assert list(load_workbook("out.xlsx").active.values)[1] == ("u", "yes", "yes", 0.75, 0.75, "b=1")


def save_shared_formula():
    """B2:C4 share one formula, which is blank in B2 and C3. As from Excel, the workbook has a calculation chain."""
    save_rows([["x", "a", "b"], *([index, "B", "C"] for index in (1, 2, 3))])
    results = iter(["", "no", "no", "", "no", "no"])

    def format_cell(match):
        formula = '<f t="shared" ref="B2:C4" si="0">IF(A2=$A2,"","A1")</f>' if match[1] == "B2" else SHARED_FORMULA
        return f'<c r="{match[1]}" t="str">{formula}<v>{next(results)}</v></c>'

    with zipfile.ZipFile("in.xlsx") as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet] = re.sub(r'<c r="([BC][234])".*?</c>', format_cell, parts[sheet])
    parts["xl/calcChain.xml"] = '<calcChain><c r="B2" i="1"/></calcChain>'
    for name, entry in {
        "xl/_rels/workbook.xml.rels": '<Relationship Id="c" Type="x/calcChain" Target="calcChain.xml"/>',
        "[Content_Types].xml": '<Override PartName="/xl/calcChain.xml" ContentType="x"/>',
    }.items():
        parts[name] = parts[name].replace("</", entry + "</")
    with zipfile.ZipFile("in.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_imputed_value_replaces_only_its_own_formula():
    save_shared_formula()
    write_labels("in.xlsx", "out.xlsx")
    assert [row[1:3] for row in load_workbook("out.xlsx").active.values][1:] == [
        ("yes", '=IF(B2=$A2,"","A1")'),
        ('=IF(A3=$A3,"","A1")', "yes"),
        ('=IF(A4=$A4,"","A1")', '=IF(B4=$A4,"","A1")'),
    ]
    assert read_data(DataSource("out.xlsx")).labels.tolist() == [[-1, 0], [0, -1], [0, 0]]
    with zipfile.ZipFile("out.xlsx") as archive:
        assert not any(b"calcChain" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize(
    "formula",
    ["SUM(A1:B$2,$C3)+LOG10(D4)*1E5", "VLOOKUP(A2,'Q1 A2'!A:$C,2)&\"B2\"", "SUM(2:$3,Q1_total,Table1[A1],Sheet1!Z9)"],
)
def test_shifted_references_match_openpyxl(formula):
    assert f"={shift_references(formula, 2, 3)}" == Translator(f"={formula}", "A1").translate_formula("C4")


def test_answer_does_not_overwrite_a_formula():
    save_shared_formula()
    with pytest.raises(DataError, match="cell B2 holds a formula"):
        write_labels("in.xlsx", "out.xlsx", [[1, 0], [0, -1], [0, 0]])
    assert not Path("out.xlsx").exists()


def test_sheet_that_is_not_utf8_is_refused():
    save_rows([["x", "a", "b"], [1, None, 1]])
    with zipfile.ZipFile("in.xlsx") as original, zipfile.ZipFile("damaged.xlsx", "w") as archive:
        for name in original.namelist():
            archive.writestr(name, original.read(name).replace(b"</worksheet>", b"<!-- \x9d --></worksheet>"))
    with pytest.raises(DataError, match="not a readable workbook"):
        write_labels("damaged.xlsx", "out.xlsx")


def test_uncalculated_formula_is_not_read_as_a_missing_value():
    for row in ([2, "=A2>1"], ["=1+1", 0]):
        with pytest.raises(DataError, match="never calculated"):
            read_data(save_rows([["x", "a"], [1, 1], row]))
    data = read_data(save_rows([["=TODAY()"], ["x", "double", "a"], [1, "=2*A3", 1]]))
    assert [column.name for column in data.columns] == ["x"]


def test_sheet_selection(caplog):
    save_formatted_workbook()
    assert len(read_data(DataSource("in.xlsx", labels=["a,b"], table_options=TableOptions(sheet="tickets")))) == 3
    assert "never calculated" in caplog.text
    with pytest.raises(DataError, match="no sheet 'x'; its sheets are 'Notes', 'Tickets'"):
        read_data(DataSource("in.xlsx", labels=["a,b"], table_options=TableOptions(sheet="x")))


def test_numbers_stored_as_text_errors_and_merged_cells():
    rows = [["size", "site", "Labels"], [None, None, "a"], [1.234, "u", 1], ["2,5", None, "#N/A"], ["#N/A", "u", "no"]]
    data = read_data(save_rows(rows, merged=["A1:A2", "B1:B2", "B3:B4"]))
    np.testing.assert_array_equal(data.features, [[1.234, 0], [2.5, 0], [np.nan, 0]])
    assert data.labels.ravel().tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["x", "a"], [1, 1], [], ["#DIV/0!", 0]], "row 4, column 'x': '#DIV/0!' is not a plain number"),
        ([["x", "a"], [1, 1, None, "note"]], "cell D2 is in a column that has no name"),
        ([["x", "a"], ["u", 1], ["Total", 1]], "row 3, column 'x': the last row holds totals"),
        ([["x", "a", "x"], [1, 1, 1]], "two columns are named 'x'"),
        ([["x", "a"]], "no rows"),
        ([], "no values"),
    ],
)
def test_invalid_sheets_are_rejected(rows, message):
    with pytest.raises(DataError, match=message):
        read_data(save_rows(rows))


def test_distant_cell_is_rejected_but_distant_formatting_is_not():
    source = save_rows([["x", "a"], [1, 1]])
    workbook = load_workbook("in.xlsx")
    workbook.active["XFD20000"].font = Font(bold=True)
    workbook.save("in.xlsx")
    assert len(read_data(source)) == 1
    workbook.active["XFD20000"] = 1
    workbook.save("in.xlsx")
    with pytest.raises(DataError, match="span A1:XFD20000"):
        read_data(source)


def test_archive_that_unpacks_beyond_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", limits.MIB)
    source = save_rows([["x", "a"], [1, 1]])
    with zipfile.ZipFile("in.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(4 * limits.MIB))
    with pytest.raises(DataError, match="unpacks to more than 1 MiB"):
        read_data(source)


def write_question_sheet():
    write_table("ask.xlsx", ["=label", "answer"], [FORMULA_LIKE_TEXTS, [""] * 5], {"answer": ("yes", "no")})


def check_question_sheet(path):
    sheet = load_workbook(path).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (text, "s") for text in ["=label", *FORMULA_LIKE_TEXTS]
    ]
    (validation,) = sheet.data_validations.dataValidation
    assert (validation.type, validation.formula1, str(validation.sqref)) == ("list", '"yes,no"', "B2:B6")
    with open_table(path) as table:
        assert list(table.rows) == [(row, [text, ""]) for row, text in enumerate(FORMULA_LIKE_TEXTS, 2)]


def test_question_sheet_has_a_drop_down_and_no_formula():
    write_question_sheet()
    check_question_sheet("ask.xlsx")


@requires_libreoffice
def test_libreoffice_keeps_shading_provenance_and_the_drop_down():
    save_formatted_workbook()
    write_labels("in.xlsx", "out.xlsx")
    write_question_sheet()
    resave_in_libreoffice("out.xlsx", "ask.xlsx")
    check_question_sheet("resaved/ask.xlsx")
    workbook = load_workbook("resaved/out.xlsx", data_only=True)
    assert (list_shaded_cells(workbook["Tickets"]), workbook["Notes"]["A1"].value) == (["E4", "D6"], 2)
    write_labels("resaved/out.xlsx", "again.xlsx")
    data = read_data(DataSource("again.xlsx"))
    assert data.features.tolist() == [[1, 2], [2, 4], [3, 6]]  # the stored results of the formulas survive
    assert data.imputed_labels.tolist() == [[-1, 1], [1, -1], [-1, -1]]
