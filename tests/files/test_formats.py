import gzip
import io
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command_line import featwalk

from featwalk._utils.checks import InputError

CLEAN = b"size,kind,day,y\n1.234,None,2024-01-31,a\n,b c,2024-02-01,b\n0,None,2024-03-01,a\n"
ROWS = [
    ["size", "kind", "day", "y"],
    [1.234, "None", date(2024, 1, 31), "a"],
    ["#N/A", " b c", date(2024, 2, 1), "b"],
    [0, "None", date(2024, 3, 1), "a"],
]
ARFF = """% A comment, with y in it
@RELATION 'a table'
@attribute size NUMERIC
@attribute 'kind' {None, 'b c'}
@attribute day date "yyyy-MM-dd"
@attribute y{a,b}

@data
1.234, None, 2024-01-31, a % The first
?,'b c',"2024-02-01",b
{2 2024-03-01}
"""


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "sheet"),
    [
        (workbook(data=ROWS), None),
        (workbook(notes=[["About"], ["this", "book"]], data=[[], ["Title"], *ROWS, []]), None),
        (workbook(old=ROWS[:2], new=ROWS), "NEW"),
        (workbook(old=ROWS[:2], new=ROWS), "3"),
        (ARFF.encode(), None),
        (gzip.compress(ARFF.encode("utf-16")), None),
    ],
    ids=range(6),
)
def test_each_format_reads_as_the_clean_file(read, content, sheet):
    found, clean = read(content, sheet=sheet), read(CLEAN)
    assert found.table.names == clean.table.names
    np.testing.assert_equal(found.cells, clean.cells)
    assert found.table.categorical.tolist() == [False, True, False]
    assert found.y.tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("content", "sheet", "message"),
    [
        (workbook(old=ROWS, new=ROWS), None, "Several sheets have a column 'y'.*--sheet"),
        (workbook(data=ROWS), "dta", "Did you mean 'data'"),
        (
            workbook(data=[[], ["x", "y"], *([i, 1] for i in range(20)), ["oops", 0]]),
            None,
            "line 23",
        ),
        (b"PK\x03\x04 and no more", None, "as a workbook"),
        (ARFF.replace("'b c',\"", 'c,"').encode(), None, "'kind', line 10: 'c' is not among"),
        (ARFF.replace(", a %", " %").encode(), None, "Line 9 has 3 cells"),
        (ARFF.replace(", a %", ", a, {2} %").encode(), None, "row weight"),
        (ARFF.replace("{2 ", "{9 ").encode(), None, "Line 11"),
        (ARFF.replace("NUMERIC", "relational").encode(), None, "not supported"),
        (ARFF.replace("?,'b", "x,'b").encode(), None, "line 10: 'x' is not a number"),
    ],
    ids=range(10),
)
def test_a_fault_is_named(read, content, sheet, message):
    with pytest.raises(InputError, match=message):
        read(content, sheet=sheet)


def test_arff_says_what_is_a_category(read):
    found = read(b"@relation r\n@attribute x {1,2,NA}\n@attribute y real\n@data\n1,1\nNA,2\n?,3\n")
    assert found.table.categorical.all()
    np.testing.assert_equal(found.table.column(0), [0, 1, np.nan])


def test_a_column_without_a_name_can_be_kept(read):
    content = b",x,y\n5,1,a\n3,2,b\n"
    assert "--keep 'column 1'" in read(content).notes[1]
    assert read(content, keep=["column 1"]).table.names == ["column 1", "x"]


@pytest.mark.parametrize(
    "content",
    [CLEAN, gzip.compress(CLEAN), workbook(data=ROWS), pd.read_csv(io.BytesIO(CLEAN)).to_parquet()],
    ids=["csv", "gzip", "xlsx", "parquet"],
)
def test_standard_input_takes_every_format(content):
    result = featwalk("rank", "-", "--target", "y", "--k", 1, input=content)
    assert result.exit_code == 0
    assert "3 rows, 3 columns" in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"x,y\n" + b"1" * 2_000_000), "once unpacked"),
        (workbook(data=[[f"{i}" * 20_000] for i in range(90)]), "once unpacked"),
        (b"x,y\n" + b"1,2\n" * 100_000, "cells, which is the limit"),
    ],
    ids=["gzip", "xlsx", "cells"],
)
def test_a_file_too_large_for_memory_is_refused(read, monkeypatch, content, message):
    monkeypatch.setattr("featwalk._cli.files.content.memory_limit", lambda: 4_000_000)
    with pytest.raises(InputError, match=message):
        read(content)


def arff(attributes, *rows):
    header = "".join(f"@attribute {each}\n" for each in [*attributes, "y numeric"])
    return f"@relation r\n{header}@data\n" + "\n".join(rows)


@pytest.mark.parametrize(
    "rows",
    [
        ["1\tv\t5", "0\tu\t6"],
        ["1 v 5", "0  'u' 6"],
        ["1, v 5", "0,u,6,"],
        ["{0 1 1 v 2 5}", "{2 6}"],
    ],
)
def test_arff_takes_spaces_for_commas_as_weka_does(read, rows):
    found = read(arff(["a real", "b {u v}"], *rows))
    assert found.cells.tolist() == [[1, 1], [0, 0]]
    assert found.y.tolist() == [5, 6]


@pytest.mark.parametrize(
    ("declared", "cell", "seconds"),
    [
        ('"ddMMyyyy"', "02011970", 86400),
        ("MM/dd/yy", "01/02/70", 86400),
        ("'d MMM yy'", "'31 Dec 65'", -1462 * 86400),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSS\"", "1970-01-01T00:01:02.500", 62.5),
        ("", "1970-01-01T01:00:00", 3600),
    ],
)
def test_arff_dates_have_their_declared_format(read, declared, cell, seconds):
    found = read(arff([f"day date {declared}"], f"{cell},1", "?,2"))
    np.testing.assert_equal(found.table.column(0), [seconds, np.nan])


def test_an_arff_date_in_another_format_is_named(read):
    with pytest.raises(InputError, match=r"'day', line 5.*format"):
        read(arff(["day date ddMMyyyy"], "2021-01-15,1"))


def parquet(names, *columns):
    pq.write_table(pa.table(list(columns), names=names), content := io.BytesIO())
    return content.getvalue()


def test_a_huge_arff_date_format_is_refused(read):
    with pytest.raises(InputError, match="Line 2: the date format has over 200"):
        read(f"@relation r\n@attribute d date {'yM' * 101}\n@attribute y real\n@data\n1,1\n")


def test_parquet_times_are_numbers_and_na_is_text(read):
    columns = {
        "clock": pa.array([time(1), time(0, 0, 5), None]),
        "wait": pa.array([timedelta(minutes=1), None, timedelta(0)]),
        "day": pa.array([date(1970, 1, 2), None, date(1970, 1, 1)]),
        "price": pa.array([Decimal("0.10"), Decimal("2.30"), None]),
        "country": pa.array(["NA", None, "DE"]),
        "y": pa.array(["NA", "EU", "EU"]),
    }
    found = read(parquet(list(columns), *columns.values()))
    gap = np.nan
    expected = [[3600, 60, 86400, 0.1, 1], [5, gap, gap, 2.3, gap], [gap, 0, 0, gap, 0]]
    np.testing.assert_equal(found.cells, expected)
    assert found.y.tolist() == ["NA", "EU", "EU"]


@pytest.mark.parametrize(
    "content", ["a,a,b,y\n1,2,3,4\n", parquet(list("aaby"), [1], [2], [3], [4])], ids=["csv", "pq"]
)
def test_a_repeated_name_is_refused_unless_it_is_ignored(read, content):
    with pytest.raises(InputError, match=r"repeats 'a'.*--ignore"):
        read(content)
    assert read(content, ignore=["a"]).cells.tolist() == [[3]]


def test_formulas_without_a_stored_value_are_named(read):
    rows = [[], [None, "a", "twice", "y"], [None, 1, "=B3*2", 0], [None, 2, "=B4*2", 1]]
    with pytest.warns(UserWarning, match="Formulas in 'twice', as in cell C3"):
        read(workbook(data=rows))


def saved(write):
    write(pd.DataFrame({"x": [1.5], "y": [2]}), content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "form"),
    [
        (saved(lambda table, out: table.to_stata(out, version=114)), "Stata"),
        (saved(lambda table, out: table.to_stata(out, version=118)), "Stata"),
        (b"$FL2@(#) IBM SPSS STATISTICS\2\0\0\0", "SPSS"),
        (bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011"), "SAS"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!", "SAS"),
        (saved(pd.DataFrame.to_feather), "Feather"),
        (saved(pd.DataFrame.to_pickle), "pickle"),
        (saved(lambda table, out: table.to_csv(out, compression="bz2")), "bzip2"),
        (saved(lambda table, out: table.to_csv(out, compression="zip")), "zip archive"),
    ],
    ids=range(9),
)
def test_another_format_is_named_with_the_way_to_convert_it(read, content, form):
    with pytest.raises(InputError, match=f"{form}.*(Convert|Save|Unpack)"):
        read(content)


@pytest.mark.parametrize(
    "start", ["", "x,y\n", "@relation r\n@attribute x real\n@attribute y real\n@data\n"]
)
def test_a_line_of_millions_of_cells_is_refused_before_it_is_cut(read, start):
    with pytest.raises(InputError, match="2,500,001 columns, and the limit"):
        read(start + "1," * 2_500_000 + "y\n")
