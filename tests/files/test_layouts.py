"""Each layout gives the table that a plain CSV file gives, and ``apply`` keeps the layout."""

import json

import numpy as np
import pandas as pd
import pytest
from command_line import featwalk

from featwalk._utils.checks import InputError

TABLE = [[0.5, -1.25], [0, 2], [1.5, 0]]
TARGET = [1, 0, 1]
GENES = "gene,s1,s2,s3\na,0.5,0,1.5\nb,-1.25,2,0\n"

# The file, its flags, the target, the names, and what is left of it with the second column alone.
LAYOUTS = {
    "row names": (
        '"a"\t"b"\t"y"\n"1"\t0.5\t-1.25\t1\n"2"\t0\t2\t0\n"3"\t1.5\t0\t1\n',
        {},
        "y",
        ["a", "b"],
        '"b"\t"y"\n-1.25\t1\n2\t0\n0\t1\n',
    ),
    "write.table": (
        '"a" "b c" "y"\n"p \\"q\\"" 0.5 -1.25 1\n"r" 0 2 0\n"s" 1.5 0 1\n',
        {},
        "y",
        ["a", "b c"],
        '"b c" "y"\n-1.25 1\n2 0\n0 1\n',
    ),
    "aligned": (
        "A title\n\n   a      b  y\n 0,5  -1,25  1\n   0      2  0 \n 1,5      0  1\n",
        {},
        "y",
        ["a", "b"],
        "b y\n-1,25 1\n2 0\n0 1\n",
    ),
    "no header": (
        "0,5;-1,25;1\n0;2;0\n1,5;0;1\n",
        {"no_header": True},
        "3",
        ["column 1", "column 2"],
        "-1,25;1\n2;0\n0;1\n",
    ),
    "genes in rows": (
        GENES + "y,1,0,1\n",
        {"transpose": True},
        "y",
        ["a", "b"],
        "gene,s1,s2,s3\nb,-1.25,2,0\ny,1,0,1\n",
    ),
    "genes in rows, from R": (
        '"s1"\t"s2"\t"s3"\n"y"\t1\t0\t1\n"a"\t0.5\t0\t1.5\n"a2"\t-1.25\t2\t0\n',
        {"transpose": True},
        "y",
        ["a", "a2"],
        '\t"s1"\t"s2"\t"s3"\n"y"\t1\t0\t1\n"a2"\t-1.25\t2\t0\n',
    ),
    "labels as the header": (
        "y,1,0,1\na,0.5,0,1.5\na,-1.25,2,0\n",
        {"transpose": True},
        "y",
        ["a", "a (2)"],
        "y,1,0,1\na,-1.25,2,0\n",
    ),
    "libsvm": (
        "1 1:0.5 70:-1.25\n0 70:2 # A comment\n1 1:1.5\n",
        {"libsvm": True},
        "y",
        ["1", "70"],
        "1 70:-1.25\n0 70:2\n1\n",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_is_read(read, layout):
    content, flags, target, names, _ = LAYOUTS[layout]
    found = read(content, target, **flags)
    assert found.table.names == names
    assert found.cells.tolist() == TABLE
    assert found.y.tolist() == TARGET
    assert found.table.is_sparse == (layout == "libsvm")


@pytest.mark.parametrize("layout", [name for name, each in LAYOUTS.items() if each[1]])
def test_without_its_flag_the_message_names_it(read, layout):
    content, (flag,), _, _, _ = LAYOUTS[layout]
    with pytest.raises(InputError, match=f"--{flag.replace('_', '-')}"):
        read(content)


def test_a_number_in_the_data_is_no_header(read):
    with pytest.raises(InputError, match="--no-header"):
        read("5,9,2,7\n8,1,6,4\n3,5,2,9\n", "4")
    assert read("0,1,2\n5,6,7\n", "2").table.names == ["0", "1"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_apply_takes_the_layout_from_the_result(tmp_path, layout):
    content, flags, target, names, expected = LAYOUTS[layout]
    result = {"format": 1, "selected": names[1:], "target": target, "settings": flags}
    (tmp_path / "r.json").write_text(json.dumps(result))
    assert featwalk("apply", tmp_path / "r.json", "-", input=content).stdout == expected
    if "no_header" not in flags:
        usual = f"z,{names[1]}\n1,2\n"
        assert featwalk("apply", tmp_path / "r.json", "-", input=usual).stdout == f"{names[1]}\n2\n"


@pytest.mark.parametrize("layout", ["libsvm", "genes in rows"])
def test_select_and_then_apply(tmp_path, layout):
    X = np.random.default_rng(0).normal(size=(60, 3)).round(2)
    y = (X[:, 1] > 0).astype(int)
    table = tmp_path / "table"
    if layout == "libsvm":
        rows = (f"{label} 1:{a} 2:{b} 3:{c}\n" for label, (a, b, c) in zip(y, X, strict=True))
        table.write_text("".join(rows))
    else:
        pd.DataFrame(X, columns=["1", "2", "3"]).assign(y=y).T.to_csv(table)
    flag = "--libsvm" if layout == "libsvm" else "--transpose"
    out = tmp_path / "r.json"
    featwalk("select", table, flag, "--target", "y", "--seed", 0, "--no-assess", "--out", out)
    assert json.loads(out.read_text())["selected"] == ["2"]
    featwalk("apply", out, table, "--out", tmp_path / "out.csv")
    cut = pd.read_csv(tmp_path / "out.csv", index_col=None if layout == "libsvm" else 0)
    np.testing.assert_equal((cut if layout == "libsvm" else cut.T).to_numpy(), np.c_[X[:, 1], y])


@pytest.mark.parametrize(
    "second",
    ["age;id;y\n5;s3;1\n6;s9;0\n7;s1;1\n8;s2;0\n", ",y\ns2,0\ns1,1\ns3,1\n", "y\n1\n0\n1\n"],
)
def test_the_target_may_be_in_a_second_file(read, tmp_path, second):
    (tmp_path / "samples").write_text(second)
    found = read(GENES, transpose=True, target_file=tmp_path / "samples")
    assert found.cells.tolist() == TABLE
    assert found.y.tolist() == TARGET


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("id,y\nt1,1\nt2,0\nt3,1\n", "No column of samples holds the names"),
        ("id,y\ns1,1\ns2,0\ns3,1\ns1,0\n", "several rows for 's1'"),
        ("y\n1\n0\n", "has 2 rows, but the table has 3"),
        ("id,z\ns1,1\n", "In --target-file samples: --target 'y' is not a column"),
    ],
)
def test_a_second_file_that_does_not_fit_is_refused(read, tmp_path, second, message):
    (tmp_path / "samples").write_text(second)
    with pytest.raises(InputError, match=message):
        read(GENES, transpose=True, target_file=tmp_path / "samples")


def test_a_file_of_only_the_target_needs_no_header(read, tmp_path):
    (tmp_path / "labels").write_text("-1\n1\n1\n")
    found = read("5 6 \n7 2 \n1 4 \n", no_header=True, target_file=tmp_path / "labels")
    assert found.cells.tolist() == [[5, 6], [7, 2], [1, 4]]
    assert found.y.tolist() == [-1, 1, 1]
    with pytest.raises(InputError, match="'y' is not a column"):
        read("5 6\n7 2\n", no_header=True, target_file=tmp_path / "labels")


def test_a_feature_is_not_taken_for_the_names_of_the_rows(read, tmp_path):
    (tmp_path / "labels").write_text("id,y\n1,a\n2,b\n3,c\n4,d\n")
    rows = "1,5\n2,6\n3,9\n2,1\n"
    with pytest.raises(InputError, match=r"'rooms', repeats its numbers.*call it 'id'"):
        read(f"rooms,b\n{rows}", target_file=tmp_path / "labels")
    assert read(f"ID,b\n{rows}", target_file=tmp_path / "labels").y.tolist() == list("abcb")


def test_a_space_in_aligned_cells_does_not_shift_the_columns(read):
    with pytest.raises(InputError, match="Line 2 has 4 cells"):
        read("b  city         y\n1  New York     0\n2  Los Angeles  1\n7  San Jose     1\n")
    as_r_prints_it = "   b city y\n1 10    u 0\n2 20    v 1\n3 15    u 1\n"
    assert read(as_r_prints_it).table.column(0).tolist() == [10, 20, 15]


@pytest.mark.parametrize("separator", " ,")
def test_a_comment_is_no_row_of_data(read, separator):
    as_numpy_saves_it = "# " + "a b y\n1.5 2 0\n2 3.5 1\n".replace(" ", separator)
    found = read(as_numpy_saves_it, "3", no_header=True)
    assert found.cells.tolist() == [[1.5, 2], [2, 3.5]]


def test_a_header_of_unsorted_whole_numbers_gets_a_warning(read):
    with pytest.warns(UserWarning, match="--no-header"):
        read("5,3,9,4\n1,2,3,0\n2,2,5,1\n", "4")


def test_an_infinite_libsvm_value_is_named_by_its_columns_own_number(read):
    with pytest.raises(InputError, match="infinite value in column '7'"):
        read("1 3:1 7:inf\n0 2:1\n", libsvm=True)


def test_a_bad_libsvm_line_is_named(read):
    with pytest.raises(InputError, match="Line 3 is not in libsvm's format"):
        read("1 1:2\n0 2:1\n1 3:1 2:1\n0 1:1\n", libsvm=True)
