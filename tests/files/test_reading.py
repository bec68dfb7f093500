import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featwalk._utils.checks import InputError

CLEAN = "größe,kind,y\n1234.5,None,a\n,b,b\n-0.25,,a\n"


def one_column(*cells):
    return "x;y\n" + "".join(f"{cell};a\n" for cell in cells)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",y", ",Y"),
        CLEAN.replace("1234.5", '"1,234.50"'),
        CLEAN.replace("\n,b", "\n#N/A,b").replace(",,", ",?,"),
        "Sales of y, by kind\n\n" + CLEAN,
        "y,,\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN + "9,b,\n",
        CLEAN + "Source: a survey,,\n",
        CLEAN.replace("y\n", "y\nkg,,\n"),
        CLEAN.replace("None", '"None" ').replace("kind", ' "kind"  '),
        CLEAN + "\x1a",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, content):
    reading = read(content)
    assert reading.table.names == ["größe", "kind"]
    assert reading.table.categorical.tolist() == [False, True]
    np.testing.assert_equal(reading.cells, [[1234.5, 0], [np.nan, 1], [-0.25, np.nan]])
    assert reading.y.tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "1,5"], [1234, 1.5]),
        (["1,234", "1.5"], [1234, 1.5]),
        (["1 234", "5"], [1234, 5]),
        (["$3", "-$4.50"], [3, -4.5]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["1970-01-02", "1970-01-01T00:00:05"], [86400, 5]),
        (["13/01/1970", "02/01/1970"], [12 * 86400, 86400]),
        (["1/13/1970 0:01", "1/2/1970 0:00"], [12 * 86400 + 60, 86400]),
        (["2 Jan 1970", "01-Feb-1970"], [86400, 31 * 86400]),
        (["Jan 2, 1970", "Feb 1, 1970"], [86400, 31 * 86400]),
        (["1970-02", "1970-01"], [31 * 86400, 0]),
        (["(3.50)", "2"], [-3.5, 2]),
        (["1"] * 30_000 + ["1.5"], [1] * 30_000 + [1.5]),
    ],
)
def test_numbers_and_dates(read, cells, expected):
    assert read(one_column(*cells)).table.column(0).tolist() == expected


def test_one_column_settles_anothers_decimal_mark(read):
    assert read("a;b;y\n1.234;0,5;x\n").cells.tolist() == [[1234, 0.5]]
    assert read("a;b;y\n1.200;1.000.000;x\n").cells.tolist() == [[1200, 1e6]]
    with pytest.warns(UserWarning, match=r"'1.200' is read as a decimal.*--decimal"):
        assert read("a;b;y\n1.200;0.5;x\n9;1;x\n").table.column(0).tolist() == [1.2, 9]


@pytest.mark.parametrize("cells", [["1_2", "12"], ["1", "2+", "3+"]])
def test_codes_are_categories(read, cells):
    assert read(one_column(*cells)).table.categorical.all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x:y\n1:2\n", "one column only"),
        ("x,y\n1,\n", "empty in every row"),
        ("x,x,y\n1,2,a\n", "repeats 'x'"),
        ("x,y\n1,a\n2\n", "Line 3 has 1 cell, but the header has 2"),
        ("x,y\n1,a\n2,5,b\n", "Line 3 has 3 cells"),
        ('x,y\n1,a\n2,"b\n3,a\n', "Line 3.*unclosed quote"),
        ('x,y\n"1\n2",a\n"b,c" d,a\n', "Line 4 has a stray"),
        ("x,y\ninf,a\n", "1 infinite value in column 'x'"),
        ("x,y\n1,yes\n2,Yes\n", "line 3: 'Yes' differs from 'yes' only by case"),
        (one_column(*range(20), "tbd"), "'x', line 22: 'tbd' is not a number"),
        (one_column("1,234", "5"), "line 2: '1,234' could have a decimal mark"),
        (one_column("950", "1.200"), "line 3: '1.200' could have a decimal mark"),
        ("kind,y\np,a\nkind,y\nq,b\n", "Lines 1 and 3 both look like the header"),
        ("# columns: a, b, y\na,b,y\n1,2,0\n", "Lines 1 and 2 both"),
        (one_column("1.5", "2,5"), "line 3: '2,5' has a decimal comma"),
        (one_column("01/02/2024", "02/01/2024"), "day or the month first"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "Cannot read"),
        (b"PAR1 and no more", "as Parquet"),
        (b"PK\x03\x04\x00\x00\x00\x01" * 9, "as a workbook"),
    ],
)
def test_what_cannot_be_read_for_sure_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_text_that_may_be_a_slip_is_named(read):
    with pytest.warns(UserWarning, match="line 3: 'oslo' differs from 'Oslo'"):
        assert read(one_column("Oslo", "oslo")).table.column(0).tolist() == [0, 1]
    with pytest.warns(UserWarning, match="line 11: 'tbd' is among dates"):
        read(one_column(*(f"2024-01-0{day}" for day in range(1, 10)), "tbd"))
    with pytest.warns(UserWarning, match="line 8: '-' is not a number"):
        assert read(one_column(*[*range(6), "-"] * 9)).table.categorical.all()
    with pytest.warns(UserWarning, match="Quotes join lines 2 to 3"):
        read('x\ty\n"\ta\n"\tb\np\ta\n')


def test_quotes_within_a_cell_are_text(read):
    found = read('x\ty\n"Big" one\ta\n5" disk\tb\n"a ""b""\tc"\ta\n')
    assert found.X["x"].to_pylist() == ['"Big" one', '5" disk', 'a "b" c']


def test_spaces_make_no_new_category(read):
    assert read(one_column("a b", "a\xa0b", "a  b")).table.column(0).tolist() == [0, 0, 0]


def test_groups_may_mix_numbers_and_text(read):
    content = "g,x,y\n" + "".join(f"{group},1,a\n" for group in [*range(30), "A7"])
    assert len(set(read(content, groups="g").groups)) == 31


def test_a_list_in_one_column_never_rescales_another(read):
    content = 'tags,a,y\n"1,2",20.123,x\n'
    with pytest.warns(UserWarning, match="mark is a comma"), pytest.raises(InputError, match="'a'"):
        read(content)
    assert read(content, categorical=["tags"]).table.column(1) == 20.123
    with pytest.warns(UserWarning, match=r"'ip'.*--categorical"):
        assert read("ip,a,y\n192.168.100.101,20.123,x\n").table.column(1) == 20.123


def test_codes_among_numbers_can_be_declared(read):
    assert read(one_column(*range(30), "5+"), categorical=["X"]).table.categorical.all()


def test_a_very_long_cell_is_read(read):
    assert read(one_column("a" * 200_000, "b")).table.n_rows == 2


def test_parquet_names_keep_their_case(read):
    columns = {"Y": [1, 2], "list": [[1], [2]], "y": [3, 4], "t": [5, 6], "T": [7.0, None]}
    reading = read(pd.DataFrame(columns).to_parquet(), categorical=["T"])
    assert reading.table.names == ["Y", "t", "T"]
    assert reading.table.categorical.tolist() == [False, False, True]
    assert "Left out 'list': lists or structs" in reading.notes[1]
    assert reading.y.tolist() == [3, 4]


def test_parquets_text_is_checked_as_a_csv_files_is(read):
    columns = {
        "g": [2**60 + i % 8 for i in range(24)],
        "amount": [f"{i}.5" for i in range(24)],
        "code": ["01", "02"] * 12,
        "y": ["a", "a ", "b", None] * 6,
    }
    reading = read(pd.DataFrame(columns).to_parquet(), groups="g")
    assert reading.table.categorical.tolist() == [False, True]
    assert reading.y.tolist() == ["a", "a", "b"] * 6
    assert len(set(reading.groups)) == 6
    with pytest.raises(InputError, match="only by case"):
        read(pd.DataFrame({"x": [1, 2], "y": ["Yes", "yes"]}).to_parquet())


def test_what_is_left_out_is_said(read):
    reading = read("Title\n,x,junk,y\n0,1,?!,a\n1,2,3,\n", ignore=["junk"])
    assert reading.table.names == ["x"]
    assert [note.split(" ")[0] for note in reading.notes] == ["Read", "Took", "Left", "Dropped"]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_any_float_survives_either_decimal_mark(read, values, comma):
    cells = [repr(value).replace(".", "," if comma else ".") for value in [0.5, *values]]
    assert read(one_column(*cells)).table.column(0).tolist() == [0.5, *values]
