"""A folder reads as one table, and a table reads the same whether whole or lazily."""

import gzip
import warnings
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from featwalk._cli.files.file import File
from featwalk._cli.files.reader import read_file
from featwalk._cli.files.roles import Roles
from featwalk._utils.checks import InputError

N = 120


@pytest.fixture(autouse=True)
def _in_a_scratch_folder_with_tiny_pieces(tmp_path, monkeypatch):
    """A piece is a few rows, and hardly any row is sampled at random."""
    monkeypatch.chdir(tmp_path)
    sizes = {
        "csv_file.BLOCK_CHARACTERS": 150,
        "csv_file.BLOCK_CHARACTERS_PER_COLUMN": 1,
        "csv_file.BLOCKS_PER_CHUNK": 1,
        "parquet_file.CELLS_PER_PIECE": 1,
        "parquet_file.MIN_ROWS_PER_BLOCK": 25,
        "large.CELLS_PER_PIECE": 40,
        "large.MIN_PIECE_ROWS": 1,
        "large.SAMPLED_CELLS": 0,
        "large.MIN_SAMPLED_ROWS": 15,
        "large.MAX_CHUNKS": 2,
    }
    for name, size in sizes.items():
        monkeypatch.setattr(f"featwalk._cli.files.{name}", size)


def write(tmp_path, files):
    for name, content in files.items():
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def read(path, lazy, **roles):
    """The columns as lists with their types, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as warned:
        reading = read_file(File(path, lazy=lazy), Roles("y", **roles), may_be_lazy=True)
    assert reading.is_lazy == lazy
    if lazy:
        table = pa.concat_tables(reading.X.batches(reading.X.columns))
        assert len(table) == reading.X.n_rows
    else:
        table = pa.table({**{name: reading.X[name] for name in reading.names}, **reading.special})
    cells = {
        name: [None if cell != cell else cell for cell in table[name].to_pylist()]
        for name in table.column_names
    }
    return (
        cells,
        dict(zip(cells, table.schema.types, strict=True)),
        [str(w.message) for w in warned],
    )


def read_both_ways(path, **roles):
    whole = read(path, False, **roles)
    assert read(path, True, **roles) == whole
    return whole[0]


def csv_of(cells, separator=";"):
    rows = [f"{cell}{separator}{'ab'[index % 2]}" for index, cell in enumerate(cells)]
    return "\n".join([f"x{separator}y", *rows])


def days(layout, start=date(2024, 1, 1), step=1):
    return [f"{start + timedelta(step * (index // 6)):{layout}}" for index in range(N)]


COUNTS = [str(index * 7) for index in range(N)]
LATE = {
    "missing spellings": [*COUNTS, "NA", "#N/A", "?", "null"],
    "decimal comma": [*COUNTS, "2,5"],
    "thousands, as a later cell shows": [*(f"1.{100 + n}" for n in range(N)), "2,5"],
    "first number": ["", "NA"] * N + ["1,5"],
    "first text": [""] * N + ["Oslo"],
    "first date": [""] * N + ["2024-03-01"],
    "mostly text": ["1", "2"] * 20 + ["u", "v", "w"] * N,
    "currency": ["0"] * N + ["$1,200.50"],
    "long codes": [*COUNTS, str(2**60), str(2**60 + 1)],
    "padded code": [*COUNTS, "007"],
    "spelling": ["Oslo", "Rome"] * N + ["oslo"],
    "day first": days("%d/%m/%Y"),
    "month first": days("%m/%d/%Y"),
    "two-digit years": days("%d.%m.%y", date(1955, 1, 20), step=400)[::-1],
    "text among dates": [*days("%Y-%m-%d"), "soon"],
}


@pytest.mark.parametrize("case", LATE)
def test_what_comes_late_in_a_file_counts_as_if_it_were_read_whole(tmp_path, case):
    write(tmp_path, {"t.csv": csv_of(LATE[case])})
    assert len(read_both_ways(tmp_path / "t.csv")["x"]) == len(LATE[case])


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (csv_of([*COUNTS, "tbd", *COUNTS]), "'x', line 122: 'tbd' is not a number"),
        (csv_of([*COUNTS, "1.200"]), "line 122: '1.200' could have a decimal mark"),
        (csv_of([*COUNTS, "5%"]), "is not in %"),
        (csv_of([*COUNTS, "inf"]), "(?s)infinite.*'x'|'x', line 122, is infinite"),
        (csv_of([*COUNTS, "1;2"]), "Line 122 has 3 cells"),
        (csv_of(COUNTS) + "\n1;A", "line 122: 'A' differs from 'a' only by case"),
        ("x,y\n" + "1,2\n3,5\n" * 50 + "200,350", "The last row holds the totals"),
        ("x,y\n1,\n2,NA\n", "empty in every row"),
        ("x,y\n", "no rows"),
    ],
    ids=lambda each: each[-12:],
)
def test_a_late_fault_is_named_either_way(tmp_path, content, message, lazy):
    write(tmp_path, {"t.csv": content})
    with pytest.raises(InputError, match=message):
        read(tmp_path / "t.csv", lazy)


def test_a_file_as_people_save_it_reads_the_same_lazily(tmp_path):
    rows = [f'{n};"K;{n % 3}é";{n},5;g{n // 9};{n % 2 if n % 7 else ""}' for n in range(N)]
    text = "\r\n".join(["Report", "", ";kind;size;g;y", *rows, "Source: us;;;;"])
    write(tmp_path, {"t.csv": gzip.compress(text.encode("utf-16"))})
    cells = read_both_ways(tmp_path / "t.csv", groups="g")
    assert cells["size"] == [n + 0.5 for n in range(N) if n % 7]
    assert list(cells) == ["kind", "size", "y", "g"]


def test_parquet_reads_the_same_lazily(tmp_path):
    rows = np.arange(N)
    table = pd.DataFrame(
        {
            "float": np.float32(rows / 2),
            "long": np.where(rows < N - 30, rows, 2**60 + rows),
            "numerals": [str(n // 4) for n in rows],  # Only many distinct ones are numbers.
            "flag": rows % 2 == 0,
            "zip": pd.Categorical(rows % 30),
            "grade": pd.Categorical.from_codes(rows // 50, ["low", "mid", "high"], ordered=True),
            "at": pd.date_range("2024", periods=N, tz="Asia/Tokyo"),
            "y": np.where(rows % 10, rows % 3, np.nan),
        }
    )
    table.to_parquet("t.parquet")
    assert len(read_both_ways(tmp_path / "t.parquet", time="at")["y"]) == N * 0.9


def test_files_are_matched_by_name_and_partitions_become_columns(tmp_path):
    write(
        tmp_path,
        {
            "t/month=10/city=New%20York/0.parquet": {"y": [3], "x": [2.5], "k": ["q"]},
            "t/month=2/city=__HIVE_DEFAULT_PARTITION__/0.parquet": {
                "x": pa.array([1, 2], pa.int8()),
                "k": pa.array(["p", None]).dictionary_encode(),
                "y": [1, 2],
            },
            "t/month=11/city=NA/0.parquet": {"x": pa.nulls(1), "k": pa.nulls(1), "y": [4]},
            "t/_SUCCESS": "",
            "t/_temporary/0.parquet": "half",
            "t/README.md": "About",
        },
    )
    assert read_both_ways(tmp_path / "t") == {
        "x": [1, 2, 2.5, None],
        "k": ["p", None, "q", None],
        "month": [2, 2, 10, 11],
        "city": [None, None, "New York", "NA"],
        "y": [1, 2, 3, 4],
    }
    assert read_both_ways(tmp_path / "t/month=1*/**/*.parquet")["month"] == [10, 11]


def test_csv_files_settle_one_anothers_types_and_the_target_may_be_a_partition(tmp_path):
    write(
        tmp_path, {"t/y=a/1.csv": "x;z\n1.234;1\n", "t/y=b/1.csv.gz": gzip.compress(b"z;x\n2;0,5")}
    )
    assert read_both_ways(tmp_path / "t") == {"x": [1234, 0.5], "z": [1, 2], "y": ["a", "b"]}


GOOD = {"x": [1.5], "y": [1]}


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.parquet": GOOD, "b.parquet": ""}, "b.parquet: The file is empty"),
        ({"a.parquet": GOOD, "b.parquet": b"PAR1 cut short"}, "b.parquet: Cannot use"),
        ({"a.parquet": GOOD, "b.parquet": "<html>"}, "b.parquet reads as CSV"),
        ({"a.parquet": GOOD, "b.parquet": {"x": [2.5]}}, "b.parquet lacks the column 'y'"),
        ({"a.parquet": GOOD, "b.parquet": GOOD | {"z": [1]}}, "a.parquet lacks the column 'z'"),
        ({"a.parquet": GOOD, "b.parquet": GOOD | {"x": ["p"]}}, "'x' holds string in b.parquet"),
        ({"k=1/a.parquet": GOOD, "b.parquet": GOOD}, "b.parquet lacks the column 'k'"),
        ({"a.csv": "x,y\n1,2", "b.csv": "x,z\n1,2"}, "b.csv lacks the column 'y'"),
        ({"a.csv": "x,y\n1,2", "b.csv": "x,y\n1"}, "b.csv: Line 2 has 1 cell"),
        ({"a.csv": csv_of(COUNTS), "b.csv": csv_of(["tbd"])}, "'x', line 2 of b.csv: 'tbd'"),
        ({"a.parquet": GOOD, "_delta_log/0.json": "{}"}, "Delta Lake"),
        ({"notes.md": "Nothing"}, "Found no Parquet or CSV file"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_file_is_named_with_its_column(tmp_path, files, message, lazy):
    write(tmp_path / "t", files)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "t", lazy)


def test_a_link_does_not_double_any_rows(tmp_path):
    write(tmp_path, {"t/day=1/a.parquet": GOOD, "elsewhere/a.parquet": GOOD})
    (tmp_path / "t/day=2").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "t/latest").symlink_to("day=1")
    assert read_both_ways(tmp_path / "t")["day"] == [1, 2]


def test_an_ignored_column_may_differ(tmp_path):
    write(tmp_path, {"t/a.parquet": GOOD, "t/b.parquet": GOOD | {"z": [1]}})
    assert list(read_both_ways(tmp_path / "t", ignore=["z"])) == ["x", "y"]


def test_a_file_past_the_memory_limit_is_lazy_where_the_command_allows(tmp_path, monkeypatch):
    write(tmp_path, {"t.csv": csv_of(COUNTS), "line.csv": gzip.compress(b"x,y\n" + b"1" * 2**23)})
    monkeypatch.setattr("featwalk._cli.files.content.memory_limit", lambda: 5000)
    assert read_file(File(tmp_path / "t.csv"), Roles("y"), may_be_lazy=True).X.n_rows == N
    with pytest.raises(InputError, match="select, rank, relevant and apply take"):
        read_file(File(tmp_path / "t.csv"), Roles("y"))
    with pytest.raises(InputError, match="once unpacked"):  # A line must fit all the same.
        read_file(File(tmp_path / "line.csv"), Roles("y"), may_be_lazy=True)
