"""A random table survives every format and dialect, and no input gives a traceback."""

import csv
import gzip
import io
import os
import random
import warnings
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pytest

from featwalk._utils.checks import InputError

N_TABLES = 6
# Set it higher for a longer fuzz.
N_MUTANTS = int(os.environ.get("N_MUTANTS", "80"))
WORDS = ["plain", "a, b", "c;d", 'say "hi"', "it's", "größe", "two words", "50% off", "{x}"]


@cache
def random_table(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(8, 19)
    makers = [
        lambda: pd.Series(rng.normal(size=n_rows).round(5) / 4 * 10.0 ** rng.integers(-6, 1)),
        lambda: pd.Series(rng.integers(-5000, 5000, n_rows), dtype="Int64"),
        lambda: pd.Series(rng.choice(WORDS, n_rows)),
        lambda: pd.Series(pd.to_datetime(rng.integers(0, 2 * 10**9, n_rows), unit="s")),
    ]
    columns = {f"{rng.choice(WORDS)} {i}": makers[rng.integers(4)]() for i in range(6)}
    table = pd.DataFrame(columns).mask(rng.random((n_rows, 6)) < 0.1)
    return table.assign(y=rng.choice(["no", "yes"], n_rows))


def as_numbers(cells):
    if cells.dtype.kind == "M":
        return (cells - pd.Timestamp(0)).dt.total_seconds()
    if cells.dtype.kind == "O":
        return cells.rank(method="dense") - 1
    return cells.astype(float)


def as_csv(encoding="utf-8", index=False, **options):
    return lambda table: table.to_csv(index=index, **options).encode(encoding)


def as_workbook(table):
    table.to_excel(content := io.BytesIO(), index=False, engine="openpyxl")
    return content.getvalue()


def as_arff(table):
    def quoted(cell):
        return "?" if pd.isna(cell) else "'{}'".format(str(cell).replace("'", r"\'"))

    kinds = {"M": 'date "yyyy-MM-dd HH:mm:ss"', "O": "string"}
    lines = ["@relation r"]
    lines += [f"@attribute {quoted(n)} {kinds.get(table[n].dtype.kind, 'real')}" for n in table]
    lines += ["@data", *(",".join(map(quoted, row)) for row in table.astype(object).to_numpy())]
    return "\n".join(lines)


def as_rows(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)), dtype=str).T.to_csv()


WRITERS = {
    "comma": as_csv(),
    "windows": as_csv("cp1252", sep=";", decimal=",", lineterminator="\r\n", na_rep="#N/A"),
    "utf-16": as_csv("utf-16", sep="\t", date_format="%d %b %Y %I:%M:%S %p"),
    "all quoted": as_csv(sep="|", quoting=csv.QUOTE_ALL, lineterminator="\r"),
    "spaces": as_csv(sep=" ", na_rep="NA"),
    "row names": as_csv(sep="\t", na_rep="NA", index=True, index_label=False),
    "gzip": lambda table: gzip.compress(as_csv()(table)),
    "transposed": as_rows,
    "parquet": lambda table: table.to_parquet(),
    "xlsx": as_workbook,
    "arff": as_arff,
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("form", WRITERS)
def test_a_random_table_reads_back_equal(read, monkeypatch, form):
    monkeypatch.setattr("featwalk._cli.files.csv_file.BLOCK_CHARACTERS_PER_COLUMN", 1)
    for seed in range(N_TABLES):
        # Tiny blocks put their boundaries everywhere.
        monkeypatch.setattr(
            "featwalk._cli.files.csv_file.BLOCK_CHARACTERS", [1, 200, 10**6][seed % 3]
        )
        table = random_table(seed)
        found = read(WRITERS[form](table), transpose=form == "transposed")
        features = table.drop(columns="y")
        assert found.table.names == list(features)
        assert found.table.categorical.tolist() == [each.kind == "O" for each in features.dtypes]
        assert found.y.tolist() == table.y.tolist()
        expected = np.column_stack([as_numbers(features[name]) for name in features])
        # A workbook keeps 16 digits.
        np.testing.assert_allclose(found.cells, expected, rtol=1e-15 * (form == "xlsx"))


SEEDS = [
    "@relation r\n@attribute a real\n@attribute 'b c' {u,'v w'}\n@attribute d date \"dd/MM/yy\"\n"
    "@attribute y {0,1}\n@data\n1.5,u,01/02/03,0 % c\n{0 2, 1 'v w', 2 ?, 3 1}\n",
    'Title\n\n"a";b;day;y\n1,5;"u;v";5 Jan 65;0\n$2;w;6 Feb 70;1\n',
    "a b y\nr1 1 2 0\nr2 3 4 1\n",
    "1 qid:1 1:2 3:4\n0 qid:2 2:1\n",
]
PIECES = [*"\"'\\,;\t |\n\r{}%?@:-.019ey\0é", "@data\n", "9" * 30, "NA", "inf", "\ufeff"]
FLAGS = [{}, {}, {}, {"transpose": True}, {"no_header": True, "target": "2"}]


@pytest.mark.parametrize("seed", range(len(SEEDS)))
def test_any_input_gives_a_table_or_a_message(read, seed):
    rng = random.Random(seed)
    n_tables = 0
    for _ in range(N_MUTANTS):
        text = SEEDS[seed]
        for _ in range(rng.randint(1, 4)):
            start = rng.randrange(len(text) + 1)
            end = start + rng.choice([0, 0, 1, 3, 20])
            text = text[:start] + rng.choice(["", *PIECES]) + text[end:]
        flags = {"libsvm": True} if "qid" in SEEDS[seed] else rng.choice(FLAGS)
        with suppress(InputError), warnings.catch_warnings(action="ignore", category=UserWarning):
            found = read(text, **flags)
            assert found.table.n_rows == len(found.y) > 0
            n_tables += 1
    assert n_tables
