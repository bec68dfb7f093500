"""A workbook is read as a spreadsheet program shows it."""

import io
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from featwalk._utils.checks import InputError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FAULTS = Path(__file__).parents[1] / "samples" / "faults"
ROWS = [["a", "b", "y"], [0.5, 7, 1], [1.5, 3, 0], [2.5, 4, 1]]
CELLS = [row[:2] for row in ROWS[1:]]


def workbook(rows, merged=(), hidden_row=None, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for address, value in cells.items():
        book.active[address] = value
    for area in merged:
        book.active.merge_cells(area)
    if hidden_row:
        book.active.row_dimensions[hidden_row].hidden = True
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_a_merged_cell_fills_the_rows_that_it_covers(read):
    path = FAULTS / "merged-cells.xlsx"
    sites = pd.read_excel(path, engine="openpyxl").site.ffill().astype("category").cat.codes
    assert read(path.read_bytes()).table.column(0).tolist() == sites.tolist()


def test_an_empty_cell_outside_a_merge_stays_missing(read):
    found = read(workbook(ROWS, ["A2:A3"], A4=""))
    np.testing.assert_equal(found.table.column(0), [0.5, 0.5, np.nan])


def test_merged_titles_and_tall_rows_add_no_data(read):
    rows = [["y"], *ROWS, [], ["Source: a survey"]]
    found = read(workbook(rows, ["A1:C1", "A5:A6", "B5:B6", "C5:C6", "A7:C7"]))
    assert found.cells.tolist() == CELLS


def test_a_header_of_two_rows_gives_each_column_one_name(read):
    rows = [["y", "Before", None, "After", None], [None, "a", "b", "a", "c"], [1, 0.5, 2, 3, 4]]
    found = read(workbook(rows, ["A1:A2", "B1:C1", "D1:E1"]))
    assert found.table.names == ["Before a", "b", "After a", "c"]
    assert found.cells.tolist() == [[0.5, 2, 3, 4]]


def test_an_error_cell_is_named(read):
    content = (FAULTS / "error-cells.xlsx").read_bytes()
    with pytest.raises(InputError, match="'a', line 2: '#REF!' is a spreadsheet's error"):
        read(content)
    assert read(content, ignore=["a"]).table.names == ["b"]
    with pytest.raises(InputError, match="'y', line 4: '#DIV/0!'"):
        read(workbook(ROWS, C4="#DIV/0!"))


@pytest.mark.parametrize("formula", [b"<f>1/0</f>", b'<f t="shared" si="0"/>'])
def test_the_error_of_a_formula_is_named_too(read, formula):
    source = zipfile.ZipFile(io.BytesIO(workbook(ROWS, A3="#DIV/0!")))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as copy:
        for part in source.namelist():
            copy.writestr(part, source.read(part).replace(b"<v>#", formula + b"<v>#"))
    with pytest.raises(InputError, match="'a', line 3: '#DIV/0!'"):
        read(content.getvalue())


def test_a_hidden_sheet_is_read_only_by_its_name(read):
    content = (FAULTS / "hidden-sheet.xlsx").read_bytes()
    for asked, sheet in [(None, "current"), ("1", "current"), ("old", "old")]:
        expected = pd.read_excel(io.BytesIO(content), sheet, engine="openpyxl").y
        np.testing.assert_allclose(read(content, sheet=asked).y, expected)


def test_hidden_rows_are_data_and_that_is_said(read):
    found = read(workbook(ROWS, hidden_row=3))
    assert found.cells.tolist() == CELLS
    assert "hidden rows" in found.notes[1]


def test_a_far_cell_costs_no_memory_and_moves_no_line(read, monkeypatch):
    monkeypatch.setattr("featwalk._cli.files.content.memory_limit", lambda: 4_000_000)
    assert read(workbook(ROWS, Z1048576=" ")).cells.tolist() == CELLS
    far = workbook(ROWS, ["A500:A501"], A500=9.5, C500=0, C501=1, XFD1048576=" ")
    assert read(far).table.column(0).tolist() == [0.5, 1.5, 2.5, 9.5, 9.5]
    with pytest.raises(InputError, match="'b', line 70000: '#NUM!'"):
        read(workbook(ROWS, B70000="#NUM!", C70000=1))
