import csv
import gzip
import io
import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from command_line import featwalk
from hypothesis import given
from hypothesis import strategies as st

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(scope="module")
def apply(tmp_path_factory):
    folder = tmp_path_factory.mktemp("apply")

    def apply(content, *flags, out="out.csv", selected=("a", "c"), **fields):
        (folder / "r.json").write_text(
            json.dumps({"format": 1, "selected": selected, "target": "y", **fields})
        )
        (folder / "in").write_bytes(content)
        (folder / out).write_bytes(b"earlier")
        paths = [folder / "r.json", folder / "in", "--out", folder / out]
        result = featwalk("apply", *paths, "--force", *flags)
        if result.exit_code:
            assert (result.exit_code, (folder / out).read_bytes()) == (2, b"earlier")
            return result.stderr
        return (folder / out).read_bytes()

    return apply


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (
            b'a,b,c\n007,x,1.50\n NA ,y, "p,""q"""\n=1+1,z,\n',
            b'a,c\n007,1.50\n NA , "p,""q"""\n=1+1,\n',
        ),
        (b'Title\r\n\r\nC;y;b;A\r\n1,5;no;2;"x\r\ny"\r\n', b'C;y;A\r\n1,5;no;"x\r\ny"\r\n'),
        (b"a\tb\tc\n1,5\t2\t3\n", b'a,c\n"1,5",3\n'),
        (b'a\tb\tc\n"Big" one\t2\t"x\ry"\n', b'a,c\n"""Big"" one","x\ry"\n'),
        (b"a,b,c\n,2,\n", b"a,c\n,\n"),
        ("a,b,c\nä,2,3\n".encode("utf-8-sig"), "a,c\nä,3\n".encode("utf-8-sig")),
        (
            b"@relation r\n@attribute a real\n@attribute b real\n"
            b"@attribute c {'x y'}\n@data\n1.0,2,'x y'\n",
            b"a,c\n1.0,x y\n",
        ),
    ],
)
def test_cells_stay_exactly_as_they_were(apply, table, expected):
    assert apply(table) == expected


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    path = tmp_path_factory.mktemp("result") / "r.json"
    path.write_text('{"format": 1, "selected": ["a", "c"]}')
    return path


@given(st.lists(st.lists(st.text('a1 ,;"\n', max_size=4), min_size=2, max_size=2), min_size=1))
def test_any_cell_survives(result, rows):
    csv.writer(text := io.StringIO()).writerows([["a", "b", "c"], *([a, "x", c] for a, c in rows)])
    written = featwalk("apply", result, "-", input=text.getvalue().encode()).stdout_bytes
    cut = csv.reader(io.StringIO(written.decode(), newline=""))
    assert list(cut) == [["a", "c"], *rows]


def test_a_lone_empty_cell_keeps_its_row(apply):
    assert apply(b"a,b\n,1\n2,3\n", selected=["a"]) == b'a\n""\n2\n'


def test_the_ending_chooses_the_form(apply):
    assert (
        gzip.decompress(apply(b"a,b,c\n1,2,3\n", "--keep", "b", out="o.tsv.gz"))
        == b"a\tb\tc\n1\t2\t3\n"
    )


def test_parquet_keeps_its_types_and_its_names_stay_text(apply):
    odd = 'c" FROM x; --'
    table = pd.DataFrame({"a": [2**60 + 1, 2], "b": 0, odd: ["007", None]})
    cut = apply(table.to_parquet(), out="o.parquet", selected=["a", odd])
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(cut)), table[["a", odd]])
    assert apply(table.to_parquet(), selected=["a"]) == b"a\n1152921504606846977\n2\n"


@pytest.mark.parametrize(
    ("table", "out", "message"),
    [
        (b"a,b,cc\n1,2,3\n", "out.csv", "lacks 'c', which the result selects. Did you mean 'cc'?"),
        (b"a,b,c\n1,2,3\n1,2\n", "out.csv", "Line 3 has 2 cells"),
        (b"a,c,c\n1,2,3\n", "out.csv", "repeats 'c'"),
        (b"a,b,c\n1,2,3\n", "out.xlsx", "does not write"),
    ],
)
def test_a_mistake_is_named_and_spoils_no_file(apply, table, out, message):
    assert message in apply(table, out=out)


@pytest.mark.parametrize(
    "sample", sorted(SAMPLES.glob("result-1*.json")), ids=lambda each: each.name
)
def test_every_stored_result_still_applies(sample):
    header = ",".join(json.loads(sample.read_text())["selected"])
    row = ",".join("1" * (header.count(",") + 1))
    assert (
        featwalk("apply", sample, "-", input=f"z,{header}\n0,{row}\n").stdout
        == f"{header}\n{row}\n"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b", "is not JSON"),
        ("[]", "not a featwalk result"),
        ('{"format": 3}', "format 3"),
        ('{"format": 1}', "no list"),
    ],
)
def test_a_file_that_is_no_result_is_named(tmp_path, content, message):
    (tmp_path / "r.json").write_text(content)
    assert message in featwalk("apply", tmp_path / "r.json", "-", input="a,b\n1,2\n").stderr


def test_parquet_comes_back_with_the_types_that_pandas_gave_it(apply):
    table = pd.DataFrame(
        {
            "wait": pd.to_timedelta([1, 2], unit="h"),
            "at": pd.date_range("2024-01-01", periods=2, tz="Europe/Berlin"),
            "grade": pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True),
            "count": pd.array([None, 3], "Int64"),
            "b": np.float32([1, 2]),
            "B": [[1], [2, 3]],
            "secret": 0,
        }
    )
    kept = list(table)[:-1]
    cut = apply(table.to_parquet(), out="o.parquet", selected=kept)
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(cut)), table[kept])
    assert b"secret" not in cut


def test_a_repeated_name_that_is_not_selected_does_no_harm(apply):
    assert apply(b"a,b,b,c\n1,2,3,4\n") == b"a,c\n1,4\n"


@pytest.mark.parametrize("out", ["o.parq", "o.PQ", "o.parquet.gzip", "part-0"])
def test_parquet_stays_parquet_unless_the_ending_asks_for_text(apply, out):
    table = pd.DataFrame({"a": [1], "b": 2, "c": 3})
    assert list(pd.read_parquet(io.BytesIO(apply(table.to_parquet(), out=out)))) == ["a", "c"]
    assert apply(table.to_parquet(), out="o.txt") == b"a,c\n1,3\n"


@pytest.mark.parametrize("out", ["o.parq", "o.feather", "o.csv.zip", "o.dta", "o.libsvm"])
def test_no_file_gets_an_ending_that_belies_it(apply, out):
    assert ".csv" in apply(b"a,b,c\n1,2,3\n", out=out)


@pytest.mark.parametrize("role", ["groups", "time"])
def test_the_groups_and_the_time_stay_where_the_table_has_them(apply, role):
    assert apply(b"g,a,b,c\n0,1,2,3\n", settings={role: "G"}) == b"g,a,c\n0,1,3\n"
    assert apply(b"a,b,c\n1,2,3\n", settings={role: "g"}) == b"a,c\n1,3\n"


def test_libsvm_keeps_its_queries_as_csv(apply):
    assert apply(b"1 qid:7 1:2 3:4\n", "--libsvm", selected=["3"]) == b"qid,3,y\n7,4,1\n"


@pytest.mark.parametrize(
    ("fields", "is_refused"),
    [
        ({"stop_reason": "no_signal"}, True),
        ({"stop_reason": "finished", "assessment": {"verdict": "no_signal"}}, True),
        ({"stop_reason": "no_signal", "assessment": {"verdict": "as_good"}}, False),
    ],
)
def test_a_result_of_no_signal_needs_force(tmp_path, fields, is_refused):
    (tmp_path / "r.json").write_text(json.dumps({"format": 1, "selected": ["a"], **fields}))
    line = ["apply", tmp_path / "r.json", "-"]
    run = featwalk(*line, input="a,b\n1,2\n")
    assert (run.exit_code, run.stdout) == ((2, "") if is_refused else (0, "a\n1\n"))
    forced = featwalk(*line, "--force", input="a,b\n1,2\n")
    assert forced.stdout == "a\n1\n"
    assert ("no signal" in run.stderr) == ("no signal" in forced.stderr) == is_refused


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def lake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for year in (2023, 2024):
        Path(f"lake/year={year}").mkdir(parents=True)
        Path(f"lake/year={year}/0.csv").write_text(f'a;b;y\n"007";1;{year % 2}\n')
    Path("r.json").write_text('{"format": 1, "selected": ["a", "year"], "target": "y"}')
    return Path("lake")


CUT_LAKE = {"year=2023/0.csv": b'a;y\n"007";1\n', "year=2024/0.csv": b'a;y\n"007";0\n'}


def test_a_folder_becomes_a_folder_with_its_partitions_or_one_table(lake):
    assert "Wrote 2 rows" in featwalk("apply", "r.json", lake, "--out", "small").stderr
    assert files_in(Path("small")) == CUT_LAKE
    assert (
        featwalk("apply", "r.json", "lake/*/*.csv").stdout == "a;y;year\n007;1;2023\n007;0;2024\n"
    )


def test_a_file_that_is_passed_over_is_named(lake):
    Path("lake/year=2024/1.csv.bz2").write_bytes(b"BZh")
    assert "Passed over 'year=2024/1.csv.bz2'" in featwalk("apply", "r.json", lake).stderr


def test_a_folder_of_parquet_is_read_back_with_its_types(lake):
    table = pd.DataFrame({"a": np.int8([1, 2, 3]), "b": 0, "year": [7, 7, 8]})
    table.to_parquet("wide", partition_cols=["year"])
    featwalk("apply", "r.json", "wide", "--out", "small")
    pd.testing.assert_frame_equal(pd.read_parquet("small"), pd.read_parquet("wide")[["a", "year"]])
    featwalk("apply", "r.json", "wide", "--out", "one.parquet")
    assert pd.read_parquet("one.parquet").to_dict("list") == {"a": [1, 2, 3], "year": [*"778"]}


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_folder_is_written_whole_or_not_at_all(lake, tmp_path, monkeypatch, is_interrupted):
    featwalk("apply", "r.json", lake, "--keep", "b", "--out", "small")
    if is_interrupted:
        presses = iter([None, KeyboardInterrupt])
        monkeypatch.setattr("featwalk._cli.apply._counter", lambda _: Mock(side_effect=presses))
    else:
        (lake / "year=2024/0.csv").write_text("a;b;y\n1;2;3\n4;5\n")
    before = set(tmp_path.rglob("*")), files_in(tmp_path)
    for out in ("small", "new"):
        run = featwalk("apply", "r.json", lake, "--out", out, "--force")
        assert (set(tmp_path.rglob("*")), files_in(tmp_path)) == before
        assert run.exit_code == (130 if is_interrupted else 2)
        assert ("Nothing was saved" if is_interrupted else "year=2024/0.csv: Line 3") in run.stderr
        presses = iter([None, KeyboardInterrupt])


def test_force_replaces_only_the_files_that_would_be_written_anew(lake):
    featwalk("apply", "r.json", lake, "--keep", "b", "--out", "small")
    assert "--force" in featwalk("apply", "r.json", lake, "--out", "small").stderr
    featwalk("apply", "r.json", lake, "--out", "small", "--force")
    assert files_in(Path("small")) == CUT_LAKE
    assert sorted(path.name for path in Path().iterdir()) == ["lake", "r.json", "small"]


@pytest.mark.parametrize(
    ("table", "out", "message"),
    [
        ("lake", "lake", "part of the table"),
        ("lake", "lake/small", "part of the table"),
        ("lake", "lake/all.csv", "part of the table"),
        ("lake/*/0.csv", "lake/year=2023", "part of the table"),
        ("lake/year=2023", "lake", "holds the table itself"),
        ("lake", "lake/year=2024/0.csv", "itself"),
        ("lake", "mine", "other files, such as 'notes.txt'"),
        ("lake", "absent/small", "folder that exists"),
    ],
)
def test_no_folder_costs_the_input_or_other_data(lake, tmp_path, table, out, message):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("Mine")
    before = files_in(tmp_path)
    assert message in featwalk("apply", "r.json", table, "--out", out, "--force").stderr
    assert files_in(tmp_path) == before


def test_a_file_larger_than_memory_is_streamed(apply, monkeypatch):
    table = pd.DataFrame({"a": range(900), "b": 0, "c": "text"})
    monkeypatch.setattr("featwalk._cli.files.content.memory_limit", lambda: 20_000)
    monkeypatch.setattr("featwalk._cli.files.parquet_file.CELLS_PER_PIECE", 1)
    for name, setting in [("BLOCK_CHARACTERS", 1), ("BLOCKS_PER_CHUNK", 1)]:
        monkeypatch.setattr(f"featwalk._cli.files.csv_file.{name}", setting)
    expected = table[["a", "c"]].to_csv(index=False, lineterminator="\n").encode()
    assert apply(table.to_csv(index=False, lineterminator="\n").encode()) == expected
    assert apply(table.to_parquet()) == expected
