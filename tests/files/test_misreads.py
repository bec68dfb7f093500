"""Cells with two readings are read rightly, or get a message with the flag that settles them."""

import unicodedata
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from featwalk._utils.checks import InputError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FAULTS = Path(__file__).parents[1] / "samples" / "faults"


def one_column(*cells, separator=";"):
    return f"x{separator}y\n" + "".join(f"{cell}{separator}a\n" for cell in cells)


def days(reading):
    moments = (datetime.fromtimestamp(each, UTC) for each in reading.table.column(0))
    return [each.date().isoformat() for each in moments]


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Durée;Température;Résultat", "cp1252"),
        ("año;niño;país", "cp1252"),
        ("año;país;y", "cp1252"),
        ("Âge;área;país", "cp1252"),
        ("preço;ação;região", "cp1252"),
        ("Höhe;µg/m³;Größe", "cp1252"),
        ("Genève;b;Qualité", "cp1252"),
        ("年齢;性別;結果", "cp932"),
        ("цена;возраст;город", "cp1251"),
        ("τιμή;ηλικία;πόλη", "cp1253"),
        ("płeć;ilość;wartość", "cp1250"),
        ("价格;年龄;城市", "gbk"),
        ("가격;나이;도시", "cp949"),
        ("Durée;b;結果", "utf-16-be"),
    ],
)
def test_rows_of_numbers_do_not_drown_the_encoding(read, header, encoding):
    mark = "\ufeff" if "16" in encoding else ""
    content = (mark + header + "\r\n" + "0,13;-0,13;0,64\r\n" * 200).encode(encoding)
    *features, target = header.split(";")
    assert read(content, target).table.names == features


@pytest.mark.parametrize("price", ["£{}.50", "{},50 €"])
def test_prices_as_excel_saves_them_are_numbers(read, price):
    content = one_column(*map(price.format, [12, 3, 7])).encode("cp1252")
    assert read(content).cells.ravel().tolist() == [12.5, 3.5, 7.5]


def wide(separator, first=("1", "2"), others=("1.200", "2.500")):
    """So many columns that they are read in batches."""
    rows = [
        [f"x{i}" for i in range(30)],
        *([a, *[b] * 29] for a, b in zip(first, others, strict=True)),
    ]
    return "".join(
        f"{separator.join(row)}{separator}{y}\n" for row, y in zip(rows, "yab", strict=True)
    )


def test_a_wide_table_gets_the_same_checks(read):
    assert read(wide(";")).cells[:, :2].tolist() == [[1, 1.2], [2, 2.5]]
    assert read(wide(";"), decimal="comma").cells[:, 1].tolist() == [1200, 2500]
    assert read(wide(";", others=("1,5", "2"))).cells[:, 1].tolist() == [1.5, 2]
    assert read(wide(",", (str(2**60), str(2**60 + 1)))).table.categorical[:2].tolist() == [1, 0]
    with pytest.raises(InputError, match=r"'x0', line 2: '1.234'.*--decimal"):
        read(wide(";", ("1.234", "999")))
    with pytest.warns(UserWarning, match="'x0', line 2: '007'"):
        read(wide(",", ("007", "7")))


def test_a_decimal_comma_in_one_batch_settles_the_next(read, monkeypatch):
    monkeypatch.setattr("featwalk._cli.files.columns.CELLS_PER_BATCH", 2)
    monkeypatch.setattr("featwalk._cli.files.columns.MIN_BATCH_SIZE", 1)
    assert read(wide(";", ("0,5", "2"))).cells[:, :2].tolist() == [[0.5, 1200], [2, 2500]]


def test_a_day_or_a_year_first_needs_the_flag(read):
    content = one_column("21-01-15", "21-01-28", "21-02-10")
    with pytest.raises(InputError, match=r"'x', line 2.*--date-order dmy or --date-order ymd"):
        read(content)
    assert days(read(content, date_order="ymd")) == ["2021-01-15", "2021-01-28", "2021-02-10"]


def test_the_flag_settles_the_day_and_the_month(read):
    content = one_column("01/02/2024", "02/01/2024")
    assert days(read(content, date_order="dmy")) == ["2024-02-01", "2024-01-02"]
    assert days(read(content, date_order="mdy")) == ["2024-01-02", "2024-02-01"]


def test_a_short_run_of_days_keeps_its_year_last(read):
    with pytest.warns(UserWarning, match=r"year last.*--date-order ymd"):
        found = read(one_column("15/01/21", "25/01/21", "10/02/21"))
    assert days(found) == ["2021-01-15", "2021-01-25", "2021-02-10"]
    assert days(read(one_column("15-Jan-21", "10-Feb-21"))) == ["2021-01-15", "2021-02-10"]


def test_the_century_does_not_depend_on_today(read):
    assert days(read(one_column("5 Jan 29", "5 Jan 69"))) == ["2029-01-05", "1969-01-05"]


def test_years_of_two_digits_stay_together(read):
    content = one_column("5 Jan 65", "5 Jan 99", "5 Jan 03")
    with pytest.warns(UserWarning, match=r"1965 to 2003.*--first-year"):
        assert days(read(content)) == ["1965-01-05", "1999-01-05", "2003-01-05"]
    assert days(read(content, first_year=1990)) == ["2065-01-05", "1999-01-05", "2003-01-05"]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["1 Jan 1970 12:30 AM", "1 Jan 1970 1:00:05 pm"], [1800, 46805]),
        (["1970-01-01T02:00+01:00", "1970-01-01 00:00:01.5"], [3600, 1.5]),
        (["1970/1/2 0:00 -0130", "1970/1/1"], [91800, 0]),
    ],
)
def test_times_and_zones(read, cells, seconds):
    assert read(one_column(*cells)).table.column(0).tolist() == seconds


def test_a_day_that_does_not_exist_is_no_date(read):
    with pytest.warns(UserWarning, match="no one spelling fits"):
        assert read(one_column("2023-02-30", "2023-01-01")).table.categorical.all()


def test_long_codes_stay_distinct(read):
    codes = [2**60 + 1, 2**60, 2**60 + 2, 2**60]
    assert read(one_column(*codes)).table.column(0).tolist() == [1, 0, 2, 0]
    content = "t,x,y\n" + "".join(f"{code},{row},{code}\n" for row, code in enumerate(codes))
    in_time = read(content, time="t")
    assert in_time.times.argsort(kind="stable").tolist() == [1, 3, 0, 2]
    assert len(set(in_time.y)) == 3


@pytest.mark.parametrize(
    "cells", [["50%", "$50", "0.50"], ["50%", "0.5"], ["$5", "5 €"], ["5", "£6", "$7"]]
)
def test_mixed_units_are_refused(read, cells):
    with pytest.raises(InputError, match=r"'x', line.*one unit"):
        read(one_column(*cells))


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["$5", "6"], "not in [$]"), (["007", "7"], "different codes"), (["a", "a."], "full stop")],
)
def test_a_likely_slip_gets_a_warning(read, cells, message):
    with pytest.warns(UserWarning, match=message):
        read(one_column(*cells))


def test_zero_needs_no_unit(read):
    assert read(one_column("5%", "0")).table.column(0).tolist() == [5, 0]


@pytest.mark.parametrize("separator", "\t|; ")
def test_a_point_that_may_group_thousands_needs_the_flag(read, separator):
    content = one_column("1.234", "2.500", "999", separator=separator)
    with pytest.raises(InputError, match=r"'x', line 2.*--decimal"):
        read(content)
    assert read(content, decimal="comma").table.column(0).tolist() == [1234, 2500, 999]
    assert read(content, decimal="point").table.column(0).tolist() == [1.234, 2.5, 999]


def test_an_accent_is_one_letter_however_it_is_encoded(read):
    apart = unicodedata.normalize("NFD", "café")
    found = read(f"x,{apart}\ncafé,{apart}\n{apart},café\ntea,tea\n", "café")
    assert found.table.column(0).tolist() == [0, 0, 1]
    assert found.y.tolist() == ["café", "café", "tea"]


def test_what_a_late_block_holds_still_decides(read, monkeypatch):
    monkeypatch.setattr("featwalk._cli.files.csv_file.BLOCK_CHARACTERS", 50)
    monkeypatch.setattr("featwalk._cli.files.csv_file.BLOCK_CHARACTERS_PER_COLUMN", 1)
    early = "1.200;1;a\n\n" * 30
    np.testing.assert_equal(read(f"p;q;y\n{early}9;0,5;a\n").cells[0], [1200, 1])
    with pytest.raises(InputError, match="'q', line 62: 'tbd'"):
        read(f"p;q;y\n{early}0.5;tbd;a\n")
    with pytest.raises(InputError, match="Line 64 has 2 cells"):
        read(f'p;q;y\n{early}1;2;"a\nb"\n1;2\n')


def test_a_row_of_totals_is_no_row_of_data(read):
    rows = "shop,size,y\n" + "".join(f"{'ab'[i % 2]},{i / 2},{10 * i}\n" for i in range(1, 9))
    with pytest.raises(InputError, match="totals of 'y' and 'size'"):
        read(rows + "Total,18,360\n")
    assert read(rows + "a,3,360\n").y[-1] == 360


def test_a_total_is_found_wherever_it_stands(read):
    with pytest.raises(InputError, match="first row holds the totals of 'y' and 'a'"):
        read((FAULTS / "total-on-top.csv").read_bytes())
    rows = [f"shop,{i / 2},{10 * i}\n" for i in range(1, 9)]

    def table(*lines):
        return "".join(["name,size,y\n", *lines])

    with pytest.raises(InputError, match="row where 'y' is 360 holds the totals"):
        read(table(*rows[:3], "World,18,360\n", *rows[3:]))
    with pytest.raises(InputError, match="subtotals of 'y' and 'size'"):
        read(table(*rows[:4], "N Total,5,100\n", *rows[4:], "S Total,13,260\nTotal,18,360\n"))
    with pytest.raises(InputError, match="last row holds the means"):
        read(table(*rows, "Average,2.25,45\n"))
    assert read(table("Total,3,20\n", *rows, "Average,2,40\n")).table.n_rows == 10


def test_no_total_is_seen_in_numbers_that_cancel(read):
    for seed in range(20):
        cells = np.random.default_rng(seed).choice([-1, 1], size=(30, 20))
        lines = [["y", *(f"x{i}" for i in range(19))], *cells.astype(str)]
        assert read("\n".join(map(",".join, lines))).table.n_rows == 30


def test_months_are_not_taken_for_days_in_january(read):
    months = [f"{year}-{month:02}-01" for year in (2020, 2021, 2022) for month in range(1, 13)]
    assert days(read((FAULTS / "us-months.csv").read_bytes())) == months
    assert days(read(one_column(*(f"01/{day[5:7]}/{day[:4]}" for day in months)))) == months
    with pytest.warns(UserWarning, match="day first.*--date-order mdy"):
        read(one_column("01/01/2020", "02/01/2020", "03/01/2020"))


def test_a_column_may_mix_its_spellings_of_dates_but_not_their_orders(read):
    found = read((FAULTS / "mixed-years.csv").read_bytes())
    assert days(found)[:2] == ["2014-02-04", "2013-07-27"]
    mixed = one_column("1951-03-02", "5 Jan 1960", "27/7/55")
    assert days(read(mixed)) == ["1951-03-02", "1960-01-05", "1955-07-27"]
    with pytest.raises(InputError, match="--date-order"):
        read(one_column("01/02/2014", "2/1/14"))
    with pytest.warns(UserWarning, match="no one spelling fits"):
        read(one_column("27/07/2014", "7/27/13"))


def test_zero_bytes_that_pad_a_cell_do_not_make_the_file_binary(read):
    assert read(one_column("red\0", "red", "blue")).table.column(0).tolist() == [1, 1, 0]
